package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// maxRequest has room for the largest document, with every byte escaped.
const maxRequest = 8 * handoff.MaxDocument

// An input passes the host's valid messages to the SDK, and answers any other line with an error. Given an invalid
// line, the SDK would end the session, and the agent would lose its name.
type input struct {
	io.Closer
	lines  *bufio.Reader
	out    *output
	closed func() // called when the host stops writing
	ready  bytes.Buffer
}

func newInput(in io.ReadCloser, out *output, closed func()) *input {
	return &input{Closer: in, lines: bufio.NewReader(in), out: out, closed: closed}
}

func (in *input) Read(p []byte) (int, error) {
	for in.ready.Len() == 0 {
		in.ready = bytes.Buffer{} // frees the memory of a large request
		line, err := in.readLine()
		if err != nil {
			in.closed()
			return 0, err
		}
		in.accept(line)
	}
	return in.ready.Read(p)
}

// readLine reads one line. If the line is longer than maxRequest, it keeps only enough to show that.
func (in *input) readLine() (line []byte, err error) {
	for {
		part, err := in.lines.ReadSlice('\n')
		if len(line) <= maxRequest {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (in *input) accept(line []byte) {
	if len(line) > maxRequest {
		in.refuse(jsonrpc.CodeInvalidRequest, nil, fmt.Sprintf("a request can have at most %d bytes", maxRequest))
		return
	}
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	if len(line) == 0 {
		return
	}
	if !json.Valid(line) {
		in.refuse(jsonrpc.CodeParseError, nil, "the line is not JSON")
		return
	}
	var batch []json.RawMessage // Each request in a batch gets a separate answer.
	if json.Unmarshal(line, &batch) != nil || len(batch) == 0 {
		batch = []json.RawMessage{line}
	}
	for _, message := range batch {
		decoded, err := jsonrpc.DecodeMessage(message)
		if err != nil {
			var request struct{ ID json.RawMessage }
			_ = json.Unmarshal(message, &request) // If there is no id, the answer's id is null.
			in.refuse(jsonrpc.CodeInvalidRequest, request.ID, "the line is not a JSON-RPC 2.0 message")
			continue
		}
		if request, ok := decoded.(*jsonrpc.Request); ok {
			in.out.follow(request)
		}
		in.ready.Write(message)
		in.ready.WriteByte('\n')
	}
}

func (in *input) refuse(code int64, id json.RawMessage, reason string) {
	_ = json.NewEncoder(in.out).Encode(struct { // If the host is gone, the next read fails.
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: reason}})
}

// An output is the stream to the host. It tells a tool call when its result has been written, which the SDK does
// not do. Each Write is one whole message, and the awaited result is recognised by its unique fence (see
// newFence).
type output struct {
	io.WriteCloser
	writing sync.Mutex
	awaited atomic.Pointer[result]
	// cancelled maps the id of each unanswered call to whether the host has cancelled that call.
	cancelled sync.Map
}

// follow records a new call, or the cancellation of a call, in o.cancelled.
func (o *output) follow(r *jsonrpc.Request) {
	var params protocol.CancelledParams
	if r.IsCall() {
		o.cancelled.Store(r.ID, false)
	} else if r.Method == "notifications/cancelled" && json.Unmarshal(r.Params, &params) == nil {
		if id, err := jsonrpc.MakeID(params.RequestID); err == nil {
			o.cancelled.CompareAndSwap(id, false, true)
		}
	}
}

// answersCancelled reports whether message is the response to a cancelled call, and removes the answered call from
// o.cancelled. MCP forbids such a response, but the SDK sends one anyway.
func (o *output) answersCancelled(message []byte) bool {
	decoded, _ := jsonrpc.DecodeMessage(message)
	response, ok := decoded.(*jsonrpc.Response)
	if !ok {
		return false
	}
	cancelled, _ := o.cancelled.LoadAndDelete(response.ID)
	return cancelled == true
}

type result struct {
	fence   string
	wanted  func() bool // false once the request is cancelled or the host is dead
	written chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.writing.Lock()
	defer o.writing.Unlock()
	if o.answersCancelled(p) {
		return len(p), nil
	}
	r := o.awaited.Load()
	counts := r != nil && bytes.Contains(p, []byte(r.fence)) && r.wanted()
	n, err := o.WriteCloser.Write(p)
	if counts && err == nil && o.awaited.CompareAndSwap(r, nil) {
		close(r.written)
	}
	return n, err
}
