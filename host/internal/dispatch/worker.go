package dispatch

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A worker reads the Inbox for one handler. Its loop chooses the next job and begins the attempt. Each attempt then
// runs in its own goroutine.
type worker struct {
	Handler
	d    *Dispatcher
	log  hclog.Logger
	lane *lane
	// guards are the workers of this handler's Guards. guarded counts the workers that this one guards, which may
	// still call its plugin. judging is a semaphore that limits the concurrent calls of a guard's plugin.
	guards  []*worker
	guarded sync.WaitGroup
	judging chan struct{}

	active context.Context // ends when the worker must start no more attempts
	retire context.CancelFunc
	// These are closed in order: stopped when the loop has ended, attempted when the attempts have ended, and done
	// when the Runner is closed.
	stopped, attempted, done chan struct{}

	wake      chan struct{}
	started   atomic.Bool // true once the first call of Runner.Ready has returned
	revived   atomic.Bool
	finishing atomic.Bool
	trouble   atomic.Pointer[error] // why the Runner is not ready
	paused    atomic.Pointer[error] // why the plugin says that it is not ready
	stuck     atomic.Pointer[error] // why the ledger cannot be read, or a reply cannot be stored
	// idleAt is set while the loop has a free slot and nothing to do. It is the end of the Inbox
	// when the loop became idle.
	idleAt atomic.Pointer[store.Pos]

	subscription store.Subscription
	// Only the loop uses these fields.
	next        store.Pos // position of the first Handoff that was never tried
	retriedLast bool
	// passed has the untried Handoffs before next, in the order in which they will be tried. jumping is true while
	// an urgent task at next must be picked before them.
	passed  []passedJob
	jumping bool
	// inherited has the jobs that an earlier worker of the lane still had in flight when the marks were last read.
	inherited map[store.Pos]flight

	mu      sync.Mutex
	waiting jobHeap
	// parked has the jobs whose tasks wait for an answer. parking is nudged when one is added.
	parked  map[task.Key]store.Job
	parking chan struct{}
	// unjudged has the jobs that wait for a guard. judged lists the ones that a guard has finished with.
	unjudged map[store.Pos]*unjudged
	judged   []store.Pos
	// demanded has the Handoffs that guarded handlers are waiting for, but that this guard's loop has
	// skipped or would never reach.
	demanded []*store.Entry

	marking           sync.Mutex
	handled, consumed *store.Journal
}

// newWorker returns the worker that takes over from previous, which may be nil.
func newWorker(d *Dispatcher, h Handler, guards []*worker, subscription store.Subscription, previous *worker) *worker {
	w := &worker{
		Handler: h, d: d, log: d.log.Named(h.Name), subscription: subscription, guards: guards, judging: make(chan struct{}, h.Concurrency),
		stopped: make(chan struct{}), attempted: make(chan struct{}), done: make(chan struct{}), wake: make(chan struct{}, 1),
		parked: map[task.Key]store.Job{}, parking: make(chan struct{}, 1), unjudged: map[store.Pos]*unjudged{},
		handled: d.inbox.Journal(), consumed: d.inbox.Journal(), lane: &lane{flights: map[store.Pos]flight{}},
	}
	if previous != nil {
		w.lane = previous.lane
	}
	w.active, w.retire = context.WithCancel(d.abort)
	w.lane.latest.Store(w)
	return w
}

// excludes returns the rule that excludes r from this handler, or "". The rules of the handler's guards count too.
func (w *worker) excludes(r *store.Record) string {
	rule := w.role().Rule.Excludes(r.Kind, r.Sender, time.Now())
	for _, g := range w.guards {
		if theirs := g.excludes(r); rule == "" && theirs != "" {
			rule = fmt.Sprintf("the guard %s, which has %s", g.Name, theirs)
		}
	}
	return rule
}

// run works until w is retired, lets its attempts end, and closes its Runner.
func (w *worker) run(isFirst bool) {
	var attempts sync.WaitGroup
	w.loop(&attempts, isFirst)
	close(w.stopped)
	attempts.Wait()
	close(w.attempted)
	for _, g := range w.guards {
		defer g.guarded.Done()
	}
	w.guarded.Wait()
	w.Runner.Close()
	w.marking.Lock()
	defer w.marking.Unlock()
	if err := errors.Join(w.handled.Close(), w.consumed.Close()); err != nil {
		w.log.Error("could not sync the handler's progress", "error", err)
	}
}

