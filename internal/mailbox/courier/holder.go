package courier

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// Options say which link to hold, and tie it to the names and tasks of its directory.
type Options struct {
	Dir  registry.Dir
	Name string
	// Down stores what arrives for a name that is down.
	Down transport.Accept
	// Answers is that of [link.End], for the end that opens the link.
	Answers func(h *handoff.Handoff, vouched bool) bool
	// Withdrawn and Ended are those of [outbox.Options].
	Withdrawn func(*outbox.Item) bool
	Ended     func(*outbox.Item)
	Log       hclog.Logger
}

const (
	// lookEvery is how often a holder looks for mail whose sender died before it
	// could say so, and checks that its link still exists.
	lookEvery = 5 * time.Second
	// lastPause is the longest pause between attempts at a refused Handoff.
	lastPause = 30 * time.Second
)

// errStopped is the cause with which the user ends a holder.
var errStopped = errors.New("the link was stopped")

// A holder is the one process that has its end of a link.
type holder struct {
	Options
	life   context.Context
	stop   context.CancelCauseFunc
	outbox *outbox.Outbox
	// dialNow cuts the pause before the next connection short.
	dialNow chan struct{}
	tasks   sync.WaitGroup

	mu       sync.Mutex
	settings link.Settings
	status   Status
	session  *link.Session
	// failing says that the last attempt to connect failed.
	failing  bool
	failedAt time.Time
	agent    string
	changed  chan struct{} // closed and replaced at each change of status
}

// hold starts a holder with the link's lock, which release gives up. Its state is connecting.
func hold(ctx context.Context, o Options, s link.Settings, lock *durable.Lock, background bool) (h *holder, release func(), err error) {
	socket := o.Dir.LinkSocket(o.Name)
	os.Remove(socket)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		lock.Unlock()
		return nil, nil, err
	}
	listener.SetUnlinkOnClose(false)
	_ = os.Chmod(socket, 0o600) // Its folder is private anyway. The change tells watchers that it listens.
	h = &holder{Options: o, dialNow: make(chan struct{}, 1), changed: make(chan struct{})}
	h.life, h.stop = context.WithCancelCause(ctx)
	h.status.Background = background
	h.connecting(s)
	h.outbox = outbox.Open(outbox.Options{
		Folder: outbox.OfLink(o.Dir, o.Name), Carrier: h.carrier, LastPause: lastPause,
		Withdrawn: o.Withdrawn, Ended: o.Ended, Logger: o.Log,
	})
	h.tasks.Go(func() { h.serve(listener) })
	h.tasks.Go(func() { h.look(lock) })
	return h, func() {
		h.stop(context.Canceled)
		if listener.Close(); lock.Intact() {
			os.Remove(socket)
		}
		h.outbox.Close(h.life)
		h.tasks.Wait()
		lock.Unlock()
	}, nil
}

func (h *holder) look(lock *durable.Lock) {
	h.clearStaged()
	for ticks := time.Tick(lookEvery); ; {
		select {
		case <-h.life.Done():
			return
		case <-ticks:
		}
		if _, err := os.Lstat(h.Dir.LinkSocket(h.Name)); errors.Is(err, os.ErrNotExist) || !lock.Intact() {
			h.stop(errors.New("the link's files were deleted"))
			return
		}
		h.outbox.PickUp()
	}
}

// clearStaged removes the half-written files of processes that were killed.
func (h *holder) clearStaged() {
	for _, folder := range []string{h.Dir.Link(h.Name), string(h.outbox.Folder)} {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			staged, _ := filepath.Match(durable.StagedPrefix+"*", entry.Name())
			if info, err := entry.Info(); staged && err == nil && time.Since(info.ModTime()) > time.Hour {
				os.Remove(filepath.Join(folder, entry.Name()))
			}
		}
	}
}

// change runs update under h.mu, and tells whoever waits.
func (h *holder) change(update func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	update()
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *holder) connecting(s link.Settings) {
	h.change(func() {
		before := h.status
		h.settings, h.status = s, statusOf(s)
		h.status.State, h.status.Error, h.status.PID, h.status.Background = StateConnecting, before.Error, os.Getpid(), before.Background
	})
}

// run carries the link over session, and returns the error of wait once that has ended.
func (h *holder) run(session *link.Session, wait func() error) error {
	h.Log.Info("the link is up", "link", h.Name)
	h.change(func() { h.session, h.failing, h.status.State, h.status.Error = session, false, StateUp, "" })
	h.outbox.Retry()
	h.tasks.Go(func() { _, _ = h.farNames() }) // Only list would miss them.
	return wait()
}

// down notes why there is no session. failed says that none could be opened.
func (h *holder) down(cause error, failed bool) {
	h.change(func() {
		if h.status.Error != cause.Error() && h.life.Err() == nil {
			h.Log.Warn("the link is down", "link", h.Name, "error", inert.Line(cause.Error()))
		}
		h.session, h.status.State, h.status.Error = nil, StateDown, cause.Error()
		h.failing, h.failedAt = failed, time.Now()
	})
}

// wake has a link that is down connect now. An attempt that is under way may have
// begun before the user mended its fault, so another follows if it fails.
func (h *holder) wake(agent string) {
	h.change(func() {
		if agent != "" && h.status.Background {
			h.agent = agent
		}
		if h.status.Error != "" && h.settings.Connects() {
			h.status.State = StateConnecting
			select {
			case h.dialNow <- struct{}{}:
			default:
			}
		}
	})
}

// settled waits for up to limit while the link is connecting.
func (h *holder) settled(limit time.Duration) (Status, *link.Session) {
	ctx, cancel := context.WithTimeout(h.life, limit)
	defer cancel()
	for {
		h.mu.Lock()
		status, session, changed := h.status, h.session, h.changed
		h.mu.Unlock()
		if status.State != StateConnecting || ctx.Err() != nil {
			return status, session
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// carrier is the outbox's way to the far end. It waits for a connection that is
// being made, but hardly if the last one could not be.
func (h *holder) carrier(item *outbox.Item) (transport.Transport, error) {
	const shortWait = 2 * time.Second
	limit := firstAttempt(0)
	h.mu.Lock()
	if h.failing {
		limit = shortWait
	}
	h.mu.Unlock()
	status, session := h.settled(limit)
	if session == nil && status.Error == "" {
		status.Error = "it is still connecting"
	}
	if session == nil {
		return nil, errDown(h.Name, errors.New(status.Error))
	}
	t := &link.Transport{Session: session, IfRunning: item.IfRunning}
	if item.Sender != nil {
		t.Sender = *item.Sender
	}
	return t, nil
}
