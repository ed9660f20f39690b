// Package agent is the built-in plugin that makes a coding agent an on-demand
// worker. It drives any agent that speaks the Agent Client Protocol: a task
// becomes a prompt, and the agent's answer the reply.
//
// The agent starts at the first task and ends when it has been idle. Each thread
// has a session of its own. docs/builtin-plugins.md lists the config keys.
package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// startTimeout covers starting the agent and opening a session. Agents take up
// to 20 s on a busy machine, and npx may download one first.
const startTimeout = 2 * time.Minute

// An agent whose host ends the turn at a refusal is told goOn, at most maxGoOns times.
const (
	goOn     = "That tool call is not allowed in this session. Go on with the task without it, and without a subagent."
	maxGoOns = 3
)

// New returns the plugin's handler. It is an [sdk.Configurer], whose Configure
// changes nothing outside the handler. It is also an io.Closer: call Close after
// [sdk.Serve] returns, to end what the agent has started.
func New() sdk.Handler {
	a := &handler{startTimeout: startTimeout, starting: make(chan struct{}, 1), current: map[string]*process{}, threads: threads{busy: map[string]chan struct{}{}}}
	a.closed, a.close = context.WithCancel(context.Background())
	return a
}

type config struct {
	launch.Config
	Permissions  permissions `json:"permissions"`
	Instructions string      `json:"instructions"`
	Mode         string      `json:"mode"`
	Idle         string      `json:"idle"`
}

type handler struct {
	config
	program            launch.Program
	idle, startTimeout time.Duration
	stateDir           string
	threads            threads

	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup // the agent's processes

	// starting is a lock that can be waited for with a context. It guards current.
	starting chan struct{}
	// current has the latest process in each folder. A handler with git has a folder for each job.
	current map[string]*process
}

func (a *handler) Configure(c sdk.Config) (err error) {
	a.config = config{Permissions: allowRead, Idle: "10m"}
	if err := c.Decode(&a.config); err != nil {
		return err
	}
	if len(a.Command) == 0 {
		return errors.New(`command: missing; add the one that starts your agent in ACP mode, such as command = "gemini --acp"`)
	}
	a.Permissions = permissions(strings.ToLower(string(a.Permissions)))
	if !slices.Contains([]permissions{allowNone, allowRead, allowEdit, allowAll}, a.Permissions) {
		return fmt.Errorf(`permissions: %q is not a choice; use "none", "read", "edit" or "all"`, a.Permissions)
	}
	if a.idle, err = time.ParseDuration(a.Idle); err != nil || a.idle < 0 {
		return fmt.Errorf(`idle: %q is not a length of time; write one such as "30s", "10m" or "8h"`, a.Idle)
	}
	if a.program, err = a.Locate(c); err != nil {
		return err
	}
	a.stateDir, a.threads.dir = c.StateDir, filepath.Join(c.StateDir, "sessions")
	a.program.Dir, err = filepath.Abs(a.program.Dir) // The protocol takes no other.
	return err
}

// Close ends the agent and waits until it has gone.
func (a *handler) Close() error {
	a.close()
	a.starting <- struct{}{}
	defer func() { <-a.starting }()
	a.running.Wait()
	return nil
}

