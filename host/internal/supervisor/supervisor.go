// Package supervisor keeps one handler's plugin process running, and restarts it with backoff when it ends. Start
// reading at [New] and [Plugin.Ready].
package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	firstDelay    = 100 * time.Millisecond
	maxStartDelay = 30 * time.Second
	// maxCrashDelay is short because a plugin that starts and then crashes may be crashing on one Handoff. That
	// Handoff has its own backoff, and the other Handoffs should not wait long.
	maxCrashDelay = time.Second
	// If a plugin has run for longer than healthyAge, its backoff starts again from firstDelay.
	healthyAge = 10 * time.Second
)

var errClosed = errors.New("the plugin was stopped")

// A Plugin is a supervised plugin. It is safe for concurrent use.
type Plugin struct {
	options pluginproc.Options
	sha256  string
	current atomic.Pointer[run]
	role    atomic.Pointer[pluginproc.Role]
	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	// starting is a lock that can be waited for with a context. It guards the fields below, with one exception: from
	// the start of a run until run.over is closed, they belong to watch.
	starting   chan struct{}
	notBefore  time.Time
	startDelay retry.Backoff
	crashDelay retry.Backoff
	idleDelay  retry.Backoff
}

// A run is one plugin process, from its start to its exit.
type run struct {
	*pluginproc.Process
	succeeded atomic.Bool
	over      chan struct{} // closed once the process takes no more calls, and notBefore is set
}

// New returns a Plugin whose process starts at the first call of [Plugin.Ready]. A relative program path is resolved
// against options.Dir. options.Secrets also masks the plugin's errors, and replies that report a failure.
//
// If sha256 is set, the program must have that hex digest at each start. This detects a program that has changed,
// but it is no guarantee: the file could still change between the check and the start.
func New(options pluginproc.Options, sha256 string) *Plugin {
	p := &Plugin{
		options: options, sha256: sha256, starting: make(chan struct{}, 1),
		startDelay: retry.Backoff{First: firstDelay, Last: maxStartDelay},
		crashDelay: retry.Backoff{First: firstDelay, Last: maxCrashDelay},
		idleDelay:  retry.Backoff{First: maxCrashDelay, Last: maxStartDelay},
	}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

// Ready returns nil at once if the plugin is running. Otherwise it waits out the
// backoff and makes one attempt to start and configure it. It returns that
// attempt's error and does not log it. After Close it fails at once.
func (p *Plugin) Ready(ctx context.Context) error {
	_, err := p.ready(ctx)
	return err
}

// Role returns the role that the plugin reported when it last started. ok is false if the plugin has never started.
func (p *Plugin) Role() (role pluginproc.Role, ok bool) {
	if said := p.role.Load(); said != nil {
		return *said, true
	}
	return role, false
}

// Handle makes one attempt at h. It first starts the plugin if necessary, as [Plugin.Ready] does. A timeout of 0
// means no limit. The returned error keeps any mark from [sdk.Permanent] or [sdk.RetryAfter], and its text is one
// line that is safe for a terminal. If ctx ends first, Handle returns ctx's error.
func (p *Plugin) Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
	r, err := p.ready(ctx)
	if err != nil {
		return sdk.Result{}, err
	}
	result, err := r.Handle(ctx, h, timeout)
	if err == nil {
		r.succeeded.Store(true)
	}
	if reply := result.Reply; reply != nil && reply.Status != "" && reply.Status != sdk.Done {
		reply.Summary, reply.Document = p.options.Secrets.Text(reply.Summary), p.options.Secrets.Text(reply.Document)
	}
	return result, p.options.Secrets.Error(err)
}

// PID returns the plugin's process id, or 0 if it is not running.
func (p *Plugin) PID() int {
	if r := p.live(); r != nil {
		return r.PID()
	}
	return 0
}

// Close ends the plugin and its children, within about two seconds. Calls in
// flight fail. It may be called more than once.
func (p *Plugin) Close() {
	p.close()
	p.starting <- struct{}{}
	defer func() { <-p.starting }()
	p.running.Wait()
}

func (p *Plugin) live() *run {
	if r := p.current.Load(); r != nil && r.Usable() {
		return r
	}
	return nil
}

func (p *Plugin) ready(ctx context.Context) (*run, error) {
	if r := p.live(); r != nil {
		return r, nil
	}
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.closed, cancel)()
	r, err := p.restart(attempt)
	switch {
	case p.closed.Err() != nil:
		return nil, errClosed
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return r, p.options.Secrets.Error(err)
}

func (p *Plugin) restart(ctx context.Context) (*run, error) {
	select {
	case p.starting <- struct{}{}:
		defer func() { <-p.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r := p.live(); r != nil || p.closed.Err() != nil {
		return r, p.closed.Err()
	}
	if last := p.current.Swap(nil); last != nil {
		<-last.over
	}
	if !retry.Sleep(ctx, time.Until(p.notBefore)) {
		return nil, ctx.Err()
	}
	process, err := p.start(ctx)
	if err != nil {
		if ctx.Err() == nil {
			p.notBefore = time.Now().Add(p.startDelay.Next())
		}
		return nil, err
	}
	p.startDelay.Reset()
	p.role.Store(new(process.Role()))
	r := &run{Process: process, over: make(chan struct{})}
	p.current.Store(r)
	p.running.Go(func() { p.watch(r) })
	return r, nil
}

func (p *Plugin) start(ctx context.Context) (*pluginproc.Process, error) {
	program, err := argv.Command(p.options.Command).Locate(p.options.Dir, p.options.Env)
	if err == nil && p.sha256 != "" {
		err = checkPin(program, p.sha256)
	}
	if err != nil {
		return nil, fmt.Errorf("start the plugin: %w", err)
	}
	options := p.options
	options.Command = append([]string{program}, options.Command[1:]...)
	return pluginproc.Start(ctx, options)
}

// watch waits for r to end, and then schedules the next start.
func (p *Plugin) watch(r *run) {
	startedAt := time.Now()
	p.options.Log.Debug("plugin started", "pid", r.PID())
	select {
	case <-r.Retired():
	case <-p.closed.Done():
	}
	if r.succeeded.Load() || time.Since(startedAt) > healthyAge {
		p.crashDelay.Reset()
		p.idleDelay.Reset()
	}
	p.notBefore = time.Now().Add(p.crashDelay.Next())
	// The plugin may still owe later replies to some tasks, so it is restarted even if no new Handoff arrives.
	time.AfterFunc(p.idleDelay.Next(), func() {
		for p.Ready(p.closed) != nil && p.closed.Err() == nil {
			continue // Ready sleeps for the backoff, so this loop does not spin.
		}
	})
	close(r.over)
	select {
	case <-r.Done():
		p.options.Log.Warn("plugin ended", "pid", r.PID(), "error", r.Err())
	case <-p.closed.Done():
	}
	r.Stop()
}

func checkPin(program, want string) error {
	f, err := os.Open(program)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("%s does not match the handler's sha256; if it was meant to change, set sha256 = %q", program, got)
	}
	return nil
}
