package dispatch

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file chooses the next of the Handoffs that a handler has never tried. They run in Inbox order, except
// that urgent tasks run first.
//
// After a restart, a handler continues from the furthest record that it has marked. So before it jumps ahead to an
// urgent task, it marks each record in between as Passed, which keeps those records open across a restart.

// A passedJob is a Handoff that was put off, because an urgent task overtook it or because it waited for a guard.
type passedJob struct {
	pos    store.Pos
	urgent bool
}

// keepPlace inserts job into w.passed, which is sorted with the urgent jobs first and otherwise in Inbox order.
func (w *worker) keepPlace(job passedJob) {
	i, _ := slices.BinarySearchFunc(w.passed, job, func(a, b passedJob) int {
		switch {
		case a.urgent == b.urgent:
			return a.pos.Compare(b.pos)
		case a.urgent:
			return -1
		}
		return 1
	})
	w.passed = slices.Insert(w.passed, i, job)
}

// pickNew returns the next Handoff that the handler has never tried. entry is nil if there is none.
func (w *worker) pickNew() (job store.Job, entry *store.Entry, err error) {
	if len(w.passed) > 0 && !w.jumping {
		if entry, err = w.entryAt(w.passed[0].pos); entry != nil {
			w.passed, job.Passed = w.passed[1:], true
		}
	} else if entry, err = w.peek(); entry != nil {
		w.next, w.jumping = entry.Next(), false
	}
	if entry == nil {
		return job, nil, err
	}
	w.retriedLast, job.Pos = false, entry.Pos
	return job, entry, nil
}

// peek returns the first record at or after w.next that the handler's subscription covers, or nil.
func (w *worker) peek() (*store.Entry, error) {
	for {
		from, _ := w.subscription.Seek(w.next)
		entry, err := w.d.tail.Read(from)
		if entry == nil || w.subscription.Covers(entry.Pos) {
			return entry, err
		}
		w.next = entry.Pos
	}
}

// entryAt returns the record at pos. If the record is gone, it returns an empty entry, which begin marks as skipped.
func (w *worker) entryAt(pos store.Pos) (*store.Entry, error) {
	entry, err := w.d.tail.Read(pos)
	if err != nil {
		return nil, err
	}
	if entry == nil || entry.Pos != pos {
		entry = &store.Entry{Pos: pos, End: pos.Offset + 1}
	}
	return entry, nil
}

// yields reports whether e must wait for an urgent task that is later in the Inbox. If so,
// that task is the next to be picked.
func (w *worker) yields(e *store.Entry) bool {
	if end, _ := w.d.tail.Tail(); e.Urgent || !w.d.isOwnTask(e) || end == w.next {
		return false
	}
	place, _ := w.d.ledger.NextUrgent(w.d.name, task.Place(w.next)) // After an error, the tasks go in order.
	urgent := store.Pos(place)
	if place == (task.Place{}) || !w.subscription.Covers(urgent) {
		return false
	}
	if found, _ := w.d.tail.Read(urgent); found == nil || found.Pos != urgent {
		return false
	}
	w.mark(e, store.Mark{Op: store.Passed})
	w.keepPlace(passedJob{pos: e.Pos})
	w.persist(w.active, "read the Inbox", func() error {
		for {
			entry, err := w.peek()
			if entry == nil || entry.Pos.Compare(urgent) >= 0 || !w.mark(entry, store.Mark{Op: store.Passed}) {
				w.jumping = entry != nil
				return err
			}
			w.keepPlace(passedJob{pos: entry.Pos})
			w.next = entry.Next()
		}
	})
	return true
}
