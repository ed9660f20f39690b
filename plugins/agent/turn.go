package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// maxTools is how many unfinished tool calls a turn remembers.
const maxTools = 1000

// Tests lower these limits, since the race detector is slow on so much text.
var (
	// maxAnswer leaves room in a reply for its stamps.
	maxAnswer = sdk.MaxDocument - 64<<10
	// maxLine bounds one message from the agent.
	maxLine = 32 << 20
)

var errLongAnswer = sdk.Permanent(errors.New("the agent's answer passed 16 MiB, the limit for a reply"))

// A turn holds the state of the agent's work in one round. A nil *turn represents a session in which no
// prompt is running.
type turn struct {
	policy
	ctx   context.Context
	abort context.CancelCauseFunc
	live  live
	meter meter
	// These are set before the first prompt goes out.
	session acp.SessionId
	agent   string

	mu      sync.Mutex
	answer  answer
	failure string // the last text, if it is the agent's report of an error
	tools   map[acp.ToolCallId]tool
	// requests is cancelled when the agent has responded to the prompt. That ends any wait for an
	// approval, since the agent is not waiting for it any more.
	requests    context.Context
	endRequests context.CancelFunc
	// refused describes the last tool call that was refused, and who refused it. gaveUp is true if the
	// agent has written no text since that refusal.
	refused string
	gaveUp  bool
	// stopped is true if this agent is one that ends its turn at a refusal, and it has not yet been told
	// to go on after the last one.
	stopped bool
}

// A tool holds what the agent has reported about one tool call.
type tool struct {
	title string
	kind  acp.ToolKind
	paths []string
	// input and content are kept only if the owner may have to approve the call.
	input   json.RawMessage
	content []acp.ToolCallContent
}

func newTurn(ctx context.Context, p policy) *turn {
	t := &turn{policy: p}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	return t
}

// begin prepares t for a prompt.
func (t *turn) begin(session acp.SessionId, agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session == "" {
		t.session, t.agent = session, agent
	}
	t.requests, t.endRequests = context.WithCancel(t.ctx)
}

func (t *turn) update(u acp.SessionUpdate) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.live.touch()
	t.meter.update(t.agent, u)
	switch {
	case u.AgentMessageChunk != nil && u.AgentMessageChunk.Content.Text != nil:
		t.say(u.AgentMessageChunk)
	case u.Notice != nil:
		t.live.progress(u.Notice.Title, false)
	case u.ToolCall != nil:
		c := u.ToolCall
		t.noteTool(c.ToolCallId, tool{c.Title, c.Kind, pathsOf(c.Locations, c.Content), c.RawInput, c.Content})
	case u.ToolCallUpdate != nil:
		c := u.ToolCallUpdate
		t.noteTool(c.ToolCallId, tool{value(c.Title), value(c.Kind), pathsOf(value(c.Locations), value(c.Content)), value(c.RawInput), value(c.Content)})
		if status := value(c.Status); status == acp.ToolCallStatusCompleted || status == acp.ToolCallStatusFailed {
			delete(t.tools, c.ToolCallId)
		}
	}
}

// value returns the value that an update sets a field to, or the zero value if it sets none.
func value[T any](field acp.Patch[T]) T {
	v, _ := field.Value()
	return v
}

func (t *turn) say(chunk *acp.SessionUpdateAgentMessageChunk) {
	text := chunk.Content.Text.Text
	if restarts(text, chunk.Meta) {
		t.answer.restart()
		t.live.endLine()
	}
	if text == "" || isRemark(text) {
		return
	}
	if t.failure = ""; reportsFailure(t.agent, text, chunk.MessageId) {
		t.failure = strings.TrimSpace(text)
	}
	t.gaveUp = t.gaveUp && strings.TrimSpace(text) == ""
	if t.answer.size()+len(text) > maxAnswer {
		t.abort(errLongAnswer)
		return
	}
	if t.answer.add(text, chunk.MessageId) {
		t.live.endLine()
	}
	t.live.say(text)
}

func pathsOf(at []acp.ToolCallLocation, content []acp.ToolCallContent) (paths []string) {
	for _, location := range at {
		paths = append(paths, location.Path)
	}
	for _, c := range content {
		if c.Diff != nil {
			paths = append(paths, c.Diff.Path)
		}
	}
	return paths
}

// noteTool merges news into what is known about a tool call, and returns the result. The caller holds
// t.mu.
func (t *turn) noteTool(id acp.ToolCallId, news tool) tool {
	if t.tools == nil || len(t.tools) > maxTools {
		t.tools = map[acp.ToolCallId]tool{}
	}
	known, seen := t.tools[id]
	if !seen && (news.title != "" || news.kind != "") { // Otherwise it is a late update of a call that has ended.
		t.endMessage()
		t.answer.toolUsed = true
	}
	known.kind, known.paths = cmp.Or(news.kind, known.kind), slices.Compact(append(known.paths, news.paths...))
	if t.approvals && len(news.input) > 0 {
		known.input = news.input
	}
	if t.approvals && len(news.content) > 0 {
		known.content = news.content
	}
	if news.title != "" && news.title != known.title {
		known.title = news.title
		t.live.progress(news.title, true)
	}
	t.tools[id] = known
	return known
}

func (t *turn) endMessage() {
	if restartsUnannounced(t.agent) {
		t.answer.dropRepeatedStart()
	}
}

func (t *turn) reportedFailure() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

// endedAtRefusal reports whether the agent ended its turn because a tool call was refused. It returns
// true only once for each refusal.
func (t *turn) endedAtRefusal() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	ended := t.gaveUp && t.stopped
	t.stopped = false
	return ended
}

func (t *turn) usedTools() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tools != nil
}

// reply builds the reply to h, after a turn that ended for the reason stop. The reply's document
// contains only the agent's text. Anything that we add goes in the summary.
func (t *turn) reply(h sdk.Handoff, stop acp.StopReason, forgot bool) *sdk.Reply {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endMessage()
	reply := &sdk.Reply{Document: t.answer.String(), Status: sdk.Failed}
	switch question := t.answer.question(); {
	case stop == acp.StopReasonRefusal:
		reply.Summary = "The agent refused the task"
	case t.gaveUp:
		reply.Summary = "The agent stopped without an answer"
	case stop != acp.StopReasonEndTurn:
		reply.Summary = fmt.Sprintf("The agent stopped early, for the reason %.40q", stop)
	case strings.TrimSpace(reply.Document) == "":
		reply.Summary = "The agent ended its turn without an answer"
	case question != "":
		reply.Summary, reply.Status = inert.Short(question, 1000), sdk.NeedsInput
	default:
		reply.Summary, reply.Status = "Re: "+inert.Short(h.Summary, 200), sdk.Done
	}
	if t.refused != "" {
		reply.Summary += " (" + t.refused + ")"
	}
	if forgot {
		reply.Summary += " (in a new session: the agent does not remember this thread)"
	}
	return reply
}
