package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file keeps a task's state in the ledger in step with a handler's attempts at it.

// isOwnTask reports whether e is a verified task that was sent to this name, as opposed to a copy
// that was filed in this Inbox.
func (d *Dispatcher) isOwnTask(e *store.Entry) bool {
	return e.To == d.name && ledger.IsTask(&e.Record)
}

// isFollowed reports whether e is a task for this name whose asker follows task states.
func (d *Dispatcher) isFollowed(e *store.Entry) bool {
	_, stamped := e.Terms()
	return stamped && d.isOwnTask(e)
}

// syncTask returns the current state of the task e, or the zero Task if e is not a task for this name. No handler
// may run a task without knowing that it is open, so syncTask blocks for as long as the ledger cannot be read. ok is
// false if the worker stops first.
func (w *worker) syncTask(e *store.Entry) (t task.Task, ok bool) {
	if !w.d.isOwnTask(e) {
		return t, true
	}
	defer w.stuck.Store(nil)
	ok = w.persist(w.active, "read the ledger", func() (err error) {
		// A reply in the asker's Inbox may have closed the task just before a crash.
		stale := w.d.ledger.SyncTasks(task.Task{Key: ledger.KeyOf(&e.Record), Request: task.Request{To: handoff.Address{Name: e.To}}})
		if t, err = w.d.ledger.TaskOf(e); t.Place == (task.Place{}) && !t.Closed() {
			err = cmp.Or(err, stale)
		}
		if err != nil {
			w.stuck.Store(new(fmt.Errorf("its tasks wait for the ledger: %w", err)))
		}
		return err
	})
	return t, ok
}

// isStopNotice reports whether e only tells this name to stop working on a task.
func (d *Dispatcher) isStopNotice(e *store.Entry) bool {
	if s := task.State(e.Status); e.ReplyTo == "" || (s != task.Cancelled && s != task.Expired && e.Sender.Method != handoff.ByLedger) {
		return false
	}
	asked, _ := d.ledger.Get(task.Key{ID: e.ReplyTo, From: handoff.Address{Name: d.name}})
	return !asked.Exists()
}

// hasAgent reports whether an agent or a shell reads the name's mail, besides its handlers.
func (d *Dispatcher) hasAgent() bool {
	_, attached := identity.Attached(d.ledger.Dir, d.name)
	return attached || d.ledger.Dir.Settings(d.name).Agent
}

// remark sets a note on e for its asker to see, if e is an open task.
func (d *Dispatcher) remark(e *store.Entry, format string, args ...any) {
	if e.To == d.name {
		_ = d.ledger.SetNote(e, fmt.Sprintf(format, args...)) // A note changes no state.
	}
}

// beginTask records that a handler has begun e. If e is a task, the returned context ends when the task is
// withdrawn, with the cause [sdk.ErrCancelled] or [sdk.ErrExpired].
//
// A task that only a guard has begun does not count as taken. A guard's context also ends when the task closes in
// any other way, since the guard may be waiting for an approval that nobody can give any more.
func (d *Dispatcher) beginTask(e *store.Entry, byGuard bool) (context.Context, context.CancelFunc) {
	if !d.isOwnTask(e) {
		return context.WithCancel(d.abort)
	}
	ctx, end := context.WithCancelCause(d.abort)
	endIfWithdrawn := func(t task.Task) {
		if t.State == task.Expired {
			end(sdk.ErrExpired)
		} else if t.Withdrawn() || (byGuard && t.Closed()) {
			end(sdk.ErrCancelled)
		}
	}
	// When a task that was taken is withdrawn, a notice is put in our Inbox. So we watch the Inbox for new records.
	_, grown := d.tail.Tail()
	var overdue, tick <-chan time.Time
	if byGuard {
		tick = time.Tick(time.Second)
	} else {
		t, _ := d.ledger.Begin(e) // If this fails, the task only looks as if it had not begun.
		endIfWithdrawn(t)
	}
	if !e.Deadline.IsZero() {
		overdue = time.After(time.Until(e.Deadline.Time) + 2*time.Millisecond)
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			case <-overdue:
				_ = d.ledger.Sync(d.name)
			case <-grown:
				time.Sleep(50 * time.Millisecond) // A long attempt need not read its task at every append.
			}
			_, grown = d.tail.Tail()
			t, _ := d.ledger.TaskOf(e)
			endIfWithdrawn(t)
		}
	}()
	return ctx, func() { end(nil) }
}

// closeTask closes the task e for a handler that sent no reply of its own. draft gives the reason.
func (d *Dispatcher) closeTask(e *store.Entry, status task.State, draft mailbox.Draft) error {
	t, err := d.ledger.TaskOf(e)
	switch _, stamped := e.Terms(); {
	case err != nil || !t.State.Open() || (t.Settled() && status == task.Done): // Only a failure ends an open question.
	case stamped:
		_, err = d.mailbox.ReplyClaiming(d.abort, e, status, draft)
	case status == task.Done: // An asker that does not know about states is sent nothing.
		_, err = d.ledger.CloseTask(t.Key, task.Done, draft.Summary)
	default:
		d.remark(e, "%s", draft.Summary)
	}
	return err
}
