package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Type is a kind of [Event].
type Type string

// The types.
const (
	Arrived Type = "handoff" // a Handoff was stored in an Inbox
	Moved   Type = "task"    // a task changed state, and no stored Handoff caused the change
	Started Type = "started"
	Stopped Type = "stopped"
)

// An Event is one thing that happened, and a row of the log command.
type Event struct {
	At   store.Time `json:"at"`
	Type Type       `json:"event"`
	// Name is the name that started or stopped.
	Name string `json:"name,omitempty"`

	// From and To come from the Handoff if there is one, and otherwise from the task. A Handoff's From is only a
	// claim unless Sender is verified. Its To is the name whose Inbox it is in.
	ID      string         `json:"id,omitempty"`
	From    string         `json:"from,omitempty"`
	To      string         `json:"to,omitempty"`
	Kind    handoff.Kind   `json:"kind,omitempty"`
	ReplyTo string         `json:"reply_to,omitempty"`
	Sender  *handoff.Label `json:"sender,omitempty"`
	Summary string         `json:"summary,omitempty"`

	// Task is the id of the task that the event changed, and State is that task's new state.
	Task  string     `json:"task,omitempty"`
	State task.State `json:"state,omitempty"`
	Note  string     `json:"note,omitempty"`
}

// Unverified reports whether e is a Handoff whose sender was not proven.
func (e Event) Unverified() bool {
	if e.Sender == nil {
		return false
	}
	_, proven := e.Sender.Proven()
	return !proven
}

// Concerns reports whether name is the name that started or stopped, or is e's sender or receiver.
func (e Event) Concerns(name string) bool { return e.Name == name || e.From == name || e.To == name }

// About returns the id by which a person would look e up.
func (e Event) About() string { return cmp.Or(e.Task, e.ID) }

// Parties returns the name that acted and the name that it addressed, for display. A name that is not
// verified ends in a question mark.
func (e Event) Parties() (from, to string) {
	switch {
	case e.Name != "":
		return e.Name, ""
	case e.Unverified():
		return cmp.Or(e.From, handoff.Anonymous) + "?", e.To
	case e.Type == Moved && (e.State == task.Taken || slices.Contains(task.Statuses, e.State)):
		return e.To, e.From
	}
	return e.From, e.To
}

// Word returns one word that says what happened.
func (e Event) Word() string {
	switch {
	case e.Type == Started || e.Type == Stopped:
		return string(e.Type)
	case e.Type == Arrived && e.Kind == handoff.Task:
		return "task"
	case e.Type == Arrived && e.State == task.Working:
		return "answer" // The asker answered the worker's question.
	case e.Type == Arrived && e.State == task.Queued:
		return string(task.Declined) // A member declined the task, so it is back in its pool.
	case e.State != "":
		return string(e.State)
	case e.ReplyTo != "":
		return "reply"
	}
	return "message"
}

// Text returns the note or summary to show for e. A sender chose that text, so pass it through package
// inert before printing it.
func (e Event) Text() string {
	if e.Unverified() {
		return "[unverified] " + e.Summary
	}
	return cmp.Or(e.Note, e.Summary)
}

func at(t time.Time) store.Time { return store.Time{Time: t.Truncate(time.Millisecond)} }

// arrival returns the event of a record in name's Inbox. It keeps no document.
func arrival(name string, e *store.Entry) Event {
	return Event{
		At: e.ReceivedAt, Type: Arrived, ID: e.ID, From: e.Origin().String(), To: name, Kind: e.Kind,
		ReplyTo: e.ReplyTo, Sender: new(e.Sender), Summary: e.Summary,
	}
}

// moved returns the event of a change that no stored Handoff caused.
func moved(c ledger.Change) Event {
	return Event{At: at(c.At), Type: Moved, From: c.From.String(), To: c.To.String(), Summary: c.Summary, Task: c.ID, State: c.State, Note: c.Note}
}

// explain adds to each Arrived event the change that its Handoff made to a task. That comes from the ledger and not
// from the Handoff, so a forged or late reply shows no state.
func (f *feed) explain(events []Event) error {
	causes := make([]ledger.Cause, len(events))
	for i, e := range events {
		causes[i] = ledger.Cause{ID: e.ID, At: e.At.Time}
	}
	effects, err := f.ledger.Effects(causes)
	for i, effect := range effects {
		if events[i].Type == Arrived {
			events[i].Task, events[i].State = effect.ID, effect.State
		}
	}
	return err
}

// InOrder sorts events by time, in place, and returns them. Within a millisecond, causes come before their effects.
func InOrder(events []Event) []Event {
	slices.SortStableFunc(events, compareEvents)
	return events
}

func compareEvents(a, b Event) int { return cmp.Or(a.At.Compare(b.At.Time), a.rank()-b.rank()) }

// rank orders the events of one millisecond.
func (e Event) rank() int {
	switch {
	case e.Type == Started:
		return 0
	case e.Kind == handoff.Task:
		return 1
	case e.Type == Moved && e.State.Open():
		return 2
	case e.Type == Moved:
		return 3
	case e.Type == Arrived:
		return 4
	}
	return 5
}
