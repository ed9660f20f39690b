package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Member takes tasks for one name from the pools of its groups.
type Member struct {
	Ledger *ledger.Ledger
	Name   string
	// Append stores a record in the name's Inbox.
	Append func(*store.Record) (duplicate bool, err error)
	// Excludes returns why the name would not do a task, or "" if it would.
	Excludes func(*store.Record) string
	// Holds reports whether a handler is working on the task at a place in the Inbox, or has finished with it.
	Holds func(task.Place) bool
	// Ready returns an error while the name cannot work at all. The error is [ErrStarting]
	// if that is not known yet.
	Ready func() error
	// Changed yields a value when the name's groups, or the results of Excludes or
	// Ready, may have changed.
	Changed <-chan struct{}
	// HasFreeSlot reports whether the name's handlers would begin one more task at once.
	// Freed yields a value when that may have become true.
	HasFreeSlot func() bool
	Freed       <-chan struct{}
	// Full is closed once the daemon wants no more tasks.
	Full <-chan struct{}
	Log  hclog.Logger

	// These fields are reset by each call of serve.
	holders  *local.Holders
	yieldEnd map[task.Key]time.Time
	// spec has the files whose change triggers the next look, and again is the latest time for that look.
	spec  watch.Spec
	again time.Time
}

// ErrStarting means that a member's handlers have yet to start.
var ErrStarting = errors.New("its handlers are starting")

// ErrDraining means that a member is about to stop, and begins no new task. It keeps the tasks that it has begun.
var ErrDraining = errors.New("it is about to stop")

// Serve leases tasks and stores them in the name's Inbox. It blocks until ctx ends. While the name is in no
// group, it watches no files.
func (m *Member) Serve(ctx context.Context) {
	for ctx.Err() == nil {
		unchanged, end := context.WithCancel(ctx)
		go func() {
			defer end()
			select {
			case <-m.Changed:
			case <-unchanged.Done():
			}
		}()
		if groups := m.groups(); len(groups) > 0 {
			m.serve(unchanged, groups)
		}
		<-unchanged.Done()
	}
}

// Leave records that the name is down, so that its leases begin to time out. The daemon calls Leave after it has
// stopped, because there may be no other member to notice the stop.
func (m *Member) Leave() {
	for _, group := range m.groups() {
		_ = m.Ledger.SyncPool(group) // If this fails, the next SyncPool records it.
	}
}

// groups returns the groups that the name is in, or from which it still has a task.
func (m *Member) groups() (names []string) {
	groups, err := m.Ledger.Dir.Groups()
	if err != nil {
		m.Log.Warn("could not read every group", "error", inert.Line(err.Error()))
	}
	for _, g := range groups {
		if !g.Has(m.Name) {
			if leased, _ := m.Ledger.Leased(g.Name); !slices.ContainsFunc(leased, m.has) {
				continue
			}
		}
		names = append(names, g.Name)
	}
	return names
}

func (m *Member) has(t task.Task) bool { return t.To.Name == m.Name }

// serve calls look for each group, and again whenever something changes that the last look depended on.
// It returns when ctx ends.
func (m *Member) serve(ctx context.Context, groups []string) {
	m.holders, m.yieldEnd, m.spec = local.WatchHolders(m.Ledger.Dir), map[task.Key]time.Time{}, watch.Spec{}
	defer m.holders.Close()
	topics, nudged := []ledger.Topic{ledger.Tasks(m.Name)}, make(chan struct{}, 1)
	for _, group := range groups {
		topics = append(topics, ledger.Pool(group))
		m.Ledger.WakePool(group) // Other members must reconsider which tasks they leave to us.
	}
	go func(ended <-chan struct{}) {
		for ctx.Err() == nil {
			select {
			case <-ended:
			case <-m.Freed:
			case <-ctx.Done():
			}
			retry.Nudge(nudged)
		}
	}(m.holders.Spec().Also)
	for ctx.Err() == nil {
		watched := m.spec
		_ = m.Ledger.Watch(ctx, watched, topics, func() (bool, time.Time, error) { // It fails only when ctx ends.
			m.spec, m.again = watch.Spec{Also: nudged, Alone: true, Poll: time.Second}, time.Time{}
			for _, group := range groups {
				if err := m.look(ctx, group); err != nil {
					m.Log.Warn("could not serve a group; trying again", "group", inert.Line(group), "error", inert.Line(err.Error()))
					m.lookAt(time.Now().Add(time.Second))
				}
			}
			return watched.Also == nil || !slices.Equal(watched.Dirs, m.spec.Dirs) || !slices.Equal(watched.Files, m.spec.Files), m.again, nil
		})
	}
}

func (m *Member) lookAt(t time.Time) { m.again = watch.Earliest(m.again, t) }

func (m *Member) watchFile(path string) {
	m.spec = m.spec.With(watch.Spec{Files: []string{path}, Alone: true})
}

