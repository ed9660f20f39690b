package mailbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// What the daemon's handlers do to tasks.

// ErrWithdrawn is the cause with which an attempt's context ends when its task
// is cancelled or expires.
var ErrWithdrawn = errors.New("the task was withdrawn")

// OnlyANotice is the excuse for the notice that tells a receiver to stop.
const OnlyANotice = "it only says that a task was withdrawn"

// HasAgent reports whether an agent or a shell reads m's mail, besides its handlers.
func (m *Mailbox) HasAgent() bool {
	_, attached := identity.Attached(m.dir, m.name)
	return attached || m.dir.Settings(m.name).Agent
}

// Excuse returns why no handler may run e, or "".
func (m *Mailbox) Excuse(e *store.Entry) string {
	if !m.Wakes(&e.Record) {
		m.Remark(e, fmt.Sprintf("no handler will run it: it is hop %d, past max_hops", e.Hops))
		return fmt.Sprintf("it is hop %d, past max_hops", e.Hops)
	}
	if s := task.State(e.Status); s == task.Cancelled || s == task.Expired || e.Sender.Method == handoff.ByLedger {
		if own, _ := m.ledger.Peek(task.Key{ID: e.ReplyTo, From: m.address()}); !own.Exists() {
			_ = m.ledger.Settle(m.name) // withdraws the task, if its asker is elsewhere
			return OnlyANotice
		}
	}
	if t, _ := m.ledger.Arrived(m.name, e); t.Exists() {
		if t, _ = m.ledger.Of(&e.Record); t.Withdrawn() {
			return "the task is " + string(t.State)
		}
	}
	return ""
}

// TaskOf returns the task that e is, as it stands now, or the zero Task.
func (m *Mailbox) TaskOf(e *store.Entry) task.Task {
	if !ledger.IsTask(m.name, &e.Record) {
		return task.Task{}
	}
	t, _ := m.ledger.Of(&e.Record) // as it last stood will do
	if t.To != m.address() {       // its sender used the id twice
		return task.Task{}
	}
	return t
}

// Begin logs that a handler has begun e. The context that it returns ends with
// [ErrWithdrawn] if e is a task and is withdrawn. grown is [store.Writer.Tail]:
// whoever withdraws a task that was begun puts a notice in the Inbox.
func (m *Mailbox) Begin(ctx context.Context, e *store.Entry, grown func() (store.Pos, <-chan struct{})) (context.Context, context.CancelFunc) {
	_, news := grown()
	before, _ := m.ledger.Peek(ledger.KeyOf(&e.Record))
	t := m.noteTaken(e)
	ctx, end := context.WithCancelCause(ctx)
	if !t.Exists() {
		return ctx, func() { end(nil) }
	}
	if t.Withdrawn() {
		end(ErrWithdrawn)
	} else if t.Manner == task.Asked && !t.From.Here() && !before.Begun {
		m.sayTaken(&e.Record)
	}
	go func() {
		var overdue <-chan time.Time
		if !t.Deadline.IsZero() {
			overdue = time.After(time.Until(t.Deadline) + time.Millisecond)
		}
		for !t.Withdrawn() {
			select {
			case <-ctx.Done():
				return
			case <-overdue:
			case <-news:
				time.Sleep(lookAfter)
			}
			_, news = grown()
			t, _ = m.ledger.Of(&e.Record)
		}
		end(ErrWithdrawn)
	}()
	return ctx, func() { end(nil) }
}

// lookAfter keeps a long attempt from reading its task at every append.
const lookAfter = 50 * time.Millisecond

// Remark puts a note on e, if it is an open task, for its asker to see.
func (m *Mailbox) Remark(e *store.Entry, note string) {
	_, _ = m.ledger.Arrived(m.name, e, task.Event{Op: task.OpNoted, Note: note}) // it changes no state
}

// Conclude closes the task e for a handler that sent no reply: d has the status,
// and says why. An asker that knows of no states is sent nothing.
func (m *Mailbox) Conclude(ctx context.Context, e *store.Entry, d Draft) error {
	t, _ := m.ledger.Arrived(m.name, e)
	if t.Exists() {
		t, _ = m.ledger.Of(&e.Record)
	}
	switch _, stamped := e.Terms(); {
	case !t.State.Open() || t.State == task.NeedsInput:
		return nil
	case stamped:
		_, err := m.AnswerRecord(ctx, e, d)
		return err
	case d.Status == task.Done:
		_, err := m.ledger.Add(t.Key, ledger.Moved(task.Done, d.Summary))
		return err
	}
	m.Remark(e, d.Summary)
	return nil
}

// Withdrawn reports whether a kept Handoff is a task that is no longer wanted, or
// is about one that never left the outbox.
func (m *Mailbox) Withdrawn(item *outbox.Item) bool {
	if about, _ := outbox.Of(m.dir, m.name).Find(item.Handoff.ReplyTo); about != nil && about.State == outbox.Withdrawn && item.Handoff.Kind != handoff.Task {
		return true
	}
	t, _ := m.ledger.Peek(task.Key{ID: item.Handoff.ID, From: m.address()})
	return t.Withdrawn() || t.Overdue(m.ledger.Now())
}

// Ended brings up to date the task, if any, that a kept Handoff opened or
// answered, now that it has left the outbox.
func (m *Mailbox) Ended(item *outbox.Item) {
	_, _ = m.ledger.Get(task.Key{ID: item.Handoff.ID, From: m.address()})
	key := task.Key{ID: item.Handoff.ReplyTo, From: item.To()}
	if t, _ := m.ledger.Get(key); t.To == m.address() && (item.State == outbox.Expired || item.State == outbox.Refused) {
		_, _ = m.ledger.Add(key, ledger.Moved(task.Failed, fmt.Sprintf("its reply could not be delivered (%s): %s", item.State, item.LastError)))
	}
}