func (w *worker) loop(attempts *sync.WaitGroup, isFirst bool) {
	if !w.persist(w.active, "read the handler's progress", w.load) {
		return
	}
	if isFirst { // The handler's first worker cleans up after the previous daemon.
		if w.removeScratch(); w.Git != "" {
			w.checkouts(w.d.mailbox.Workspace()).Recover()
		}
	}
	background, stop := context.WithCancel(w.active)
	defer stop()
	attempts.Go(func() { w.watchParked(background) })
	attempts.Go(func() { w.keepBudget(background) })
	w.tryReady() // so that the first Handoff finds the plugin running
	w.started.Store(true)
	w.d.changed()
	for w.awaitSlot() {
		job, entry, ok := w.await()
		if !ok {
			return
		}
		if !w.begin(&job, entry, !w.retriedLast) {
			continue
		}
		inThread := place{leave: func() {}}
		if w.Git != "" || w.takes(sdk.Correction) {
			inThread = w.lane.threads.join(entry)
		}
		attempts.Go(func() {
			defer w.lane.end(entry.Pos)
			w.attempt(job, entry, inThread)
		})
	}
}

// awaitSlot waits for a free concurrency slot. It returns false if the worker must stop.
func (w *worker) awaitSlot() bool {
	for len(w.lane.inFlight()) >= w.Concurrency && w.active.Err() == nil {
		select {
		case <-w.wake:
		case <-w.active.Done():
		}
	}
	return w.active.Err() == nil
}

func (w *worker) load() error {
	w.inherited = w.lane.inFlight() // This is read before the marks, so that the marks of every other job are final.
	progress, err := w.d.inbox.Progress(w.Name)
	w.next, w.waiting, w.passed = progress.Next, nil, nil
	for _, job := range progress.Waiting {
		switch _, inFlight := w.inherited[job.Pos]; {
		case inFlight:
		case job.Passed:
			w.passed = append(w.passed, passedJob{pos: job.Pos})
		default:
			w.waiting = append(w.waiting, job)
		}
	}
	heap.Init(&w.waiting)
	return cmp.Or(err, w.loadSpending())
}

// refresh makes the loop look for jobs that were revived.
func (w *worker) refresh() {
	w.revived.Store(true)
	w.wakeUp()
}

// loadMissing queues the jobs that were revived, and those that an earlier worker has left unfinished.
func (w *worker) loadMissing() error {
	if err := w.reviveDemanded(); err != nil {
		return err
	}
	inFlight, released := w.lane.inFlight(), map[store.Pos]bool{}
	for pos := range w.inherited {
		if _, ok := inFlight[pos]; !ok {
			released[pos] = true
		}
	}
	if !w.revived.Swap(false) && len(released) == 0 {
		return nil
	}
	progress, err := w.d.inbox.Progress(w.Name)
	if err != nil {
		w.revived.Store(true)
		return err
	}
	maps.DeleteFunc(w.inherited, func(pos store.Pos, _ flight) bool { return released[pos] })
	w.mu.Lock()
	defer w.mu.Unlock()
	known := map[store.Pos]bool{}
	for _, job := range slices.AppendSeq(slices.Clone(w.waiting), maps.Values(w.parked)) {
		known[job.Pos] = true
	}
	for _, job := range progress.Waiting {
		_, busy := inFlight[job.Pos]
		if wanted := released[job.Pos] || (job.Attempts == 0 && !job.Passed); wanted && !busy && !known[job.Pos] && w.unjudged[job.Pos] == nil {
			heap.Push(&w.waiting, job)
		}
	}
	return nil
}

// await returns the next job and its Handoff, or false when it is time to stop.
func (w *worker) await() (job store.Job, entry *store.Entry, ok bool) {
	for {
		finishing := w.finishing.Load()
		if w.queueJudged(); !w.persist(w.active, "read the handler's progress", w.loadMissing) {
			return job, nil, false
		}
		end, grown := w.d.tail.Tail()
		if !w.persist(w.active, "read the Inbox", func() (err error) {
			job, entry, err = w.pick()
			return err
		}) {
			return job, nil, false
		}
		if entry != nil || finishing {
			return job, entry, entry != nil
		}
		if w.trouble.Load() != nil {
			w.tryReady() // so that a plugin that has been fixed stops showing as failing
			continue
		}
		if w.hasSpareSlot() {
			w.idleAt.Store(&end)
			retry.Nudge(w.d.freed)
		}
		select {
		case <-grown:
		case <-w.wake:
		case <-w.nextDue():
		case <-w.active.Done():
		}
		w.idleAt.Store(nil)
	}
}

