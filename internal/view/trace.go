package view

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Step is one step in the life of a Handoff. A Step with no time describes the Handoff's current state.
type Step struct {
	At      store.Time     `json:"at,omitzero"`
	Event   string         `json:"event"`
	Handler string         `json:"handler,omitempty"`
	Attempt int            `json:"attempt,omitempty"`
	Detail  string         `json:"detail,omitempty"`
	Sender  *handoff.Label `json:"sender,omitempty"`
}

// Trace returns the timeline of each Handoff with the given id that m's name received, holds in its
// outbox, or asked as a task.
func Trace(m *mailbox.Mailbox, id string) ([]Step, error) {
	var events []Step
	inbox := m.Inbox()
	t, noTask := m.SyncTask(id)
	held, _ := m.Ledger().Held(cmp.Or(t.ID, id)) // The Inbox can be traced without the ledger.
	kept := held.Queue == ledger.NameQueue(m.Name()) || (held.Queue.IsLink() && noTask == nil)
	if kept {
		events = keptEvents(held)
	}
	asked := noTask == nil && t.From.Here() && t.From.Name == m.Name() && t.To != t.From
	found, err := m.Find(id)
	if err != nil && ((!kept && !asked) || !errors.Is(err, mailbox.ErrNoHandoff)) {
		return nil, err
	}
	if asked && len(found) == 0 { // The rest of the timeline is in the receiver's Inbox.
		events = append([]Step{{At: at(t.CreatedAt), Event: "sent", Detail: fmt.Sprintf("task for %q", t.To)}}, events...)
		if receiver := mailbox.Open(m.Dir(), t.To.Name); t.To.Here() {
			inbox = receiver.Inbox()
			found, _ = receiver.Find(t.ID) // pi has no Inbox.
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
		events = append(events, awaitedBy(e, marks, subscriptions)...)
		if pending, err := inbox.Pending(e.Pos); err != nil {
			return nil, err
		} else if pending {
			events = append(events, Step{Event: "pending", Detail: "inbox take will print it"})
		}
	}
	if noted := t.Verb == task.Ask || (t.State.Open() && t.Note != ""); noTask == nil && (asked || (t.To.Name == m.Name() && noted)) {
		messages, _ := m.Ledger().Messages(t, true)
		events = append(events, taskEvents(t, messages)...)
	}
	return events, nil
}

// taskEvents returns a Step for each message about a task, and one for the task's current state.
func taskEvents(t task.Task, messages []task.Message) (events []Step) {
	for _, m := range messages {
		events = append(events, Step{At: at(m.At), Event: "said", Detail: fmt.Sprintf("%q, in %s (%s): %s", m.From, m.ID, cmp.Or(string(m.Status), string(m.Kind)), m.Summary)})
	}
	return append(events, Step{Event: "task", Detail: strings.TrimSuffix(string(t.State)+": "+t.Note, ": ")})
}

func stored(e *store.Entry) Step {
	detail := fmt.Sprintf("%s from %q over %s, %s: %s", e.Kind, e.From, e.Transport, e.Sender, e.Sender.Explain())
	if p := e.Sender.Process; p != nil {
		detail += strings.TrimRight(fmt.Sprintf("; sent by pid %d, uid %d, %s", p.PID, p.UID, p.Exe), ", ")
	}
	return Step{At: e.ReceivedAt, Event: "stored", Detail: detail, Sender: &e.Sender}
}

func marked(m store.Mark) Step {
	event := Step{At: m.At, Event: string(m.Op), Handler: m.Handler, Attempt: m.Attempt, Detail: m.Note}
	if m.Op == store.Failed {
		event.Detail += "; next attempt at " + m.Due.String()
	}
	return event
}

// awaitedBy returns a Step for each handler that has no mark on e, saying whether it will
// handle e or has skipped it.
func awaitedBy(e *store.Entry, marks []store.Mark, subscriptions map[string]store.Subscription) []Step {
	var events []Step
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		switch {
		case slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Handler == name }):
		case subscriptions[name].Covers(e.Pos):
			events = append(events, Step{Event: "waiting", Handler: name, Detail: "no attempt has been made yet"})
		default:
			events = append(events, Step{Event: string(store.Skipped), Handler: name, Detail: "it arrived while the handler was not configured"})
		}
	}
	return events
}

func keptEvents(h ledger.Held) []Step {
	detail := cmp.Or(h.Error, strings.Join(h.Notes, "; "))
	if h.Doubt {
		detail = cmp.Or(detail, "no ack") + "; an attempt may have arrived"
	}
	return []Step{
		{At: at(h.QueuedAt), Event: "queued", Detail: fmt.Sprintf("%s for %q, kept until %s", h.Kind, h.Recipient.Name, at(h.Until))},
		{At: at(h.EndedAt), Event: string(h.State), Detail: detail},
	}
}
