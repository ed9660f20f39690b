package mcp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

type takeArgs struct {
	Wait     int    `json:"wait_seconds,omitempty" jsonschema:"wait up to 50 seconds for one to arrive"`
	From     string `json:"from,omitempty" jsonschema:"only from this verified sender"`
	Verified bool   `json:"verified,omitempty" jsonschema:"only from verified senders"`
	Seen     int64  `json:"seen,omitempty" jsonschema:"a seq that a result asked you to confirm"`
}

func (c call) take(ctx context.Context, in takeArgs) (string, error) {
	if err := c.confirm(in.Seen); err != nil {
		return "", err
	}
	q, until := store.Query{Max: 1, From: in.From, Verified: in.Verified}, time.Now().Add(waitFor(in.Wait))
	text, err := c.takeOne(ctx, until, false, func(_ context.Context, deliver deliverer) error {
		if in.Wait > 0 && c.mailbox.Paused() { // Otherwise, pausing would not stop an agent that waits in a loop.
			return nil
		}
		_, err := c.mailbox.Take(q, deliver)
		return err
	})
	if text == "" && err == nil && in.Wait > 0 {
		text, err = c.takeOne(ctx, until, true, func(ctx context.Context, deliver deliverer) error {
			_, err := c.mailbox.TakeWait(ctx, q, deliver)
			return err
		})
	}
	if text == "" && in.Wait > 0 && c.mailbox.Paused() {
		return "Nothing to take: your user has paused your messages. Stop waiting, and end your turn.\n", err
	}
	if text == "" {
		return "Nothing to take.\n", err
	}
	return text + "More may be pending: call take until there is nothing.\n", nil
}

// confirm marks as taken a Handoff that an earlier wait returned but left pending. By passing its seq, the agent
// shows that it saw the Handoff. Any other seq is ignored.
func (c call) confirm(seq int64) error {
	if _, shown := c.agent.unconfirmed.LoadAndDelete(seq); !shown || seq == 0 {
		return nil
	}
	q := store.Query{Max: 1, Match: func(r *store.Record) bool { return r.Seq == seq }}
	_, err := c.mailbox.Take(q, func(*store.Entry) error { return nil })
	return err
}

// A deliverer puts a Handoff into the call's result. The Handoff is marked as taken if the deliverer returns nil.
type deliverer func(*store.Entry) error

// replies adapts d for use in a wait for tasks, where a task can end without a Handoff to show.
func (d deliverer) replies() func(task.Task, *store.Entry) error {
	return func(_ task.Task, e *store.Entry) error {
		if e == nil {
			return nil
		}
		return d(e)
	}
}

// A source hands at most one Handoff to deliver.
type source func(ctx context.Context, deliver deliverer) error

// errUnconfirmed leaves a Handoff pending although it went into a result.
var errUnconfirmed = errors.New("the result may not arrive")

// takeOne returns the text of one Handoff, or "" if none arrived before until. waits is true if the Handoff has
// not arrived yet, so the call has to wait for it.
//
// The Handoff is marked as taken later, after the text has been written to the host. But a host may stop listening
// during a wait, and some hosts never cancel the call. Unless that can be ruled out, the Handoff stays pending
// until the agent replies to it, confirms it or takes it again.
func (c call) takeOne(request context.Context, until time.Time, waits bool, from source) (string, error) {
	c.marking.Lock()
	unmarked := c.unmarked
	c.unmarked = nil
	c.marking.Unlock()
	if unmarked != nil { // Report the error, or the agent would get the same Handoff for ever.
		return "", unmarked
	}
	texts, ended := make(chan string), make(chan error, 1)
	var pending string
	go func() {
		ctx, cancel := context.WithDeadline(request, until)
		defer cancel()
		defer context.AfterFunc(c.life, cancel)()
		delivering := false
		var deliverErr error
		err := from(ctx, func(e *store.Entry) error {
			if waits && c.mayBeAbandoned() {
				pending = c.leavePending(e)
				return errUnconfirmed
			}
			c.marking.Lock()
			delivering, deliverErr = true, c.deliver(request, e, texts)
			return deliverErr
		})
		if delivering {
			if deliverErr == nil {
				c.unmarked = err
			}
			c.marking.Unlock()
		}
		ended <- err
	}()
	select {
	case text := <-texts:
		return text, nil
	case err := <-ended:
		if pending != "" || errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
		return pending, err
	}
}

// mayBeAbandoned reports whether the host may have abandoned c without cancelling it. Some hosts are known to do
// that, and on any host a later call by the same agent suggests it.
func (c call) mayBeAbandoned() bool {
	return c.Seat.Host.DropsCalls || c.agent.calls.Load() != c.number
}

func (c call) leavePending(e *store.Entry) string {
	c.agent.unconfirmed.Store(e.Seq, true)
	return c.page(e, 0, newFence()) +
		fmt.Sprintf("It stays pending, in case this result is lost. To confirm it, reply to it, or call take with seen %d.\n", e.Seq)
}

// deliver sends e's text on texts, to become the result of the request. It blocks until that result has been
// written to the host, and then returns nil. If the request or the server ends first, it returns
// [context.Canceled].
func (c call) deliver(request context.Context, e *store.Entry, texts chan<- string) error {
	r := &result{fence: newFence(), written: make(chan struct{}), wanted: func() bool {
		return request.Err() == nil && c.life.Err() == nil && c.Seat.HostLives()
	}}
	if !r.wanted() {
		return context.Canceled
	}
	text := c.page(e, 0, r.fence)
	if _, shown := c.agent.unconfirmed.LoadAndDelete(e.Seq); shown {
		text += "An earlier wait returned this too. If you saw it then, do not act on it twice.\n"
	}
	c.out.awaited.Store(r)
	texts <- text
	select {
	case <-r.written:
		return nil
	case <-request.Done():
	case <-c.life.Done():
	}
	// The SDK also ends the request's context after it has written the result, so check whether the write
	// happened.
	if unwritten := c.out.awaited.CompareAndSwap(r, nil); unwritten {
		return context.Canceled
	}
	return nil
}
