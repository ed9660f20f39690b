package dispatch

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	maxBackoff    = 10 * time.Minute
	maxRetryAfter = 24 * time.Hour
	maxPause      = time.Minute // of a plugin that is not ready
	maxNote       = 1000        // characters
)

// begin reports whether job should be attempted now, and records that decision as a mark. The attempt is counted
// before it is made, so that a Handoff that crashes the daemon itself still runs out of attempts.
//
// isNew is true if the job comes from the backlog and is not a retry. An urgent task can overtake such a job.
func (w *worker) begin(job *store.Job, e *store.Entry, isNew bool) bool {
	if w.d.ledger.Dir.AwaitResume(w.active, w.d.name) != nil {
		return false
	}
	if e.Line == nil {
		w.mark(e, store.Mark{Op: store.Skipped, Note: "the record is damaged or gone"})
		return false
	}
	if w.relays(*job, e) {
		return false
	}
	if why := w.exhausted(*job); why != "" {
		w.bury(*job, e, why)
		return false
	}
	for w.awaitReady(*job, e) && w.passesGuards(*job, e, isNew) && (!isNew || !w.yields(e)) {
		w.d.beginning.Lock()
		if !w.d.Draining() {
			defer w.d.beginning.Unlock()
			return w.start(job, e)
		}
		w.d.beginning.Unlock()
	}
	return false
}

// start makes the last check of job, and counts its attempt. It reports whether the attempt may go ahead. The
// caller holds d.beginning.
func (w *worker) start(job *store.Job, e *store.Entry) bool {
	if w.active.Err() != nil || (job.Attempts == 0 && !job.Revived && w.subscription.Adopted(e.Pos) && w.skipsAdopted(e)) {
		return false
	}
	if job.Interrupted {
		job.Resumes++
	}
	job.Attempts, job.Interrupted = job.Attempts+1, false
	if !w.mark(e, store.Mark{Op: store.Started, Attempt: int(job.Attempts)}) {
		return false
	}
	w.lane.begin(e, int(job.Attempts))
	return true
}

// exhausted returns why job gets no further attempt, or "" if it gets one.
func (w *worker) exhausted(job store.Job) string {
	counted := int(job.Attempts)
	if w.MaxResumes > 0 {
		counted -= int(job.Resumes)
	}
	switch {
	case job.Interrupted && w.MaxResumes > 0:
		if int(job.Resumes) >= w.MaxResumes {
			return fmt.Sprintf("it was cut short %d times, by a stop or a crash", job.Resumes+1)
		}
	case counted >= w.MaxAttempts && job.Interrupted:
		return "the daemon stopped during the last attempt"
	case counted >= w.MaxAttempts:
		return "no attempts are left"
	}
	return ""
}

// awaitReady waits until the name is neither paused nor draining, the handler has tokens left, and its plugin is
// running. It returns false if e should not be attempted now, or if the worker must stop.
func (w *worker) awaitReady(job store.Job, e *store.Entry) bool {
	for {
		for w.d.Draining() {
			if !retry.Sleep(w.active, drainPause) {
				return false
			}
		}
		_, knewRole := w.Runner.Role()
		if w.d.ledger.Dir.AwaitResume(w.active, w.d.name) != nil || w.skips(job, e) {
			return false
		}
		switch {
		case w.overBudget() != "" && !w.finishing.Load():
			retry.Sleep(w.active, budgetPause())
		case w.overBudget() == "" && w.tryReady():
			return knewRole || !w.skips(job, e)
		}
		if trouble := w.trouble.Load(); trouble != nil {
			w.d.remark(e, "it waits for the handler %s, which does not start: %v", w.Name, *trouble)
		}
		if w.finishing.Load() || w.active.Err() != nil {
			w.retire()
			return false
		}
	}
}

