package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file has the ledger's operations for package pool.

const inPool = `WHERE open AND pool != '' AND pool = ?`

// SyncPool is like [Ledger.Sync], for a group's tasks. It also checks that the members that have leased tasks are
// running, and that the group and its held mail still exist.
func (l *Ledger) SyncPool(group string) error {
	seen := l.Now()
	leased, err := l.Leased(group)
	var names []string
	for _, t := range leased {
		names = append(names, localParties(&t)...)
	}
	if err := cmp.Or(err, l.Sync(names...)); err != nil {
		return err
	}
	first, err := l.NextInPool(group, task.Task{})
	_, noGroup := l.Dir.Group(group)
	if first.Exists() && (errors.Is(noGroup, registry.ErrNoGroup) || !durable.Exists(l.heldPath(first.ID))) {
		err = l.CheckPool(group)
	}
	return cmp.Or(err, l.review(leased, seen, nil), l.announce())
}

// CheckPool fails each waiting task of a group that no member can take any more.
func (l *Ledger) CheckPool(group string) error {
	return cmp.Or(l.write(func(tx *tx) {
		for _, t := range tx.tasks(inPool+` AND turn = 0`, group) {
			if tx.checkGroup(&t); !durable.Exists(l.heldPath(t.ID)) {
				tx.end(&t, task.Failed, fmt.Sprintf("it is no longer in the queue of %q", t.To))
			}
		}
	}), l.announce())
}

// Leased returns the open tasks of a group that its members have leased.
func (l *Ledger) Leased(group string) (tasks []task.Task, err error) {
	err = l.read(func(tx *tx) { tasks = tx.tasks(inPool+` AND turn > 0`, group) })
	return tasks, err
}

// CountWaiting returns how many of a group's tasks wait for a member.
func (l *Ledger) CountWaiting(group string) (count int, err error) {
	err = l.read(func(tx *tx) {
		count = int(tx.number(`SELECT count(*) FROM tasks `+inPool+` AND turn = 0 AND (deadline IS NULL OR deadline >= ?)`, group, tx.now))
	})
	return count, err
}

// NextInPool returns the task that follows after in a group's pool, or the zero Task if there is none. Urgent tasks
// come first. To get the first task, pass the zero Task as after.
func (l *Ledger) NextInPool(group string, after task.Task) (next task.Task, err error) {
	const waiting = inPool + ` AND turn = 0 AND blocked = 0 AND urgent = ? AND n > ? AND NOT unannounced ORDER BY n`
	err = l.read(func(tx *tx) {
		urgent := after.Urgent || !after.Exists()
		if next = *tx.firstTask(waiting, group, urgent, after.Number); urgent && !next.Exists() {
			next = *tx.firstTask(waiting, group, false, 0)
		}
	})
	return next, err
}

// CountInHand counts the open tasks that keep a name busy, and stops counting at limit. Blocked tasks and tasks
// that wait for an answer do not count. It counts the tasks leased from a pool and, if byName is true, also those
// that were asked of the name directly.
func (l *Ledger) CountInHand(name string, byName bool, limit int) (count int, err error) {
	err = l.read(func(tx *tx) {
		count = int(tx.number(`SELECT count(*) FROM (SELECT 1 FROM tasks WHERE open = 1 AND receiver = ? AND NOT blocked
			AND state != 'needs-input' AND stage != 'asking' AND (turn > 0 OR (? AND verb = 'ask')) LIMIT ?)`, handoff.Address{Name: name}, byName, limit))
	})
	return count, err
}

// WakePool makes a group's members look at its pool again.
func (l *Ledger) WakePool(group string) { l.wake(Pool(group)) }

// Lease gives a waiting task to member. It returns the zero Task if member cannot have the task, for example
// because another member leased it first.
func (l *Ledger) Lease(key task.Key, member string) (leased task.Task, err error) {
	err = l.write(func(tx *tx) {
		if t := tx.task(key); tx.lease(t, member) {
			leased = *t
		}
	})
	return leased, err
}

// LoseLease puts a task back in its pool. It does nothing if the lease of t.Turn has already ended.
func (l *Ledger) LoseLease(t task.Task, lost task.LostLease) error {
	_, err := l.change(t.Key, func(tx *tx, now *task.Task) {
		if now.Leased() && now.Turn == t.Turn {
			tx.loseLease(now, lost, event{at: tx.now, news: true})
		}
	})
	return err
}

// leavePool ends the held mail of a pool's task that has closed, and updates its member's count of failures.
func (tx *tx) leavePool(t *task.Task) {
	state := Withdrawn
	if t.Turn > 0 {
		state = Delivered
	}
	tx.endHeld(tx.heldByID(t.ID), Attempt{State: state})
	switch {
	case t.Answer == nil:
	case t.State == task.Failed:
		tx.exec(`INSERT INTO failures VALUES (?1, ?2, 1, ?3) ON CONFLICT DO UPDATE SET count = count + 1, at = ?3`, t.Group, t.To.Name, tx.now)
	default:
		tx.exec(`DELETE FROM failures WHERE pool = ? AND member = ?`, t.Group, t.To.Name)
	}
}

// A Streak counts the tasks that a member has failed in a row. Last is the time of the latest failure.
type Streak struct {
	Count int
	Last  time.Time
}

// Failures returns the streak of each of a group's members that has one.
func (l *Ledger) Failures(group string) (map[string]Streak, error) {
	streaks := map[string]Streak{}
	return streaks, l.read(func(tx *tx) {
		for r := range tx.query(`SELECT member, count, at FROM failures WHERE pool = ?`, group) {
			member := r.text()
			streaks[member] = Streak{int(r.int()), r.time()}
		}
	})
}

// HasBacklog reports whether a name has a task in its Inbox that it has not begun.
func (l *Ledger) HasBacklog(name string) (has bool, err error) {
	err = l.read(func(tx *tx) {
		has = tx.number(`SELECT 1 FROM tasks WHERE open = 1 AND receiver = ? AND state = 'delivered' LIMIT 1`, handoff.Address{Name: name}) == 1
	})
	return has, err
}
