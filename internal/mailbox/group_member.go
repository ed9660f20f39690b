package mailbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Member is what a daemon brings to the pools of its name's groups. Nobody
// coordinates a pool: each member's daemon leases a task when it is free, and
// ends the leases of members that stay down.
type Member struct {
	// Append is [store.Writer.Append], of the name's Inbox.
	Append func(*store.Record) (duplicate bool, err error)
	// Excludes returns why nothing at the name would do a task, or "".
	Excludes func(*store.Record) string
	// Regrouped yields a value when the name's groups, or what it excludes, may have changed.
	Regrouped <-chan struct{}
	// Full is closed once the daemon wants no more tasks.
	Full <-chan struct{}
	Log  hclog.Logger
}

// ServePools acts for m in its groups until ctx ends. While m is in none it
// watches nothing.
func (m *Mailbox) ServePools(ctx context.Context, o Member) {
	for ctx.Err() == nil {
		round, end := context.WithCancel(ctx)
		go func() {
			defer end()
			select {
			case <-o.Regrouped:
			case <-round.Done():
			}
		}()
		groups, err := m.pools()
		if err != nil {
			o.Log.Warn("could not read every group", "error", inert.Line(err.Error()))
		}
		if len(groups) > 0 {
			(&member{Member: o, m: m, groups: groups, yielded: map[string]yield{}}).serve(round)
		}
		<-round.Done()
	}
}

// LeavePools starts the clock on m's leases. Its daemon calls it once it has
// stopped, since there may be no other member to see that.
func (m *Mailbox) LeavePools() {
	groups, _ := m.pools() // if any of this fails, the task's next reader starts it
	for _, group := range groups {
		held, _ := m.ledger.Held(group)
		_, _ = m.ledger.Refresh(slices.DeleteFunc(held, func(t task.Task) bool { return t.To != m.address() })...)
	}
}

// pools returns the groups that m is in, or still holds a task of.
func (m *Mailbox) pools() (names []string, err error) {
	groups, err := m.dir.Groups()
	for _, g := range groups {
		if g.Has(m.name) {
			names = append(names, g.Name)
		} else if held, _ := m.ledger.Held(g.Name); slices.ContainsFunc(held, func(t task.Task) bool { return t.To == m.address() }) {
			names = append(names, g.Name)
		}
	}
	return names, err
}

// A member is one run of a Member, for as long as its groups stay the same.
type member struct {
	Member
	m       *Mailbox
	groups  []string
	holders *local.Holders
	yielded map[string]yield // by group
	swept   time.Time
	// What the last look found worth waiting for.
	spec  watch.Spec
	again time.Time
}

// A yield is a task that is left, for a while, to a member with a lower rank.
type yield struct {
	key   task.Key
	until time.Time
}

const (
	// yieldFor is how long that member gets. It needs milliseconds, unless it is stuck.
	yieldFor = 5 * time.Second
	// retryAfter is the pause after a look that failed.
	retryAfter = time.Second
	// queueRetention is how long a queue keeps a task that has closed.
	queueRetention = time.Hour
)

func (w *member) serve(ctx context.Context) {
	w.holders = local.WatchHolders(w.m.dir)
	defer w.holders.Close()
	for w.look(ctx); ctx.Err() == nil; {
		watched := w.spec
		_ = watch.Until(ctx, watched, func() (bool, time.Time, error) { // fails only with ctx
			w.look(ctx)
			return !slices.Equal(watched.Dirs, w.spec.Dirs) || !slices.Equal(watched.Files, w.spec.Files), w.again, nil
		})
	}
}

// look does what there is to do in each group, and notes what to wait for.
func (w *member) look(ctx context.Context) {
	w.spec, w.again = watch.Spec{Also: w.holders.Spec().Also, Alone: true, Poll: time.Second}, time.Time{}
	for _, group := range w.groups {
		if err := w.lookAt(ctx, group); err != nil {
			w.Log.Warn("could not serve a group; trying again", "group", inert.Line(group), "error", inert.Line(err.Error()))
			w.lookBy(time.Now().Add(retryAfter))
		}
	}
}

func (w *member) lookBy(t time.Time) {
	if !t.IsZero() && (w.again.IsZero() || t.Before(w.again)) {
		w.again = t
	}
}

func (w *member) watch(s watch.Spec) { w.spec = w.spec.With(s) }

func (w *member) lookAt(ctx context.Context, group string) error {
	m := w.m
	w.watch(watch.Spec{Dirs: []string{m.ledger.HeldFolder(group)}, Alone: true})
	if err := m.ledger.FS.MkdirAll(m.ledger.HeldFolder(group)); err != nil { // or its busy parent would be watched
		return err
	}
	busy, err := w.tend(group)
	if err != nil || slices.Contains(busy, m.name) {
		return err
	}
	g, err := m.dir.Group(group)
	switch {
	case errors.Is(err, registry.ErrNoGroup):
		return nil
	case err != nil || !g.Has(m.name):
		return err
	case m.Paused():
		w.watch(watch.Spec{Files: []string{m.dir.PauseFile(m.name)}, Alone: true})
		return nil
	}
	w.watch(watch.Spec{Dirs: []string{m.dir.GroupFolder(group)}, Alone: true})
	return w.pull(ctx, g, busy)
}

// tend brings the group's leases up to date, and returns who holds one.
func (w *member) tend(group string) (busy []string, err error) {
	m := w.m
	held, err := m.ledger.Held(group)
	if err != nil {
		return nil, err
	}
	for _, t := range held {
		mine := t.To == m.address()
		// A holder that runs looks after its own task.
		if mine || !t.Held() || !w.holders.Running(t.To.Name) {
			var stale error
			if t, stale = m.ledger.Get(t.Key); stale != nil { // such as a notice for a full Inbox, which must not stop the pool
				w.lookBy(time.Now().Add(retryAfter))
			}
			if t.Held() {
				err = errors.Join(err, w.follow(t))
			}
		}
		if t.Held() {
			busy = append(busy, t.To.Name)
		}
	}
	return busy, err
}

// follow waits for news of a task that is ours, or whose holder is down.
func (w *member) follow(t task.Task) error {
	m := w.m
	w.watch(watch.Spec{Files: []string{m.ledger.Log(t.ID)}, Alone: true})
	if next := m.ledger.NextChange(t); !next.IsZero() {
		w.lookBy(next.Add(time.Millisecond))
	}
	if t.To != m.address() {
		if t.DownSince.IsZero() { // it is just starting or stopping
			w.lookBy(time.Now().Add(50 * time.Millisecond))
		}
		return nil
	}
	// Our reply closes the task once it is in the asker's Inbox, even if whoever
	// sent it was killed before it could log that.
	w.watch(store.Open(m.dir.Inbox(t.From.Name)).WatchSpec())
	if t.Place != nil {
		return nil
	}
	queued, err := m.ledger.Queued(t) // we stopped between the lease and the copy
	if queued != nil {
		return w.store(t, queued)
	}
	if err == nil {
		_, err = m.ledger.Add(t.Key, ledger.Moved(task.Failed, fmt.Sprintf("it is no longer in the queue of %q", "@"+t.Group)))
	}
	return err
}
