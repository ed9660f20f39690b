package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// cancelTime is how long an agent has to end a turn that was cancelled. With
// exitTime, it fits in the three seconds that a plugin has after its timeout.
const cancelTime = 1500 * time.Millisecond

// connect starts the JSON-RPC connection, to which read passes messages.
func (p *process) connect() {
	var fromAgent *io.PipeReader
	fromAgent, p.toConn = io.Pipe()
	p.conn = acp.NewConnection(p.answer, stdinWriter{p}, fromAgent)
	p.conn.SetLogger(slog.New(slog.DiscardHandler))
	go func() {
		<-p.conn.Done()
		fromAgent.Close()
		p.end(errHungUp)
	}()
}

// A stdinWriter ends the agent when a write fails, so that the call reports how
// the agent ended and not a broken pipe.
type stdinWriter struct{ *process }

func (w stdinWriter) Write(message []byte) (int, error) {
	if _, err := w.stdin.Write(message); err != nil {
		w.end(errHungUp)
	}
	return len(message), nil
}

// read handles the agent's stdout. When that ends, it ends the agent.
//
// It handles notifications itself. The library queues them, and drops the
// connection when 1,024 wait, which a long answer or a loaded session can cause.
func (p *process) read(stdout io.Reader) {
	defer p.toConn.Close()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		var message struct {
			ID     json.RawMessage `json:"id"`
			Method string          `json:"method"`
			Params json.RawMessage `json:"params"`
		}
		switch err := json.Unmarshal(lines.Bytes(), &message); {
		case err != nil, message.ID == nil && message.Method == "":
			p.addOutput(lines.Bytes()[:min(len(lines.Bytes()), 1<<10)])
		case message.ID != nil:
			_, _ = fmt.Fprintf(p.toConn, "%s\n", lines.Bytes())
		case message.Method == acp.ClientMethodSessionUpdate:
			var n acp.SessionNotification
			if json.Unmarshal(message.Params, &n) != nil {
				continue
			}
			if list := n.Update.AvailableCommandsUpdate; list != nil {
				p.noteCommands(list.AvailableCommands)
			}
			p.turnOf(n.SessionId).update(n.Update)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		p.end(errors.New("it printed a line of over 32 MiB"))
	}
	p.end(errHungUp)
}

// answer serves the agent's requests. We offer no files and no terminal.
func (p *process) answer(_ context.Context, method string, params json.RawMessage) (any, *acp.RequestError) {
	if method != acp.ClientMethodSessionRequestPermission {
		return nil, acp.NewMethodNotFound(method)
	}
	var request acp.RequestPermissionRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	return acp.RequestPermissionResponse{Outcome: p.turnOf(request.SessionId).permit(request)}, nil
}

// call makes a request. If ctx ends first, so does the agent.
func call[T any](ctx context.Context, p *process, method string, params any) (T, error) {
	defer context.AfterFunc(ctx, func() { p.end(context.Cause(ctx)) })()
	result, err := acp.SendRequest[T](p.conn, context.WithoutCancel(ctx), method, params)
	if err == nil {
		return result, nil
	}
	select {
	case <-p.conn.Done():
		return result, p.failure(errHungUp)
	default:
	}
	if refusal, ok := errors.AsType[*acp.RequestError](err); ok {
		err = agentError{refusal}
	}
	return result, fmt.Errorf("%s: %w", p.name, err)
}

// authRequired is the protocol's code for a missing login. Its data lists ways to log in.
const authRequired = -32000

// An agentError is an error with which the agent answered, in its own words.
type agentError struct{ *acp.RequestError }

func (e agentError) Error() string {
	text := cmp.Or(e.Message, fmt.Sprint("error ", e.Code))
	if data := string(e.Data); e.Code != authRequired && data != "" && data != "null" && data != "{}" {
		text += " " + data
	}
	return inert.Short(text[:min(len(text), 4000)], 1000)
}

