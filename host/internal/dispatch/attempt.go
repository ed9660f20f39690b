package dispatch

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	maxBackoff    = 10 * time.Minute
	maxRetryAfter = 24 * time.Hour
	maxPause      = time.Minute // of a plugin that is not ready
	maxNote       = 1000        // characters
)

// begin reports whether job is to be attempted now, and marks what it decided.
// The attempt is counted before it is made, so that a Handoff that brings down
// the daemon itself still runs out of attempts.
func (w *worker) begin(job *store.Job, e *store.Entry) bool {
	if e.Line == nil {
		w.mark(e, store.Mark{Op: store.Skipped, Note: "the record is damaged or gone"})
		return false
	}
	if w.relays(*job, e) {
		return false
	}
	if int(job.Attempts) >= w.MaxAttempts {
		note := "no attempts are left"
		if job.Interrupted {
			note = "the daemon stopped during the last attempt"
		}
		w.bury(*job, e, note)
		return false
	}
	for {
		if w.d.mailbox.AwaitResume(w.active) != nil || w.skips(e) {
			return false
		}
		if w.tryReady() {
			break
		}
		if trouble := w.trouble.Load(); trouble != nil {
			w.d.mailbox.Remark(e, fmt.Sprintf("it waits for the handler %s, which does not start: %v", w.Name, *trouble))
		}
		if w.finishing.Load() || w.active.Err() != nil {
			w.retire()
			return false
		}
	}
	job.Attempts++
	return w.mark(e, store.Mark{Op: store.Started, Attempt: int(job.Attempts)})
}

// skips reports whether e is not for this handler, and marks it if so.
func (w *worker) skips(e *store.Entry) bool {
	why := w.d.mailbox.Excuse(e)
	if why == mailbox.OnlyANotice && w.Consume && !w.d.mailbox.HasAgent() { // it has done its job, and nobody would take it
		w.write(w.consumed, e, store.Mark{Op: store.Taken})
	}
	if why == "" {
		if why = w.Rule.Excludes(e.Kind, e.Sender, time.Now()); why == "" {
			return false
		}
		if rules := w.d.unhandled(e); rules != "" {
			w.d.mailbox.Remark(e, "no handler will run it ("+rules+"), so it waits for inbox take")
		}
	}
	w.mark(e, store.Mark{Op: store.Skipped, Note: why})
	return true
}

// attempt makes the attempt that begin has counted. While the plugin says that it
// is not ready, the attempt is begun again, and keeps its place in the order.
func (w *worker) attempt(job store.Job, e *store.Entry) {
	for pauses := 1; w.try(job, e, pauses); pauses++ {
		if job.Attempts--; !w.begin(&job, e) {
			return
		}
	}
}

func (w *worker) try(job store.Job, e *store.Entry, pauses int) (again bool) {
	ctx, end := w.d.mailbox.Begin(w.d.abort, e, w.d.tail.Tail)
	defer end()
	result, err := sdk.Result{}, ctx.Err()
	if err == nil {
		result, err = w.handle(ctx, e, int(job.Attempts))
	}
	consume := result.Disposition == sdk.Consume || result.Disposition == "" && w.Consume
	var note string
	if err == nil {
		note, err = w.sendReply(e, result.Reply, consume)
	}
	switch {
	case err == nil:
		if result.Reply == nil && !consume {
			w.noteLeft(e, result.Disposition)
		}
		w.succeed(job, e, note, consume)
	case sdk.IsNotReady(err):
		return w.pause(ctx, job, e, err, pauses)
	case w.d.abort.Err() != nil: // the next start finds it interrupted
	case errors.Is(context.Cause(ctx), mailbox.ErrWithdrawn):
		w.mark(e, store.Mark{Op: store.Skipped, Attempt: int(job.Attempts), Note: "stopped, since the task was withdrawn"})
	case sdk.IsPermanent(err) || int(job.Attempts) >= w.MaxAttempts:
		w.bury(job, e, err.Error())
	default:
		w.postpone(job, e, err)
	}
	return false
}

// pause gives an attempt back to a job whose plugin is not ready, and waits. It
// reports false if the worker is to stop; the next one finds the job waiting.
func (w *worker) pause(ctx context.Context, job store.Job, e *store.Entry, err error, pauses int) bool {
	asked, _ := sdk.RetryDelay(err)
	delay := cmp.Or(min(asked, maxRetryAfter), min(backoff(w.Backoff, pauses, rand.Float64()), maxPause))
	// The mark has no wait, so that a reload tries at once.
	w.mark(e, store.Mark{Op: store.Failed, Attempt: int(job.Attempts) - 1, Due: store.Now(), Note: err.Error()})
	w.d.mailbox.Remark(e, fmt.Sprintf("it waits for the handler %s, which is not ready: %s", w.Name, inert.Short(err.Error(), maxNote)))
	if pauses == 1 {
		w.log.Warn("the plugin is not ready; its Handoffs wait", "error", inert.Line(err.Error()))
	}
	w.paused.Store(&err)
	defer w.paused.CompareAndSwap(&err, nil)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.active, cancel)()
	if sleep(ctx, delay); w.finishing.Load() {
		w.retire()
	}
	return w.active.Err() == nil
}

