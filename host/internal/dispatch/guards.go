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

// A guard is a handler like any other: it reads the Inbox, and marks what it has done. A
// handler that it guards begins a Handoff only when it finds the guard's mark of success.
// Until then it sets the job aside, and goes on with others. vet.go has the later rounds.

// An unjudged job waits for a guard.
type unjudged struct {
	store.Job
	// isNew is true if it comes from the backlog, and not from the retries.
	isNew, urgent bool
	// ready is true once a guard has finished with it.
	ready bool
}

// passesGuards reports whether every guard has passed e. If not, it has either marked e
// as skipped, or set the job aside.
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
	if t, _ := w.d.ledger.TaskOf(e); refusal == "" && isNew && t.State == task.NeedsInput && t.Stage != task.Asking {
		refusal = "a guard has asked a question about it"
	}
	if refusal != "" {
		w.mark(e, store.Mark{Op: store.Skipped, Note: refusal})
	}
	return refusal == ""
}

// verdict returns a guard that has not finished with e, if any, and why one has refused e, if one has.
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
		wasTried := slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Op != store.Skipped && m.Op != store.Passed })
		switch {
		case last.Op == store.Done && last.Note == "" && !w.d.forwarded(g.Name, e):
			continue
		case last.Op == store.Done:
			return "", fmt.Sprintf("its guard %s has answered it, or passed it on", g.Name), nil
		case last.Op == store.Dead, last.Op == store.Skipped && wasTried:
			return "", fmt.Sprintf("its guard %s did not pass it: %s", g.Name, last.Note), nil
		case last.Op == store.Skipped, len(marks) == 0 && !g.subscription.Covers(e.Pos):
			g.revive(e, "the handler "+w.Name+" waits for it") // It may be from before the guard was added.
		}
		waitsFor = cmp.Or(waitsFor, g.Name)
	}
	return waitsFor, "", nil
}

// revive gives w a job that it has skipped, or has never had.
func (w *worker) revive(e *store.Entry, why string) {
	w.mark(e, store.Mark{Op: store.Revived, Note: why})
	w.lane.latest.Load().refresh()
}

// guardedBy returns the workers that have w among their guards.
func (d *Dispatcher) guardedBy(w *worker) []*worker {
	return slices.DeleteFunc(d.current(), func(other *worker) bool { return !slices.Contains(other.Guards, w.Name) })
}

// announce tells the handlers that w guards that it has finished with the record at pos.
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

// reviveGuarded gives e back to the handlers that skipped it because w had given it up.
// It is called when "handlers retry" has made w succeed after all.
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

// queueJudged puts each job that a guard has finished with back in its place.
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
