package courier

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// Options say which link to hold.
type Options struct {
	Dir    registry.Dir
	Name   string
	Ledger *ledger.Ledger
	// Down stores what arrives for a name that is down.
	Down transport.Accept
	Log  hclog.Logger
}

// end returns this machine, as the link s may use it.
func (o Options) end(s link.Settings) link.End {
	store := func(a transport.Arrival) (duplicate bool, err error) {
		if duplicate, err = o.Down(a); err == nil && o.Ledger.Concerns(a.Record) {
			go func() { o.logStale(o.Ledger.Sync(a.Record.To)) }() // The ack does not wait for it.
		}
		return duplicate, err
	}
	return link.EndIn(o.Dir, s, store, func(h *handoff.Handoff) (task.Task, error) {
		return o.Ledger.Get(task.Key{ID: h.ReplyTo, From: handoff.Address{Name: h.To}})
	})
}

// logStale logs an error from updating the tasks. The next update tries again.
func (o Options) logStale(err error) {
	if err != nil {
		o.Log.Debug("could not bring the tasks up to date", "error", inert.Line(err.Error()))
	}
}

// lookEvery is how often a holder checks that its link still exists. It then also looks for
// mail whose sender died before it could wake us, and for tasks that have ended unnoticed.
const lookEvery = 5 * time.Second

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

	mu      sync.Mutex
	id      string // that of the link's settings
	status  Status
	session *link.Session
	// failedAt is when the last attempt to connect failed, or zero if it did not.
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
	h.outbox = outbox.Start(outbox.Options{
		Ledger: o.Ledger, Queue: ledger.LinkQueue(o.Name), Peer: s.ID, Transport: h.transport, LongestPause: 30 * time.Second, Log: o.Log,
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
		h.logStale(h.Ledger.SyncLink(h.Name))
		h.outbox.Look()
	}
}

// clearStaged removes the half-written files of processes that were killed.
func (h *holder) clearStaged() {
	entries, _ := os.ReadDir(h.Dir.Link(h.Name))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), durable.StagedPrefix) && time.Since(info.ModTime()) > time.Hour {
			os.Remove(h.Dir.Link(h.Name, entry.Name()))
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
		h.id, h.status = s.ID, statusOf(s)
		h.status.State, h.status.Error, h.status.PID, h.status.Background = StateConnecting, before.Error, os.Getpid(), before.Background
	})
}

// run carries the link over session, and returns the error of wait once that has ended.
func (h *holder) run(session *link.Session, wait func() error) error {
	h.Log.Info("the link is up", "link", h.Name)
	h.change(func() { h.session, h.failedAt, h.status.State, h.status.Error = session, time.Time{}, StateUp, "" })
	h.logStale(h.Ledger.Unpark(h.outbox.Queue))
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
		if failed {
			h.failedAt = time.Now()
		}
	})
}

// wake has a link that is down connect now. An attempt that is under way may have
// begun before the user mended its fault, so another follows if it fails.
func (h *holder) wake(agent string) {
	h.change(func() {
		if agent != "" && h.status.Background {
			h.agent = agent
		}
		if h.status.Error != "" && h.status.Connects() {
			h.status.State = StateConnecting
			retry.Nudge(h.dialNow)
		}
	})
}

// current returns the link's status, its session if it is up, and a channel that
// is closed when either changes.
func (h *holder) current() (Status, *link.Session, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.status, h.session, h.changed
}

// settled waits for up to limit while the link is connecting.
func (h *holder) settled(limit time.Duration) (Status, *link.Session) {
	ctx, cancel := context.WithTimeout(h.life, limit)
	defer cancel()
	for {
		status, session, changed := h.current()
		if status.State != StateConnecting || ctx.Err() != nil {
			return status, session
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// transport returns the outbox's way to the far end. It waits for a connection that is
// being made, but only briefly if the last one failed.
func (h *holder) transport(mail *ledger.Mail) (transport.Transport, error) {
	const shortWait = 2 * time.Second
	limit := FirstAttempt(0)
	h.mu.Lock()
	if !h.failedAt.IsZero() {
		limit = shortWait
	}
	h.mu.Unlock()
	status, session := h.settled(limit)
	if session == nil {
		return nil, errDown(h.Name, status.err())
	}
	return &link.Transport{Session: session, Sender: mail.Label, IfRunning: mail.IfRunning, TheirTask: mail.Task.From == mail.Recipient()}, nil
}
