package ledger

import (
	"cmp"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Get returns a task as it stands now, or the zero Task.
func (l *Ledger) Get(key task.Key) (task.Task, error) {
	t, err := l.Peek(key)
	if err != nil || !t.Exists() {
		return t, err
	}
	tasks, err := l.Refresh(t)
	if len(tasks) == 0 {
		return task.Task{}, err
	}
	return tasks[0], err
}

// Refresh brings tasks up to date, and leaves out any that turn out never to
// have been sent. If the ledger cannot be written, as in a sandbox, it returns
// the error along with the tasks as far as it could work them out.
func (l *Ledger) Refresh(tasks ...task.Task) (fresh []task.Task, err error) {
	// The other side of a task writes to the Inbox of its side here.
	settled := map[string]bool{}
	for _, t := range tasks {
		side := t.From
		if !side.Here() {
			side = t.To
		}
		if side.Here() && !settled[side.Name] {
			settled[side.Name], err = true, cmp.Or(err, l.Settle(side.Name))
		}
	}
	for _, t := range tasks {
		t, refreshErr := l.refresh(t)
		if err = cmp.Or(err, refreshErr); t.Exists() {
			fresh = append(fresh, t)
		}
	}
	return fresh, err
}

// A check returns the event that a task has yet to be told of, if there is one.
type check func(*Ledger, task.Task) (*task.Event, error)

func (l *Ledger) refresh(stale task.Task) (t task.Task, err error) {
	if t, err = l.Peek(stale.Key); err != nil {
		return stale, err
	}
	for _, next := range []check{(*Ledger).checkSent, (*Ledger).checkArrived, (*Ledger).checkTaken, (*Ledger).checkHolder, (*Ledger).checkMembers, (*Ledger).checkExpired} {
		if !t.State.Open() {
			break
		}
		event, checkErr := next(l, t)
		if event != nil {
			event.Turn = t.Turn // what was seen of one holder says nothing of the next
			t, checkErr = l.Add(t.Key, *event)
		}
		err = cmp.Or(err, checkErr)
	}
	if err == nil && t.Recalling {
		t, err = l.recall(t)
	}
	if err != nil || !t.Exists() || t.State.Open() || t.Finished {
		return t, err
	}
	return l.finish(t)
}

// checkSent finds out what became of a task whose asker did not see it arrive.
func (l *Ledger) checkSent(t task.Task) (*task.Event, error) {
	if t.Group != "" {
		return l.checkQueued(t)
	}
	if t.State != task.Queued && t.Manner != task.Unlisted || !t.From.Here() {
		return nil, nil
	}
	if (t.Sending || t.Manner == task.Unlisted) && l.askerPresent(t.Key) {
		return nil, nil
	}
	// The asker may have had its say, and left, since t was read.
	now, err := l.Peek(t.Key)
	switch {
	case t.Manner == task.Unlisted:
		return &task.Event{Op: task.OpDropped}, nil
	case err != nil || now.State != task.Queued:
		return new(Moved(task.Queued, "")), err // changes nothing, and reads the task again
	}
	item, err := outbox.For(l.Dir, t.From.Name, t.To.Route).Find(t.ID)
	if arrived, err := l.checkArrived(t); arrived != nil || err != nil {
		return arrived, err
	}
	switch {
	case err != nil:
		return nil, err
	case item == nil && t.Manner == task.Sent:
		return &task.Event{Op: task.OpDropped}, nil
	case item == nil:
		return new(Moved(task.Failed, "its asker stopped before it was known to arrive")), nil
	case item.State == outbox.Waiting && now.Sending:
		return new(Moved(task.Queued, "")), nil
	case item.State == outbox.Waiting:
		return &task.Event{Op: task.OpNoted, Note: item.LastError}, nil
	case item.State == outbox.Delivered:
		return new(Moved(task.Delivered, "")), nil
	}
	return new(Moved(task.Failed, fmt.Sprintf("the outbox gave up (%s): %s", item.State, item.LastError))), nil
}

func (l *Ledger) waitsInOutbox(t task.Task) bool {
	item, _ := outbox.For(l.Dir, t.From.Name, t.To.Route).Find(t.ID)
	return item != nil && item.State == outbox.Waiting
}

// checkArrived finds a task's record in its receiver's Inbox.
func (l *Ledger) checkArrived(t task.Task) (*task.Event, error) {
	if t.Place != nil || !t.To.Here() || t.Manner == task.Unlisted {
		return nil, nil
	}
	e, err := l.Record(t.ID, t.From, t.To.Name)
	if e == nil || e.Turn != t.Turn {
		return nil, err
	}
	return new(arrival(e)), nil
}

// checkTaken sees a take that did not tell us: a released one, or one that was killed.
func (l *Ledger) checkTaken(t task.Task) (*task.Event, error) {
	if t.State != task.Delivered || t.Place == nil {
		return nil, nil
	}
	if pending, err := l.pending(t); pending || err != nil {
		return nil, err
	}
	if e, err := l.Record(t.ID, t.From, t.To.Name); e == nil {
		if err != nil {
			return nil, err
		}
		return new(Moved(task.Failed, fmt.Sprintf("it is no longer in the Inbox of %q", t.To.Name))), nil
	}
	return new(Moved(task.Taken, "")), nil
}

func (l *Ledger) pending(t task.Task) (bool, error) {
	if t.Place == nil {
		return false, nil
	}
	pending, err := l.inbox(t.To.Name).Pending([]store.Pos{store.Pos(*t.Place)})
	return err == nil && pending[0], err
}

func (l *Ledger) checkExpired(t task.Task) (*task.Event, error) {
	if t.Overdue(l.Now()) {
		return new(Moved(task.Expired, "")), nil
	}
	if t.State == task.Queued || !l.Now().After(l.silentAt(t)) {
		return nil, nil
	}
	if pending, err := l.pending(t); pending || err != nil { // mail that nobody has read does not expire
		return nil, err
	}
	return new(Moved(task.Expired, fmt.Sprintf("nothing was heard of it for %v", l.retention(t)))), nil
}

func (l *Ledger) silentAt(t task.Task) time.Time { return t.UpdatedAt.Add(l.retention(t)) }

// retention returns the receiver's, or the asker's if we do not know that.
func (l *Ledger) retention(t task.Task) time.Duration {
	for _, side := range []handoff.Address{t.To, t.From} {
		if retention := l.Dir.Settings(side.Name).Retention; side.Here() && retention > 0 {
			return retention
		}
	}
	return store.DefaultRetention
}

// NextChange returns when t will expire, or its lease lapse, if nothing happens, or the zero time.
func (l *Ledger) NextChange(t task.Task) time.Time {
	next := t.Deadline
	if silent := l.silentAt(t); silent.After(l.Now()) && (next.IsZero() || silent.Before(next)) {
		next = silent
	}
	if lapse := t.LapsesAt(); !lapse.IsZero() && (next.IsZero() || lapse.Before(next)) {
		next = lapse
	}
	return next
}
