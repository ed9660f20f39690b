package dispatch

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file implements guards. A guard is an ordinary handler: it reads the Inbox, and marks what it has done. A
// guarded handler begins a Handoff only after it finds the guard's mark of success. Until then it sets the job
// aside, and works on other jobs. vet.go covers the later rounds of a task.

// passedNote is the note on a guard's Done mark when the guard lets a Handoff through.
const passedNote = "passed as a guard"

// An unjudged is a job that waits for a guard's verdict.
type unjudged struct {
	store.Job
	// isNew is true if the job comes from the backlog, and is not a retry.
	isNew, urgent bool
	// ready is true once a guard has finished with the job.
	ready bool
}

// passesGuards reports whether every guard has passed e. If not, it either marks e as skipped, or sets the job aside
// until a guard has finished with it.
func (w *worker) passesGuards(job store.Job, e *store.Entry, isNew bool) bool {
	if len(w.guards) == 0 {
		return true
	}
	// The job is set aside before the marks are read, so that no verdict can be missed.
	w.mu.Lock()
	w.unjudged[e.Pos] = &unjudged{Job: job, isNew: isNew, urgent: e.Urgent}
	w.mu.Unlock()
	var waitsFor, refusal string
	if !w.persist(w.active, "read the marks of a guard", func() (err error) {
		waitsFor, refusal, err = w.verdict(e)
		return err
	}) {
		return false
	}
	if refusal == "" && waitsFor != "" {
		if isNew && !job.Passed {
			w.mark(e, store.Mark{Op: store.Passed, Note: "it waits for the guard " + waitsFor})
		}
		return false
	}
	w.mu.Lock()
	delete(w.unjudged, e.Pos)
	w.mu.Unlock()
	if w.skips(job, e) { // A guard may have closed the task.
		return false
	}
	if refusal != "" {
		w.mark(e, store.Mark{Op: store.Skipped, Note: refusal})
	}
	return refusal == ""
}

// verdict reads the guards' marks on e. If a guard has refused e, refusal gives the reason. Otherwise waitsFor names
// a guard that has not finished with e. Both are empty if every guard has passed e.
func (w *worker) verdict(e *store.Entry) (waitsFor, refusal string, _ error) {
	for _, g := range w.guards {
		marks, err := w.d.inbox.HandlerMarks(g.Name, e.Pos)
		if err != nil {
			return "", "", err
		}
		var last store.Mark
		if len(marks) > 0 {
			last = marks[len(marks)-1]
		}
		switch {
		case last.Op == store.Done && (last.Note == "" || last.Note == passedNote) && !w.d.forwarded(g.Name, e):
			continue
		case last.Op == store.Done:
			return "", fmt.Sprintf("its guard %s has answered it, or passed it on", g.Name), nil
		case last.Op == store.Dead, last.Op == store.Skipped && wasTried(marks):
			return "", fmt.Sprintf("its guard %s did not pass it: %s", g.Name, last.Note), nil
		case last.Op == store.Skipped, len(marks) == 0 && !g.subscription.Covers(e.Pos):
			g.demand(e) // e may have arrived before the guard was added.
		}
		waitsFor = cmp.Or(waitsFor, g.Name)
	}
	return waitsFor, "", nil
}

func wasTried(marks []store.Mark) bool {
	return slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Op != store.Skipped && m.Op != store.Passed })
}

// demand asks the guard w to judge a Handoff that it has skipped, or has never had.
func (w *worker) demand(e *store.Entry) {
	w.mu.Lock()
	w.demanded = append(w.demanded, &store.Entry{Pos: e.Pos, End: e.End})
	w.mu.Unlock()
	w.wakeUp()
}

// reviveDemanded revives the jobs that demand has queued, but only those that the worker's loop has already gone
// past. A mark further ahead would count as progress, and a restart would then skip the records before it.
func (w *worker) reviveDemanded() error {
	w.mu.Lock()
	demanded := w.demanded
	w.demanded = nil
	w.mu.Unlock()
	var failed error
	next, _ := w.subscription.Seek(w.next)
	demanded = slices.DeleteFunc(demanded, func(e *store.Entry) bool {
		if e.Pos.Compare(next) >= 0 {
			return false
		}
		marks, err := w.d.inbox.HandlerMarks(w.Name, e.Pos)
		if failed = cmp.Or(failed, err); err == nil && !wasTried(marks) {
			w.revive(e, "a handler that it guards waits for it")
		}
		return err == nil
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.demanded = append(demanded, w.demanded...)
	return failed
}

// revive makes w try a Handoff that its loop has already gone past.
func (w *worker) revive(e *store.Entry, why string) {
	w.mark(e, store.Mark{Op: store.Revived, Note: why})
	w.lane.latest.Load().refresh()
}

// stillGuards reports whether any handler in the current config lists w as a guard.
func (w *worker) stillGuards() bool {
	return slices.ContainsFunc(w.d.Handlers(), func(h Handler) bool { return slices.Contains(h.Guards, w.Name) })
}

// guardQuestions counts the questions in the task e that the daemon did not send for a handler, or returns 0 if w is
// not a guard. It detects a question that the guard's command asks with "xfer reply".
func (w *worker) guardQuestions(e *store.Entry) int {
	if !w.IsGuard || !w.d.isOwnTask(e) {
		return 0
	}
	t, _ := w.d.ledger.TaskOf(e)
	messages, _ := w.d.ledger.Messages(t, false)
	messages = slices.DeleteFunc(messages, func(m task.Message) bool { return m.Status != task.NeedsInput })
	for _, other := range w.d.all() { // A handler's question can arrive at any time, so it does not count.
		for round := 1; round <= t.Round+1 && len(messages) > 0; round++ {
			id := other.questionID(e, round)
			messages = slices.DeleteFunc(messages, func(m task.Message) bool { return m.ID == id })
		}
	}
	return len(messages)
}

// guardedBy returns the workers that have w among their guards.
func (d *Dispatcher) guardedBy(w *worker) []*worker {
	return slices.DeleteFunc(d.current(), func(other *worker) bool { return !slices.Contains(other.Guards, w.Name) })
}

// announce tells each handler that w guards that w has finished with the record at pos.
func (w *worker) announce(pos store.Pos) {
	for _, other := range w.d.guardedBy(w) {
		other.mu.Lock()
		if job := other.unjudged[pos]; job != nil {
			job.ready, other.judged = true, append(other.judged, pos)
		}
		other.mu.Unlock()
		other.wakeUp()
	}
}

// reviveGuarded revives e for the handlers that skipped it because the guard w had failed on it. It is called when w
// succeeds on e after "handlers retry".
func (w *worker) reviveGuarded(e *store.Entry) {
	if t, _ := w.d.ledger.TaskOf(e); t.Closed() {
		return
	}
	for _, other := range w.d.guardedBy(w) {
		marks, _ := w.d.inbox.HandlerMarks(other.Name, e.Pos)
		if n := len(marks); n > 0 && marks[n-1].Op == store.Skipped && strings.HasPrefix(marks[n-1].Note, "its guard ") {
			other.revive(e, "its guard "+w.Name+" has passed it")
		}
	}
}

// queueJudged returns each job that a guard has finished with to the queue that it came from.
func (w *worker) queueJudged() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pos := range w.judged {
		job := w.unjudged[pos]
		if job == nil || !job.ready {
			continue
		}
		if delete(w.unjudged, pos); job.isNew {
			w.keepPlace(passedJob{pos, job.urgent})
		} else {
			heap.Push(&w.waiting, job.Job)
		}
	}
	w.judged = nil
}
