package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Wait says which of a Mailbox's own tasks to wait for, and what to do with them.
type Wait struct {
	IDs []string
	// Any ends the wait as soon as one task is settled, which means that it is closed or needs input.
	Any bool
	// InOrder delivers the tasks in the order of IDs, and not as they are settled.
	InOrder bool
	// Agent is true if the waiter is an agent, even if the name's settings do not say so.
	Agent bool
	// Deliver is called for each task that is closed or needs input. It also gets the reply or notice that settled
	// the task, or nil if there is none. That Handoff is taken once Deliver returns nil.
	Deliver func(task.Task, *store.Entry) error
	// Note, if set, is called with status messages, such as progress or that a receiver is not running.
	Note func(string)
}

// ErrTaskPending is wrapped by the error of a wait that ended because the waiter itself
// has a task to do. Otherwise two names that have asked each other would wait for ever.
var ErrTaskPending = errors.New("a task for you is pending")

// Wait blocks until w's tasks are settled, or returns ctx's error. In both cases it returns the tasks in their
// latest state. It polls only for the few events that change no file. It can also end early with [ErrTaskPending].
func (m *Mailbox) Wait(ctx context.Context, w Wait) ([]task.Task, error) {
	// A wait by a worker, by a plugin or by the shell's name does not end when a new task arrives.
	hasWorker := m.hasHandlers() && m.dir.Settings(m.name).Answers
	run := &waiter{m: m, Wait: w, endsForTasks: m.name != registry.Shell && !hasWorker && m.daemon == nil}
	seen := map[task.Key]bool{}
	for _, id := range w.IDs {
		t, err := m.Task(id)
		if errors.Is(err, ErrNoTask) {
			t, err = m.SyncTask(id)
		}
		switch {
		case err != nil:
			return nil, err
		case !m.mayActFor(t):
			return nil, m.errNotAsker(t)
		case !t.Settled() && m.CheckWait(t.To) != nil:
			return nil, m.CheckWait(t.To)
		case !seen[t.Key]:
			run.tasks, seen[t.Key] = append(run.tasks, t), true
		}
	}
	err := run.run(ctx)
	if w.InOrder && (ctx.Err() != nil || errors.Is(err, ErrTaskPending)) {
		for i, t := range run.tasks { // These were held back behind an open task.
			if t.Settled() && !run.delivered[i] {
				err = cmp.Or(run.deliver(t), err)
			}
		}
	}
	return run.tasks, err
}

// CheckWait returns an error if m cannot wait for a task that it sends to the address to. That is the case if m
// would wait for itself, and has no running handler to do the task.
func (m *Mailbox) CheckWait(to handoff.Address) error {
	if to == m.address() && !m.hasHandlers() {
		return fmt.Errorf("%q would be waiting for itself; ask another name, or leave out the wait", m.name)
	}
	return nil
}

// hasHandlers reports whether m has handlers that run while it waits.
func (m *Mailbox) hasHandlers() bool {
	handlers, _ := m.inbox.Subscriptions()
	return len(handlers) > 0 && m.Running(m.address())
}

// A waiter is one run of a Wait.
type waiter struct {
	Wait
	m     *Mailbox
	tasks []task.Task
	// firstReply ends the wait at the first reply that is not a progress report, as pi-xfer does.
	firstReply bool
	// endsForTasks lets the wait end with ErrTaskPending.
	endsForTasks bool

	askers    []string // the names that asked the tasks and their prerequisites
	delivered []bool
	index     map[int64]int // where each task is in tasks, by its Number
	event     int64         // the ledger's latest event at the last check
	began     store.Pos     // where m's Inbox ended when the wait began
	looked    store.Pos     // how far the Inbox has been searched for pending tasks
	*commentary
}

func (w *waiter) run(ctx context.Context) (err error) {
	m := w.m
	if w.began, err = m.inbox.End(); err != nil {
		return err
	}
	w.delivered, w.index = make([]bool, len(w.tasks)), map[int64]int{}
	var open []task.Task
	var topics []ledger.Topic
	for i, t := range w.tasks {
		if w.index[t.Number] = i; !t.Settled() {
			open = append(open, t)
		}
		if !slices.Contains(w.askers, t.From.Name) {
			w.askers, topics = append(w.askers, t.From.Name), append(topics, ledger.Tasks(t.From.Name))
		}
	}
	upstream, err := m.ledger.Upstream(open)
	if err != nil {
		return err
	}
	for _, t := range upstream {
		if !slices.Contains(w.askers, t.From.Name) {
			w.askers, topics = append(w.askers, t.From.Name), append(topics, ledger.Tasks(t.From.Name))
		}
	}
	var stop func()
	w.commentary, stop = m.startCommentary(ctx, append(open, upstream...), w.Note)
	defer stop()
	return m.ledger.Watch(ctx, w.spec.With(m.inbox.WatchSpec()), topics, w.check)
}

