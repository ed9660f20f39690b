package hosts

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"time"
)

// maxEvent is how many bytes of an event are read. A longer one is [Other].
const maxEvent = 16 << 20

// A Kind is the moment at which a hook runs.
type Kind int

// The kinds of event. Other is also any input that is not an event.
const (
	Other    Kind = iota
	Start         // a session begins, is resumed, or has been cleared or compacted
	Prompt        // the user has sent a prompt
	Tool          // a tool call has ended
	Stop          // the agent has ended its turn
	Busy          // the turn goes on; like those below, it can carry no notice
	Approval      // the host asks its user for permission
	Idle          // the turn is over, with no Stop or after it
	Compact       // the conversation is about to be summarised
	End           // the session is over
)

// A dialect is how a host and its hooks talk.
type dialect struct {
	moments []moment
	// read, if set, corrects what the usual keys say.
	read func(*Event, input, []string)
	// answer returns nil for no output.
	answer func(e Event, notice string) *answer

	// ShakyStart says that a session's start can run two hooks, and lose the answers of both.
	ShakyStart bool
}

// A moment is one of a host's events, at which our hook runs.
type moment struct {
	name string
	kind Kind
	// waits says that a waiting hook can run in the background here.
	waits bool
	// scripted says that a script of ours reports it, so it is in no file of hooks.
	scripted bool
	// allows says that its hook is the rule for our tools, and so installed only with [Options.Allow].
	allows bool
	// keys are set on its hook.
	keys []field
}

// input has the keys of every host's events.
type input struct {
	Name           string   `json:"hook_event_name"`
	Cwd            string   `json:"cwd"`
	SessionID      string   `json:"session_id"`
	CursorVersion  string   `json:"cursor_version"`
	ConversationID string   `json:"conversation_id"`
	WorkspaceRoots []string `json:"workspace_roots"`
	Status         string   `json:"status"`
	Source         string   `json:"source"`
	AgentID        string   `json:"agent_id"`
	Notification   string   `json:"notification_type"`
	Trigger        string   `json:"trigger"`
	Tool           string   `json:"toolName"`
	SentMS         int64    `json:"sent_ms"`
	HookName       string   `json:"hookName"`
}

// An answer has the keys of every host's answers. Codex refuses keys that it
// does not know, so empty ones are left out.
type answer struct {
	Behavior     string        `json:"behavior,omitempty"`
	Continue     bool          `json:"continue,omitempty"`
	Context      string        `json:"additionalContext,omitempty"`
	SnakeContext string        `json:"additional_context,omitempty"`
	Followup     string        `json:"followup_message,omitempty"`
	Decision     string        `json:"decision,omitempty"`
	Reason       string        `json:"reason,omitempty"`
	Nested       nestedContext `json:"hookSpecificOutput,omitzero"`
}

type nestedContext struct {
	Event   string `json:"hookEventName"`
	Context string `json:"additionalContext"`
}

// nestedAnswer is Claude Code's form, which others have adopted.
func nestedAnswer(e Event, notice string) *answer {
	switch {
	case notice == "":
		return nil
	case e.Kind == Stop:
		return &answer{Decision: "block", Reason: notice}
	}
	return &answer{Nested: nestedContext{e.name, notice}}
}

// flatAnswer is Copilot's form, which our scripts read too.
func flatAnswer(e Event, notice string) *answer {
	if notice == "" || e.Kind == Stop {
		return nestedAnswer(e, notice)
	}
	return &answer{Context: notice}
}

// An Event is what a host tells a hook.
type Event struct {
	// Host is the one that runs the hook, which may have been installed for another.
	Host *Host
	Kind Kind
	// Dir is the session's project directory, which stays the same when the
	// agent's shell moves. It and Session are empty if the host did not say.
	Dir     string
	Session string
	// WorkDir is where the agent works just now, if the host said.
	WorkDir string
	// Resumed and Cleared say that a Start replaces the session before it, with
	// an old one or a new one.
	Resumed, Cleared bool
	// Subagent says that the event is about an agent that the session runs within itself.
	Subagent bool
	// Sent is when a script of ours reported it, which the host does not wait for.
	// It is zero for other events.
	Sent time.Time
	// ByChild says that the hook was started by a child process of the host.
	ByChild bool

	moment
}

// ParseEvent reads the event of a hook that was installed for h. It accepts
// any input, and does not wait for stdin to close once it has a JSON value.
func (h *Host) ParseEvent(stdin io.Reader, env []string) Event {
	r := bufio.NewReader(io.LimitReader(stdin, maxEvent))
	if first, _, err := r.ReadRune(); err == nil && string(first) != bom {
		_ = r.UnreadRune()
	}
	var in input
	// Bad JSON sets no field, and a field of the wrong type spoils only itself.
	_ = json.NewDecoder(r).Decode(&in)

	in.Name = cmp.Or(in.Name, in.HookName)
	e := Event{Host: h, Dir: in.Cwd, WorkDir: in.Cwd, Session: in.SessionID, moment: moment{name: in.Name}}
	e.Resumed, e.Cleared, e.Subagent = in.Source == "resume", in.Source == "clear", in.AgentID != ""
	if in.SentMS > 0 {
		e.Sent = time.UnixMilli(in.SentMS)
	}
	// Cursor also runs Claude Code's hooks. The variable CURSOR_VERSION would not
	// identify it, because any host that is started from Cursor inherits that.
	if in.CursorVersion != "" {
		e.Host = Cursor
	}
	for _, m := range e.Host.moments {
		if strings.EqualFold(m.name, in.Name) {
			e.moment, e.Kind = m, m.kind
		}
	}
	if e.Host.read != nil {
		e.Host.read(&e, in, env)
	}
	return e
}

// CanNotify reports whether a notice in the answer to e reaches the agent.
func (e Event) CanNotify() bool { return Start <= e.Kind && e.Kind <= Stop && !e.Subagent }

// CanWait reports whether the host runs a waiting hook for e in the
// background. If not, that hook must return at once, or the host would hang.
func (e Event) CanWait() bool { return e.waits && !e.Subagent }

// Output returns the stdout of a hook that exits 0. It says nothing, in the
// host's way, if notice is empty or e cannot carry one. At [Stop] a notice
// makes the agent go on.
func (e Event) Output(notice string) []byte {
	if !e.CanNotify() {
		notice = ""
	}
	if e.Host.answer == nil {
		return nil
	}
	if a := e.Host.answer(e, notice); a != nil {
		return append(encode(a), '\n')
	}
	return nil
}