func (a *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	switch {
	case h.Kind != sdk.Task:
		return sdk.Result{Disposition: sdk.Leave}, nil
	case h.DocumentError != "":
		return sdk.Result{}, sdk.Permanent(fmt.Errorf("the task's document could not be read: %s", h.DocumentError))
	}
	// A sender chooses its ids, so a thread is one sender's only. Unverified senders
	// cannot be told apart, so each of their tasks is a thread of its own.
	sender, verified := h.Sender.Verified()
	if !verified {
		h.ID = fmt.Sprintf("%x", sha256.Sum256(h.Record))
		h.Thread = h.ID
	}
	dir := cmp.Or(h.Dir, a.program.Dir)
	thread, err := a.threads.lock(ctx, sender, h.Thread, dir)
	if err != nil {
		return sdk.Result{}, err
	}
	defer thread.unlock()

	setup, cancel := context.WithTimeoutCause(ctx, a.startTimeout, fmt.Errorf(
		"no answer in %v; check that command starts the agent in ACP mode", a.startTimeout))
	defer cancel()
	t := newTurn(ctx, a.Permissions, dir)
	p, err := a.join(setup, t, thread, h)
	if err != nil {
		return sdk.Result{}, notReady(ctx, err)
	}
	defer p.leave(t)
	session, forgot, err := a.openSession(setup, p, thread, h)
	if err != nil {
		p.retire() // The next start may find a new login.
		return sdk.Result{}, notReady(ctx, err)
	}

	stop, err := p.prompt(t, session, prompt(h, a.Instructions, a.Permissions, forgot))
	for again := 0; err == nil && again < maxGoOns && t.endedAtRefusal(); again++ {
		stop, err = p.prompt(t, session, goOn)
	}
	if needsLogin(p.agent, err) && !t.usedTools() {
		p.retire()
		return sdk.Result{}, notReady(ctx, err)
	}
	if err != nil {
		return sdk.Result{}, err
	}
	return sdk.Result{Reply: t.reply(h, stop, forgot)}, nil
}

// notReady marks a failure from before the agent began to work, which costs the
// task no attempt.
func notReady(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return err
	case needsLogin("", err):
		err = fmt.Errorf("%w; log the agent in, or name the variable with its key in the handler's pass_env", err)
	}
	return sdk.NotReady(err)
}

// join adds t to the agent that runs in its folder, or to a new one.
func (a *handler) join(ctx context.Context, t *turn, thread *thread, h sdk.Handoff) (*process, error) {
	select {
	case a.starting <- struct{}{}:
		defer func() { <-a.starting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	folder, _ := os.Stat(t.dir) // A checkout may have been made again at the same path.
	if last := a.current[t.dir]; last != nil {
		// The agent may still have another thread's settings, or its commands running.
		if h.Dir != "" && (last.thread != thread.path || !os.SameFile(last.folder, folder)) {
			last.end(errStopped)
		}
		if last.join(t) {
			return last, nil
		}
		if last.ended.Err() != nil {
			<-last.gone // It may still be saving the session that comes next.
		}
	}
	sdk.Progress(ctx, "starting "+a.program.Name())
	program := a.program
	program.Dir = t.dir
	env, err := quirkEnv(a.Permissions, a.stateDir)
	if err != nil {
		return nil, err
	}
	program.Env = append(env, program.Env...)
	p, err := start(a.closed, program, h, a.idle)
	if err != nil {
		return nil, err
	}
	a.running.Go(p.watch)
	if err := p.initialize(ctx, t); err != nil {
		return nil, err
	}
	a.current[t.dir], p.thread, p.folder = p, thread.path, folder
	t.note(p.name + " has the task") // It is reported once the prompt has gone out.
	return p, nil
}

// openSession returns the thread's session, in its asking mode. forgot is set if
// the task follows others in its thread, and their session cannot be had.
func (a *handler) openSession(ctx context.Context, p *process, thread *thread, h sdk.Handoff) (id acp.SessionId, forgot bool, err error) {
	follows := h.Thread != h.ID
	if follows || h.Attempt > 1 || h.Round > 1 {
		id = thread.session()
	}
	if p.hasSession(id) {
		return id, false, nil
	}
	var modes modes
	if id != "" {
		if modes, err = p.loadSession(ctx, id); p.ended.Err() != nil && ctx.Err() == nil {
			return "", false, errors.Join(err, thread.save("")) // Loading it again could end the next process too.
		}
	}
	// Agents do not agree on an error for "no such session", so any will do.
	if id == "" || err != nil {
		if id, modes, err = p.newSession(ctx); err != nil {
			return "", false, err
		}
		forgot = follows || h.Round > 1
	}
	if err := p.setMode(ctx, id, modes, a.Mode); err != nil {
		return "", false, err
	}
	p.addSession(id)
	return id, forgot, thread.save(id)
}
