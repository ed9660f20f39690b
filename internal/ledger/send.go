package ledger

import (
	"cmp"
	"fmt"
	"os"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// A Send tracks the sending of one Handoff in the ledger. [Ledger.RecordSend] creates it before the Handoff
// is sent. The caller records the outcome with [Send.Succeeded] or [Send.Failed], and must call
// [Send.Release] at the end.
type Send struct {
	l    *Ledger
	mail *Mail
	// opened is the task that the Handoff opens, or nil.
	opened *task.Task
	// The lock sender is held for as long as this process is responsible for the opened task. The lock order makes
	// the sender's other tasks for the same receiver wait until this one is delivered or held.
	sender, order *durable.Lock
}

// A RepeatError means that a task was not recorded, because the task Earlier has the same ask --key.
type RepeatError struct{ Earlier task.Task }

func (e *RepeatError) Error() string { return "the key belongs to " + e.Earlier.ID }

// OnceKey returns the [task.Request].OnceKey for a value of ask --key.
func OnceKey(from, to handoff.Address, key string) string {
	return hash(from.String(), to.String(), key)
}

// RecordSend records a Handoff that is about to be sent. In one transaction, it adds the task opened, unless that
// is nil, and holds mail, if mail has a Queue. It returns a [*RepeatError] if another task has the same OnceKey,
// and a [*handoff.Refusal] if the queue is full.
//
// Set inOrder if the receiver's replies are matched to tasks by their order. RecordSend then waits for the asker's
// other such sends to that receiver.
func (l *Ledger) RecordSend(mail *Mail, opened *task.Task, inOrder bool) (_ *Send, err error) {
	s := &Send{l: l, mail: mail, opened: opened}
	defer func() {
		if err != nil {
			s.Release()
		}
	}()
	if opened != nil {
		if err := s.prepareTask(inOrder); err != nil {
			return nil, err
		}
	}
	var file *heldFile
	if mail.Queue != (Queue{}) {
		if earlier, err := l.Held(mail.ID); earlier.State != "" || err != nil { // A retried handler must not queue it twice.
			return s, err
		}
		if mail.Plan != nil { // A retry needs this copy, even if the mail is never released.
			if err := l.SaveCopy(*mail); err != nil {
				return nil, err
			}
		}
		if file, err = l.writeMail(*mail); err != nil {
			return nil, err
		}
	}
	err = l.write(func(tx *tx) {
		isNew := opened != nil && !tx.task(opened.Key).Exists()
		if isNew {
			opened.Sending, opened.Blocked = true, mail.Plan != nil
			if tx.add(opened, tx.now); handoff.Split(mail.ID, mail.Document).Patch != "" {
				tx.exec(`UPDATE tasks SET has_work = 1 WHERE n = ?`, opened.Number)
			}
		}
		if file == nil {
			return
		}
		t := tx.task(mail.Task)
		tx.checkRoom(file, t)
		tx.insertHeld(file, t)
		if isNew && opened.Blocked {
			tx.joinPlan(opened, mail)
		} else if isNew && mail.AwaitedUntil.IsZero() {
			tx.hold(opened)
		}
	})
	if err != nil && file != nil { // A failed commit may still have added the row, but without its file the mail cannot be sent.
		os.Remove(l.heldPath(mail.ID))
		os.Remove(l.copyPath(mail.Task, mail.ID))
	}
	return s, err
}

// prepareTask takes the locks for a new task, and checks its key.
func (s *Send) prepareTask(inOrder bool) (err error) {
	l, t := s.l, s.opened
	if inOrder || t.OnceKey != "" {
		if s.order, err = l.lock("order", t.From.String(), t.To.String()); err != nil {
			return err
		}
		if err := l.Sync(t.From.Name); err != nil { // Mail that is already here must not count as a reply to the new task.
			return err
		}
	}
	if t.OnceKey != "" {
		if err := l.checkKey(t.OnceKey); err != nil {
			return err
		}
	}
	s.sender, err = l.lock("sender", t.ID, t.From.String())
	return err
}

// checkKey returns a [*RepeatError] if a task has the key. If that task's reply has been deleted, there is no
// answer to give to a repeat, so checkKey frees the key instead.
func (l *Ledger) checkKey(key string) error {
	var earlier *task.Task
	if err := l.write(func(tx *tx) { earlier = tx.firstTask(`WHERE once_key = ?`, key) }); err != nil || !earlier.Exists() {
		return err
	}
	if earlier.Closed() && earlier.Answer != nil {
		if reply, err := l.OutcomeRecord(*earlier); reply == nil {
			return cmp.Or(err, l.write(func(tx *tx) { tx.exec(`UPDATE tasks SET once_key = NULL WHERE once_key = ?`, key) }))
		}
	}
	return &RepeatError{*earlier}
}

// Succeeded records that the Handoff was delivered, or is held for later.
func (s *Send) Succeeded(outcome handoff.Outcome) error {
	s.unlock(&s.order)
	if s.opened == nil || !s.opened.Sending {
		return nil
	}
	return cmp.Or(s.l.write(func(tx *tx) {
		if t := tx.task(s.opened.Key); outcome == handoff.Queued {
			tx.checkHeld(t)
		} else {
			tx.markDelivered(t, task.Place{}, tx.now)
		}
	}), s.l.announce())
}

// Failed records that the send failed. The caller must report the failure to the sender. The ledger forgets the
// Handoff, unless it is a task from ask that may have arrived. Such a task is kept as failed.
func (s *Send) Failed(cause error, mayHaveArrived bool) error {
	return cmp.Or(s.l.write(func(tx *tx) {
		if s.mail.Queue != (Queue{}) {
			tx.exec(`DELETE FROM held WHERE file = ? AND state != 'waiting'`, hash(s.mail.ID))
			tx.afterCommit = append(tx.afterCommit, func() { os.Remove(s.l.undeliveredPath(s.mail.ID)) })
		}
		if s.opened == nil {
			return
		}
		switch t := tx.task(s.opened.Key); {
		case !t.Sending: // The task has arrived after all.
		case t.Verb == task.Ask && mayHaveArrived:
			tx.end(t, task.Failed, "it was not acked, and may have arrived: "+cause.Error())
			if !t.To.Here() { // The other machine may be running it, so a repeat must not send it again.
				t.OnceKey = s.opened.OnceKey
				tx.update(t)
			}
		default:
			tx.delete(t)
		}
	}), s.l.announce())
}

// Release ends this process's responsibility for the task, by releasing its locks. If no outcome has been recorded
// by then, the next [Ledger.Sync] works it out. Release may be called more than once.
func (s *Send) Release() {
	s.unlock(&s.order)
	s.unlock(&s.sender)
}

func (*Send) unlock(lock **durable.Lock) {
	if *lock != nil {
		(*lock).Remove()
		*lock = nil
	}
}

// senderLeft decides what became of t when its sender exited. The receiver's Inbox must have been read first.
func (tx *tx) senderLeft(t *task.Task) {
	neverLeft := t.Sending && tx.heldByID(t.ID).State == ""
	switch {
	case t.Verb == task.Await, neverLeft && t.Verb == task.Send:
		tx.delete(t)
		*t = task.Task{}
	case neverLeft:
		tx.end(t, task.Failed, "its asker stopped before it was known to arrive")
	default:
		tx.checkHeld(t)
	}
	if t.Awaited {
		t.Awaited = false
		tx.update(t)
	}
}

// checkHeld updates a task that is still Sending to match the state of its held mail.
func (tx *tx) checkHeld(t *task.Task) {
	if !t.Sending {
		return
	}
	switch h := tx.heldByID(t.ID); {
	case h.State == Delivered:
		tx.markDelivered(t, task.Place{}, tx.now)
	case h.Lost():
		tx.end(t, task.Failed, fmt.Sprintf("the outbox gave up (%s): %s", h.State, h.Error))
	default:
		t.Note = h.Error
		tx.hold(t)
	}
}

func (l *Ledger) lock(name ...string) (*durable.Lock, error) {
	if err := l.Ready(); err != nil {
		return nil, err
	}
	return durable.LockFile(l.Dir.Ledger(locksFolder, hash(name...)))
}

// senderRuns reports whether the process that recorded a task is still responsible for it. See [Send.Release].
func (l *Ledger) senderRuns(key task.Key) bool {
	return durable.IsLocked(l.Dir.Ledger(locksFolder, hash("sender", key.ID, key.From.String())))
}