// skips reports whether the handler should not attempt e now, and marks e if so. That is the case if e is not for
// this handler, or is a task that waits for an answer. skips also returns true if the worker must stop.
func (w *worker) skips(job store.Job, e *store.Entry) bool {
	t, ok := w.syncTask(e)
	if !ok {
		return true
	}
	role, why := w.role(), w.excludes(&e.Record)
	switch {
	case !w.d.mailbox.Wakes(&e.Record):
		why = fmt.Sprintf("it is hop %d, past max_hops", e.Hops)
		w.d.remark(e, "no handler will run it: %s", why)
	case w.d.isStopNotice(e):
		why = "it only says that a task was withdrawn"
		if (role.Consume || role.Worker) && !w.d.hasAgent() {
			// The notice has served its purpose, and no other reader would take it from the Inbox.
			w.consume(e)
		}
	case w.isAwaited(e):
		why = "it is the answer to a plugin's own request"
	case w.IsGuard && e.Sender.Method == handoff.ByLedger && !job.Revived:
		// If a guarded handler wants this notice, it asks the guard to revive it.
		why = "it is a notice of our own"
	case w.readsInRound(e), !job.Revived && w.seesInRound(e):
		why = "it is part of its task's conversation"
	case t.Withdrawn():
		if why = "the task is " + string(t.State); job.Attempts > 0 || t.Stage == task.Asking {
			w.sendLateWork(e)
		}
	case t.Closed() && (role.Worker || w.IsGuard || len(w.guards) > 0) && !job.Revived:
		why = "the task is closed"
	case why == "":
		return t.Stage == task.Asking && t.State.Open() && w.staysParked(e, t)
	case w.d.Unhandled(&e.Record) != "":
		w.d.remark(e, "no handler will run it (%s), so it waits for inbox take", w.d.Unhandled(&e.Record))
	}
	w.mark(e, store.Mark{Op: store.Skipped, Note: why})
	return true
}

// skipsAdopted is like skips, for a task from before the handler was added.
func (w *worker) skipsAdopted(e *store.Entry) (skipped bool) {
	if !w.persist(w.active, "read a task's history", func() (err error) {
		skipped, err = w.begunElsewhere(e)
		return err
	}) {
		return true
	}
	if skipped {
		w.mark(e, store.Mark{Op: store.Skipped, Note: "it arrived before this handler was added, and is not an open task that nobody has begun"})
	}
	return skipped
}

// attempt makes the attempt that begin has counted. If the plugin crashes or reports that it is not ready, attempt
// begins the job again, so that the job keeps its place in the order.
func (w *worker) attempt(job store.Job, e *store.Entry, inThread place) {
	defer inThread.leave()
	for tries, again := 1, true; again; tries++ {
		again = w.try(&job, e, tries, inThread)
		w.d.beginning.Lock()
		w.lane.rest(e.Pos)
		w.d.beginning.Unlock()
		again = again && w.begin(&job, e, false)
	}
}

func (w *worker) try(job *store.Job, e *store.Entry, tries int, inThread place) (again bool) {
	ctx, end := w.d.beginTask(e, w.IsGuard)
	defer end()
	err := inThread.await(ctx)
	if err == nil {
		err = w.handle(ctx, *job, e)
	}
	_, asksForRetry := sdk.RetryDelay(err)
	switch {
	case err == nil:
	case sdk.IsNotReady(err):
		job.Attempts--
		return w.pause(ctx, *job, e, err, tries)
	case errors.Is(err, errStoppedWaiting):
		w.mark(e, store.Mark{Op: store.Failed, Attempt: int(job.Attempts) - 1, Due: store.Now(), Note: err.Error()})
	case w.d.abort.Err() != nil:
		w.log.Warn("the stop cut an attempt short", "id", inert.Line(e.ID), "attempt", job.Attempts)
	case pluginproc.Withdrawn(ctx):
		w.sendLateWork(e)
		w.mark(e, store.Mark{Op: store.Skipped, Attempt: int(job.Attempts), Note: "stopped, since the task was withdrawn"})
	case w.RunsOnce && pluginproc.Crashed(err): // The plugin crashed, which is no failure of its command or agent.
		job.Interrupted = true
		return true
	case sdk.IsPermanent(err), w.RunsOnce && !asksForRetry, w.exhausted(*job) != "":
		w.bury(*job, e, err.Error())
	default:
		w.postpone(*job, e, err)
	}
	return false
}

// pause waits after a plugin has reported that it is not ready. It returns false if the worker must stop. The worker
// that takes over then finds the job waiting.
func (w *worker) pause(ctx context.Context, job store.Job, e *store.Entry, err error, pauses int) bool {
	asked, _ := sdk.RetryDelay(err)
	delay := cmp.Or(min(asked, maxRetryAfter), min(backoff(w.Backoff, pauses, rand.Float64()), maxPause))
	// The mark is due immediately, so that a reload retries the job at once.
	w.mark(e, store.Mark{Op: store.Failed, Attempt: int(job.Attempts), Due: store.Now(), Note: err.Error()})
	w.d.remark(e, "it waits for the handler %s, which is not ready: %s", w.Name, inert.Short(err.Error(), maxNote))
	if pauses == 1 {
		w.log.Warn("the plugin is not ready; its messages wait", "error", inert.Line(err.Error()))
	}
	w.paused.Store(&err)
	w.lane.rest(e.Pos)
	w.d.changed()
	resume := func() {
		w.paused.CompareAndSwap(&err, nil)
		w.d.changed()
	}
	later := time.AfterFunc(delay, resume)

	sleep, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.active, cancel)()
	// If the sleep ended because the task went back to its pool, the plugin is still not known to be ready. The
	// pause then runs its full length, so that the pool gives this handler no other task yet.
	if retry.Sleep(sleep, delay); ctx.Err() == nil || e.Group == "" {
		later.Stop()
		resume()
	}
	if w.finishing.Load() {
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
	background, _ := e.Background() // If the background is damaged, run.do reports that.
	return sdk.Handoff{
		ID: e.ID, To: e.To, Kind: sdk.Kind(e.Kind), Summary: e.Summary, Document: e.Parts().Text, DocumentError: e.DocumentError,
		ReplyTo: e.ReplyTo, Transport: e.Transport, ReceivedAt: e.ReceivedAt.Time, Sender: sender, Attempt: attempt, Round: 1, Record: e.Line,
		Body: e.Body(), Thread: cmp.Or(e.Thread, e.ID), Deadline: e.Deadline.Time, Status: sdk.Status(e.Status), Hops: e.Hops,
		Urgent: e.Urgent, After: posts(background.After), History: posts(background.History),
	}
}

