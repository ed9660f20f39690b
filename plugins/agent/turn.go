package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// maxTools is how many unfinished tool calls a turn remembers.
const maxTools = 1000

// Tests lower these limits, since the race detector is slow on so much text.
var (
	// maxAnswer leaves room in a reply for its stamps.
	maxAnswer = pluginrpc.MaxDocument - 64<<10
	// maxLine bounds one message from the agent.
	maxLine = 32 << 20
)

var errLongAnswer = sdk.Permanent(errors.New("the agent's answer passed 16 MiB, the limit for a reply"))

// A turn is one prompt, and what the agent does with it. A nil turn stands for a
// session that has no prompt running.
type turn struct {
	ctx         context.Context
	abort       context.CancelCauseFunc
	permissions permissions
	dir         string
	// These are set when the prompt goes out, under the process's lock.
	session acp.SessionId
	agent   string

	notes chan string // the latest progress that is not yet reported

	mu        sync.Mutex
	answer    strings.Builder
	messageID acp.MessageId
	newBlock  bool   // the next text does not continue the last
	failure   string // the last text, if it is the agent's report of an error
	tools     map[acp.ToolCallId]tool
	// refused is the last tool call that we refused, and gaveUp says that the
	// agent has said nothing since.
	refused string
	gaveUp  bool
	// stopped says that the agent ends its turn at that refusal, and has not been told to go on.
	stopped bool
}

// A tool is what the agent has said of a tool call.
type tool struct {
	title string
	kind  acp.ToolKind
	paths []string
}

func newTurn(ctx context.Context, allowed permissions, dir string) *turn {
	t := &turn{permissions: allowed, dir: dir, notes: make(chan string, 1)}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	return t
}

func (t *turn) update(u acp.SessionUpdate) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case u.AgentMessageChunk != nil && u.AgentMessageChunk.Content.Text != nil:
		t.say(u.AgentMessageChunk.Content.Text.Text, u.AgentMessageChunk.MessageId)
	case u.Notice != nil:
		t.note(u.Notice.Title)
	case u.ToolCall != nil:
		c := u.ToolCall
		t.noteTool(c.ToolCallId, c.Title, c.Kind, c.Locations, c.Content)
	case u.ToolCallUpdate != nil:
		c := u.ToolCallUpdate
		t.noteTool(c.ToolCallId, value(c.Title), value(c.Kind), value(c.Locations), value(c.Content))
		if status := value(c.Status); status == acp.ToolCallStatusCompleted || status == acp.ToolCallStatusFailed {
			delete(t.tools, c.ToolCallId)
		}
	}
}

// value is what an update sets a field to, or zero.
func value[T any](field acp.Patch[T]) T {
	v, _ := field.Value()
	return v
}

func (t *turn) say(text string, id *acp.MessageId) {
	if text == "" || isRemark(text) {
		return
	}
	if t.failure = ""; reportsFailure(t.agent, text, id) {
		t.failure = strings.TrimSpace(text)
	}
	if id != nil && *id != t.messageID {
		t.messageID, t.newBlock = *id, true
	}
	t.gaveUp = t.gaveUp && strings.TrimSpace(text) == ""
	if t.newBlock && t.answer.Len() > 0 && !strings.HasSuffix(t.answer.String(), "\n\n") {
		text = "\n\n" + text
	}
	if t.newBlock = false; t.answer.Len()+len(text) > maxAnswer {
		t.abort(errLongAnswer)
		return
	}
	t.answer.WriteString(text)
}

// noteTool adds to what is known of a tool call, and returns all of it.
func (t *turn) noteTool(id acp.ToolCallId, title string, kind acp.ToolKind, at []acp.ToolCallLocation, content []acp.ToolCallContent) tool {
	if t.tools == nil || len(t.tools) > maxTools {
		t.tools = map[acp.ToolCallId]tool{}
	}
	known, seen := t.tools[id]
	t.newBlock = t.newBlock || !seen
	known.kind = cmp.Or(kind, known.kind)
	for _, location := range at {
		known.paths = append(known.paths, location.Path)
	}
	for _, c := range content {
		if c.Diff != nil {
			known.paths = append(known.paths, c.Diff.Path)
		}
	}
	known.paths = slices.Compact(known.paths)
	if title != "" && title != known.title {
		known.title = title
		t.note(title)
	}
	t.tools[id] = known
	return known
}

// note replaces any progress that is not yet reported.
func (t *turn) note(text string) {
	select {
	case <-t.notes:
	default:
	}
	t.notes <- text
}

func (t *turn) reportedFailure() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

// endedAtRefusal reports, once for each refusal, that the agent's host ended the turn there.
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

// reply is the answer to h, after a turn that ended for the given reason. The
// document is only ever the agent's text; what we have to add is in the summary.
func (t *turn) reply(h sdk.Handoff, stop acp.StopReason, forgot bool) *sdk.Reply {
	t.mu.Lock()
	defer t.mu.Unlock()
	reply := &sdk.Reply{Document: t.answer.String(), Status: sdk.Failed}
	switch {
	case stop == acp.StopReasonRefusal:
		reply.Summary = "The agent refused the task"
	case t.gaveUp:
		reply.Summary = "The agent stopped without an answer"
	case stop != acp.StopReasonEndTurn:
		reply.Summary = fmt.Sprintf("The agent stopped early, for the reason %.40q", stop)
	case strings.TrimSpace(reply.Document) == "":
		reply.Summary = "The agent ended its turn without an answer"
	default:
		reply.Summary, reply.Status = "Re: "+inert.Short(h.Summary, 200), sdk.Done
	}
	if t.refused != "" {
		reply.Summary += fmt.Sprintf(" (permissions = %q refused: %s)", t.permissions, inert.Short(t.refused, 100))
	}
	if forgot {
		reply.Summary += " (in a new session: the agent does not remember this thread)"
	}
	return reply
}
