package dispatch

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A worker is one handler's reader of the Inbox. Its loop chooses what to try
// and begins each attempt; the attempts end in goroutines of their own.
type worker struct {
	Handler
	d   *Dispatcher
	log hclog.Logger

	active    context.Context // ended to start no more attempts
	retire    context.CancelFunc
	done      chan struct{}
	wake      chan struct{}
	started   atomic.Bool // whether the Runner has been asked once if it is ready
	revived   atomic.Bool
	finishing atomic.Bool
	slots     chan struct{}         // one token for each attempt in flight
	busy      atomic.Int32          // the attempts that have begun and not ended
	trouble   atomic.Pointer[error] // why the Runner is not ready
	paused    atomic.Pointer[error] // why the plugin says that it is not ready
	stuck     atomic.Pointer[error] // why the ledger cannot be read, or a reply cannot be stored

	// idleAt is set while the loop has a free slot and nothing to do. It is where the Inbox ended then.
	idleAt atomic.Pointer[store.Pos]

	// These belong to the loop.
	subscription store.Subscription
	next         store.Pos // of the first Handoff that was never tried
	retriedLast  bool
	// passed has the Handoffs before next that gave way to the urgent task there, in order.
	// jumping is true until that task has been picked.
	passed  []store.Pos
	jumping bool

	mu      sync.Mutex
	waiting jobHeap
	threads threadQueues
	// parked has the jobs whose tasks wait for an answer. parking is nudged when one is added.
	parked  map[task.Key]store.Job
	parking chan struct{}
	spent   ledger.Spending

	marking           sync.Mutex
	handled, consumed *store.Journal
}

func newWorker(d *Dispatcher, h Handler, subscription store.Subscription) *worker {
	w := &worker{
		Handler: h, d: d, log: d.log.Named(h.Name), subscription: subscription,
		done: make(chan struct{}), wake: make(chan struct{}, 1), slots: make(chan struct{}, h.Concurrency),
		parked: map[task.Key]store.Job{}, parking: make(chan struct{}, 1),
		handled: d.inbox.Journal(), consumed: d.inbox.Journal(),
	}
	w.active, w.retire = context.WithCancel(d.abort)
	return w
}

// excludes returns the rule that keeps r from this handler, or "".
func (w *worker) excludes(r *store.Record) string {
	return w.role().Rule.Excludes(r.Kind, r.Sender, time.Now())
}

func (w *worker) run() {
	var attempts sync.WaitGroup
	defer func() {
		attempts.Wait()
		w.Runner.Close()
		if err := errors.Join(w.handled.Close(), w.consumed.Close()); err != nil {
			w.log.Error("could not sync the handler's progress", "error", err)
		}
	}()
	if !w.persist(w.active, "read the handler's progress", w.load) {
		return
	}
	if w.Git != "" {
		w.checkouts(w.d.mailbox.Workspace()).Recover()
	}
	w.removeScratch()
	background, stop := context.WithCancel(w.active)
	defer stop()
	attempts.Go(func() { w.watchParked(background) })
	attempts.Go(func() { w.keepBudget(background) })
	w.tryReady() // so that the first Handoff finds the plugin running
	w.started.Store(true)
	w.d.changed()
	for {
		select {
		case w.slots <- struct{}{}:
		case <-w.active.Done():
			return
		}
		job, entry, ok := w.await()
		if !ok || w.d.ledger.Dir.AwaitResume(w.active, w.d.name) != nil {
			return
		}
		if !w.begin(&job, entry, !w.retriedLast) {
			<-w.slots
			continue
		}
		inThread := place{leave: func() {}}
		if w.Git != "" {
			inThread = w.threads.join(entry)
		}
		attempts.Go(func() {
			w.attempt(job, entry, inThread)
			<-w.slots
		})
	}
}

func (w *worker) load() error {
	progress, err := w.d.inbox.Progress(w.Name)
	w.next, w.waiting, w.passed = progress.Next, nil, nil
	for _, job := range progress.Waiting {
		if job.Passed {
			w.passed = append(w.passed, job.Pos)
		} else {
			w.waiting = append(w.waiting, job)
		}
	}
	heap.Init(&w.waiting)
	return cmp.Or(err, w.loadSpending())
}

// loadRevived queues the jobs that have had no attempt since they were revived.
func (w *worker) loadRevived() error {
	progress, err := w.d.inbox.Progress(w.Name)
	if err != nil {
		return err
	}
	fresh := func(j store.Job) bool { return j.Attempts == 0 && !j.Passed }
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.DeleteFunc(w.waiting, fresh)
	parked := slices.Collect(maps.Values(w.parked))
	for _, job := range progress.Waiting {
		if fresh(job) && !slices.ContainsFunc(parked, func(p store.Job) bool { return p.Pos == job.Pos }) {
			w.waiting = append(w.waiting, job)
		}
	}
	heap.Init(&w.waiting)
	return nil
}

// await returns the next job and its Handoff, or false when it is time to stop.
func (w *worker) await() (job store.Job, entry *store.Entry, ok bool) {
	for {
		if w.revived.Swap(false) && !w.persist(w.active, "read the handler's progress", w.loadRevived) {
			return job, nil, false
		}
		finishing := w.finishing.Load()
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
			w.tryReady() // so that a plugin that was mended stops showing as failing
			continue
		}
		w.idleAt.Store(&end)
		retry.Nudge(w.d.freed)
		select {
		case <-grown:
		case <-w.wake:
		case <-w.nextDue():
		case <-w.active.Done():
		}
		w.idleAt.Store(nil)
	}
}

// pick takes retries that are due and new Handoffs by turns, so that neither
// can hold up the other.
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

// tryReady reports whether the Runner is ready, and keeps the reason if not.
func (w *worker) tryReady() bool {
	err := w.Runner.Ready(w.active)
	if err == nil {
		if w.trouble.Swap(nil) != nil {
			w.d.changed()
		}
	} else if w.active.Err() == nil {
		if last := w.trouble.Swap(&err); last == nil || (*last).Error() != err.Error() {
			w.log.Error("the plugin does not start; its Handoffs wait", "error", err)
			w.d.changed()
		}
	}
	return err == nil
}

// persist repeats a step that depends on the disk until it works or ctx ends.
// Going on without it could lose a Handoff or repeat one without end.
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

func (w *worker) status() wire.HandlerStatus {
	s := wire.HandlerStatus{Name: w.Name, State: "idle", PID: w.Runner.PID(), Warning: w.budgetWarning()}
	if trouble := cmp.Or(w.trouble.Load(), w.paused.Load(), w.stuck.Load()); trouble != nil {
		s.State, s.Error = "failing", (*trouble).Error()
	} else if w.busy.Load() > 0 {
		s.State = "busy"
	}
	return s
}

// A jobHeap has the job that is due first on top.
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
