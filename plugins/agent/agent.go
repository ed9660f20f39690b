// Package agent is the built-in plugin that runs a coding agent as an on-demand worker. It works with
// any agent that speaks the Agent Client Protocol (ACP). The plugin turns a task into a prompt, and the
// agent's answer into the reply.
//
// Each thread has its own ACP session, and each running task has its own agent process. After a task,
// the process stays alive for a while, in case the thread continues.
//
// Start reading at handler.Handle in agent.go. session.go runs a prompt, permissions.go decides what the
// agent may do, and quirks.go has the workarounds for particular agents. docs/handlers.md lists the
// config keys.
package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	acp "github.com/coder/acp-go-sdk"
	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// startTimeout covers starting the agent and opening a session. Agents take up
// to 20 s on a busy machine, and npx may download one first.
const startTimeout = 2 * time.Minute

// Some agents end their turn when a tool call is refused. They are then sent the prompt goOn, at most
// maxGoOns times in a round.
const (
	goOn     = "That tool call is not allowed in this session. Go on with the task without it, and without a subagent."
	maxGoOns = 3
)

// quotaPause is how long a handler waits after its agent has said that its quota is used up.
const quotaPause = 5 * time.Minute

// New returns the plugin's handler. The handler is an [sdk.Configurer], and its Configure method has no
// side effects outside the handler. It is also an io.Closer: call Close after [sdk.Serve] returns, to
// stop the agents and the processes that they started.
func New() sdk.Handler {
	a := &handler{startTimeout: startTimeout, settleTime: settleTime, threads: threads{busy: map[string]chan struct{}{}}}
	a.agents.starting = make(chan struct{}, 1)
	a.agents.closed, a.agents.close = context.WithCancel(context.Background())
	return a
}

type config struct {
	launch.Config
	Permissions  permissions `json:"permissions"`
	Approvals    bool        `json:"approvals"`
	Instructions string      `json:"instructions"`
	Mode         string      `json:"mode"`
	Idle         string      `json:"idle"`
}

type handler struct {
	config
	program                  launch.Program
	startTimeout, settleTime time.Duration
	stateDir                 string
	threads                  threads
	agents                   agents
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
	if a.agents.idleTime, err = time.ParseDuration(a.Idle); err != nil || a.agents.idleTime < 0 {
		return fmt.Errorf(`idle: %q is not a length of time; write one such as "30s", "10m" or "8h"`, a.Idle)
	}
	if a.program, err = a.Locate(c); err != nil {
		return err
	}
	a.stateDir, a.threads.dir = c.StateDir, filepath.Join(c.StateDir, "sessions")
	a.program.Dir, err = filepath.Abs(a.program.Dir) // ACP accepts only an absolute path.
	return err
}

// AnswersTasks implements [sdk.Worker].
func (a *handler) AnswersTasks() bool { return true }

// Rounds implements [sdk.Conversation].
func (a *handler) Rounds() []sdk.UpdateKind {
	return []sdk.UpdateKind{sdk.Correction, sdk.Answer, sdk.FailedCheck, sdk.Conflict}
}

// Close stops all agent processes, and waits until they have exited.
func (a *handler) Close() error {
	a.agents.stop()
	return nil
}

func (a *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	switch {
	case h.Kind != sdk.Task:
		return sdk.Result{Disposition: sdk.Leave}, nil
	case h.DocumentError != "":
		return sdk.Result{}, sdk.Permanent(fmt.Errorf("the task's document could not be read: %s", h.DocumentError))
	}
	// A sender chooses its own ids, so the key of a thread includes the sender's name. Unverified
	// senders cannot be told apart, so each of their tasks gets a thread of its own.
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
	p, forgot, err := a.open(setup, thread, dir, h)
	if err != nil {
		return sdk.Result{}, notReady(ctx, err)
	}
	t := newTurn(ctx, policy{a.Permissions, a.Approvals && verified, dir, thread.folder()})
	defer a.agents.release(t.ctx, p)
	stop, err := a.work(p, t, thread, h, forgot)
	switch {
	case err == nil:
		return sdk.Result{Reply: t.reply(h, stop, forgot)}, nil
	case ctx.Err() != nil:
	case isOutOfQuota(p.agent, err): // Checked before needsLogin, since a quota error may mention an API key.
		p.end(errStopped)
		thread.CutShort = thread.CutShort || t.usedTools()
		err = sdk.RetryAfter(sdk.NotReady(errors.Join(fmt.Errorf("its quota is used up: %w", err), thread.save())), quotaPause)
	case needsLogin(p.agent, err) && !t.usedTools():
		p.end(errStopped) // The next start may find a new login.
		err = notReady(ctx, err)
	}
	return sdk.Result{}, err
}

// work sends the agent its prompt for one round, waits for the turn to end, and reports the round's
// usage to the daemon.
func (a *handler) work(p *process, t *turn, thread *thread, h sdk.Handoff, forgot bool) (stop acp.StopReason, err error) {
	message := prompt{policy: t.policy, instructions: a.Instructions, forgot: forgot, resumes: h.Attempt > 1 || thread.CutShort}
	if err := message.write(h); err != nil {
		return "", err
	}
	stop, err = p.prompt(t, message.text.String(), message.images, a.settleTime)
	for again := 0; err == nil && again < maxGoOns && t.endedAtRefusal(); again++ {
		stop, err = p.prompt(t, goOn, nil, a.settleTime)
	}
	thread.CutShort = thread.CutShort && err != nil
	// The work is already done, so a failure to record its usage must not fail the task.
	used := t.meter.usage(&thread.Cost)
	if used != (sdk.Usage{}) {
		if err := sdk.ReportUsage(t.ctx, used); err != nil {
			hclog.FromContext(t.ctx).Warn("the usage could not be recorded", "error", err)
		}
	}
	_ = thread.save()
	return stop, err
}

// notReady marks a failure that happened before the agent began to work, so that it does not use up one
// of the task's attempts.
func notReady(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return err
	case needsLogin("", err):
		err = fmt.Errorf("%w; log the agent in, or name the variable with its key in the handler's pass_env", err)
	}
	return sdk.NotReady(err)
}

// open returns an agent process with the thread's session open and its mode set. It reuses an idle
// process if it can. forgot is true if the thread has had earlier rounds, but their session could not be
// loaded.
func (a *handler) open(ctx context.Context, thread *thread, dir string, h sdk.Handoff) (p *process, forgot bool, err error) {
	follows := h.Thread != h.ID || h.Round > 1
	if !follows && h.Attempt <= 1 && !thread.CutShort {
		thread.Session = ""
	}
	if p = a.agents.reuse(thread, dir); p != nil {
		return p, false, nil
	}
	sdk.Progress(ctx, "starting "+a.program.Name())
	program := a.program
	env, err := quirkEnv(a.Permissions, a.stateDir, thread.folder())
	if err != nil {
		return nil, false, err
	}
	program.Dir, program.Env = dir, append(env, program.Env...)
	if p, err = a.agents.start(ctx, program, h, thread); err != nil {
		return nil, false, err
	}
	loaded, err := p.openSession(ctx, thread, a.Mode, a.settleTime)
	if err != nil {
		p.end(errStopped) // The next start may find a new login.
		return nil, false, err
	}
	sdk.Progress(ctx, p.name+" has the task")
	return p, follows && !loaded, nil
}