// check delivers the tasks that are settled, and reports whether the wait is over.
func (w *waiter) check() (done bool, again time.Time, err error) {
	now := w.m.ledger.Now()
	stale := w.m.ledger.SyncTasks(w.tasks...)
	if err := w.refresh(); err != nil {
		return false, again, err
	}
	var open []*task.Task
	for i := range w.tasks {
		t := &w.tasks[i]
		switch {
		case w.delivered[i]:
		case !w.settled(t):
			open = append(open, t)
			// Poll in the two cases that change no file: the process that is sending the task may die, or the pool
			// member that has the task has just died.
			if t.Sending || (t.Leased() && t.DownSince.IsZero() && !w.holders.Running(t.To.Name)) {
				again = time.Now().Add(time.Second)
			}
		case !w.InOrder || w.Any || len(open) == 0:
			if w.delivered[i], err = true, w.deliver(*t); err != nil || w.Any {
				return true, again, err
			}
		}
	}
	if len(open) == 0 {
		return true, again, nil
	}
	w.report(open)
	for _, asker := range w.askers {
		due, dueErr := w.m.ledger.NextDue(asker, now)
		again, err = watch.Earliest(again, due), cmp.Or(err, dueErr)
	}
	return false, again, cmp.Or(stale, err, w.pendingTask(open))
}

// refresh reloads the tasks that have changed since the last check.
func (w *waiter) refresh() error {
	l := w.m.ledger
	latest, err := l.LatestEvent()
	all := w.event == 0 || latest < w.event // A lower event number means that the ledger was rebuilt.
	for n := 0; n < len(w.askers) && !all && err == nil; n++ {
		var changed []task.Task
		changed, err = l.ChangedSince(w.askers[n], w.event)
		for _, t := range changed {
			if i, ok := w.index[t.Number]; ok && w.tasks[i].Key == t.Key {
				w.tasks[i] = t
			}
		}
	}
	for i := 0; i < len(w.tasks) && err == nil; i++ {
		if t := &w.tasks[i]; all || t.Sending { // A task that is Sending is deleted if its send fails.
			id := t.ID
			if *t, err = l.Get(t.Key); err == nil && !t.Exists() {
				err = fmt.Errorf("the task %s is gone from %s", id, w.m.dir)
			}
			w.index[t.Number] = i
		}
	}
	w.event = latest
	return err
}

// settled reports whether the wait for t is over. With firstReply it also makes that reply t's Answer.
func (w *waiter) settled(t *task.Task) bool {
	if !w.firstReply {
		return t.Settled()
	}
	messages, _ := w.m.ledger.Messages(*t, false)
	i := slices.IndexFunc(messages, func(m task.Message) bool { return m.Status != "" })
	if i >= 0 {
		t.Answer = &messages[i]
	}
	return i >= 0
}

// deliver hands over a settled task, and takes its reply if that is still pending.
func (w *waiter) deliver(t task.Task) error {
	e, err := w.m.ledger.OutcomeRecord(t)
	if err != nil {
		return err
	}
	if t.Answer != nil && t.Answer.Guess {
		w.note("guess "+t.ID, fmt.Sprintf("%q cannot name the task that it answers, so it is a guess that this is the reply to %s", t.To, t.ID))
	}
	if e == nil || t.From != w.m.address() { // An owner who waits for an agent's task leaves its mail pending.
		return w.Deliver(t, e)
	}
	if taken, err := w.m.inbox.TakeOne(e.Pos, func(e *store.Entry) error { return w.Deliver(t, e) }); taken || err != nil {
		return err
	}
	return w.Deliver(t, e)
}

// pendingTask returns an error that wraps ErrTaskPending if a name that we are waiting for has sent us a task. For
// an agent, any task that has arrived during the wait counts too.
func (w *waiter) pendingTask(open []*task.Task) (err error) {
	m := w.m
	if !w.endsForTasks || m.Paused() {
		return nil
	}
	var pending error
	w.looked, err = m.List(store.Query{After: w.looked, Kind: handoff.Task, Verified: true}, func(e *store.Entry) error {
		mutual := slices.ContainsFunc(open, func(t *task.Task) bool { return t.To == e.Origin() })
		forAgent := e.Pos.Compare(w.began) >= 0 && (w.Agent || m.dir.Settings(m.name).Agent)
		if pending != nil || !m.Wakes(&e.Record) || (!mutual && !forAgent) {
			return nil
		}
		if t, _ := m.ledger.TaskOf(e); !t.Exists() || !t.Settled() { // It may have been answered without being taken.
			pending = fmt.Errorf("%w, from %q; take it and reply, then wait again", ErrTaskPending, e.Origin())
		}
		return nil
	})
	return cmp.Or(err, pending)
}
