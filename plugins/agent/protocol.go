package agent

import (
	"bufio"
	"bytes"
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
)

// connect starts the JSON-RPC connection. The connection does not read the agent's stdout itself: p.read
// passes it messages through p.toConn.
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

// read processes the agent's stdout, and stops the agent when stdout closes.
//
// read handles notifications itself instead of passing them to the ACP library. The library queues them,
// and drops the connection when 1,024 are waiting, which a long answer or a loaded session can cause.
func (p *process) read(stdout io.Reader) {
	defer p.toConn.Close()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		p.readLine(lines.Bytes())
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		p.end(errors.New("it printed a line of over 32 MiB"))
	}
	p.end(errHungUp)
}

// A message is a request, a response or a notification from the agent.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
}

// readLine handles the messages in a line. An agent's plugins share its stdout, and may
// put other text before or after a message, such as a title for the terminal.
func (p *process) readLine(line []byte) {
	const maxFalseStarts = 20
	var other []byte
	for falseStarts := 0; falseStarts < maxFalseStarts; {
		start := bytes.IndexByte(line, '{')
		if start < 0 {
			break
		}
		var m message
		decoder := json.NewDecoder(bytes.NewReader(line[start:]))
		if decoder.Decode(&m) != nil || (m.ID == nil && m.Method == "") || (m.Version == "" && len(other)+start > 0) {
			other, line, falseStarts = append(other, line[:start+1]...), line[start+1:], falseStarts+1
			continue
		}
		end := start + int(decoder.InputOffset())
		p.handle(m, line[start:end])
		other, line = append(other, line[:start]...), line[end:]
	}
	if other = append(other, line[:min(len(line), 1<<10)]...); len(bytes.TrimSpace(other)) > 0 {
		p.addOutput(other[:min(len(other), 1<<10)])
	}
}

func (p *process) handle(m message, text []byte) {
	var n acp.SessionNotification
	switch {
	case m.ID != nil:
		_, _ = fmt.Fprintf(p.toConn, "%s\n", text)
	case m.Method == acp.ClientMethodSessionUpdate && json.Unmarshal(m.Params, &n) == nil:
		if list := n.Update.AvailableCommandsUpdate; list != nil {
			p.noteCommands(list.AvailableCommands)
		}
		p.turnOf(n.SessionId).update(n.Update)
		p.heardAt.Store(time.Now().UnixNano())
	}
}

// turnOf returns the turn whose prompt a session is answering, or nil.
func (p *process) turnOf(id acp.SessionId) *turn {
	if t := p.turn.Load(); t != nil && t.session == id {
		return t
	}
	return nil
}

// answer handles the agent's requests. It supports only requests for permission: we do not offer ACP's
// file or terminal methods.
func (p *process) answer(ctx context.Context, method string, params json.RawMessage) (any, *acp.RequestError) {
	if method != acp.ClientMethodSessionRequestPermission {
		return nil, acp.NewMethodNotFound(method)
	}
	var request acp.RequestPermissionRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	return acp.RequestPermissionResponse{Outcome: p.turnOf(request.SessionId).permit(ctx, request)}, nil
}

// call sends a request to the agent and waits for the response. If ctx ends first, the agent is stopped.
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

// authRequired is the protocol's error code for a missing login. The data of such an error lists ways to
// log in.
const authRequired = -32000

// An agentError is an error response from the agent. Its text is written by the agent.
type agentError struct{ *acp.RequestError }

func (e agentError) Error() string {
	text := cmp.Or(e.Message, fmt.Sprint("error ", e.Code))
	if data := string(e.Data); e.Code != authRequired && data != "" && data != "null" && data != "{}" {
		text += " " + data
	}
	return inert.Short(text[:min(len(text), 4000)], 1000)
}

// initialize performs the ACP handshake with a new agent. If it returns an error, the agent has exited.
func (p *process) initialize(ctx context.Context) error {
	resp, err := call[acp.InitializeResponse](ctx, p, acp.AgentMethodInitialize, acp.InitializeRequest{
		ProtocolVersion: acp.ProtocolVersionNumber,
		ClientInfo:      &acp.Implementation{Name: "xfer-adapterd", Version: "1"},
		// Without these capabilities, agents mix their own warnings into the model's answer.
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
	p.canLoad, p.seesImages = resp.AgentCapabilities.LoadSession, resp.AgentCapabilities.PromptCapabilities.Image
	return nil
}
