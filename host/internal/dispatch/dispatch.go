// Package dispatch brings each Handoff to each handler, at least once.
//
// Every handler has a worker, which reads the Inbox on its own and keeps its
// progress there as marks. So a backlog lives on disk, a restart carries on
// where the last process stopped, and no worker can delay an ack or another
// worker.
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
	// Ready returns nil if an attempt can be made now. It paces its own failures.
	Ready(ctx context.Context) error
	Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error)
	// Role returns what the plugin said of itself when it last started. ok is false until it has.
	Role() (role pluginproc.Role, ok bool)
	PID() int
	Close()
}

// A Handler is a handler's settings and its Runner, which the Dispatcher closes.
type Handler struct {
	config.Handler
	Runner Runner
	// StateDir holds its checkouts and the attachments of its attempts. A Hook has none.
	StateDir string
	// Commands runs its Setup and its Check.
	Commands check.Runner
	// Files changes when a file does that its plugin reads only as it starts, such as its program.
	Files string
}

// role returns the handler's settings as they apply. They change once its plugin
// has started and has said that it answers tasks.
func (h Handler) role() config.Handler {
	role := h.Handler
	if said, _ := h.Runner.Role(); said.Worker {
		role = h.AsWorker()
	}
	if h.IsGuard { // It may refuse a task, but doing it is for the handlers that it guards.
		role.Answers, role.Worker = false, false
	}
	return role
}

// takes reports whether h gives its plugin a further round for an update of a kind.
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

	// beginning is held while a job gets its last check and its attempt is marked, and
	// while an attempt stops counting as busy. So a handler and its renamed successor
	// cannot both run one task.
	beginning sync.Mutex
	// drainsUntil is changed only under beginning.
	drainsUntil atomic.Pointer[time.Time]

	mu       sync.Mutex
	workers  map[string]*worker // the latest of each name, retired or not
	handlers []Handler
}

// New returns a Dispatcher with no handlers.
func New(m *mailbox.Mailbox, tail *store.Writer, log hclog.Logger, changed func()) *Dispatcher {
	d := &Dispatcher{inbox: m.Inbox(), tail: tail, mailbox: m, ledger: m.Ledger(), name: m.Name(), log: log, changed: changed, freed: make(chan struct{}, 1), workers: map[string]*worker{}}
	d.abort, d.cancel = context.WithCancel(context.Background())
	return d
}

// IgnoresCorrections reports whether the name has a worker, and no handler that answers
// tasks would read a correction. A plugin that has yet to start is assumed to.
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

// HasFreeSlot reports whether a handler that answers tasks would begin one more at once.
func (d *Dispatcher) HasFreeSlot() bool {
	return slices.ContainsFunc(d.current(), func(w *worker) bool {
		end, _ := d.tail.Tail()
		idleAt := w.idleAt.Load()
		return w.role().Answers && idleAt != nil && *idleAt == end
	})
}

// Holds reports whether a handler is at work on the task at a place, or has finished with it.
// Its reply may still be on the way.
func (d *Dispatcher) Holds(place task.Place) bool {
	return slices.ContainsFunc(d.all(), func(w *worker) bool {
		if !w.role().Answers {
			return false
		}
		working := w.lane.inFlight()[store.Pos(place)].working // An attempt writes its mark before it ends.
		marks, _ := d.inbox.HandlerMarks(w.Name, store.Pos(place))
		return working || slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Op == store.Done || m.Op == store.Dead })
	})
}

// Freed yields a value when [Dispatcher.HasFreeSlot] may have become true.
func (d *Dispatcher) Freed() <-chan struct{} { return d.freed }

// Handlers returns those of the last Set.
func (d *Dispatcher) Handlers() []Handler {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.handlers
}

// Ready returns an error if the name has handlers that answer tasks, and none of them can
// run. It returns [pool.ErrStarting] until that is known.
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

// Unhandled returns why no handler will run r, or "" if one will.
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

// Status describes the handlers, in order of name. One that was removed is among them
// until its attempts have ended.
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
