// Package supervisor keeps one handler's plugin process running, and restarts
// it with backoff when it ends.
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

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	firstDelay    = 100 * time.Millisecond
	maxStartDelay = 30 * time.Second
	// A plugin that starts and then dies may be dying of one Handoff. That
	// Handoff has its own backoff, and the others should not wait long.
	maxCrashDelay = time.Second
	// A plugin that lived this long restarts after firstDelay.
	healthyAge = 10 * time.Second
)

var errClosed = errors.New("the plugin was stopped")

// Spec says what to run.
type Spec struct {
	// Command is the program and its arguments. A relative path is relative to Dir.
	Command []string
	// Dir is the working directory.
	Dir string
	// Env is KEY=value pairs, added to the base environment.
	Env []string
	// Secrets is applied to the plugin's output, its errors, and replies that report a failure.
	Secrets secret.Mask
	// SHA256, if set, is the hex digest that the program must have at each
	// start. It detects drift; the file could still change before it runs.
	SHA256 string
	Config sdk.Config
}

// A Plugin is a supervised plugin. It is safe for concurrent use.
type Plugin struct {
	spec    Spec
	log     hclog.Logger
	current atomic.Pointer[run]
	worker  atomic.Bool
	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	// turn is a lock that can be waited for with a context. It guards the rest.
	turn       chan struct{}
	notBefore  time.Time
	startDelay time.Duration
	crashDelay time.Duration
}

// A run is the life of one process.
type run struct {
	*pluginproc.Process
	succeeded atomic.Bool
	// over is closed after the process ends, once these two are set.
	over    chan struct{}
	endedAt time.Time
	healthy bool
}

// New returns a Plugin that starts at the first [Plugin.Ready]. The plugin's
// output, and its unexpected ends, go to log.
func New(spec Spec, log hclog.Logger) *Plugin {
	p := &Plugin{spec: spec, log: log, turn: make(chan struct{}, 1)}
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

// IsWorker reports whether the plugin, when it last started, said that it answers tasks.
func (p *Plugin) IsWorker() bool { return p.worker.Load() }

// Handle makes one attempt at h, first doing as [Plugin.Ready] does. A timeout of
// 0 is none. The error keeps the marks of [sdk.Permanent] and [sdk.RetryAfter],
// and its text is one inert line. If ctx ends first, the error is ctx's.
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
		reply.Summary, reply.Document = p.spec.Secrets.Text(reply.Summary), p.spec.Secrets.Text(reply.Document)
	}
	return result, p.spec.Secrets.Error(err)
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
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	p.running.Wait()
}

func (p *Plugin) live() *run {
	r := p.current.Load()
	if r == nil {
		return nil
	}
	select {
	case <-r.Done():
		return nil
	default:
		return r
	}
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
	return r, p.spec.Secrets.Error(err)
}

func (p *Plugin) restart(ctx context.Context) (*run, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r := p.live(); r != nil || p.closed.Err() != nil {
		return r, p.closed.Err()
	}
	if last := p.current.Swap(nil); last != nil {
		<-last.over
		if last.healthy {
			p.crashDelay = 0
		}
		p.crashDelay = double(p.crashDelay, maxCrashDelay)
		p.notBefore = last.endedAt.Add(p.crashDelay)
	}
	select {
	case <-time.After(time.Until(p.notBefore)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	process, err := p.start(ctx)
	if err != nil {
		if ctx.Err() == nil {
			p.startDelay = double(p.startDelay, maxStartDelay)
			p.notBefore = time.Now().Add(p.startDelay)
		}
		return nil, err
	}
	p.startDelay = 0
	p.worker.Store(process.IsWorker())
	r := &run{Process: process, over: make(chan struct{})}
	p.current.Store(r)
	p.running.Go(func() { p.watch(r) })
	return r, nil
}

func double(delay, limit time.Duration) time.Duration {
	return min(max(2*delay, firstDelay), limit)
}

func (p *Plugin) start(ctx context.Context) (*pluginproc.Process, error) {
	program, err := argv.Command(p.spec.Command).Locate(p.spec.Dir, p.spec.Env)
	if err == nil && p.spec.SHA256 != "" {
		err = checkPin(program, p.spec.SHA256)
	}
	if err != nil {
		return nil, fmt.Errorf("start the plugin: %w", err)
	}
	return pluginproc.Start(ctx, pluginproc.Options{
		Command: append([]string{program}, p.spec.Command[1:]...),
		Dir:     p.spec.Dir,
		Env:     p.spec.Env,
		Config:  p.spec.Config,
		Log:     p.log,
		Secrets: p.spec.Secrets,
	})
}

func (p *Plugin) watch(r *run) {
	startedAt := time.Now()
	p.log.Debug("plugin started", "pid", r.PID())
	select {
	case <-r.Done():
		p.log.Warn("plugin ended", "pid", r.PID(), "error", r.Err())
	case <-p.closed.Done():
	}
	r.endedAt = time.Now()
	r.healthy = r.succeeded.Load() || r.endedAt.Sub(startedAt) > healthyAge
	close(r.over)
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
