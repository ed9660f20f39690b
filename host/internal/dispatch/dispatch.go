// Package dispatch runs a daemon's handlers. It delivers each Handoff to each handler at least once. Start reading
// at worker.go, then attempt.go and rounds.go.
//
// Every handler has a worker, which reads the Inbox independently and records its progress there as marks.
// As a result the backlog is on disk, a restart continues where the last process stopped, and no worker can
// delay an ack or another worker.
//
// A job is one Handoff that a handler has not finished. An attempt is one try at a job, and calls the
// plugin once for each round.
package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/check"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A Runner makes a handler's attempts: a supervised plugin, or a [Hook].
type Runner interface {
	// Ready returns nil if an attempt can be made now. It waits between failures, so callers may call it in a loop.
	Ready(ctx context.Context) error
	Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error)
	// Role returns the role that the plugin reported when it last started. ok is false if it has never started.
	Role() (role pluginproc.Role, ok bool)
	PID() int
	Close()
}

// A Handler is a handler's settings and its Runner, which the Dispatcher closes.
type Handler struct {
	config.Handler
	Runner Runner
	// StateDir is the folder for the handler's checkouts and for the attachments of its
	// attempts. It is "" for a Hook.
	StateDir string
	// Commands runs the handler's Setup and Check.
	Commands check.Runner
	// Files is a fingerprint of the files that the plugin reads only at startup, such as its program. If it changes,
	// a reload restarts the plugin.
	Files string
}

// role returns the handler's effective settings. They differ from the configured ones if the handler is a guard, or
// once its plugin has started and reported that it answers tasks.
func (h Handler) role() config.Handler {
	role := h.Handler
	if said, _ := h.Runner.Role(); said.Worker {
		role = h.AsWorker()
	}
	if h.IsGuard { // A guard may refuse a task, but only the handlers that it guards do the task.
		role.Answers, role.Worker = false, false
	}
	return role
}

// takes reports whether h runs another round of its plugin when an update of this kind arrives.
func (h Handler) takes(kind sdk.UpdateKind) bool {
	said, _ := h.Runner.Role()
	return said.Takes(kind) && h.role().Answers
}

// A Dispatcher runs the workers of one Inbox.
type Dispatcher struct {
	inbox   *store.Inbox
	tail    *store.Writer
	mailbox *mailbox.Mailbox
	ledger  *ledger.Ledger
	name    string
	log     hclog.Logger
	// changed is called when a plugin has started, and when the result of Ready or OverBudget may have changed.
	changed func()
	// freed has a value when HasFreeSlot may have become true.
	freed chan struct{}

	abort   context.Context // ends attempts in flight
	cancel  context.CancelFunc
	running sync.WaitGroup

	// beginning is held while a job gets its last check and its Started mark, and while an attempt stops counting as
	// busy. This prevents a handler and its renamed successor from both running one task.
	beginning sync.Mutex
	// drainsUntil is written only while beginning is held.
	drainsUntil atomic.Pointer[time.Time]

	mu       sync.Mutex
	workers  map[string]*worker // the latest worker for each handler name, even if it is retired
	handlers []Handler
}

// New returns a Dispatcher with no handlers.
func New(m *mailbox.Mailbox, tail *store.Writer, log hclog.Logger, changed func()) *Dispatcher {
	d := &Dispatcher{inbox: m.Inbox(), tail: tail, mailbox: m, ledger: m.Ledger(), name: m.Name(), log: log, changed: changed, freed: make(chan struct{}, 1), workers: map[string]*worker{}}
	d.abort, d.cancel = context.WithCancel(context.Background())
	return d
}

// IgnoresCorrections reports whether one of the handlers replies to tasks, but no handler that answers tasks would
// read a correction. A plugin that has not started yet is assumed to read corrections.
func IgnoresCorrections(handlers []Handler) (ignores bool) {
	for _, h := range handlers {
		role := h.role()
		said, started := h.Runner.Role()
		getsMessages := role.Rule.Kinds == nil || slices.Contains(role.Rule.Kinds, handoff.Notification)
		if role.Answers && (getsMessages || said.Takes(sdk.Correction) || (!started && !h.IsPlain())) {
			return false
		}
		ignores = ignores || role.Worker
	}
	return ignores
}

// Answers reports whether one of the handlers closes tasks.
func Answers(handlers []Handler) bool {
	return slices.ContainsFunc(handlers, func(h Handler) bool { return h.role().Answers })
}

