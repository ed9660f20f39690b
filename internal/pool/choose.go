package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file decides whether a free member takes a task, or leaves it to another.

const (
	// yieldTime is how long a better member gets to lease a task. It needs only
	// milliseconds, unless it is stuck.
	yieldTime = 5 * time.Second
	// After failuresToRest failed tasks in a row, a member leaves the tasks to the others
	// for restTime. Each further failure adds that much again, up to longestRest.
	failuresToRest = 3
	restTime       = time.Minute
	longestRest    = 10 * time.Minute
)

// leaseNext leases the oldest task that we can do, unless another member should have it.
func (m *Member) leaseNext(ctx context.Context, g registry.Group, busy []string) error {
	for after := int64(0); ctx.Err() == nil; {
		t, err := m.Ledger.NextInPool(g.Name, after)
		if after = t.Number; !t.Exists() {
			return err
		}
		if err := m.Ready(); err != nil {
			return m.explain(t, err)
		}
		if !t.OpenTo(m.Name) {
			continue
		}
		record, err := m.load(t)
		if err != nil {
			return err
		} else if record == nil {
			continue
		}
		if why := m.Excludes(record); why != "" {
			if err := m.explain(t, errors.New(why)); err != nil {
				return err
			}
			continue
		}
		if leave, err := m.leavesToOthers(g, t, busy); leave || err != nil {
			return err
		}
		if t, err = m.Ledger.Lease(t.Key, m.Name); t.Exists() || err != nil {
			m.lookAt(time.Now()) // The next look stores our copy.
			return err
		}
	}
	return nil
}

// explain tells t's asker why we do not take it, unless t already has a note.
func (m *Member) explain(t task.Task, why error) error {
	if t.Note != "" || errors.Is(why, ErrStarting) {
		return nil
	}
	return m.Ledger.SetNoteIfWaiting(t.Key, fmt.Sprintf("%q leaves it to others, since %s", m.Name, inert.Short(why.Error(), 300)))
}

// leavesToOthers reports whether t should go to another member, at least for now.
func (m *Member) leavesToOthers(g registry.Group, t task.Task, busy []string) (bool, error) {
	select {
	case <-m.Full:
		return true, nil
	default:
	}
	streaks, err := m.Ledger.Failures(g.Name)
	healthy := slices.DeleteFunc(g.Besides(m.Name), func(name string) bool {
		return time.Now().Before(restsUntil(name, t, streaks)) || !m.available(name, t)
	})
	if len(healthy) == 0 || err != nil {
		return false, err
	}
	until := restsUntil(m.Name, t, streaks)
	if slices.ContainsFunc(healthy, func(name string) bool { return !slices.Contains(busy, name) && m.rank(name) < m.rank(m.Name) }) {
		if m.yieldEnd[t.Key].IsZero() {
			m.yieldEnd = map[task.Key]time.Time{t.Key: time.Now().Add(yieldTime)}
		}
		until = slices.MaxFunc([]time.Time{until, m.yieldEnd[t.Key]}, time.Time.Compare)
	}
	if !time.Now().Before(until) {
		return false, nil
	}
	m.lookAt(until)
	return true, nil
}

// restsUntil returns until when a member leaves t to any other member that is available,
// even a busy one. It does so after it has failed several tasks in a row, or given t back.
func restsUntil(member string, t task.Task, streaks map[string]ledger.Streak) time.Time {
	if streak := streaks[member]; streak.Count >= failuresToRest {
		return streak.Last.Add(min(time.Duration(streak.Count-failuresToRest+1)*restTime, longestRest))
	}
	if returnedBy(t, member) {
		return t.UpdatedAt.Add(restTime)
	}
	return time.Time{}
}

func returnedBy(t task.Task, member string) bool {
	return slices.ContainsFunc(t.Lost, func(l task.LostLease) bool { return l.Returned && l.Member == member })
}

// available reports whether another member could take t, now or when it is free.
func (m *Member) available(name string, t task.Task) bool {
	dir := m.Ledger.Dir
	return t.OpenTo(name) && !dir.Paused(name) && dir.Metadata(name).Can(registry.CanControl) && m.holders.Running(name)
}

// rank is lowest for the member that would begin a task soonest.
func (m *Member) rank(name string) int {
	return slices.Index([]activity.State{activity.Idle, activity.Unknown, activity.Busy, activity.NeedsApproval}, activity.Of(m.Ledger.Dir, name))
}
