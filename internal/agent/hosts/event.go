package hosts

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"time"
)

// maxEvent is how many bytes of an event are read. A longer event is treated as [Other].
const maxEvent = 16 << 20

// A Kind is the moment at which a hook runs.
type Kind int

// The kinds of event. Input that is not a valid event also counts as Other.
const (
	Other    Kind = iota
	Start         // a session begins, is resumed, or has been cleared or compacted
	Prompt        // the user has sent a prompt
	Tool          // a tool call has ended
	Stop          // the agent has ended its turn
	Busy          // the turn continues; this kind and those below cannot carry a notice
	Approval      // the host asks its user for permission
	Idle          // the turn is over, either without a Stop event or after one
	Compact       // the conversation is about to be summarised
	End           // the session is over
)

// A dialect describes the events that a host sends to its hooks, and the answers that it expects.
type dialect struct {
	moments []moment
	// read, if set, adjusts the Event after the keys that hosts have in common have been parsed.
	read func(*Event, input, []string)
	// answer builds the hook's answer to e. It returns nil if the hook should print nothing.
	answer func(e Event, notice string) *answer

	// ShakyStart is true if the host may run two hooks at a session's start, and lose the answers of both.
	ShakyStart bool
}

// A moment is one of a host's events, at which our hook runs.
type moment struct {
	name string
	kind Kind
	// waits is true if the host can run a waiting hook in the background at this event.
	waits bool
	// scripted is true if one of our scripts reports this event, so it is not listed in the host's hooks file.
	scripted bool
	// allows is true if this event's hook grants permission to run our tools. Such a hook is installed only with
	// [Options.Allow].
	allows bool
	// keys are extra settings for this event's entry in the hooks file.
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
	// Host is the host that is running the hook. The hook may have been installed for a different host.
	Host *Host
	Kind Kind
	// Dir is the session's project directory, which stays the same when the agent's shell changes directory. Dir
	// and Session are empty if the host did not send them.
	Dir     string
	Session string
	// WorkDir is the agent's current working directory, if the host sent it.
	WorkDir string
	// Resumed is true if a Start replaces the previous session with an old one. Cleared is true if it replaces the
	// previous session with a new one.
	Resumed, Cleared bool
	// Subagent is true if the event is about an agent that the session runs within itself.
	Subagent bool
	// Sent is the time at which one of our scripts reported the event, and is zero for other events. The host does
	// not wait for such a report, so reports can arrive out of order.
	Sent time.Time
	// ByChild is true if the hook was started by a child process of the host.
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
	// Invalid JSON sets no field, and a field of the wrong type does not affect the others.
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

// Output returns what a hook that exits 0 must print to deliver notice. If notice is empty or e cannot carry one,
// it returns the host's form of an empty answer, which may be nil. At [Stop], a notice makes the agent continue.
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
