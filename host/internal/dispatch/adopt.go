package dispatch

import (
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file lets a new or renamed handler adopt the open tasks that no other handler has begun.

// openTasksFor returns the pending tasks, if any of the handlers is new.
func (d *Dispatcher) openTasksFor(handlers []string) (open store.OpenTasks, err error) {
	known, err := d.inbox.Subscriptions()
	isNew := func(name string) bool { return known[name] == nil && name != config.OnHandoff }
	if err != nil || !slices.ContainsFunc(handlers, isNew) {
		return open, err
	}
	open.End, err = d.mailbox.List(store.Query{Kind: handoff.Task, Verified: true}, func(e *store.Entry) error {
		open.Add(e)
		return nil
	})
	return open, err
}

// begunElsewhere reports whether w must skip a task that it adopted, because the task is closed, needs input, or has
// been taken or claimed by another reader.
func (w *worker) begunElsewhere(e *store.Entry) (begun bool, err error) {
	t, err := w.d.ledger.TaskOf(e)
	if err != nil || t.Settled() || w.Name == config.OnHandoff { // pi-xfer's hook runs only for new mail.
		return true, err
	}
	if pending, err := w.d.inbox.Pending(e.Pos); !pending {
		return true, err
	}
	marks, err := w.d.inbox.History(e.Pos)
	last := map[string]store.Mark{}
	for _, m := range marks {
		if m.Handler != "" && m.Handler != w.Name && m.Op != store.Taken {
			last[m.Handler] = m
		}
	}
	for _, m := range last {
		begun = begun || w.d.claims(e, m)
	}
	return begun, err
}

// claims reports whether last, which is another handler's latest mark on the task e, prevents a
// new handler from adopting e.
func (d *Dispatcher) claims(e *store.Entry, last store.Mark) bool {
	d.mu.Lock()
	other := d.workers[last.Handler]
	d.mu.Unlock()
	switch {
	case last.Op == store.Skipped, last.Note == passedNote:
		return false
	case other != nil && other.active.Err() == nil: // A handler that only watches the mail claims no task.
		return other.role().Answers || strings.HasPrefix(last.Note, repliedNote) || last.Note == laterNote || d.forwarded(last.Handler, e)
	case other != nil && other.IsGuard: // The marks of a removed guard do not count.
		return false
	case last.Op == store.Started: // A removed handler finishes the attempts that it has in flight.
		return other != nil && other.lane.inFlight()[e.Pos].working
	}
	return last.Op == store.Done || last.Op == store.Dead // The new handler may be the removed one under another name.
}