// hasSpareSlot reports whether a slot would still be free if every job that waits for a guard took one.
func (w *worker) hasSpareSlot() bool {
	busy := len(w.lane.inFlight())
	w.mu.Lock()
	defer w.mu.Unlock()
	return busy+len(w.unjudged) < w.Concurrency
}

// pick alternates between due retries and new Handoffs, so that neither kind can starve the other.
func (w *worker) pick() (store.Job, *store.Entry, error) {
	first, second := w.pickRetry, w.pickNew
	if w.retriedLast {
		first, second = second, first
	}
	if job, entry, err := first(); entry != nil || err != nil {
		return job, entry, err
	}
	return second()
}

func (w *worker) pickRetry() (store.Job, *store.Entry, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 || w.waiting[0].Due > time.Now().UnixMilli() || w.finishing.Load() {
		return store.Job{}, nil, nil
	}
	job := w.waiting[0]
	entry, err := w.entryAt(job.Pos)
	if err != nil {
		return job, nil, err
	}
	heap.Pop(&w.waiting)
	w.retriedLast = true
	return job, entry, nil
}

// nextDue returns a channel that fires when a retry is due, or nil if none waits.
func (w *worker) nextDue() <-chan time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		return nil
	}
	return time.After(time.Until(time.UnixMilli(w.waiting[0].Due)))
}

func (w *worker) wakeUp() { retry.Nudge(w.wake) }

// tryReady reports whether the Runner is ready. If it is not, tryReady stores the reason in w.trouble.
func (w *worker) tryReady() bool {
	err := w.Runner.Ready(w.active)
	if err == nil {
		if w.trouble.Swap(nil) != nil {
			w.d.changed()
		}
	} else if w.active.Err() == nil {
		if last := w.trouble.Swap(&err); last == nil || (*last).Error() != err.Error() {
			w.log.Error("the plugin does not start; its messages wait", "error", err)
			w.d.changed()
		}
	}
	return err == nil
}

// persist retries a step that depends on the disk until it succeeds or ctx ends, and reports whether it succeeded.
// Skipping such a step could lose a Handoff, or repeat one forever.
func (w *worker) persist(ctx context.Context, what string, step func() error) bool {
	for pause := (retry.Backoff{First: 100 * time.Millisecond, Last: 10 * time.Second}); ctx.Err() == nil; {
		err := step()
		if err == nil {
			return true
		}
		w.log.Error("could not "+what+"; trying again", "error", err)
		retry.Sleep(ctx, pause.Next())
	}
	return false
}

// obstacle returns the reason why w's plugin or one of its guards' plugins cannot run, or nil.
func (w *worker) obstacle() *error {
	trouble := cmp.Or(w.trouble.Load(), w.paused.Load())
	for _, g := range w.guards {
		trouble = cmp.Or(trouble, g.obstacle())
	}
	return trouble
}

func (w *worker) status() wire.HandlerStatus {
	s := wire.HandlerStatus{Name: w.Name, State: "idle", PID: w.Runner.PID(), Warning: w.budgetWarning(), Attempts: w.lane.attempts()}
	if trouble := cmp.Or(w.trouble.Load(), w.paused.Load(), w.stuck.Load()); trouble != nil {
		s.State, s.Error = "failing", (*trouble).Error()
	} else if len(s.Attempts) > 0 {
		s.State = "busy"
	}
	return s
}

// A jobHeap is a min-heap of jobs, ordered by due time.
type jobHeap []store.Job

func (h jobHeap) Len() int      { return len(h) }
func (h jobHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *jobHeap) Push(job any) { *h = append(*h, job.(store.Job)) }

func (h jobHeap) Less(i, j int) bool {
	return h[i].Due < h[j].Due || h[i].Due == h[j].Due && h[i].Pos.Compare(h[j].Pos) < 0
}

func (h *jobHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