// initialize greets a new agent and makes t its first turn. After an error the
// agent has gone.
func (p *process) initialize(ctx context.Context, t *turn) error {
	resp, err := call[acp.InitializeResponse](ctx, p, acp.AgentMethodInitialize, acp.InitializeRequest{
		ProtocolVersion: acp.ProtocolVersionNumber,
		ClientInfo:      &acp.Implementation{Name: "xfer-adapterd", Version: "1"},
		// Without these, agents put their own warnings in the model's answer.
		ClientCapabilities: acp.ClientCapabilities{Session: &acp.ClientSessionCapabilities{
			Notices: new(acp.NoticeCapabilities), Compaction: new(acp.CompactionCapabilities),
		}},
	})
	switch {
	case err != nil:
		p.end(err)
		<-p.gone
		return err
	case resp.ProtocolVersion != acp.ProtocolVersionNumber:
		return p.failure(fmt.Errorf("it speaks version %d of the Agent Client Protocol, and we speak %d", resp.ProtocolVersion, acp.ProtocolVersionNumber))
	}
	if resp.AgentInfo != nil {
		p.agent = resp.AgentInfo.Name
	}
	p.canLoad = resp.AgentCapabilities.LoadSession
	if !p.join(t) {
		return p.failure(errHungUp)
	}
	return nil
}

func (p *process) newSession(ctx context.Context) (acp.SessionId, modes, error) {
	resp, err := call[acp.NewSessionResponse](ctx, p, acp.AgentMethodSessionNew, acp.NewSessionRequest{Meta: sessionMeta, Cwd: p.dir, McpServers: []acp.McpServer{}})
	if err == nil && resp.SessionId == "" {
		err = fmt.Errorf("%s: it opened a session with no id", p.name)
	}
	return resp.SessionId, modesOf(resp.Modes, resp.ConfigOptions), err
}

// loadSession makes the agent replay the session's old answers. No turn has the
// session yet, so they are dropped.
func (p *process) loadSession(ctx context.Context, id acp.SessionId) (modes, error) {
	if !p.canLoad {
		return modes{}, errors.ErrUnsupported
	}
	resp, err := call[acp.LoadSessionResponse](ctx, p, acp.AgentMethodSessionLoad, acp.LoadSessionRequest{Meta: sessionMeta, SessionId: id, Cwd: p.dir, McpServers: []acp.McpServer{}})
	return modesOf(resp.Modes, resp.ConfigOptions), err
}

// prompt runs a turn to its end, and reports its tool calls as progress.
func (p *process) prompt(t *turn, id acp.SessionId, text string) (stop acp.StopReason, _ error) {
	p.mu.Lock()
	t.session, t.agent = id, p.agent
	p.mu.Unlock()
	answered := make(chan error, 1)
	var resp acp.PromptResponse
	go func() {
		var err error
		resp, err = call[acp.PromptResponse](context.Background(), p, acp.AgentMethodSessionPrompt,
			acp.PromptRequest{SessionId: id, Prompt: p.inertBlocks(text)})
		answered <- err
	}()

	for {
		select {
		case err := <-answered:
			if text := t.reportedFailure(); err == nil && text != "" {
				err = fmt.Errorf("%s: %w", p.name, agentError{&acp.RequestError{Message: text}})
			}
			return resp.StopReason, cmp.Or(context.Cause(t.ctx), err)
		case <-t.ctx.Done():
			p.cancel(id, answered)
			return "", fmt.Errorf("%s was stopped: %w", p.name, context.Cause(t.ctx))
		case note := <-t.notes:
			sdk.Progress(t.ctx, note)
		}
	}
}

// cancel asks the agent to end a turn, which lets it save the session, and kills
// it if it does not.
func (p *process) cancel(id acp.SessionId, answered <-chan error) {
	p.tree.Update() // The agent may end a shell, and leave that shell's children.
	go func() {     // The write blocks if the agent does not read.
		_ = p.conn.SendNotification(context.Background(), acp.AgentMethodSessionCancel, acp.CancelNotification{SessionId: id})
	}()
	select {
	case <-answered:
	case <-time.After(cancelTime):
		p.end(errors.New("it did not end a cancelled turn, and was killed"))
	}
}
