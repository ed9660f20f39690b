package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file decides whether a free member takes a task, or leaves it to another.

const (
	// yieldTime is how long a member leaves a task to a better-ranked member before it leases the task itself. A
	// member that is free needs only milliseconds.
	yieldTime = 5 * time.Second
	// After failuresToRest failed tasks in a row, a member leaves the tasks to the others
	// for restTime. Each further failure adds that much again, up to longestRest.
	failuresToRest = 3
	restTime       = time.Minute
	longestRest    = 10 * time.Minute
)

// leaseNext leases the first waiting task that this member can do, if the member is free and no other
// member should have the task.
func (m *Member) leaseNext(ctx context.Context, g registry.Group) (err error) {
	trouble := m.Ready()
	free, err := m.isFree(m.Name)
	if err != nil {
		return err
	}
	for t := (task.Task{}); ctx.Err() == nil; {
		if t, err = m.Ledger.NextInPool(g.Name, t); !t.Exists() {
			return err
		}
		if trouble != nil {
			return m.explain(t, trouble)
		}
		if !free && !m.makesRoomFor(g, t) {
			return nil
		}
		switch verdict, err := m.consider(g, t); {
		case err != nil || verdict == stop:
			return err
		case verdict == lease:
			if leased, err := m.Ledger.Lease(t.Key, m.Name); err != nil {
				return err
			} else if leased.Exists() {
				m.lookAt(time.Now())
				return m.store(leased)
			}
		}
	}
	return nil
}

// A verdict says what to do about a waiting task.
type verdict int

const (
	pass  verdict = iota // Skip this task and look at the next one.
	stop                 // Leave this task, and those behind it, to other members for now.
	lease                // Lease this task.
)

func (m *Member) consider(g registry.Group, t task.Task) (verdict, error) {
	if !t.OpenTo(m.Name) {
		return pass, nil
	}
	holder, err := m.holderOfThread(g, t)
	if err != nil || (holder != "" && holder != m.Name) {
		return pass, cmp.Or(err, m.noteHolder(t, holder))
	}
	mail, err := m.load(t)
	if mail == nil {
		return pass, err
	}
	if why := m.Excludes(m.recordOf(t, mail)); why != "" {
		return pass, cmp.Or(m.explain(t, errors.New(why)), m.giveUpThread(t, holder, why))
	}
	select {
	case <-m.Full:
		return stop, nil
	default:
	}
	if holder == m.Name {
		return lease, nil
	}
	if leave, err := m.leavesToOthers(g, t); leave || err != nil {
		return stop, err
	}
	return lease, nil
}

// isFree reports whether a member has room for one more task. If name is our own worker, isFree asks
// its handlers for a free slot and counts only its pool tasks, because a worker may have other open
// tasks that it will never work on.
func (m *Member) isFree(name string) (bool, error) {
	ownWorker := name == m.Name && m.isWorker(name)
	if ownWorker && !m.HasFreeSlot() {
		return false, nil
	}
	jobs := max(1, m.Ledger.Dir.Settings(name).Jobs)
	count, err := m.Ledger.CountInHand(name, !ownWorker, jobs)
	return count < jobs, err
}

// makesRoomFor reports whether our worker should lease t although the worker is not free. It should if t is urgent
// and every available member has a backlog of its own, which would otherwise be done before t.
func (m *Member) makesRoomFor(g registry.Group, t task.Task) bool {
	if !t.Urgent || !m.isWorker(m.Name) {
		return false
	}
	jobs := max(1, m.Ledger.Dir.Settings(m.Name).Jobs)
	leases, err := m.Ledger.CountInHand(m.Name, false, jobs)
	return err == nil && leases < jobs && !slices.ContainsFunc(g.Members, func(name string) bool {
		backlog, _ := m.Ledger.HasBacklog(name) // After an error the task waits for a free member.
		return !backlog && (name == m.Name || m.available(name, t))
	})
}

func (m *Member) isWorker(name string) bool {
	settings := m.Ledger.Dir.Settings(name)
	return settings.Answers && !settings.Agent && activity.Of(m.Ledger.Dir, name) == activity.Unknown
}

// explain sets t's note to tell the asker why this member does not take t, unless t already has a note.
func (m *Member) explain(t task.Task, why error) error {
	if t.Note != "" || errors.Is(why, ErrStarting) {
		return nil
	}
	return m.Ledger.SetNoteIfWaiting(t.Key, fmt.Sprintf("%q leaves it to others, since %s", m.Name, inert.Short(why.Error(), 300)))
}

// leavesToOthers reports whether t should go to another member, at least for now.
func (m *Member) leavesToOthers(g registry.Group, t task.Task) (bool, error) {
	streaks, err := m.Ledger.Failures(g.Name)
	healthy := slices.DeleteFunc(g.Besides(m.Name), func(name string) bool {
		return time.Now().Before(restsUntil(name, t, streaks)) || !m.available(name, t)
	})
	if len(healthy) == 0 || err != nil {
		return false, err
	}
	until := restsUntil(m.Name, t, streaks)
	own := m.rank(m.Name)
	isBetter := func(name string) bool {
		if m.rank(name) >= own {
			return false
		}
		free, _ := m.isFree(name) // After an error the member counts as busy.
		return free || own == unattended
	}
	if slices.ContainsFunc(healthy, isBetter) {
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

// restsUntil returns the time until which a member leaves t to any other available member, even a busy one. A
// member rests after it has failed several tasks in a row, or has given t back. Otherwise the time is zero.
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

// available reports whether a member could take t, now or when it is free.
func (m *Member) available(name string, t task.Task) bool {
	dir := m.Ledger.Dir
	return t.OpenTo(name) && !dir.Paused(name) && !dir.Settings(name).Unable && dir.Metadata(name).Can(registry.CanControl) && m.holders.Running(name)
}

// unattended is the rank of a name with no agent and no worker.
const unattended = 4

// rank orders members by how soon they would begin a task. The lowest rank is the soonest.
func (m *Member) rank(name string) int {
	dir := m.Ledger.Dir
	state, settings := activity.Of(dir, name), dir.Settings(name)
	if state == activity.Unknown && !settings.Answers && !settings.Agent && !settings.RunsCommand {
		if _, attached := identity.Attached(dir, name); !attached {
			return unattended
		}
	}
	return slices.Index([]activity.State{activity.Idle, activity.Unknown, activity.Busy, activity.NeedsApproval}, state)
}
