package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// An Event is one step in the life of a Handoff. One with no time says where
// the Handoff stands now.
type Event struct {
	At      store.Time     `json:"at,omitzero"`
	Event   string         `json:"event"`
	Handler string         `json:"handler,omitempty"`
	Attempt int            `json:"attempt,omitempty"`
	Detail  string         `json:"detail,omitempty"`
	Sender  *handoff.Label `json:"sender,omitempty"`
}

// Trace returns the timeline of each Handoff with an id that m received or kept.
func Trace(m *mailbox.Mailbox, id string) ([]Event, error) {
	var events []Event
	inbox := m.Inbox()
	t, noTask := m.Task(id)
	item, err := outbox.For(m.Dir(), m.Name(), t.To.Route).Find(id)
	if err != nil {
		return nil, err
	}
	if item != nil {
		events = keptEvents(item)
	}
	asked := noTask == nil && t.From.Here() && t.From.Name == m.Name() && t.To != t.From
	found, err := m.Find(id)
	if err != nil && (item == nil && !asked || !errors.Is(err, mailbox.ErrNoHandoff)) {
		return nil, err
	}
	if asked && len(found) == 0 { // its story goes on in its receiver's Inbox
		events = append([]Event{{At: at(t.CreatedAt), Event: "sent", Detail: fmt.Sprintf("task for %q", t.To)}}, events...)
		if receiver := mailbox.Open(m.Dir(), t.To.Name); t.To.Here() {
			inbox = receiver.Inbox()
			found, _ = receiver.Find(t.ID) // pi has none
		}
	}
	subscriptions, err := inbox.Subscriptions()
	if err != nil {
		return nil, err
	}
	for _, e := range found {
		marks, err := inbox.History(e.Pos)
		if err != nil {
			return nil, err
		}
		events = append(events, stored(e))
		for _, mark := range marks {
			events = append(events, marked(mark))
		}
		events = append(events, standing(e, marks, subscriptions)...)
		if pending, err := inbox.Pending([]store.Pos{e.Pos}); err != nil {
			return nil, err
		} else if pending[0] {
			events = append(events, Event{Event: "pending", Detail: "inbox take will print it"})
		}
	}
	if noTask == nil && (asked || t.To.Name == m.Name() && (t.Manner == task.Asked || t.State.Open() && t.Note != "")) {
		events = append(events, taskEvents(t)...)
	}
	return events, nil
}

// taskEvents says what was said about a task, and where it stands.
func taskEvents(t task.Task) (events []Event) {
	for _, m := range t.Said {
		events = append(events, Event{At: at(m.At), Event: "said", Detail: fmt.Sprintf("%q, in %s (%s): %s", m.From, m.ID, cmp.Or(string(m.Status), string(m.Kind)), m.Summary)})
	}
	return append(events, Event{Event: "task", Detail: strings.TrimSuffix(string(t.State)+": "+t.Note, ": ")})
}

func stored(e *store.Entry) Event {
	detail := fmt.Sprintf("%s from %q over %s, %s: %s", e.Kind, e.From, e.Transport, e.Sender, e.Sender.Explain())
	if p := e.Sender.Process; p != nil {
		detail += strings.TrimRight(fmt.Sprintf("; sent by pid %d, uid %d, %s", p.PID, p.UID, p.Exe), ", ")
	}
	return Event{At: e.ReceivedAt, Event: "stored", Detail: detail, Sender: &e.Sender}
}

func marked(m store.Mark) Event {
	event := Event{At: m.At, Event: string(m.Op), Handler: m.Handler, Attempt: m.Attempt, Detail: m.Note}
	if m.Op == store.Failed {
		event.Detail += "; next attempt at " + m.Due.String()
	}
	return event
}

// standing says who has yet to see e.
func standing(e *store.Entry, marks []store.Mark, subscriptions map[string]store.Subscription) []Event {
	var events []Event
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		switch {
		case slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Handler == name }):
		case subscriptions[name].Covers(e.Pos):
			events = append(events, Event{Event: "waiting", Handler: name, Detail: "no attempt has been made yet"})
		default:
			events = append(events, Event{Event: string(store.Skipped), Handler: name, Detail: "it arrived while the handler was not configured"})
		}
	}
	return events
}

func keptEvents(item *outbox.Item) []Event {
	queued := fmt.Sprintf("%s for %q, kept until %s", item.Handoff.Kind, item.Handoff.To, at(item.Until))
	detail := item.LastError
	if item.Doubt {
		detail = cmp.Or(detail, "no ack") + "; an attempt may have arrived"
	}
	return []Event{
		{At: at(item.QueuedAt), Event: "queued", Detail: queued},
		{At: at(item.EndedAt), Event: string(item.State), Detail: detail},
	}
}
