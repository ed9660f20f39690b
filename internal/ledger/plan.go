package ledger

import (
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file has the rules for plans, in which tasks wait for other tasks, their prerequisites.
//
// A task that waits is Blocked, and its mail is held. The transaction that closes its last prerequisite as done
// also moves that mail to its real queue. A transaction that closes a prerequisite in any other state also fails
// the waiting task. When a task is retried, the tasks that waited for it wait for the retry instead. release.go
// does the steps that lie outside the database.

// A Plan says which tasks a piece of mail waits for. A correction has an empty Plan, and is
// released together with its task.
type Plan struct {
	After []task.Key `json:"after,omitempty"`
	// RetryOf is the task that this one repeats.
	RetryOf task.Key `json:"retry_of,omitzero"`
}

// joinPlan records the Plan of the new task t. A retry stays Sending, so that its sender can wait for the earlier
// task's work before the retry is released.
func (tx *tx) joinPlan(t *task.Task, mail *Mail) {
	if !tx.addPrerequisites(t, mail.Plan.After) {
		tx.fail(handoff.Refusef("one of its prerequisites has just been deleted"))
	}
	if mail.Plan.RetryOf == (task.Key{}) {
		tx.hold(t)
		return
	}
	old := tx.task(mail.Plan.RetryOf)
	if old.RetriedAs != 0 {
		tx.fail(handoff.Refusef("%s has just been asked again, as %s", old.ID, tx.numbered(old.RetriedAs).ID))
	}
	old.RetriedAs, old.Again = t.Number, false
	tx.save(old, event{})
	tx.exec(`UPDATE prerequisites SET prerequisite = ?, met = 0 WHERE prerequisite = ? AND (SELECT blocked FROM tasks WHERE n = task)`, t.Number, old.Number)
	tx.cancel(old, mail.Label, retriedNote(t))
	for _, n := range tx.dependents(t) {
		if d := tx.numbered(n); d.FailedBy != 0 && d.RetriedAs == 0 {
			tx.considerAgain(d)
		} else if d.State.Open() && !d.Sending {
			tx.noteAwaited(d)
		}
	}
}

func retriedNote(retry *task.Task) string { return "it was asked again as " + retry.ID }

// addPrerequisites makes t wait for some tasks, or for their latest retries. It reports
// whether all of them exist.
func (tx *tx) addPrerequisites(t *task.Task, keys []task.Key) bool {
	for _, key := range keys {
		p := tx.latestRetry(tx.task(key))
		if !p.Exists() {
			return false
		}
		tx.exec(`INSERT OR IGNORE INTO prerequisites VALUES (?, ?, ?)`, t.Number, p.Number, p.State == task.Done)
	}
	return true
}

func (tx *tx) latestRetry(t *task.Task) *task.Task {
	for t.RetriedAs != 0 {
		t = tx.numbered(t.RetriedAs)
	}
	return t
}

// lastRetryOut returns the Number of t's latest retry that has been released, or 0.
func (tx *tx) lastRetryOut(t *task.Task) (number int64) {
	for t.RetriedAs != 0 {
		if t = tx.numbered(t.RetriedAs); t.Exists() && !t.Blocked {
			number = t.Number
		}
	}
	return number
}

// awaitsLateWork reports whether t is a retry that must still wait for the work of the task that it
// replaces. See [task.LateWorkTime].
func (tx *tx) awaitsLateWork(t *task.Task) bool {
	if !t.Blocked {
		return false
	}
	old := tx.firstTask(`WHERE short_id = ? AND retried_as = ?`, shortID(t.Parent), t.Number)
	return old.Withdrawn() && old.Begun && old.To != t.To && tx.now.Before(old.UpdatedAt.Add(task.LateWorkTime)) && !tx.heardSinceEnd(old)
}

// dependents returns the Numbers of the tasks that have t as a prerequisite.
func (tx *tx) dependents(t *task.Task) (numbers []int64) {
	for r := range tx.query(`SELECT task FROM prerequisites WHERE prerequisite = ? ORDER BY task`, t.Number) {
		numbers = append(numbers, r.int())
	}
	return numbers
}

const unmet = `SELECT prerequisite FROM prerequisites INDEXED BY prerequisites_unmet WHERE task = ? AND NOT met`

// brokenPrerequisite returns a prerequisite of t that was closed in a state other than done, or the zero Task.
func (tx *tx) brokenPrerequisite(t *task.Task) *task.Task {
	return tx.firstTask(`WHERE n IN (`+unmet+`) AND NOT open ORDER BY n`, t.Number)
}

// checkPrerequisites decides what happens to a newly blocked task. It fails t if a prerequisite is broken, releases
// t if all are done, and otherwise leaves t waiting.
func (tx *tx) checkPrerequisites(t *task.Task) {
	if !t.Blocked || t.Closed() {
		return
	}
	if p := tx.brokenPrerequisite(t); p.Exists() {
		tx.failBecauseOf(t, p, "is "+string(p.State))
	} else if !tx.noteAwaited(t) {
		tx.release(t)
	}
}

// noteAwaited sets t's note to name the first prerequisite that t still waits for. It reports whether there is one.
func (tx *tx) noteAwaited(t *task.Task) bool {
	p := tx.numbered(tx.number(unmet+` ORDER BY prerequisite LIMIT 1`, t.Number))
	if p.Exists() {
		tx.setNote(t, "it waits for "+p.ID)
	}
	return p.Exists()
}

// leavePlan runs when t closes. It withdraws t's own mail that a plan still holds, and releases or fails
// the tasks that wait for t.
func (tx *tx) leavePlan(t *task.Task) {
	for _, h := range tx.held(`INDEXED BY held_by_task WHERE task = ? AND state = 'waiting' AND waits_for IN ('tasks', 'inbox')`, t.Number) {
		tx.endHeld(h, Attempt{State: Withdrawn})
	}
	if t.State != task.Done {
		tx.failDependents(t, "is "+string(t.State))
		return
	}
	for _, n := range tx.dependents(t) {
		tx.exec(`UPDATE prerequisites SET met = 1 WHERE task = ? AND prerequisite = ?`, n, t.Number)
		if d := tx.numbered(n); d.Blocked && d.State.Open() && !d.Sending && !tx.noteAwaited(d) {
			tx.release(d)
		}
	}
}

// failDependents fails the tasks that wait for t. what says what happened to t, such as "is cancelled".
func (tx *tx) failDependents(t *task.Task, what string) {
	for _, n := range tx.dependents(t) {
		if d := tx.numbered(n); d.Blocked && d.State.Open() {
			tx.failBecauseOf(d, t, what)
		}
	}
}

func (tx *tx) failBecauseOf(t, prerequisite *task.Task, what string) {
	if tx.checkDeadline(t, tx.now); t.State.Open() {
		t.FailedBy = prerequisite.Number
		tx.closeUnanswered(t, task.Failed, fmt.Sprintf("it waited for %s, which %s", prerequisite.ID, what), tx.now)
	}
}

// considerAgain sets Again on a task that failed because of a prerequisite, so that it will be asked again. It does
// not if another of the task's prerequisites is still broken.
func (tx *tx) considerAgain(t *task.Task) {
	p := tx.brokenPrerequisite(t)
	if t.Again = !p.Exists(); p.Exists() {
		t.FailedBy, t.Note = p.Number, fmt.Sprintf("it waited for %s, which is %s", p.ID, p.State)
	}
	tx.update(t)
}

// release moves the mail of t, whose prerequisites are all done, to its real queue.
func (tx *tx) release(t *task.Task) {
	if tx.checkDeadline(t, tx.now); t.Closed() {
		return
	}
	for _, p := range tx.tasks(`WHERE `+isPrerequisite, t.Number) {
		if f := tx.lastFollowUp(&p, `AND later.state = 'done'`); f.Exists() && p.Root != t.Root { // A thread's work is one change.
			tx.exec(`INSERT OR IGNORE INTO prerequisites VALUES (?, ?, 1)`, t.Number, f.Number)
		}
	}
	tx.exec(`UPDATE tasks SET has_work = 1 WHERE n = ?1 AND EXISTS (SELECT 1 FROM prerequisites CROSS JOIN tasks p ON p.n = prerequisite WHERE task = ?1 AND `+threadHasWork+`)`, t.Number)
	t.Unannounced = t.To.Route != handoff.Local
	tx.unblock(t)
	tx.checkGroup(t)
}

func (tx *tx) unblock(t *task.Task) {
	// Restart the mail's lifetime, so that the time spent blocked does not count against it.
	tx.exec(`UPDATE held INDEXED BY held_by_task SET waits_for = ?1, until = until + ?2 - queued_at, queued_at = ?2
		WHERE task = ?3 AND waits_for = 'tasks' AND state = 'waiting'`, queueOf(t).WaitsFor, tx.now, t.Number)
	t.Blocked, t.Note, t.UpdatedAt = false, "", tx.now
	tx.save(t, event{})
}

// lastFollowUp returns the latest retry or follow-up of t that meets an SQL condition, or the zero Task.
func (tx *tx) lastFollowUp(t *task.Task, condition string) *task.Task {
	return tx.numbered(tx.number(`SELECT (SELECT later.n `+later+` AND later.sequence != 0 `+condition+` ORDER BY later.sequence DESC LIMIT 1)
		FROM tasks work WHERE n = ?`, t.Number))
}

// standIn returns the task that counts in place of t. If t has closed without success, and its latest follow-up is
// open or done, that is the follow-up. Otherwise it is t itself.
func (tx *tx) standIn(t *task.Task) *task.Task {
	if t.Closed() && t.State != task.Done {
		if f := tx.lastFollowUp(t, ""); f.State.Open() || f.State == task.Done {
			return f
		}
	}
	return t
}

// threadHasWork is an SQL condition. It is true if the thread of the task p may have a patch, or builds on one.
const threadHasWork = `EXISTS (SELECT 1 FROM tasks w WHERE (w.n = ifnull(p.root, p.n) OR w.root = ifnull(p.root, p.n)) AND w.has_work)`

// queueOf returns the queue in which t waits once it is released.
func queueOf(t *task.Task) Queue {
	switch {
	case t.To.Group:
		return PoolQueue(t.To.Name)
	case t.To.OverLink():
		return LinkQueue(string(t.To.Route))
	case t.To.Route == handoff.Mesh:
		return NameQueue(t.From.Name)
	}
	return InboxQueue(t.To.Name)
}
