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
	// patience is how long we leave mail for a busy agent's own hooks to announce, before we wake the agent
	// anyway. The limit is needed because a turn can end with no event. It is safe because a wake during a turn is
	// only queued.
	patience = 30 * time.Second
	// lookAgain is the polling interval while mail is pending but the agent cannot be woken yet.
	lookAgain = 200 * time.Millisecond
	// hostLag is how long a host may take to show the state that its hook has reported.
	hostLag = 2 * time.Second
)

var errReplaced = errors.New("the waiter was replaced")

// Wait implements the waiting hook, which a host runs in the background. It blocks until mail should wake the
// agent, and returns the notice. If anySender is true, mail from unverified senders counts too.
//
// Wait returns "" if ctx ends or the host exits first, or once the host has a newer session or a newer waiting
// hook. The newer hook takes over because hosts limit how long each hook may run, so the older one cannot simply
// keep waiting.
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

// noteObserved records the activity that the host itself publishes, unless a hook set the activity within the last
// hostLag.
func (a *Agent) noteObserved(now time.Time) {
	state := a.observed()
	if state != activity.Unknown && state != activity.Of(a.Dir, a.name) && !activity.SetSince(a.Dir, a.name, now.Add(-hostLag)) {
		_ = a.note(state) // The next poll tries again.
	}
}

func (a *Agent) busy() bool {
	state := a.observed()
	if a.Host.Observe == nil {
		state = activity.Of(a.Dir, a.name)
	}
	return state == activity.Busy || state == activity.NeedsApproval
}

// Rouse blocks until there is mail that may wake the agent and has not been announced during a turn. It then calls
// wake once, while it holds the lock on the name's notice state. The mail counts as announced only if wake returns
// nil.
//
// current returns the agent's session id, and whether the agent can be woken yet.
func (a *Agent) Rouse(ctx context.Context, anySender bool, current func() (string, bool), wake func(notice string) error) error {
	var since time.Time
	return watch.Until(ctx, a.box.Inbox().WatchSpec(), func() (done bool, again time.Time, err error) {
		if err := a.Dir.AwaitResume(ctx, a.name); err != nil {
			return false, again, err
		}
		var wakeable bool
		a.Session, wakeable = current()
		// Check without the lock first, so that an ordinary hook does not have to wait for it.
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

// unroused counts the mail that should wake the agent, and advances the cursors in s past that mail.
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