// Jobs returns how many tasks the handlers can work on at once.
func Jobs(handlers []Handler) (jobs int) {
	for _, h := range handlers {
		if h.role().Answers {
			jobs = max(jobs, h.Concurrency)
		}
	}
	return jobs
}

// HasFreeSlot reports whether a handler that answers tasks could begin another task immediately.
func (d *Dispatcher) HasFreeSlot() bool {
	return slices.ContainsFunc(d.current(), func(w *worker) bool {
		end, _ := d.tail.Tail()
		idleAt := w.idleAt.Load()
		return w.role().Answers && idleAt != nil && *idleAt == end
	})
}

// Holds reports whether a handler that answers tasks is working on the task at place, or has finished with it. In
// the second case the handler's reply may not have been delivered yet.
func (d *Dispatcher) Holds(place task.Place) bool {
	return slices.ContainsFunc(d.all(), func(w *worker) bool {
		if !w.role().Answers {
			return false
		}
		// An attempt writes its mark before it ends, so this is read before the marks.
		working := w.lane.inFlight()[store.Pos(place)].working
		marks, _ := d.inbox.HandlerMarks(w.Name, store.Pos(place))
		return working || slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Op == store.Done || m.Op == store.Dead })
	})
}

// Freed returns a channel that receives a value when [Dispatcher.HasFreeSlot] may have become true.
func (d *Dispatcher) Freed() <-chan struct{} { return d.freed }

// Handlers returns the current handlers, as of the last call of [Dispatcher.Set].
func (d *Dispatcher) Handlers() []Handler {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.handlers
}

// Ready returns an error if the name has handlers that answer tasks, and none of them can run. It returns
// [pool.ErrStarting] until that is known, and [pool.ErrDraining] during a drain.
func (d *Dispatcher) Ready() (err error) {
	if d.Draining() {
		return pool.ErrDraining
	}
	for _, w := range d.current() {
		switch trouble := w.obstacle(); {
		case !w.started.Load():
			err = pool.ErrStarting
		case !w.role().Answers:
		case trouble == nil:
			return nil
		case err == nil:
			err = fmt.Errorf("its handler %s cannot run: %w", w.Name, *trouble)
		}
	}
	return err
}

// Unhandled lists the rules that exclude r from every handler. It returns "" if some handler's rules accept r,
// or if there are no handlers.
func (d *Dispatcher) Unhandled(r *store.Record) string {
	var rules []string
	for _, w := range d.current() {
		rule := w.excludes(r)
		if rule == "" {
			return ""
		}
		rules = append(rules, w.Name+" has "+rule)
	}
	slices.Sort(rules)
	return strings.Join(rules, "; ")
}

// Refresh makes the workers look for dead Handoffs that were revived.
func (d *Dispatcher) Refresh() {
	for _, w := range d.current() {
		w.refresh()
	}
}

// Status describes the handlers, sorted by name. A removed handler is listed until its attempts have ended.
func (d *Dispatcher) Status() []wire.HandlerStatus {
	var all []wire.HandlerStatus
	for _, w := range d.all() {
		if s := w.status(); w.active.Err() == nil || len(s.Attempts) > 0 {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b wire.HandlerStatus) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// all returns the latest worker of each handler, including those that were removed.
func (d *Dispatcher) all() []*worker {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.workers))
}

func (d *Dispatcher) current() []*worker {
	return slices.DeleteFunc(d.all(), func(w *worker) bool { return w.active.Err() != nil })
}

// Finish returns once every handler that can run has made a first attempt at
// every Handoff, or ctx ends. The workers then stop.
func (d *Dispatcher) Finish(ctx context.Context) {
	var finishing sync.WaitGroup
	for _, w := range d.current() {
		finishing.Go(func() {
			for _, g := range w.guards {
				awaitClose(ctx, g.attempted)
			}
			w.finishing.Store(true)
			w.wakeUp()
			awaitClose(ctx, w.done)
		})
	}
	finishing.Wait()
}

func awaitClose(ctx context.Context, c <-chan struct{}) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}

// Close starts no more attempts, lets those in flight go on until ctx ends,
// and closes the Runners.
func (d *Dispatcher) Close(ctx context.Context) {
	for _, w := range d.current() {
		w.retire()
	}
	defer d.cancel()
	defer context.AfterFunc(ctx, d.cancel)()
	d.running.Wait()
}