func posts(all []handoff.Post) (converted []sdk.Post) {
	for _, p := range all {
		converted = append(converted, sdk.Post{Task: p.Task, Subject: p.Subject, From: p.From, Unverified: p.Unverified, Status: sdk.Status(p.Status), Text: p.Text})
	}
	return converted
}

// succeed records that the handler is done with e.
func (w *worker) succeed(job store.Job, e *store.Entry, note string) {
	w.mark(e, store.Mark{Op: store.Done, Attempt: int(job.Attempts), Note: note})
	if job.Revived && w.IsGuard {
		w.reviveGuarded(e)
	}
	w.log.Debug("done", "id", inert.Line(e.ID), "attempt", job.Attempts)
}

// consume marks e as taken. It returns false if the daemon stopped before the mark was written.
func (w *worker) consume(e *store.Entry) bool {
	return w.write(w.consumed, e, store.Mark{Op: store.Taken})
}

func (w *worker) bury(job store.Job, e *store.Entry, cause string) {
	if !w.giveUp(e, cause) {
		return
	}
	w.mark(e, store.Mark{Op: store.Dead, Attempt: int(job.Attempts), Note: cause})
	w.log.Error("a message is dead; handlers retry revives it", "id", inert.Line(e.ID), "attempts", job.Attempts, "error", inert.Line(cause))
}

func (w *worker) postpone(job store.Job, e *store.Entry, err error) {
	asked, _ := sdk.RetryDelay(err)
	delay := max(backoff(w.Backoff, int(job.Attempts), rand.Float64()), min(asked, maxRetryAfter))
	job.Due = time.Now().Add(delay).UnixMilli() + 1 // rounded up
	w.mark(e, store.Mark{Op: store.Failed, Attempt: int(job.Attempts), Due: store.Time{Time: time.UnixMilli(job.Due)}, Note: err.Error()})
	w.d.remark(e, "attempt %d of %d by the handler %s failed, and the next is in %v: %s", job.Attempts, w.MaxAttempts, w.Name, delay.Round(100*time.Millisecond), inert.Short(err.Error(), maxNote))
	w.log.Warn("an attempt failed", "id", inert.Line(e.ID), "attempt", job.Attempts, "retry_in", delay.Round(time.Millisecond), "error", inert.Line(err.Error()))
	w.mu.Lock()
	heap.Push(&w.waiting, job)
	w.mu.Unlock()
	w.wakeUp()
}

// backoff returns the delay before a retry. It doubles base for each attempt after the first, up to maxBackoff, and
// then subtracts up to a quarter. jitter, from 0 to 1, is the fraction of that quarter to subtract.
func backoff(base time.Duration, attempts int, jitter float64) time.Duration {
	delay := base
	for ; attempts > 1 && delay < maxBackoff; attempts-- {
		delay *= 2
	}
	delay = min(delay, max(base, maxBackoff))
	return delay - time.Duration(float64(delay)*jitter/4)
}

// mark records a step of the job for e, and reports whether the mark was written. If the step ends the job, mark
// also cancels the tasks that the plugin asked for e, and wakes the handlers that w guards.
func (w *worker) mark(e *store.Entry, m store.Mark) bool {
	ends := m.Op == store.Done || m.Op == store.Dead || m.Op == store.Skipped
	if ends {
		w.cancelAsked(e)
	}
	written := w.write(w.handled, e, m)
	if written && ends {
		w.announce(e.Pos)
	}
	return written
}

// write appends a mark to journal, and retries until that works or the daemon stops. Only Done, Dead and Taken marks
// are synced to disk. If a power cut loses any other mark, the cost is one more attempt.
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
