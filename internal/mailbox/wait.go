package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Wait says which of a Mailbox's own tasks to wait for, and what to do then.
type Wait struct {
	IDs []string
	// Any ends the wait with the first task that is settled.
	Any bool
	// InOrder delivers the tasks in the order of IDs, and not as they are settled.
	InOrder bool
	// Agent says that the waiter is one, if the name's holder does not.
	Agent bool
	// Deliver gets each task that is closed or needs input, with the reply or
	// notice that says so, if there is one. That is taken once Deliver returns nil.
	Deliver func(task.Task, *store.Entry) error
	// Note, if set, hears of progress, and of a receiver that is not running.
	Note func(string)
}

// ErrTaskPending is wrapped by the error of a wait that ended because the waiter
// itself has a task to do. Two that have asked each other would otherwise both
// sit there.
var ErrTaskPending = errors.New("a task for you is pending")

// Wait returns once w's tasks are settled, or with ctx's error. Either way it
// returns them as they stand. It does not poll.
func (m *Mailbox) Wait(ctx context.Context, w Wait) ([]task.Task, error) {
	var tasks []task.Task
	for _, id := range w.IDs {
		t, err := m.Task(id)
		switch {
		case err != nil:
			return nil, err
		case t.From != m.address():
			return nil, fmt.Errorf("%s was asked by %q, and you are %q; to wait as its asker, add: %s", t.ID, t.From, m.name, argv.Join("--name", t.From.Name))
		case !t.Settled() && t.To == m.address() && !m.handled():
			return nil, m.errOwnTask()
		case !slices.ContainsFunc(tasks, func(old task.Task) bool { return old.Key == t.Key }):
			tasks = append(tasks, t)
		}
	}
	answered := m.handled() && m.dir.Settings(m.name).Answers
	// Every script shares the shell's name, so a task for that is nobody's own.
	waiter := &waiter{m: m, Wait: w, tasks: tasks, settled: task.Task.Settled, yields: m.name != registry.Shell && !answered}
	err := waiter.run(ctx)
	if ctx.Err() != nil || errors.Is(err, ErrTaskPending) {
		for _, t := range waiter.tasks { // those that were held back behind an open one
			if w.InOrder && t.Settled() && !waiter.delivered[t.Key] {
				err = cmp.Or(waiter.deliver(t), err)
			}
		}
	}
	return waiter.tasks, err
}

// CheckWait returns an error if a task that m is about to ask of to could not be
// waited for.
func (m *Mailbox) CheckWait(to handoff.Address) error {
	if to == m.address() && !m.handled() {
		return m.errOwnTask()
	}
	return nil
}

func (m *Mailbox) errOwnTask() error {
	return fmt.Errorf("%q would be waiting for itself; ask another name, or leave out the wait", m.name)
}

// handled reports whether m has handlers, which run while it waits.
func (m *Mailbox) handled() bool {
	handlers, _ := m.inbox.Subscriptions()
	return len(handlers) > 0 && m.Running(m.address())
}

// SendAndWait is [Mailbox.Send], and then a wait for the first reply, whatever its
// status. It calls sent in between, and waits for no longer than limit.
func (m *Mailbox) SendAndWait(ctx context.Context, d Draft, limit time.Duration, sent func(Sent) error, w Wait) (result Sent, sendErr, waitErr error) {
	// Otherwise the target would do the work, and the wait could only run out.
	if _, err := control.Status(m.dir, m.name); errors.Is(err, control.ErrNoDaemon) {
		return Sent{To: d.To}, fmt.Errorf("--wait-reply needs a daemon of your own to receive the reply (see xfer-adapterd whoami): %w", err), nil
	}
	result, sendErr = m.claim(ctx, d, func(s Sent) {
		if waitErr = sent(s); waitErr != nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		t := task.Task{Key: task.Key{ID: s.ID, From: m.address()}, Request: task.Request{To: d.To}}
		waitErr = (&waiter{m: m, Wait: w, tasks: []task.Task{t}, settled: func(t task.Task) bool { return firstReply(t) != nil }, first: true}).run(ctx)
	})
	_, _ = m.ledger.Get(task.Key{ID: result.ID, From: m.address()}) // forgets it, if it was no task
	return result, sendErr, waitErr
}

