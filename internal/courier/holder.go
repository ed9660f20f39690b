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
	// Down stores incoming mail for a name that is not running.
	Down transport.Accept
	Log  hclog.Logger
}

// end returns the [link.End] through which the link s delivers to this machine.
func (o Options) end(s link.Settings) link.End {
	store := func(a transport.Arrival) (duplicate bool, err error) {
		if duplicate, err = o.Down(a); err == nil && o.Ledger.Concerns(a.Record) {
			go func() { o.logStale(o.Ledger.Sync(a.Record.To)) }() // The ack does not wait for the ledger.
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

// lookEvery is how often a holder checks that its link still exists. At the same time it looks for mail whose
// sender died before waking the holder, and for tasks that have ended unnoticed.
const lookEvery = 5 * time.Second

// errStopped is the cancellation cause of a holder that the user has stopped.
var errStopped = errors.New("the link was stopped")

// A holder is the state of the one process that runs this machine's end of a link.
type holder struct {
	Options
	life   context.Context
	stop   context.CancelCauseFunc
	outbox *outbox.Outbox
	// dialNow is signalled to skip the rest of the pause before the next attempt to connect.
	dialNow chan struct{}
	tasks   sync.WaitGroup

	mu      sync.Mutex
	id      string // the ID in the link's settings
	status  Status
	session *link.Session
	// failedAt is when the last attempt to connect failed, or zero if it did not.
	failedAt time.Time
	agent    string
	changed  chan struct{} // closed and replaced at each change of status
}

// hold starts a holder in StateConnecting, and takes ownership of the link's lock. release stops the holder
// and unlocks. If hold fails, it unlocks at once.
func hold(ctx context.Context, o Options, s link.Settings, lock *durable.Lock, background bool) (h *holder, release func(), err error) {
	socket := o.Dir.LinkSocket(o.Name)
	os.Remove(socket)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		lock.Unlock()
		return nil, nil, err
	}
	listener.SetUnlinkOnClose(false)
	_ = os.Chmod(socket, 0o600) // The folder is already private. The chmod tells watchers that we are listening.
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

// change runs update under h.mu, and then wakes the goroutines that wait on h.changed.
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

// run marks the link as up on session, and retries its held mail. It then calls wait, which blocks until the
// session ends, and returns wait's error.
func (h *holder) run(session *link.Session, wait func() error) error {
	h.Log.Info("the link is up", "link", h.Name)
	h.change(func() { h.session, h.failedAt, h.status.State, h.status.Error = session, time.Time{}, StateUp, "" })
	h.logStale(h.Ledger.Unpark(h.outbox.Queue))
	h.outbox.Retry()
	h.tasks.Go(func() { _, _ = h.farNames() }) // Caches the names for xfer list. A failure is harmless.
	return wait()
}

// down marks the link as down because of cause. failed is true if no session could be opened, and false if an
// open session ended.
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

// wake makes a link that is down try to connect at once. An attempt that is in progress may have begun before
// the user fixed the fault, so another attempt follows if that one fails. agent is the caller's
// SSH_AUTH_SOCK, which a holder in the background adopts.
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

// settled waits for up to limit while the link is connecting. It returns the link's status, and its session
// if it is up.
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

// transport returns the Transport with which the outbox sends mail to the far end. If the link is connecting,
// it waits for the result, but only briefly if the previous attempt failed.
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
