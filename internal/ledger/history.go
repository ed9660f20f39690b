package ledger

import (
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file has the queries from which the commands log and top learn what has happened.

// A Change is a task's move to another state or receiver, or a note of progress.
type Change struct {
	// Row is the task as the change left it.
	Row
	At time.Time
	// Stored is true if a Handoff in an Inbox of this directory caused the change.
	Stored bool
	// Event is the number of the change's event.
	Event int64
}

func (tx *tx) changes(condition string, args ...any) (all []Change) {
	for r := range tx.query(`SELECT t.id, t.asker, e.receiver, t.summary, e.note, e.state, e.at, e.stored, e.n
		FROM events e CROSS JOIN tasks t ON t.n = e.task WHERE e.news AND `+condition, args...) {
		row := Row{ID: r.text(), From: r.address(), To: r.address(), Summary: r.text(), Note: r.text(), State: task.State(r.text())}
		all = append(all, Change{row, r.time(), r.bool(), r.int()})
	}
	return all
}

// LatestEvent returns the number of the latest event.
func (l *Ledger) LatestEvent() (n int64, err error) {
	err = l.read(func(tx *tx) { n = tx.number(`SELECT max(n) FROM events`) })
	return n, err
}

// ChangesAfter returns the changes after the event with the given number, oldest first.
func (l *Ledger) ChangesAfter(event int64) (all []Change, err error) {
	err = l.read(func(tx *tx) { all = tx.changes(`e.n > ? ORDER BY e.n`, event) })
	return all, err
}

// ChangesUpTo returns at most 200 changes, newest first, starting at the event with the given number.
func (l *Ledger) ChangesUpTo(event int64) (page []Change, err error) {
	err = l.read(func(tx *tx) { page = tx.changes(`e.n <= ? ORDER BY e.n DESC LIMIT 200`, event) })
	return page, err
}

// A Cause identifies a stored Handoff. Anyone can reuse an id, so a Cause also has the time of arrival.
type Cause struct {
	ID string
	At time.Time
}

// Effects returns, for each cause, the change that its Handoff made to a task, or the zero Change if it made none.
func (l *Ledger) Effects(causes []Cause) ([]Change, error) {
	effects := make([]Change, len(causes))
	return effects, l.read(func(tx *tx) {
		for i, c := range causes {
			for _, effect := range tx.changes(`e.cause = ? AND e.at = ? AND e.stored`, c.ID, c.At) {
				if effects[i].ID != c.ID { // A follow-up also changes its parent. Prefer its own change.
					effects[i] = effect
				}
			}
		}
	})
}

// A Run is the time from a daemon's start to its stop. Stopped is zero while the daemon runs, and
// stays zero if it is killed.
type Run struct{ Started, Stopped time.Time }

// NoteRun records the start or the end of a run of name's daemon.
func (l *Ledger) NoteRun(name string, run Run) error {
	return l.write(func(tx *tx) { tx.noteRun(name, run) })
}

func (tx *tx) noteRun(name string, run Run) {
	tx.exec(`REPLACE INTO runs VALUES (?, ?, ?)`, name, run.Started, run.Stopped)
	tx.exec(`DELETE FROM runs WHERE name = ?1 AND started_at IN (SELECT started_at FROM runs WHERE name = ?1 ORDER BY started_at DESC LIMIT -1 OFFSET 50)`, name)
}

// Runs returns the last 50 runs of name, oldest first.
func (l *Ledger) Runs(name string) (runs []Run, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT started_at, stopped_at FROM runs WHERE name = ? ORDER BY started_at`, name) {
			runs = append(runs, Run{r.time(), r.time()})
		}
	})
	return runs, err
}