func firstReply(t task.Task) *task.Message {
	if i := slices.IndexFunc(t.Said, func(m task.Message) bool { return m.Status != "" && m.Status != task.Working }); i >= 0 {
		return &t.Said[i]
	}
	return nil
}

// A waiter is one run of a Wait.
type waiter struct {
	Wait
	m       *Mailbox
	tasks   []task.Task
	settled func(task.Task) bool
	first   bool // it delivers the first reply, and not the one that counts
	yields  bool // it can end with ErrTaskPending

	mu        sync.Mutex // makes check and the notes of attend take turns
	holders   *local.Holders
	delivered map[task.Key]bool
	told      map[string]string        // the last note about each task and peer
	seen      map[handoff.Address]bool // the receivers that this check has reported on
	began     store.Pos
	looked    store.Pos // for tasks that are pending
}

func (w *waiter) run(ctx context.Context) (err error) {
	m := w.m
	w.delivered, w.told = map[task.Key]bool{}, map[string]string{}
	if w.began, err = m.inbox.End(); err != nil {
		return err
	}
	spec := m.inbox.WatchSpec()
	var peers []handoff.Address
	var names []string
	for _, t := range w.tasks {
		if spec.Files = append(spec.Files, m.ledger.Log(t.ID)); !w.settled(t) || w.first {
			peers, names = append(peers, t.To), append(names, m.receivers(t)...)
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	defer m.Listen(peers...)()
	w.holders = local.WatchHolders(m.dir, names...)
	defer w.holders.Close()
	defer w.attend(ctx, peers)()
	return watch.Until(ctx, w.holders.Spec().With(spec).With(pauses(m.dir, append(names, m.name)...)), w.check)
}

// attend keeps the ways to peers open, so that their replies can come, until stop is called.
func (w *waiter) attend(ctx context.Context, peers []handoff.Address) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	attended := map[handoff.Route]bool{}
	for _, peer := range peers {
		if k, ok := w.m.keeper(peer.Route); ok && !attended[peer.Route] {
			attended[peer.Route] = true
			go k.Attend(ctx, func(text string) {
				w.mu.Lock()
				defer w.mu.Unlock()
				if ctx.Err() == nil {
					w.note("route "+string(peer.Route), text)
				}
			})
		}
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		cancel()
	}
}

func (w *waiter) check() (done bool, again time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := 0
	w.seen = map[handoff.Address]bool{}
	for i, t := range w.tasks {
		if w.delivered[t.Key] {
			continue
		}
		if t, err = w.m.ledger.Get(t.Key); err != nil && (!t.Exists() || !w.settled(t)) {
			return false, again, err
		}
		if !t.Exists() {
			return false, again, fmt.Errorf("the task %s is gone from %s", w.tasks[i].ID, w.m.dir)
		}
		if w.tasks[i] = t; w.settled(t) {
			if w.InOrder && !w.Any && left > 0 {
				continue
			}
			if w.delivered[t.Key], err = true, w.deliver(t); err != nil || w.Any {
				return true, again, err
			}
			continue
		}
		left++
		w.report(t)
		if next := w.m.ledger.NextChange(t); t.State.Open() && !next.IsZero() && (again.IsZero() || next.Before(again)) {
			again = next.Add(time.Millisecond)
		}
		// No file changes if its sender dies, or if its holder has just done so.
		unsure := t.State == task.Queued && t.Sending || t.Held() && t.DownSince.IsZero() && !w.holders.Running(t.To.Name)
		if soon := time.Now().Add(time.Second); unsure && (again.IsZero() || soon.Before(again)) {
			again = soon
		}
	}
	if left == 0 {
		return true, again, nil
	}
	return false, again, w.pendingTask()
}

// deliver hands over a settled task, and takes its reply if that is still pending.
func (w *waiter) deliver(t task.Task) error {
	if w.first {
		t.Answer = firstReply(t)
	}
	e, err := w.m.ledger.Answer(t)
	if err != nil {
		return err
	}
	if t.Answer != nil && t.Answer.Guess {
		w.note("guess "+t.ID, fmt.Sprintf("%q cannot name the task that it answers, so it is a guess that this is the reply to %s", t.To, t.ID))
	}
	if e == nil {
		return w.Deliver(t, nil)
	}
	if pending, err := w.m.inbox.Pending([]store.Pos{e.Pos}); err != nil || !pending[0] {
		return cmp.Or(err, w.Deliver(t, e))
	}
	same := func(r *store.Record) bool { return r.ID == e.ID && r.Seq == e.Seq }
	count, err := w.m.Take(store.Query{After: e.Pos, Max: 1, Match: same}, func(e *store.Entry) error { return w.Deliver(t, e) })
	if count == 0 && err == nil { // another taker was quicker
		return w.Deliver(t, e)
	}
	return err
}

// report says what has changed about a task that is still waited for.
func (w *waiter) report(t task.Task) {
	if t.Note != "" {
		w.note(t.ID, fmt.Sprintf("%s is %s: %s", t.ID, t.State, inert.Short(t.Note, 500)))
	}
	if w.seen[t.To] && !t.Held() {
		return
	}
	w.seen[t.To] = true
	w.note("hold-up "+t.To.String(), w.m.holdUp(t.To))
	switch peer := "peer " + t.To.Name; {
	case !t.To.Here():
	case t.Held() && !w.holders.Running(t.To.Name):
		w.note(peer, fmt.Sprintf("%q is not running; unless it is back within %v, its task goes to another member of %q", t.To, t.Lease, "@"+t.Group))
	case !w.holders.Running(t.To.Name):
		w.note(peer, fmt.Sprintf("%q is not running; its tasks wait for it, and so does this", t.To))
	case w.told[peer] != "" && w.m.startedAgain(t.To.Name):
		w.note(peer, fmt.Sprintf("%q is running again", t.To))
	}
}

// startedAgain reports whether name's holder is more than a command that borrows it.
func (m *Mailbox) startedAgain(name string) bool {
	holder := m.dir.Metadata(name)
	return holder.Name != "" && !holder.Can(registry.Borrowed)
}

func (w *waiter) note(topic, text string) {
	if w.Note != nil && w.told[topic] != text {
		if w.told[topic] = text; text != "" {
			w.Note(text)
		}
	}
}

// pendingTask returns ErrTaskPending for a task from a name that is waited for,
// and to an agent for any that has arrived during the wait.
func (w *waiter) pendingTask() (err error) {
	if !w.yields || w.m.Paused() {
		return nil
	}
	var pending error
	w.looked, err = w.m.List(store.Query{After: w.looked, Kind: handoff.Task, Verified: true}, func(e *store.Entry) error {
		mutual := slices.ContainsFunc(w.tasks, func(t task.Task) bool { return t.To == e.Origin() && !w.settled(t) })
		if t, _ := w.m.ledger.Get(ledger.KeyOf(&e.Record)); t.Exists() && t.Settled() { // answered, though not taken
			return nil
		}
		if pending == nil && w.m.Wakes(&e.Record) && (mutual || e.Pos.Compare(w.began) >= 0 && w.isAgent()) {
			pending = fmt.Errorf("%w, from %q; take it and reply, then wait again", ErrTaskPending, e.Origin())
		}
		return nil
	})
	return cmp.Or(err, pending)
}

func (w *waiter) isAgent() bool { return w.Agent || w.m.dir.Settings(w.m.name).Agent }
