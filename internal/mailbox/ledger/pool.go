package ledger

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// held is a second index, with a folder for each group. It lists only the tasks
// that members have, so a member learns who is free without reading those that wait.
const held = "held"

// HeldFolder returns the folder whose entries change when a lease on one of a
// group's tasks begins or ends.
func (l *Ledger) HeldFolder(group string) string { return l.path(held, hash(group)) }

// heldEntry returns t's path in that index, or "" if it belongs in none.
func (l *Ledger) heldEntry(t task.Task) string {
	if t.Finished || t.Turn == 0 && !t.Recalling {
		return ""
	}
	return l.path(held, hash(t.Group), fileFor(t.ID)+"."+hash(t.ID, t.From.String()))
}

// indexHeld lists a task that is about to be logged as held.
func (l *Ledger) indexHeld(before, after task.Task) error {
	entry := l.heldEntry(after)
	if entry == "" || entry == l.heldEntry(before) {
		return nil
	}
	if err := l.FS.MkdirAll(l.HeldFolder(after.Group)); err != nil {
		return err
	}
	if err := os.WriteFile(entry, nil, 0o600); err != nil {
		return err
	}
	return l.FS.SyncDir(l.HeldFolder(after.Group))
}

// unindexHeld removes a task that has been logged as held no more.
func (l *Ledger) unindexHeld(before, after task.Task) error {
	if entry := l.heldEntry(before); entry != "" && l.heldEntry(after) == "" {
		return ignoreMissing(os.Remove(entry))
	}
	return nil
}

// Held is like [Ledger.Peek], for the unfinished tasks that a group's members
// hold, or whose copy is yet to be withdrawn.
func (l *Ledger) Held(group string) ([]task.Task, error) {
	entries, err := os.ReadDir(l.HeldFolder(group))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	var all []task.Task
	for _, entry := range entries {
		file, _, _ := strings.Cut(entry.Name(), ".")
		if file == "" {
			continue
		}
		t, err := l.readHeld(file, l.path(held, hash(group), entry.Name()))
		if err != nil {
			return nil, err
		}
		if t.Exists() {
			all = append(all, t)
		}
	}
	return all, nil
}

// readHeld returns the task of an entry. If its log does not bear the entry out,
// a writer is at work and is waited for, or was killed and left the entry behind.
func (l *Ledger) readHeld(file, entry string) (task.Task, error) {
	find := func() (task.Task, error) {
		tasks, err := l.read(file)
		if i := slices.IndexFunc(tasks, func(t task.Task) bool { return l.heldEntry(t) == entry }); i >= 0 {
			return tasks[i], err
		}
		return task.Task{}, err
	}
	if t, err := find(); t.Exists() || err != nil {
		return t, err
	}
	lock, err := durable.LockFile(l.path(logs, file))
	if err != nil {
		return task.Task{}, err
	}
	defer lock.Unlock()
	if t, err := find(); t.Exists() || err != nil {
		return t, err
	}
	return task.Task{}, ignoreMissing(os.Remove(entry))
}

// Of is like [Ledger.Get], for the task that r is, as it stands for r's reader.
func (l *Ledger) Of(r *store.Record) (task.Task, error) {
	t, err := l.Get(KeyOf(r))
	return t.For(r.To, r.Turn), err
}

// arrivedFromPool is [Ledger.Arrived] for a member's copy, whose events count only
// during its own turn.
func (l *Ledger) arrivedFromPool(e *store.Entry, further []task.Event) (task.Task, error) {
	events := append([]task.Event{arrival(e)}, further...)
	for i := range events {
		events[i].Turn = e.Turn
	}
	t, err := l.Peek(KeyOf(&e.Record))
	if err == nil && t.To.Name == e.To {
		t, err = l.Observe(t.Key, events...)
	}
	return t.For(e.To, e.Turn), err
}

// Queued returns the record of a pool's task in its group's queue, or nil.
func (l *Ledger) Queued(t task.Task) (*store.Entry, error) {
	found, err := store.Open(l.Dir.Queue(t.Group)).Find(t.ID)
	if i := slices.IndexFunc(found, func(e *store.Entry) bool { return KeyOf(&e.Record) == t.Key }); i >= 0 {
		return found[i], err
	}
	return nil, err
}

// checkQueued finds out whether a pool's task reached its queue, if its asker did not say.
func (l *Ledger) checkQueued(t task.Task) (*task.Event, error) {
	if !t.Sending || l.askerPresent(t.Key) {
		return nil, nil
	}
	switch e, err := l.Queued(t); {
	case err != nil:
		return nil, err
	case e == nil:
		return new(Moved(task.Failed, "its asker stopped before it reached the queue")), nil
	}
	return new(Moved(task.Queued, "")), nil
}

// checkHolder times the absence of a member that holds t. A member that comes
// back logs that under the task's lock before it goes on, so either it keeps the
// task or it learns that it has lost it.
func (l *Ledger) checkHolder(t task.Task) (*task.Event, error) {
	if !t.Held() {
		return nil, nil
	}
	now := l.Now() // before the probe, so that a late verdict cannot end a later absence
	switch probed := l.Dir.Probe(t.To.Name); {
	case probed == nil && !t.DownSince.IsZero():
		return &task.Event{Op: task.OpPresent}, nil
	case !registry.IsDead(probed):
	case t.DownSince.IsZero():
		return &task.Event{Op: task.OpAbsent}, nil
	case !now.Before(t.LapsesAt()):
		return &task.Event{Op: task.OpLapsed, At: now}, nil
	}
	return nil, nil
}

// checkMembers fails a waiting task that no member will ever take. An empty
// group keeps its tasks, since it may be between members.
func (l *Ledger) checkMembers(t task.Task) (*task.Event, error) {
	if !t.Waits() {
		return nil, nil
	}
	g, err := l.Dir.Group(t.Group)
	switch others := g.Besides(t.From.Name); {
	case errors.Is(err, registry.ErrNoGroup):
		return new(Moved(task.Failed, fmt.Sprintf("the group %q was removed", t.To))), nil
	case len(others) > 0 && !slices.ContainsFunc(others, t.OpenTo):
		return new(Moved(task.Failed, fmt.Sprintf("every member of %q has declined it: %s", t.To, t.Losses()))), nil
	}
	return nil, err
}

// recall withdraws the copy of the member that last lost t. Like finish, it can
// be repeated.
func (l *Ledger) recall(t task.Task) (task.Task, error) {
	turn := len(t.Lost)
	old := t.For(t.Lost[turn-1].Member, turn)
	if arrived, err := l.checkArrived(old); err != nil {
		return t, err
	} else if arrived != nil {
		old.Place = arrived.Place
	}
	if err := l.withdraw(old); err != nil {
		return t, err
	}
	if old.Answer != nil { // a decline is not the task's answer, and must not pass for it
		if err := l.takeDecline(t.From, *old.Answer); err != nil {
			return t, err
		}
	}
	return l.Add(t.Key, task.Event{Op: task.OpRecalled, Recalled: turn})
}

func (l *Ledger) takeDecline(asker handoff.Address, m task.Message) error {
	e, err := l.Record(m.ID, m.From, asker.Name)
	if e != nil {
		_, err = l.inbox(asker.Name).TakeAt(e.Pos, withdrawnNote)
	}
	return err
}
