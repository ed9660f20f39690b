// Package outbox delivers the mail that the ledger holds for a name's daemon or for a
// link. It sends in order for each recipient, and tries again until the mail expires.
package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Options say which mail an Outbox sends, and how.
type Options struct {
	Ledger *ledger.Ledger
	Queue  ledger.Queue
	// Peer is the id of the machine at the other end of a link.
	Peer string
	// Transport returns the way to send mail, or why there is none right now.
	Transport func(*ledger.Mail) (transport.Transport, error)
	// LongestPause is the longest time between two attempts.
	LongestPause time.Duration
	Log          hclog.Logger
}

// An Outbox sends the mail of one queue. Only one process at a time may have it.
type Outbox struct {
	Options
	look    chan struct{}   // asks for a look at the ledger
	closing chan struct{}   // closed to give each lane one last attempt
	abort   context.Context // ended to cut the attempts off
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu sync.Mutex
	// lanes has a channel for each lane that is being served, which cuts its pause short.
	lanes map[ledger.Lane]chan struct{}
	// inFlight has the attempts that are under way, by the id of their mail.
	inFlight map[string]attempt
}

type attempt struct {
	interrupt context.CancelFunc
	ended     chan struct{}
}

// Start begins to send whatever waits in the queue.
func Start(options Options) *Outbox {
	o := &Outbox{
		Options: options, look: make(chan struct{}, 1), closing: make(chan struct{}),
		lanes: map[ledger.Lane]chan struct{}{}, inFlight: map[string]attempt{},
	}
	o.abort, o.cancel = context.WithCancel(context.Background())
	o.senders.Go(func() {
		o.repeat(o.look, func() (bool, error) {
			if err := o.startLanes(); err != nil {
				return false, err
			}
			select {
			case <-o.look:
			case <-o.closing:
				return true, o.startLanes()
			}
			return false, nil
		})
	})
	return o
}

// Look makes o check the ledger for new mail.
func (o *Outbox) Look() { retry.Nudge(o.look) }

// Retry is like [Outbox.Look], and also cuts every pause short.
func (o *Outbox) Retry() {
	o.Look()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, nudge := range o.lanes {
		retry.Nudge(nudge)
	}
}

// Close gives each recipient one last attempt, until ctx ends.
func (o *Outbox) Close(ctx context.Context) {
	close(o.closing)
	defer o.cancel()
	defer context.AfterFunc(ctx, o.cancel)()
	o.senders.Wait()
}

func (o *Outbox) startLanes() error {
	lanes, err := o.Ledger.Lanes(o.Queue)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, lane := range lanes {
		if o.lanes[lane] == nil {
			nudge := make(chan struct{}, 1)
			o.lanes[lane] = nudge
			o.senders.Go(func() { o.repeat(nudge, func() (bool, error) { return o.sendNext(lane) }) })
		}
	}
	return err
}

var errNotYet = errors.New("the mail still waits")

// repeat calls step until it is done. After an error it pauses, for longer each time.
func (o *Outbox) repeat(nudge <-chan struct{}, step func() (done bool, err error)) {
	pause, logged := retry.Backoff{First: 50 * time.Millisecond, Last: o.LongestPause}, ""
	for lastChance := false; o.abort.Err() == nil; {
		done, err := step()
		if done || (err != nil && lastChance) {
			return
		}
		if err == nil {
			pause.Reset()
			continue
		}
		if !errors.Is(err, errNotYet) && err.Error() != logged {
			logged = err.Error()
			o.Log.Error("could not read or update the outbox", "error", inert.Line(logged))
		}
		select {
		case <-time.After(pause.Next()):
		case <-nudge:
		case <-o.closing:
			lastChance = true
		}
	}
}

// sendNext makes one attempt at the oldest mail of a lane. It is done if there is none.
func (o *Outbox) sendNext(lane ledger.Lane) (done bool, err error) {
	ctx, interrupt := context.WithCancel(o.abort)
	defer interrupt()
	h, end, err := o.claimNext(lane, interrupt)
	if end == nil {
		return err == nil, err
	}
	defer end()
	mail, err := o.Ledger.Load(h.ID)
	if err == nil {
		err = o.Ledger.CompleteOnce(mail)
	}
	if errors.Is(err, ledger.ErrMailLost) || errors.Is(err, ledger.ErrCannotGo) { // It must not block the mail behind it.
		return false, o.Ledger.NoteAttempt(h, mail, o.Peer, ledger.Attempt{State: ledger.Refused, Error: err.Error()})
	} else if err != nil {
		return false, err
	}
	if h.Overtakes {
		o.interrupt(mail.ReplyTo)
	}
	return false, o.deliver(ctx, h, mail)
}

// claimNext notes that the oldest mail of a lane is in flight, until end is called. If
// the lane is empty, it returns no end, and forgets the lane.
func (o *Outbox) claimNext(lane ledger.Lane, interrupt context.CancelFunc) (h ledger.Held, end func(), err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if h, err = o.Ledger.NextInLane(lane, o.Peer); err != nil {
		return h, nil, err
	}
	if h.State == "" {
		delete(o.lanes, lane)
		return h, nil, nil
	}
	a := attempt{interrupt, make(chan struct{})}
	o.inFlight[h.ID] = a
	return h, func() {
		close(a.ended)
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.inFlight, h.ID)
	}, nil
}

// interrupt ends the transfer of a task that is being cancelled, so that the cancel
// follows the task and does not wait for a large document.
func (o *Outbox) interrupt(id string) {
	o.mu.Lock()
	a, sending := o.inFlight[id]
	o.mu.Unlock()
	if sending {
		a.interrupt()
		<-a.ended
		o.Retry()
	}
}