// look checks the current leases of one group, and leases a task if the name is free.
func (m *Member) look(ctx context.Context, group string) error {
	dir := m.Ledger.Dir
	stale := m.Ledger.SyncPool(group) // One broken Inbox must not stop the pool.
	leased, err := m.Ledger.Leased(group)
	for _, t := range leased {
		err = cmp.Or(err, m.follow(t))
	}
	g, noGroup := dir.Group(group)
	switch {
	case err != nil || errors.Is(noGroup, registry.ErrNoGroup):
	case !g.Has(m.Name):
		err = noGroup
	case dir.Paused(m.Name):
		m.watchFile(dir.PauseFile(m.Name))
	default:
		err = m.leaseNext(ctx, g)
	}
	return cmp.Or(err, stale)
}

// follow schedules the next look at a leased task. If this member has the lease, follow also makes sure that the
// task is in our Inbox, and gives the task back if we cannot work.
func (m *Member) follow(t task.Task) error {
	if !t.Deadline.IsZero() {
		m.lookAt(t.Deadline.Add(2 * time.Millisecond))
	}
	if !m.has(t) {
		switch running := m.holders.Running(t.To.Name); {
		case !running && t.DownSince.IsZero(): // The member is just starting or stopping.
			m.lookAt(time.Now().Add(50 * time.Millisecond))
		case !t.DownSince.IsZero():
			m.lookAt(t.DownSince.Add(t.Lease + 2*time.Millisecond))
		}
		return m.recallIfUntaken(t)
	}
	// Watch the asker's Inbox. Our reply counts once it is stored there, even if the process that sent it is killed
	// before it can update the ledger.
	m.spec = m.spec.With(store.Open(m.Ledger.Dir.Inbox(t.From.Name)).WatchSpec())
	if t.Place == (task.Place{}) {
		return m.store(t)
	}
	g, _ := m.Ledger.Dir.Group(t.Group)
	othersCan := slices.ContainsFunc(g.Besides(m.Name), func(name string) bool { return m.available(name, t) })
	err := m.Ready()
	keeps := err == nil || errors.Is(err, ErrStarting) || (errors.Is(err, ErrDraining) && t.State != task.Delivered)
	if !keeps && othersCan && !returnedBy(t, m.Name) && !m.Holds(t.Place) {
		return m.Ledger.LoseLease(t, task.LostLease{Why: "gave it back, since " + inert.Short(err.Error(), 300), Returned: true})
	}
	return nil
}

// recallIfUntaken puts t back in its pool if its member has no agent and no worker, and has not taken t within the
// lease time. It does so only if we could do t ourselves.
func (m *Member) recallIfUntaken(t task.Task) error {
	if t.State != task.Delivered || m.rank(t.To.Name) != unattended {
		return nil
	}
	if end := t.UpdatedAt.Add(t.Lease); time.Now().Before(end) {
		m.lookAt(end)
		return nil
	}
	if g, _ := m.Ledger.Dir.Group(t.Group); !g.Has(m.Name) || !m.available(m.Name, t) || (m.rank(m.Name) == unattended && returnedBy(t, m.Name)) {
		return nil
	}
	return m.Ledger.LoseLease(t, task.LostLease{Why: fmt.Sprintf("did not take it within %v", t.Lease), Returned: true})
}

// store appends a task that we have leased to our Inbox, followed by the corrections that
// were sent while it waited.
func (m *Member) store(t task.Task) error {
	mail, err := m.load(t)
	if mail != nil {
		err = m.Ledger.Planner.Complete(t, mail)
	}
	if errors.Is(err, ledger.ErrCannotGo) {
		_, err = m.Ledger.CloseTask(t.Key, task.Failed, err.Error())
		return err
	} else if mail == nil || err != nil {
		return err
	}
	record := m.recordOf(t, mail)
	corrections, err := m.Ledger.HeldUpdates(t)
	for _, r := range append([]*store.Record{record}, corrections...) {
		if err == nil {
			_, err = m.Append(r)
		}
	}
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		return m.Ledger.LoseLease(t, task.LostLease{Why: "could not store it: " + refusal.Reason, Declined: true})
	}
	return err
}

// load returns the mail of t. If its file is lost, load fails t and returns nil.
func (m *Member) load(t task.Task) (*ledger.Mail, error) {
	mail, err := m.Ledger.Load(t.ID)
	if err == nil {
		return mail, nil
	}
	if errors.Is(err, ledger.ErrMailLost) {
		_, err = m.Ledger.CloseTask(t.Key, task.Failed, fmt.Sprintf("it is no longer in the queue of %q", "@"+t.Group))
	}
	return nil, err
}

// recordOf returns t as a record for our Inbox, with the label that its asker had when it asked.
func (m *Member) recordOf(t task.Task, mail *ledger.Mail) *store.Record {
	record := mail.RecordFor(m.Name)
	record.Group, record.Turn = t.Group, t.Turn
	return record
}
