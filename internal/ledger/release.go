package ledger

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file does the steps of a plan that lie outside the database. It stores released mail in the local Inboxes,
// and repeats the failed tasks whose prerequisite has been retried. Each step is safe to repeat, so after a crash
// the next Sync does it again.

// A Planner prepares the mail of tasks that waited for other tasks. Package mailbox has the real one.
type Planner interface {
	// Complete adds t's background, which is what t carries from earlier tasks, to t's mail.
	Complete(t task.Task, mail *Mail) error
	// AskAgain retries t under the name of its asker.
	AskAgain(t task.Task) error
}

// ErrCannotGo is wrapped by a Planner's error if trying again would not help.
var ErrCannotGo = errors.New("it cannot go out")

// plansWait reports whether advancePlans has anything to do.
func (tx *tx) plansWait() bool {
	return tx.number(`SELECT EXISTS (SELECT 1 FROM tasks WHERE again)
		OR EXISTS (SELECT 1 FROM held INDEXED BY held_in_order WHERE waits_for = 'inbox' AND state = 'waiting' AND NOT parked)`) == 1
}

// advancePlans does the steps of this file, unless another process is doing them. A step that fails is left for the
// next Sync, and its task gets a note.
func (l *Ledger) advancePlans() {
	for more := l.Planner != nil; more; {
		lock, err := durable.TryLock(l.Dir.Ledger("plans.lock"))
		if err != nil {
			return
		}
		err = errors.Join(l.askAgain(), l.storeReleased())
		lock.Unlock()
		// A process that could not get the lock has left its work to us, so check again.
		if err != nil || l.read(func(tx *tx) { more = tx.plansWait() }) != nil {
			return
		}
	}
}

func (l *Ledger) askAgain() error {
	tasks, failure := l.list(`INDEXED BY tasks_to_repeat WHERE again ORDER BY n`)
	for _, t := range tasks {
		err := l.Planner.AskAgain(t)
		if cause := err; errors.Is(cause, ErrCannotGo) {
			err = l.write(func(tx *tx) {
				t := tx.numbered(t.Number)
				t.Again, t.FailedBy, t.Note = false, 0, fmt.Sprintf("it could not be retried with its prerequisite: %v", cause)
				tx.save(t, event{})
			})
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (l *Ledger) storeReleased() error {
	var released []Held
	failure := l.read(func(tx *tx) {
		released = tx.held(`INDEXED BY held_in_order WHERE waits_for = 'inbox' AND state = 'waiting' AND NOT parked ORDER BY n`)
	})
	stuck := map[handoff.Address]bool{} // Each name gets its mail in order.
	for _, h := range released {
		if stuck[h.Recipient] {
			continue
		}
		if err := l.store(h); err != nil {
			failure, stuck[h.Recipient] = err, true
			_ = l.write(func(tx *tx) { tx.setNote(tx.numbered(h.task), "it cannot be stored yet: "+err.Error()) }) // The note is only informative.
		}
	}
	return failure
}

// store puts released mail in its recipient's Inbox, with the label that it had when it was sent.
func (l *Ledger) store(h Held) error {
	name := h.Recipient.Name
	if err := l.readRecords(name); err != nil { // A process may have stored the mail and then been killed.
		return err
	}
	t, err := l.Numbered(h.task)
	if err != nil {
		return err
	}
	result := Attempt{State: Delivered}
	switch {
	case t.Closed():
		result.State = Withdrawn
	case t.ID != h.ID || t.State == task.Queued:
		err = l.depositHeld(h, t)
	}
	if errors.Is(err, ErrMailLost) || errors.Is(err, ErrCannotGo) {
		result = Attempt{State: Refused, Error: err.Error()}
	} else if err != nil {
		return err
	}
	return l.write(func(tx *tx) { tx.endHeld(h, result) })
}

func (l *Ledger) depositHeld(h Held, t task.Task) error {
	name := h.Recipient.Name
	mail, err := l.Load(h.ID)
	if err == nil && t.ID == h.ID {
		err = l.Planner.Complete(t, mail)
	}
	if err != nil {
		return err
	}
	limit := l.Dir.Settings(name).MaxPending
	if _, err := l.Deposit(mail.RecordFor(name), limit); err != nil {
		if count, _ := l.inbox(name).Count(); count.Pending == 0 && errors.As(err, new(*handoff.Refusal)) { // It does not fit even in an empty Inbox.
			return fmt.Errorf("%w: %w", ErrCannotGo, err)
		}
		return err
	}
	return l.readRecords(name)
}

// releasedFile is an empty file in a task's folder. It tells a rebuild that a task for another
// machine has been released.
const releasedFile = "released"

// CompleteOnce adds the background to a released task that goes to another machine, and saves the result in the
// mail's file. It does nothing for other mail, or for mail that is already complete. Every attempt must send the
// same bytes, or the other machine would store the task twice.
func (l *Ledger) CompleteOnce(mail *Mail) error {
	if mail.Plan == nil || mail.Task.ID != mail.ID {
		return nil
	}
	t, err := l.Get(mail.Task)
	if err == nil {
		err = l.Planner.Complete(t, mail)
	}
	if err == nil {
		err = l.WriteFile(mail.Task, releasedFile, nil)
	}
	if mail.Plan = nil; err == nil {
		_, err = l.writeMail(*mail)
	}
	return err
}
