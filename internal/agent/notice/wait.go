package notice

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

const (
	// patience is how long mail waits for a busy agent's own hooks to announce it.
	// A turn can end with no event, and a wake during one is only queued.
	patience = 30 * time.Second
	// lookAgain is the time between looks while mail waits for something that has no event.
	lookAgain = 200 * time.Millisecond
	// hostLag is how long a host may take to show the state that its hook has reported.
	hostLag = 2 * time.Second
)

var errReplaced = errors.New("the waiter was replaced")

// Wait is a waiting hook, and returns a notice once there is one. It returns
// none if ctx or the host ends first, or once the host has a newer session or
// waiter. An older waiter cannot just wait longer, since its host limits how
// long each hook may run.
func Wait(ctx context.Context, r seat.Request, e hosts.Event, anySender bool) (text string, err error) {
	if !e.CanWait() || r.Headless() {
		return "", nil
	}
	a, err := seated(r, e)
	if a == nil {
		return "", err
	}
	if s := r.Find(); e.Session == "" && s != nil { // started from the agent's shell
		a.Session = s.Session
	}
	err = a.update(func(s *session) error {
		s.Waiter = os.Getpid()
		return nil
	})
	if err == nil && e.Kind == hosts.Idle {
		err = a.noteEvent(e, "")
	}
	if err != nil {
		return "", err
	}
	wanted := func() bool { return a.HostLives() && !a.replaced(a.load()) }
	ctx, cancel := seat.While(ctx, func() bool {
		a.noteObserved(time.Now())
		return wanted()
	})
	defer cancel()
	err = a.Rouse(ctx, anySender, func() (string, bool) { return a.Session, true }, func(notice string) error {
		if !wanted() {
			return errReplaced
		}
		text = strings.TrimSpace(notice + a.rearmText())
		return nil
	})
	if err != nil && (ctx.Err() != nil || errors.Is(err, errReplaced)) {
		return "", nil
	}
	return text, err
}

func (a *Agent) observed() activity.State {
	if a.Host.Observe == nil {
		return activity.Unknown
	}
	return a.Host.Observe(a.Facts())
}

// noteObserved records what the host itself shows, unless a hook has just said otherwise.
func (a *Agent) noteObserved(now time.Time) {
	state := a.observed()
	if state != activity.Unknown && state != activity.Of(a.Dir, a.name) && !activity.SetSince(a.Dir, a.name, now.Add(-hostLag)) {
		_ = a.note(state) // the next look tries again
	}
}

func (a *Agent) busy() bool {
	state := a.observed()
	if a.Host.Observe == nil {
		state = activity.Of(a.Dir, a.name)
	}
	return state == activity.Busy || state == activity.NeedsApproval
}

// Rouse waits for mail that may wake the agent and that it has not met in a
// turn, and then calls wake once. The mail counts as announced if that succeeds.
// current returns the agent's session, and whether it can be woken yet.
func (a *Agent) Rouse(ctx context.Context, anySender bool, current func() (string, bool), wake func(notice string) error) error {
	var since time.Time
	return watch.Until(ctx, a.box.Inbox().WatchSpec(), func() (done bool, again time.Time, err error) {
		if err := a.Dir.AwaitResume(ctx, a.name); err != nil {
			return false, again, err
		}
		var wakeable bool
		a.Session, wakeable = current()
		// Look first without the lock, for which the plain hook must not wait.
		s, err := a.session(a.load())
		if err != nil {
			return false, again, err
		}
		found, err := a.unroused(&s, anySender)
		if err != nil || found.count == 0 {
			since = time.Time{}
			return false, again, err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if !wakeable || a.busy() && time.Since(since) < patience {
			return false, time.Now().Add(lookAgain), nil
		}
		err = a.update(func(s *session) error {
			found, err := a.unroused(s, anySender)
			if done = found.count > 0; err != nil || !done {
				return err
			}
			return wake(strings.TrimSpace(a.mailText(found)))
		})
		if done && err == nil && activity.Of(a.Dir, a.name) == activity.Idle {
			err = a.note(activity.Busy) // not every host reports the start of a woken turn
		}
		return done, again, err
	})
}

// unroused counts what should wake the agent, and notes in s that it has.
func (a *Agent) unroused(s *session, anySender bool) (found tally, err error) {
	inbox := a.box.Inbox()
	roused, _, err := inbox.Resume(s.Roused)
	from := roused
	if err == nil && anySender {
		from, _, err = inbox.Resume(s.Told)
	}
	if err != nil {
		return found, err
	}
	found, err = a.count(slices.MinFunc([]store.Pos{from, roused}, store.Pos.Compare), func(e *store.Entry) bool {
		_, verified := e.Sender.Proven()
		news := verified && e.Pos.Compare(roused) >= 0 || !verified && anySender && e.Pos.Compare(from) >= 0
		return news && a.box.Wakes(&e.Record)
	})
	if err == nil && found.count > 0 {
		if s.Roused, err = inbox.CursorAt(found.end); anySender {
			s.Told = s.Roused
		}
	}
	return found, err
}
