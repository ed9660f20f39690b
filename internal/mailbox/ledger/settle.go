package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

var errNews = errors.New("there is a record to read")

// Settle logs what has arrived in name's Inbox since it was last called: tasks,
// replies and cancels. Storing a Handoff is one write that way, which a crash
// cannot split, and it makes no difference which release of the daemon did it.
func (l *Ledger) Settle(name string) error {
	inbox := l.inbox(name)
	c, found := l.loadCursor(name)
	if !found && !inbox.Exists() {
		return nil
	}
	if from, replaced, err := inbox.Resume(c.Read); found && !c.Backlog && !replaced && err == nil {
		if _, err := inbox.Walk(from, func(*store.Entry) error { return errNews }); !errors.Is(err, errNews) {
			return err
		}
	}
	return l.withCursor(name, func(c cursor) error { return l.readInbox(name, c) })
}

func (l *Ledger) readInbox(name string, c cursor) error {
	inbox := l.inbox(name)
	from, replaced, err := inbox.Resume(c.Read)
	if err != nil {
		return err
	}
	if replaced {
		if from, err = inbox.End(); err != nil {
			return err
		}
	}
	visit := func(e *store.Entry) error { return l.enter(name, e, c.Guess) }
	unknown := c.Backlog || replaced
	if unknown { // what was taken before the ledger knew this Inbox counts as closed
		_, err := inbox.List(store.Query{}, func(e *store.Entry) error {
			if e.Pos.Compare(from) >= 0 {
				return nil
			}
			return visit(e)
		})
		if err != nil {
			return err
		}
	}
	end, err := inbox.Walk(from, visit)
	if err == nil && replaced {
		err = l.relocate(name)
	}
	if err != nil || !unknown && end == from {
		return err
	}
	return l.saveCursor(name, end, &cursor{})
}

// enter logs what one record of name's Inbox means for the tasks.
func (l *Ledger) enter(name string, e *store.Entry, earlier *guess) error {
	if e.To != name || e.Sender.Method == handoff.ByLedger { // a plugin's copy, or our own notice
		return nil
	}
	if _, err := l.Arrived(name, e); err != nil {
		return err
	}
	if e.ReplyTo == "" {
		return l.guessReply(name, e, earlier)
	}
	_, err := l.FromReceiver(&e.Record)
	return errors.Join(err, l.fromAsker(&e.Record))
}

// KeyOf returns the key of the task that r is, if it is one.
func KeyOf(r *store.Record) task.Key { return task.Key{ID: r.ID, From: r.Origin()} }

// IsTask reports whether r, in name's Inbox, is a task that the ledger follows.
func IsTask(name string, r *store.Record) bool {
	_, verified := r.Sender.Proven()
	return verified && r.Kind == handoff.Task && r.To == name
}

// Arrived logs that e is in name's Inbox, and then any further events. It returns
// the zero Task if e is not a task.
func (l *Ledger) Arrived(name string, e *store.Entry, further ...task.Event) (task.Task, error) {
	if !IsTask(name, &e.Record) {
		return task.Task{}, nil
	}
	if e.Turn > 0 {
		return l.arrivedFromPool(e, further)
	}
	request := task.Request{To: handoff.Address{Name: name}, Manner: task.Sent, Summary: e.Summary, Parent: e.ReplyTo}
	if terms, ok := e.Terms(); ok {
		request.Manner, request.Thread, request.Deadline = task.Asked, terms.Thread, terms.Deadline
	}
	key := KeyOf(&e.Record)
	if t, err := l.Peek(key); err != nil || t.Exists() && t.To != request.To { // its sender used the id twice
		return task.Task{}, err
	}
	asked := task.Event{Op: task.OpAsked, At: e.ReceivedAt.Time, Request: &request}
	return l.Observe(key, append([]task.Event{asked, arrival(e)}, further...)...)
}

func arrival(e *store.Entry) task.Event {
	return task.Event{Op: task.OpMoved, At: e.ReceivedAt.Time, State: task.Delivered, Place: new(task.Place(e.Pos))}
}

func messageOf(r *store.Record) task.Message {
	return task.Message{ID: r.ID, From: r.Origin(), To: handoff.Address{Name: r.To}, Kind: r.Kind, Summary: r.Summary, At: r.ReceivedAt.Time}
}

// speaksForReceiver reports whether r may move t.
func speaksForReceiver(t task.Task, r *store.Record) bool {
	_, verified := r.Sender.Proven()
	return t.Exists() && (t.AnySender || verified && r.Origin() == t.To)
}

// FromReceiver logs r if it is the word of a task's receiver to its asker, and
// reports whether it is.
func (l *Ledger) FromReceiver(r *store.Record) (bool, error) {
	t, err := l.Peek(task.Key{ID: r.ReplyTo, From: handoff.Address{Name: r.To}})
	if err != nil || !speaksForReceiver(t, r) || r.ID == noticeID(t, r.To) {
		return false, err
	}
	m := messageOf(r)
	terms, stamped := r.Terms()
	switch status := task.State(terms.Status); {
	case status == task.Taken:
		_, err = l.Add(t.Key, Moved(task.Taken, ""))
		return true, err
	case !stamped: // from a peer that knows of no status
		m.Status = task.Done
	case slices.Contains(task.Statuses, status):
		m.Status = status
	}
	_, err = l.Add(t.Key, Said(m))
	return true, err
}

// fromAsker logs r if it is the word of a task's asker to its receiver.
func (l *Ledger) fromAsker(r *store.Record) error {
	t, err := l.Peek(task.Key{ID: r.ReplyTo, From: r.Origin()})
	if _, verified := r.Sender.Proven(); err != nil || !verified || t.To != (handoff.Address{Name: r.To}) || r.ID == noticeID(t, r.To) {
		return err
	}
	events := []task.Event{Said(messageOf(r))}
	if r.Status == string(task.Cancelled) {
		events = append(events, task.Event{Op: task.OpCancelled, At: r.ReceivedAt.Time, By: &r.Sender})
	}
	_, err = l.Add(t.Key, events...)
	return err
}

// relocate looks for name's tasks again, after its Inbox was deleted or restored.
func (l *Ledger) relocate(name string) error {
	me := handoff.Address{Name: name}
	tasks, err := l.Unfinished(me)
	for _, t := range tasks {
		if err != nil || t.To != me || t.Place == nil {
			continue
		}
		var e *store.Entry
		if e, err = l.Record(t.ID, t.From, name); e != nil {
			_, err = l.Add(t.Key, arrival(e))
		} else if err == nil {
			_, err = l.Add(t.Key, Moved(task.Failed, fmt.Sprintf("the Inbox of %q was deleted or replaced", name)))
		}
	}
	return err
}

// Record returns the Handoff id from an address in name's Inbox, or nil. Of
// several, it prefers a verified one, and of a pool's task the latest copy.
func (l *Ledger) Record(id string, from handoff.Address, name string) (*store.Entry, error) {
	found, err := l.inbox(name).Find(id)
	slices.SortStableFunc(found, func(a, b *store.Entry) int { return b.Turn - a.Turn })
	var first *store.Entry
	for _, e := range found {
		if e.Origin() != from || e.To != name {
			continue
		}
		if _, verified := e.Sender.Proven(); verified {
			return e, err
		}
		first = cmp.Or(first, e)
	}
	return first, err
}
