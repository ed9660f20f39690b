// Package outbox delivers the mail that the ledger holds for a name's daemon or for a link. It sends each
// recipient's mail in order, and retries until the mail expires.
//
// Read [Start] first, and then deliver.go, which makes one attempt. A sender waits for the result with [Await].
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
	// Transport returns the transport for a piece of mail, or an error that says why there is none right now.
	Transport func(*ledger.Mail) (transport.Transport, error)
	// LongestPause is the longest time between two attempts.
	LongestPause time.Duration
	Log          hclog.Logger
}

// An Outbox sends the mail of one queue. Only one process at a time may run an Outbox for a queue.
type Outbox struct {
	Options
	look    chan struct{}   // signalled to check the ledger for new mail
	closing chan struct{}   // closed to give each lane one last attempt
	abort   context.Context // cancelled to abort the attempts in flight
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu sync.Mutex
	// lanes has a channel for each lane that is being served. A value on the channel ends the
	// lane's pause between attempts.
	lanes map[ledger.Lane]chan struct{}
	// inFlight has the attempts that are under way, by the id of their mail.
	inFlight map[string]attempt
}

type attempt struct {
	interrupt context.CancelFunc
	ended     chan struct{}
}

// Start returns an Outbox that sends the queue's mail in the background, until [Outbox.Close] is called.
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

// Look makes o check the ledger for new mail. It does not block.
func (o *Outbox) Look() { retry.Nudge(o.look) }

// Retry is like [Outbox.Look], and also retries at once all mail that is pausing between attempts.
func (o *Outbox) Retry() {
	o.Look()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, nudge := range o.lanes {
		retry.Nudge(nudge)
	}
}

// Close stops o. It gives each recipient's mail one last attempt, and blocks until those attempts have finished. It
// aborts them if ctx ends. Close must be called only once.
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

var errNotYet = errors.New("the message still waits")

// repeat calls step until step reports that it is done. After an error it pauses, for longer each time.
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

// sendNext makes one attempt to deliver the oldest mail of a lane. done is true if the lane is empty.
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
	if errors.Is(err, ledger.ErrMailLost) || errors.Is(err, ledger.ErrCannotGo) { // Do not block the mail behind it.
		return false, o.Ledger.NoteAttempt(h, mail, o.Peer, ledger.Attempt{State: ledger.Refused, Error: err.Error()})
	} else if err != nil {
		return false, err
	}
	if h.Overtakes {
		o.interrupt(mail.ReplyTo)
	}
	return false, o.deliver(ctx, h, mail)
}

// claimNext returns the oldest mail of a lane, and marks it as in flight until end is called. If the lane is empty,
// claimNext forgets the lane and returns a nil end.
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

// interrupt aborts the transfer of a task that is being cancelled, and waits for that attempt to end. So the
// cancellation arrives after the task, but does not have to wait for a large document.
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
