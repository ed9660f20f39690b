package ledger

import (
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// This file has the queries about plans.

// isPrerequisite selects the prerequisites of the task whose Number is its argument.
const isPrerequisite = `n IN (SELECT prerequisite FROM prerequisites WHERE task = ?)`

// Prerequisites returns the tasks that t waits for, or waited for, oldest first.
func (l *Ledger) Prerequisites(t task.Task) ([]task.Task, error) {
	return l.list(`WHERE `+isPrerequisite+` ORDER BY n`, t.Number)
}

// PrerequisitesWithWork is like [Ledger.Prerequisites], but leaves out the tasks that have no patch and build on
// none. So a caller that collects patches never walks a long plan that has none.
func (l *Ledger) PrerequisitesWithWork(t task.Task) ([]task.Task, error) {
	return l.list(`AS p WHERE `+isPrerequisite+` AND `+threadHasWork+` ORDER BY n`, t.Number)
}

// LatestRetry returns the latest retry of t, or t itself if t was never retried.
func (l *Ledger) LatestRetry(t task.Task) (latest task.Task, err error) {
	err = l.read(func(tx *tx) { latest = *tx.latestRetry(tx.numbered(t.Number)) })
	return latest, err
}

// ToWaitFor returns the tasks that a retry of t must wait for. Those are t's prerequisites, with each failed one
// replaced by the follow-up that fixes it, if there is one. If a prerequisite has failed and has no such follow-up,
// cause is the task with which the chain of failures began. Otherwise cause is the zero Task.
func (l *Ledger) ToWaitFor(t task.Task) (after []task.Task, cause task.Task, err error) {
	err = l.read(func(tx *tx) {
		for next := &t; next != nil; {
			var broken *task.Task
			for _, p := range tx.tasks(`WHERE `+isPrerequisite+` ORDER BY n`, next.Number) {
				standIn := tx.standIn(&p)
				if next == &t {
					after = append(after, *standIn)
				}
				if broken == nil && standIn.Closed() && standIn.State != task.Done {
					broken, cause = standIn, *standIn
				}
			}
			next = broken
		}
	})
	return after, cause, err
}

// HeardSinceEnd reports whether the receiver of a withdrawn task has sent its work since the withdrawal, or
// has said that it has none.
func (l *Ledger) HeardSinceEnd(t task.Task) (heard bool, err error) {
	err = l.read(func(tx *tx) { heard = tx.heardSinceEnd(&t) })
	return heard, err
}

func (tx *tx) heardSinceEnd(t *task.Task) bool {
	return slices.ContainsFunc(tx.messages(`WHERE task = ? AND state = ? AND message IS NOT NULL`, t.Number, string(t.State)), func(m task.Message) bool {
		return m.From == t.To && (m.Status != task.Working || m.Summary == task.NoWork)
	})
}

// AskedAgainWith returns the failed tasks that were asked again because of the retry t. If another process is still
// asking tasks again, it first waits for that process, for up to eight seconds.
func (l *Ledger) AskedAgainWith(t task.Task) ([]task.Task, error) {
	for range retry.For(patience, 5*time.Millisecond) {
		if left, err := l.list(`INDEXED BY tasks_to_repeat WHERE again LIMIT 1`); len(left) == 0 || err != nil {
			break
		}
	}
	return l.list(`WHERE n IN (WITH RECURSIVE again (old, new) AS (
			SELECT NULL, ?1 UNION SELECT n, retried_as FROM again CROSS JOIN prerequisites ON prerequisite = new CROSS JOIN tasks ON n = task
			WHERE failed_by AND retried_as > ?1)
		SELECT old FROM again) ORDER BY retried_as`, t.Number)
}

// Upstream returns the askers and receivers of the open tasks that the blocked tasks in tasks may depend on. In
// each returned Task, only From, To and Group are set.
func (l *Ledger) Upstream(tasks []task.Task) (parties []task.Task, err error) {
	var askers []handoff.Address
	for i := range tasks {
		if t := &tasks[i]; t.Blocked && !t.Closed() && !slices.Contains(askers, t.From) {
			askers = append(askers, t.From)
		}
	}
	for _, asker := range askers {
		if err = l.read(func(tx *tx) {
			for r := range tx.query(`SELECT DISTINCT asker, receiver, pool FROM tasks WHERE open = 1 AND NOT blocked
				AND EXISTS (SELECT 1 FROM prerequisites CROSS JOIN tasks d ON d.n = task WHERE prerequisite = tasks.n AND d.open AND d.asker = ?)`, asker) {
				parties = append(parties, task.Task{Key: task.Key{From: r.address()}, Request: task.Request{To: r.address(), Group: r.text()}})
			}
		}); err != nil {
			break
		}
	}
	return parties, err
}
