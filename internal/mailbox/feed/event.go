package feed

import (
	"cmp"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Type is a kind of [Event].
type Type string

// The types.
const (
	Arrived Type = "handoff" // a Handoff was stored in an Inbox
	Moved   Type = "task"    // a task changed state, and no such Handoff caused that
	Started Type = "started"
	Stopped Type = "stopped"
)

// An Event is one thing that happened, and a row of the log command.
type Event struct {
	At   store.Time `json:"at"`
	Type Type       `json:"event"`
	// Name is the name that started or stopped.
	Name string `json:"name,omitempty"`

	// From and To are those of the Handoff, or else of the task. A Handoff's From
	// is only a claim unless Sender is verified, and its To is whose Inbox it is in.
	ID      string         `json:"id,omitempty"`
	From    string         `json:"from,omitempty"`
	To      string         `json:"to,omitempty"`
	Kind    handoff.Kind   `json:"kind,omitempty"`
	ReplyTo string         `json:"reply_to,omitempty"`
	Sender  *handoff.Label `json:"sender,omitempty"`
	Summary string         `json:"summary,omitempty"`

	// Task is the id of the task that the event moved, and State where to.
	Task  string     `json:"task,omitempty"`
	State task.State `json:"state,omitempty"`
	Note  string     `json:"note,omitempty"`

	origin handoff.Address
}

// Unverified reports whether e is a Handoff whose sender was not proven.
func (e Event) Unverified() bool {
	if e.Sender == nil {
		return false
	}
	_, proven := e.Sender.Proven()
	return !proven
}

// Concerns reports whether name started, stopped, sent or received.
func (e Event) Concerns(name string) bool { return e.Name == name || e.From == name || e.To == name }

// About returns the id by which a person would look e up.
func (e Event) About() string { return cmp.Or(e.Task, e.ID) }

// Parties returns who acted, and towards whom, for a person to read. A name that
// is only claimed ends in a question mark.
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

// Word says in one word what happened.
func (e Event) Word() string {
	switch {
	case e.Type == Started || e.Type == Stopped:
		return string(e.Type)
	case e.Type == Arrived && e.Kind == handoff.Task:
		return "task"
	case e.Type == Arrived && e.State == task.Working:
		return "answer" // to the worker's question
	case e.Type == Arrived && e.State == task.Queued:
		return string(task.Declined) // and so back in its pool
	case e.State != "":
		return string(e.State)
	case e.ReplyTo != "":
		return "reply"
	}
	return "message"
}

// Text returns the words that go with e. They are a sender's, and not yet inert.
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
		ReplyTo: e.ReplyTo, Sender: new(e.Sender), Summary: e.Summary, origin: e.Origin(),
	}
}

// move returns the event of a change, unless the arrival of a Handoff tells of it.
func (f *feed) move(c ledger.Change) (Event, bool) {
	t := c.Task
	e := Event{At: at(c.At), Type: Moved, From: t.From.String(), To: t.To.String(), Summary: t.Summary, Task: t.ID, State: t.State, Note: t.Note}
	if t.State == task.Expired { // whoever saw that may have come much later
		e.At = at(t.UpdatedAt)
	}
	return e, !f.byHandoff(c)
}

// byHandoff reports whether c is the work of a Handoff that is in an Inbox here,
// and that names its task.
func (f *feed) byHandoff(c ledger.Change) bool {
	m := c.Message
	switch {
	case c.Task.State == task.Expired:
		return false
	case m == nil:
		return c.Task.State == task.Delivered && f.hasInbox(c.Task.To)
	}
	return m.Status != task.Working && !m.Guess && m.Kind != handoff.Task && f.hasInbox(m.To)
}

func (f *feed) hasInbox(a handoff.Address) bool { return a.Here() && f.dir.Known(a.Name) }

// explain adds to each Handoff what it did to a task. Only the ledger's word
// counts, so a forged or late reply shows no state.
func (f *feed) explain(events []Event) {
	for i, e := range events {
		if e.Type != Arrived {
			continue
		}
		keys := []task.Key{{ID: e.ReplyTo, From: handoff.Address{Name: e.To}}, {ID: e.ReplyTo, From: e.origin}}
		if e.Kind == handoff.Task {
			keys = []task.Key{{ID: e.ID, From: e.origin}}
		} else if e.ReplyTo == "" {
			continue
		}
		for _, key := range keys {
			for _, c := range f.ledger.History(key) {
				if f.byHandoff(c) && e.caused(c) {
					events[i].Task, events[i].State = c.ID, c.Task.State
				}
			}
		}
	}
}

func (e Event) caused(c ledger.Change) bool {
	if m := c.Message; m != nil {
		return m.ID == e.ID && m.From == e.origin && m.To.Name == e.To && (!e.Unverified() || c.Task.AnySender)
	}
	return e.Kind == handoff.Task && c.Task.To.Name == e.To && !e.Unverified()
}

// InOrder sorts events by time. Within a millisecond, causes come first.
func InOrder(events []Event) []Event {
	rank := func(e Event) int {
		switch {
		case e.Type == Started:
			return 0
		case e.Kind == handoff.Task:
			return 1
		case e.Type == Moved && e.State.Open():
			return 2
		case e.Type == Stopped:
			return 5
		case e.Type == Moved:
			return 3
		}
		return 4
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(a.At.Compare(b.At.Time), rank(a)-rank(b)) })
	return events
}
