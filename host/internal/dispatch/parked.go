package dispatch

import (
	"container/heap"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file parks a task whose handler has asked a question. The job of a parked task stays open, but occupies no
// slot. The ledger records whether anything has arrived for the task, so a restart finds the task again.

// questionID returns the id of the reply with which the handler asks a question in a round of e.
func (w *worker) questionID(e *store.Entry, round int) string {
	return w.idFor(e, fmt.Sprint("question ", round))
}

// ask parks the task. If reply is not nil, ask first sends it as the question that ends the round.
func (c *conversation) ask(reply *sdk.Reply) error {
	if reply != nil {
		if err := c.w.sendReply(c.e, mailbox.Draft{ID: c.w.questionID(c.e, c.Round), Hops: c.hops + 1}, reply); err != nil {
			return err
		}
	}
	c.Stage = task.Asking
	if err := c.save(); err != nil {
		return err
	}
	c.w.park(c.e)
	return nil
}

func (w *worker) park(e *store.Entry) {
	w.mark(e, store.Mark{Op: store.Asked})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parked[ledger.KeyOf(&e.Record)] = store.Job{Pos: e.Pos}
	retry.Nudge(w.parking)
}

// staysParked reports whether the task e, which has asked a question, still has no update that would start another
// round. If so, it parks the task again, or closes it.
func (w *worker) staysParked(e *store.Entry, t task.Task) bool {
	c := w.converse(w.active, e, new(scratch))
	if c == nil {
		return false
	}
	// If the answer came as a follow-up task, that task has had its own attempt. This task
	// ends with the same outcome.
	if answer, _ := w.d.ledger.AnsweringTask(t); answer.Closed() && t.Said <= t.Heard {
		status, d := task.Failed, mailbox.Draft{Summary: fmt.Sprintf("The work went on in %s, which is %s", answer.ID, answer.State)}
		if answer.State == task.Done {
			status = task.Done
		}
		if err := w.conclude(e, status, d); err == nil || sdk.IsPermanent(err) {
			w.succeed(store.Job{}, e, d.Summary)
		}
		return true
	}
	var h sdk.Handoff
	if c.task, c.Rounds = t, t.Rounds; c.read(&h, false) == nil && len(h.Updates) > 0 {
		return false
	}
	if c.Heard == t.Heard || c.save() == nil {
		// The plugin accepts none of the new messages. They are saved as heard, so that they
		// do not wake the job again.
		w.park(e)
	}
	return true
}

// watchParked requeues each parked job once something has arrived for its task. It watches the ledger only
// while some job is parked.
func (w *worker) watchParked(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-w.parking:
			_ = w.d.ledger.Watch(ctx, watch.Spec{Also: w.parking}, []ledger.Topic{ledger.Tasks(w.d.name)}, w.unpark) // It fails only when ctx ends.
		case <-ctx.Done():
		}
	}
}

func (w *worker) unpark() (noneLeft bool, again time.Time, _ error) {
	w.mu.Lock()
	keys := slices.Collect(maps.Keys(w.parked))
	w.mu.Unlock()
	asking, err := w.d.ledger.StillAsking(w.d.name)
	if err != nil {
		return false, time.Now().Add(time.Second), nil //nolint:nilerr // The daemon reports the ledger's trouble.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range keys {
		if !asking[key] {
			heap.Push(&w.waiting, w.parked[key])
			delete(w.parked, key)
			w.wakeUp()
		}
	}
	return len(w.parked) == 0, again, nil
}
