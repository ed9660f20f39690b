package ledger

import (
	"cmp"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file has the changes that commands and handlers make to a task. Each runs a step of lifecycle.go in one
// transaction. Those that return a task return it as it is after the change.

// change runs step on the task with the given key, if that task exists, and announces the result.
func (l *Ledger) change(key task.Key, step func(*tx, *task.Task)) (task.Task, error) {
	var t *task.Task
	err := l.write(func(tx *tx) {
		if t = tx.task(key); t.Exists() {
			step(tx, t)
		}
	})
	if err != nil {
		return task.Task{}, err
	}
	if t.Unannounced {
		_ = l.announce() // The change is stored. If this fails, the next Sync announces it and reports the error.
	}
	return *t, nil
}

// changeCopy is like change, for the task in the Inbox record e. It does not run step if e is a member's copy from
// a lease that has been lost.
func (l *Ledger) changeCopy(e *store.Entry, step func(*tx, *task.Task)) (task.Task, error) {
	if !IsTask(&e.Record) {
		return task.Task{}, nil
	}
	t, err := l.change(KeyOf(&e.Record), func(tx *tx, t *task.Task) {
		if t.Turn == e.Turn && t.To == (handoff.Address{Name: e.To}) {
			step(tx, t)
		}
	})
	return asReceived(t, e), err
}

// Begin records that a handler has begun the task in the record e. It returns the task as its receiver sees it,
// which may be closed already.
func (l *Ledger) Begin(e *store.Entry) (task.Task, error) {
	return l.changeCopy(e, func(tx *tx, t *task.Task) {
		tx.checkDeadline(t, tx.now)
		tx.take(t)
	})
}

// SetNote puts a note on the task in the record e, for its asker to see.
func (l *Ledger) SetNote(e *store.Entry, note string) error {
	_, err := l.changeCopy(e, func(tx *tx, t *task.Task) { tx.setNote(t, note) })
	return err
}

// SetNoteIfWaiting is like [Ledger.SetNote], but does nothing unless the task is waiting in a pool.
func (l *Ledger) SetNoteIfWaiting(key task.Key, note string) error {
	_, err := l.change(key, func(tx *tx, t *task.Task) {
		if t.Waits() {
			tx.setNote(t, note)
		}
	})
	return err
}

// RecordMessage adds a message that was sent from this directory to a task's conversation.
func (l *Ledger) RecordMessage(key task.Key, m task.Message) (task.Task, error) {
	return l.change(key, func(tx *tx, t *task.Task) {
		tx.applyMessage(t, m)
		tx.checkReplyArrives(t, tx.heldByID(m.ID)) // The link may already have failed to deliver m for good.
	})
}

// CloseTask closes a task without a reply. It does not change a task that is already closed.
func (l *Ledger) CloseTask(key task.Key, state task.State, why string) (task.Task, error) {
	return l.change(key, func(tx *tx, t *task.Task) { tx.end(t, state, why) })
}

// Cancel withdraws a task, if it is still open. by is the label of whoever cancels it. force is true if that is not
// the task's asker. The caller must check that by may cancel the task.
func (l *Ledger) Cancel(key task.Key, by handoff.Label, force bool) (task.Task, error) {
	why := withdrawnByAsker
	if force {
		why = cancelledWithForce(by)
	}
	return l.change(key, func(tx *tx, t *task.Task) { tx.cancel(t, by, why) })
}

// NoteWork records that a task has saved work, which is then kept for [WorkLifetime].
func (l *Ledger) NoteWork(key task.Key) error {
	_, err := l.change(key, func(tx *tx, t *task.Task) {
		t.Unapplied = true
		tx.update(t)
	})
	return err
}

// NoteApplied records that the asker has applied or landed the work of some tasks. landed is the commit that
// contains the work, or "" if the work was only applied.
func (l *Ledger) NoteApplied(keys []task.Key, landed string) error {
	return l.write(func(tx *tx) {
		for _, key := range keys {
			if t := tx.task(key); t.Exists() {
				t.Unapplied = false
				tx.save(t, event{})
				tx.exec(`UPDATE tasks SET landed = ?1 WHERE n = ?2 AND ?1 != ''`, landed, t.Number)
			}
		}
	})
}

// Abandon closes the open tasks of a name that is about to be forgotten, and returns them as they were before. The
// tasks that the name asked are cancelled. The tasks that it received are declined, or go back to their pool.
func (l *Ledger) Abandon(name string) (tasks []task.Task, err error) {
	me, why := handoff.Address{Name: name}, fmt.Sprintf("the name %q was forgotten", name)
	err = l.write(func(tx *tx) {
		tasks = tx.tasks(`WHERE n IN (`+openOfParty+`)`, me)
		for _, t := range tasks {
			switch {
			case t.From == me:
				tx.cancel(&t, OwnLabel(), why)
			case t.Leased():
				tx.loseLease(&t, task.LostLease{Why: "was forgotten", Declined: true}, event{at: tx.now, news: true})
			default:
				tx.end(&t, task.Declined, why)
			}
		}
	})
	return tasks, cmp.Or(err, l.announce(name))
}

// Forget deletes what a new holder of the name must not inherit, such as its ask --key keys, its outbox and the
// ledger's position in its Inbox. Its closed tasks are kept, because the other party may still ask about them.
func (l *Ledger) Forget(name string) error {
	if _, err := l.Discard(NameQueue(name)); err != nil {
		return err
	}
	return l.write(func(tx *tx) {
		tx.exec(`UPDATE tasks SET once_key = NULL WHERE open = 0 AND asker = ? AND once_key IS NOT NULL`, handoff.Address{Name: name})
		tx.exec(`DELETE FROM inboxes WHERE name = ?`, name)
		tx.exec(`DELETE FROM failures WHERE member = ?`, name)
		tx.exec(`DELETE FROM runs WHERE name = ?`, name)
		tx.exec(`DELETE FROM spending WHERE name = ?`, name)
		tx.exec(`DELETE FROM delays WHERE receiver = ?`, handoff.Address{Name: name})
	})
}
