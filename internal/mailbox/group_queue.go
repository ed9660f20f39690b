package mailbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// How a free member takes a task from its group's queue.

// pull leases the oldest task that m may have, unless a better member is free.
func (w *member) pull(ctx context.Context, g registry.Group, busy []string) error {
	queue := store.Open(w.m.dir.Queue(g.Name))
	for {
		t, e, spent, err := w.next(queue)
		if err != nil || e == nil || ctx.Err() != nil || isClosed(w.Full) || w.yields(g, t, busy) {
			return errors.Join(err, w.discard(queue, spent))
		}
		if t, err = w.m.ledger.Add(t.Key, task.Event{Op: task.OpLeased, Member: w.m.name}); err != nil {
			return err
		}
		if t.Held() && t.To == w.m.address() {
			w.lookBy(time.Now()) // to follow it
			return errors.Join(w.store(t, e), w.discard(queue, spent))
		}
		busy = append(busy, t.To.Name)
	}
}

var errFound = errors.New("found")

// next returns the oldest task in the queue that m may lease, if there is one,
// and the sequence numbers of the closed ones before it. A task stays in the
// queue until it closes, so one whose lease is lost keeps its place.
func (w *member) next(queue *store.Inbox) (t task.Task, found *store.Entry, spent map[int64]bool, err error) {
	m := w.m
	spent = map[int64]bool{}
	_, err = queue.List(store.Query{}, func(e *store.Entry) (err error) {
		switch t, err = m.ledger.Peek(ledger.KeyOf(&e.Record)); {
		case err != nil:
			return err
		case !t.State.Open() || t.Overdue(m.ledger.Now()) || t.Group != e.Group:
			spent[e.Seq] = true
		case t.Waits() && !t.Recalling && t.OpenTo(m.name) && w.admits(t, e):
			found = e
			return errFound
		}
		return nil
	})
	if found != nil {
		err = nil
	}
	return t, found, spent, err
}

// admits reports whether t would be done here. If not, its asker can see why.
func (w *member) admits(t task.Task, e *store.Entry) bool {
	why := w.Excludes(&e.Record)
	if !w.m.Wakes(&e.Record) {
		why = fmt.Sprintf("it is hop %d, past max_hops", e.Hops)
	}
	if why != "" && t.Note == "" {
		note := fmt.Sprintf("%q leaves it to others, since %s", w.m.name, why)
		_, _ = w.m.ledger.Observe(t.Key, task.Event{Op: task.OpNoted, Note: note}) // it changes no state
	}
	return why == ""
}

// rank is lowest for the member that would begin a task soonest.
func (w *member) rank(name string) int {
	return slices.Index([]activity.State{activity.Idle, activity.Unknown, activity.Busy, activity.NeedsApproval}, activity.Of(w.m.dir, name))
}

// yields reports whether t is to be left to a free member with a lower rank.
func (w *member) yields(g registry.Group, t task.Task, busy []string) bool {
	m, rank := w.m, w.rank(w.m.name)
	better := slices.ContainsFunc(g.Besides(m.name), func(name string) bool {
		if slices.Contains(busy, name) || !t.OpenTo(name) || m.dir.Paused(name) || w.rank(name) >= rank {
			return false
		}
		holder := m.dir.Metadata(name)
		return holder.Can(registry.CanTasks) && !holder.Can(registry.Borrowed) && w.holders.Running(name)
	})
	if better && w.yielded[g.Name].key != t.Key {
		w.yielded[g.Name] = yield{t.Key, time.Now().Add(yieldFor)}
	}
	if !better || time.Now().After(w.yielded[g.Name].until) {
		return false
	}
	w.lookBy(w.yielded[g.Name].until)
	return true
}

// store puts m's copy of a task that it has leased in its Inbox. The label stays
// the one that the asker got at the queue.
func (w *member) store(t task.Task, queued *store.Entry) error {
	own := queued.Record
	own.To, own.Turn, own.ReceivedAt = w.m.name, t.Turn, store.Now()
	_, err := w.Append(&own)
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		_, err = w.m.ledger.Add(t.Key, task.Event{Op: task.OpRefused, Turn: t.Turn, Note: "could not store it: " + refusal.Reason})
	}
	return err
}

// discard takes closed tasks out of the queue.
func (w *member) discard(queue *store.Inbox, spent map[int64]bool) error {
	if len(spent) == 0 {
		return nil
	}
	// Another member may be quicker, so the search stops at the first later task.
	var last int64
	for seq := range spent {
		last = max(last, seq)
	}
	_, err := queue.Take(store.Query{Match: func(r *store.Record) bool { return spent[r.Seq] || r.Seq > last }}, func(e *store.Entry) error {
		if e.Seq > last {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	if err == nil && time.Since(w.swept) > queueRetention {
		w.swept, err = time.Now(), queue.Sweep(store.WriterOptions{Retention: queueRetention})
	}
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
