package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Sync brings the ledger up to date with the Inboxes of names, and with the clock. It also finishes any work that a
// killed process left undone.
//
// A process that stores a Handoff about a task calls Sync after the ack. In case that process died, a
// starting daemon and the commands that act on tasks call it too. Sync is safe to repeat, and writes
// nothing if there is nothing to do.
func (l *Ledger) Sync(names ...string) error {
	var due []task.Task
	seen := l.Now()
	if err := l.read(func(tx *tx) { due = tx.tasks(`WHERE due < ?`, tx.now) }); err != nil {
		return err
	}
	// Skip a task whose sender is still running, because that sender will record the outcome. Check the sender
	// before reading the Inboxes, so that we see everything that it stored before it exited.
	due = slices.DeleteFunc(due, func(t task.Task) bool {
		return (t.Sending || t.Awaited) && !t.Unannounced && !t.Overdue(seen) && l.senderRuns(t.Key)
	})
	abandoned := map[int64]bool{}
	all := slices.Clone(names)
	for _, t := range due {
		abandoned[t.Number] = (t.Sending || t.Awaited) && !l.senderRuns(t.Key)
		all = append(all, localParties(&t)...)
	}
	failed := map[string]error{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(all))) {
		if failed[name] = l.readRecords(name); failed[name] == nil {
			failed[name] = l.readMarks(name)
		}
	}
	// An Inbox that could not be read may hold the reply to a task, so that task stays as it is.
	due = slices.DeleteFunc(due, func(t task.Task) bool {
		return slices.ContainsFunc(localParties(&t), func(name string) bool { return failed[name] != nil })
	})
	err := l.review(due, seen, abandoned)
	for _, name := range names {
		err = cmp.Or(failed[name], err)
	}
	return cmp.Or(err, l.announce(names...))
}

// SyncParty is like [Ledger.Sync], for everything that the open tasks of one name depend
// on: its Inbox, the Inboxes of the other parties, their pools, and their prerequisites.
func (l *Ledger) SyncParty(name string) error {
	return l.syncWhere(`asker = ?1 OR receiver = ?1`, handoff.Address{Name: name}, name)
}

// SyncLink is like [Ledger.SyncParty], for the open tasks that cross a link.
func (l *Ledger) SyncLink(name string) error { return l.syncWhere(crossesLink, "*@"+name) }

// SyncAll is like [Ledger.SyncParty], for every name.
func (l *Ledger) SyncAll() error { return l.syncWhere(`?1`, true, l.Dir.InboxNames()...) }

const crossesLink = `asker GLOB ?1 OR receiver GLOB ?1`

func (l *Ledger) syncWhere(condition string, arg any, names ...string) error {
	var tasks []task.Task
	err := l.read(func(tx *tx) {
		for r := range tx.query(`SELECT DISTINCT asker, receiver, pool, blocked FROM tasks WHERE open = 1 AND (`+condition+`)`, arg) {
			tasks = append(tasks, task.Task{Key: task.Key{From: r.address()}, Request: task.Request{To: r.address(), Group: r.text()}, Blocked: r.bool()})
		}
	})
	if err != nil {
		return err
	}
	return l.syncWith(tasks, names)
}

// SyncTasks is like [Ledger.SyncParty], for the given tasks.
func (l *Ledger) SyncTasks(tasks ...task.Task) error { return l.syncWith(tasks, nil) }

func (l *Ledger) syncWith(tasks []task.Task, names []string) error {
	upstream, err := l.Upstream(tasks)
	tasks = slices.Concat(tasks, upstream)
	var pools []string
	for i := range tasks {
		names = append(names, localParties(&tasks[i])...)
		if pool := tasks[i].Group; pool != "" && !slices.Contains(pools, pool) {
			pools = append(pools, pool)
		}
	}
	err = cmp.Or(err, l.Sync(slices.Compact(slices.Sorted(slices.Values(names)))...))
	for _, pool := range pools {
		err = cmp.Or(err, l.SyncPool(pool))
	}
	return err
}

// localParties returns the names of t's asker and receiver, leaving out any that is not a name in this directory.
func localParties(t *task.Task) (names []string) {
	for _, a := range []handoff.Address{t.From, t.To} {
		if a.Here() {
			names = append(names, a.Name)
		}
	}
	return names
}

// review applies the rules that depend on time, and on which processes are running. seen is when the tasks were
// read. abandoned has the Numbers of the tasks whose sender had exited by then.
func (l *Ledger) review(tasks []task.Task, seen time.Time, abandoned map[int64]bool) error {
	if len(tasks) == 0 {
		return nil
	}
	probes := map[string]error{}
	for _, t := range tasks {
		if t.Leased() {
			probes[t.To.Name] = l.Dir.Probe(t.To.Name)
		}
	}
	return l.write(func(tx *tx) {
		for _, before := range tasks {
			t := tx.numbered(before.Number)
			if abandoned[t.Number] && !tx.awaitsLateWork(t) {
				tx.senderLeft(t)
			}
			tx.checkTime(t)
			// Ignore a probe that a sandbox refused, or that was made for an earlier lease.
			probe := probes[t.To.Name]
			if before.Leased() && t.Turn == before.Turn && t.DownSince.Equal(before.DownSince) && (probe == nil || registry.IsDead(probe)) {
				tx.checkMember(t, probe != nil, seen)
			}
			if t.State.Open() && tx.due(t).After(tx.now) && tx.number(`SELECT due < ? FROM tasks WHERE n = ?`, tx.now, t.Number) == 1 {
				tx.update(t) // The name's retention has been raised, so store the later due time.
			}
		}
	})
}

// retention returns how long name keeps mail that it has taken.
func (tx *tx) retention(name string) time.Duration {
	if tx.retentions[name] == 0 {
		tx.retentions[name] = cmp.Or(tx.l.Dir.Settings(name).Retention, store.DefaultRetention)
	}
	return tx.retentions[name]
}
