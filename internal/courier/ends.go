package courier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// The pauses between attempts to connect. A sender that wakes the holder ends any pause early.
const (
	firstRedial = 100 * time.Millisecond
	lastRedial  = 30 * time.Second
	// lastingRedial is the pause after a [link.Fault] that has Lasting set.
	lastingRedial = 5 * time.Minute
	// steady is how long a connection must last for the backoff to be reset.
	steady = 5 * time.Second
)

// ErrHeld is wrapped by the error of [Up] if another process holds the link and keeps it.
var ErrHeld = errors.New("is already held")

// Up holds the connecting end of a link, and keeps it connected until ctx ends or the user stops it. It
// returns nil in both cases. It calls ready once senders can reach the holder.
//
// If background is false, Up takes the link over from a holder that runs in the background. Any other
// existing holder makes it fail with [ErrHeld].
func Up(ctx context.Context, o Options, background bool, ready func()) error {
	s, err := link.Load(o.Dir, o.Name)
	if err != nil {
		return err
	}
	if !s.Connects() {
		return fmt.Errorf("the link %s is opened by the other machine; run link up there", o.Name)
	}
	if err := o.Ledger.Ready(); err != nil {
		return err
	}
	lock, err := lockLink(o.Dir, o.Name, func() error {
		question := request{Op: opYield, ID: s.ID}
		if background {
			question.Op = opStatus
		}
		if r, err := ask(o.Dir, o.Name, question, 0); err == nil && (background || !r.Status.Background) {
			return fmt.Errorf("the link %s %w by pid %d; to stop that, run: %s", o.Name, ErrHeld, r.Status.PID, o.Dir.Command("link", "down", o.Name))
		}
		return nil
	})
	if err != nil {
		return err
	}
	h, release, err := hold(ctx, o, s, lock, background)
	if err != nil {
		return err
	}
	defer release()
	ready()
	h.keepConnected()
	return h.fault()
}

// fault returns the error that stopped h, or nil if h was asked to stop.
func (h *holder) fault() error {
	if err := context.Cause(h.life); !errors.Is(err, errStopped) && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (h *holder) keepConnected() {
	pauses := retry.Backoff{First: firstRedial, Last: lastRedial}
	for direct := false; h.life.Err() == nil; {
		lasted, err := h.connect(direct)
		h.down(err, lasted == 0)
		direct = errors.Is(err, link.ErrSilent) // ssh may have used a master connection that is dead.
		if lasted > steady {
			pauses.Reset()
		}
		pause := pauses.Next()
		if fault, ok := errors.AsType[*link.Fault](err); ok && fault.Lasting {
			pause = lastingRedial
		}
		select {
		case <-time.After(pause):
		case <-h.dialNow:
			pauses.Reset()
		case <-h.life.Done():
		}
	}
}

// connect makes one connection and blocks until it ends. It returns how long the connection lasted, which is
// 0 if none was made, and why it ended.
func (h *holder) connect(direct bool) (time.Duration, error) {
	s, err := link.Load(h.Dir, h.Name)
	if err != nil {
		return 0, err
	}
	h.connecting(s)
	env := environ()
	h.mu.Lock()
	if h.agent != "" {
		env = append(env, "SSH_AUTH_SOCK="+h.agent)
	}
	h.mu.Unlock()
	s.Direct = direct
	session, wait, err := link.Connect(h.life, s, h.end(s), env)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = h.run(session, wait)
	return max(time.Since(began), 1), err
}

// Serve holds the accepting end of a link for as long as stream lasts. The link is saved once the far end has
// sent its greeting. If allow is not empty, the far end can reach only those names. Serve returns nil if the
// link was opened and later ended.
func Serve(ctx context.Context, o Options, allow []string, stream io.ReadWriteCloser) error {
	s := link.Settings{Name: o.Name, Allow: allow}
	if err := s.Check(o.Dir); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var h *holder
	release := func() {}
	defer func() { release() }()
	session, err := link.Accept(ctx, stream, o.end(s), func(id string) error {
		s.ID = id
		lock, err := admit(o, s)
		if err != nil {
			return err
		}
		held, done, err := hold(ctx, o, s, lock, false)
		if err == nil {
			h, release = held, done
			context.AfterFunc(h.life, cancel)
		}
		return err
	})
	if err != nil {
		return err
	}
	h.down(h.run(session, session.Wait), false)
	return h.fault()
}

// admit locks and saves a link that the far end opens. The process that served the link's previous connection
// may not yet have noticed that the connection is dead, so admit asks that process to stop.
func admit(o Options, s link.Settings) (*durable.Lock, error) {
	const maxID, goodbye = 64, 2 * time.Second
	saved, _ := link.Load(o.Dir, o.Name) // A new link has no saved settings.
	switch {
	case len(s.ID) > maxID:
		return nil, errors.New("the link's id is too long")
	case saved.Connects():
		return nil, fmt.Errorf("that machine already opens a link called %s; one link carries both directions, so use that one, or give another --peer", o.Name)
	}
	if err := cmp.Or(o.Ledger.Ready(), durable.MkdirAll(o.Dir.Link(o.Name))); err != nil {
		return nil, err
	}
	began := time.Now()
	lock, err := lockLink(o.Dir, o.Name, func() error {
		_, _ = ask(o.Dir, o.Name, request{Op: opYield, ID: s.ID}, 0) // The lock shows whether the holder stopped.
		if saved, _ = link.Load(o.Dir, o.Name); saved.ID != s.ID && time.Since(began) > goodbye {
			return fmt.Errorf("another link is connected there as %s; give this one another --peer", o.Name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if saved, err = link.Load(o.Dir, o.Name); err != nil || saved.ID != s.ID || !slices.Equal(saved.Allow, s.Allow) {
		if err := s.Save(o.Dir); err != nil {
			lock.Unlock()
			return nil, err
		}
	}
	return lock, nil
}