// Handoff returns e as a plugin sees it.
func Handoff(e *store.Entry, attempt int) sdk.Handoff {
	sender := sdk.Sender{Claimed: e.Sender.Claimed, Reason: string(e.Sender.Reason)}
	if name, ok := e.Sender.Proven(); ok {
		sender = sdk.Sender{Claimed: name, Method: string(e.Sender.Method)}
	}
	return sdk.Handoff{
		ID: e.ID, To: e.To, Kind: sdk.Kind(e.Kind), Summary: e.Summary, Document: e.ShownText(), DocumentError: e.DocumentError,
		ReplyTo: e.ReplyTo, Transport: e.Transport, ReceivedAt: e.ReceivedAt.Time, Sender: sender, Attempt: attempt, Record: e.Line,
		Body: e.ShownBody(), Thread: cmp.Or(e.Thread, e.ID), Deadline: e.Deadline.Time, Status: sdk.Status(e.Status), Hops: e.Hops,
	}
}

func (w *worker) succeed(job store.Job, e *store.Entry, note string, consume bool) {
	if consume && !w.write(w.consumed, e, store.Mark{Op: store.Taken}) {
		return
	}
	w.mark(e, store.Mark{Op: store.Done, Attempt: int(job.Attempts), Note: note})
	w.log.Debug("done", "id", inert.Line(e.ID), "attempt", job.Attempts)
}

func (w *worker) bury(job store.Job, e *store.Entry, cause string) {
	if !w.giveUp(e, cause) {
		return
	}
	w.mark(e, store.Mark{Op: store.Dead, Attempt: int(job.Attempts), Note: cause})
	w.log.Error("a Handoff is dead; handlers retry revives it", "id", inert.Line(e.ID), "attempts", job.Attempts, "error", inert.Line(cause))
}

func (w *worker) postpone(job store.Job, e *store.Entry, err error) {
	asked, _ := sdk.RetryDelay(err)
	delay := max(backoff(w.Backoff, int(job.Attempts), rand.Float64()), min(asked, maxRetryAfter))
	job.Due = time.Now().Add(delay).UnixMilli() + 1 // rounded up
	w.mark(e, store.Mark{Op: store.Failed, Attempt: int(job.Attempts), Due: store.Time{Time: time.UnixMilli(job.Due)}, Note: err.Error()})
	w.d.mailbox.Remark(e, fmt.Sprintf("attempt %d of %d by the handler %s failed, and the next is in %v: %s", job.Attempts, w.MaxAttempts, w.Name, delay.Round(100*time.Millisecond), inert.Short(err.Error(), maxNote)))
	w.log.Warn("an attempt failed", "id", inert.Line(e.ID), "attempt", job.Attempts, "retry_in", delay.Round(time.Millisecond), "error", inert.Line(err.Error()))
	w.mu.Lock()
	heap.Push(&w.waiting, job)
	w.mu.Unlock()
	w.wakeUp()
}

// backoff doubles base for each attempt after the first, up to the cap, and
// takes off up to a quarter as jitter, which is a fraction from 0 to 1.
func backoff(base time.Duration, attempts int, jitter float64) time.Duration {
	delay := base
	for ; attempts > 1 && delay < maxBackoff; attempts-- {
		delay *= 2
	}
	delay = min(delay, max(base, maxBackoff))
	return delay - time.Duration(float64(delay)*jitter/4)
}

func (w *worker) mark(e *store.Entry, m store.Mark) bool { return w.write(w.handled, e, m) }

// write syncs only the marks that end a job. If a power cut loses another,
// that costs one more attempt.
func (w *worker) write(journal *store.Journal, e *store.Entry, m store.Mark) bool {
	m.Offset, m.End, m.Handler, m.Note = e.Pos.Offset, e.End, w.Name, inert.Short(m.Note, maxNote)
	step := func() error {
		w.marking.Lock()
		defer w.marking.Unlock()
		if err := journal.Add(e.Pos.Segment, m); err != nil || m.Op != store.Done && m.Op != store.Dead && m.Op != store.Taken {
			return err
		}
		return journal.Sync()
	}
	// The first try is made even as the daemon stops.
	return step() == nil || w.persist(w.d.abort, "record the handler's progress", step)
}
