package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	acp "github.com/coder/acp-go-sdk"
)

// This file opens an agent's session, and runs the turns in it.

const (
	// cancelTime is how long an agent has to end a turn that was cancelled. Together with exitTime, it
	// must fit in the three seconds that a plugin has after its timeout.
	cancelTime = 1500 * time.Millisecond
	// settleTime is how long an agent must be quiet before its turn counts as over. Some agents send
	// their last updates after the prompt's response, although the response should come last.
	settleTime = 300 * time.Millisecond
	// maxSettles is the most settleTime periods that settle waits for.
	maxSettles = 20
)

// openSession loads the thread's session if it can, and otherwise starts a new one.
func (p *process) openSession(ctx context.Context, t *thread, mode string, settleTime time.Duration) (loaded bool, err error) {
	var offered modes
	if t.Session != "" && p.canLoad {
		resp, err := call[acp.LoadSessionResponse](ctx, p, acp.AgentMethodSessionLoad,
			acp.LoadSessionRequest{Meta: sessionMeta, SessionId: t.Session, Cwd: p.dir, McpServers: []acp.McpServer{}})
		if p.ended.Err() != nil && ctx.Err() == nil { // The agent died. Forget the session, which could kill the next one too.
			t.Session = ""
			return false, errors.Join(err, t.save())
		}
		// Agents do not agree on an error for "no such session", so treat any error as meaning that.
		if offered, loaded = modesOf(resp.Modes, resp.ConfigOptions), err == nil; loaded {
			p.settle(ctx, settleTime) // The agent replays its old answers. Keep them out of the next one.
		}
	}
	if !loaded {
		resp, err := call[acp.NewSessionResponse](ctx, p, acp.AgentMethodSessionNew, acp.NewSessionRequest{Meta: sessionMeta, Cwd: p.dir, McpServers: []acp.McpServer{}})
		if err != nil {
			return false, err
		} else if resp.SessionId == "" {
			return false, fmt.Errorf("%s: it opened a session with no id", p.name)
		}
		offered, t.Session, t.Cost = modesOf(resp.Modes, resp.ConfigOptions), resp.SessionId, 0
	}
	p.session = t.Session
	if err := p.setMode(ctx, p.session, offered, mode); err != nil {
		return false, err
	}
	return loaded, t.save()
}

// settle waits until the agent has sent no update for the duration quiet, or for maxSettles such
// periods.
func (p *process) settle(ctx context.Context, quiet time.Duration) {
	for range maxSettles {
		last := p.heardAt.Load()
		select {
		case <-time.After(quiet):
		case <-p.gone:
		case <-ctx.Done():
		}
		if p.heardAt.Load() == last {
			return
		}
	}
}

// prompt sends a prompt and blocks until the agent's turn ends. Meanwhile it reports the agent's text
// and tool calls to the daemon.
func (p *process) prompt(t *turn, text string, images []acp.ContentBlock, settleTime time.Duration) (stop acp.StopReason, _ error) {
	t.begin(p.session, p.agent)
	p.turn.Store(t)
	defer t.live.start(t.ctx)()
	defer p.turn.Store(nil)
	if !p.seesImages {
		images = nil
	}
	answered := make(chan error, 1)
	var resp acp.PromptResponse
	go func() {
		var err error
		// The images come first, because Claude Code expands the last block.
		request := acp.PromptRequest{SessionId: p.session, Prompt: append(images, p.inertBlocks(text)...)}
		resp, err = call[acp.PromptResponse](context.Background(), p, acp.AgentMethodSessionPrompt, request)
		t.meter.add(usageOfTurn(p.agent, resp, &p.counted))
		answered <- err
	}()
	select {
	case err := <-answered:
		t.endRequests()
		if err == nil {
			p.settle(t.ctx, settleTime)
		}
		if text := t.reportedFailure(); err == nil && text != "" {
			err = fmt.Errorf("%s: %w", p.name, agentError{&acp.RequestError{Message: text}})
		}
		return resp.StopReason, cmp.Or(context.Cause(t.ctx), err)
	case <-t.ctx.Done():
		p.cancel(answered)
		return "", fmt.Errorf("%s was stopped: %w", p.name, context.Cause(t.ctx))
	}
}

// cancel asks the agent to end its turn, which lets the agent save the session. If the turn has not
// ended within cancelTime, the agent is killed.
func (p *process) cancel(answered <-chan error) {
	p.tree.Update() // The agent may kill a shell and orphan its children, so record them first.
	go func() {     // The write blocks if the agent does not read.
		_ = p.conn.SendNotification(context.Background(), acp.AgentMethodSessionCancel, acp.CancelNotification{SessionId: p.session})
	}()
	select {
	case <-answered:
	case <-time.After(cancelTime):
		p.end(errors.New("it did not end a cancelled turn, and was killed"))
	}
}
