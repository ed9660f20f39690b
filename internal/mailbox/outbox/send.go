package outbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

const (
	firstPause = 50 * time.Millisecond
	lastPause  = 2 * time.Second
)

var errWithdrawn = errors.New("the task was withdrawn")

// send works through one target's queue, and returns when that is empty.
func (o *Outbox) send(to lane, q *queue) {
	pause, lastChance := firstPause, false
	for o.abort.Err() == nil {
		ctx, interrupt := context.WithCancel(o.abort)
		next, ok := o.next(to, q, interrupt)
		if !ok {
			interrupt()
			return
		}
		r, ended, err := o.advance(ctx, next)
		if interrupt(); err != nil {
			o.Logger.Error("could not update the outbox", "id", inert.Line(next.id), "error", err)
		}
		if o.report(q, next, r, ended); ended {
			pause = firstPause
			continue
		}
		if lastChance {
			return
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, cmp.Or(o.LastPause, lastPause))
		case <-q.nudge:
		case <-o.closing:
			lastChance = true
		}
	}
}

// next returns an Item that has expired, else the oldest. The oldest does not expire
// while its sender waits for the first attempt, however short the time for keeping it.
func (o *Outbox) next(to lane, q *queue, interrupt context.CancelFunc) (queued, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(q.items) == 0 {
		delete(o.queues, to)
		return queued{}, false
	}
	now := time.Now()
	at := slices.IndexFunc(q.items, func(i queued) bool { return now.After(i.until) })
	next := q.items[max(0, at)]
	next.expired = at > 0 || at == 0 && next.first == nil
	q.trying, q.interrupt = next.id, interrupt
	return next, true
}

// report passes on the result of an attempt. An Item that has ended leaves the
// queue; one that has not holds up all the others, whose senders are told.
func (o *Outbox) report(q *queue, tried queued, r result, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, item := range q.items {
		if item.first == nil || ended && item.id != tried.id {
			continue
		}
		if q.items[i].first = nil; item.id == tried.id {
			item.first <- r
		} else {
			item.first <- result{receipt: transport.Receipt{Outcome: handoff.Queued, Notes: []string{r.obstacle + "it waits in the outbox behind " + tried.id}}}
		}
	}
	if ended {
		q.items = slices.DeleteFunc(q.items, func(i queued) bool { return i.id == tried.id })
		o.items, o.bytes = o.items-1, o.bytes-tried.size
	}
}

// advance makes one attempt at an Item, and stores what came of it.
func (o *Outbox) advance(ctx context.Context, next queued) (r result, ended bool, err error) {
	item, err := readItem(o.Folder.file(next.id))
	if err != nil { // the file stays, for status to report, but must not block the rest
		r.receipt.Outcome = handoff.Queued
		return r, errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) || time.Now().After(next.until), err
	}
	stored := *item
	r, err = o.attempt(ctx, item, next.expired, func() error {
		stored = *item
		_, err := o.write(o.Folder, item)
		return err
	})
	if item.State != Waiting {
		err = o.end(item)
		return r, err == nil, err
	}
	if err == nil && *item != stored {
		_, err = o.write(o.Folder, item)
	}
	return result{receipt: stillQueued(item, cmp.Or(item.LastError, "it cannot be sent yet")), obstacle: r.obstacle}, false, err
}

// attempt updates item with the result of sending it. It calls save before a
// step that a crash must not hide.
func (o *Outbox) attempt(ctx context.Context, item *Item, expired bool, save func() error) (r result, err error) {
	if expired {
		item.State = Expired
		return result{err: &transport.Error{Sent: item.Doubt, Err: errors.New("the time for keeping it ran out")}}, nil
	}
	// Over a link, the cancel that follows deals with a task that may have arrived.
	if o.Withdrawn != nil && o.Withdrawn(item) && (!item.Doubt || item.Link != "") {
		item.State = Withdrawn
		return result{err: &transport.Error{Err: errWithdrawn}}, nil
	}
	t, peer, err := o.route(item)
	if err != nil {
		if item.LastError = err.Error(); permanent(err) {
			item.State = Refused
		}
		return result{err: err, obstacle: obstacle(item)}, nil
	}
	doubted := item.Doubt
	if doubted && !peer.Dedupes {
		if !peer.Unannounced {
			item.State = Unknown
		}
		return result{receipt: transport.Receipt{Outcome: handoff.Unknown}}, nil
	}
	if !peer.Dedupes {
		item.Doubt = true
		if err := save(); err != nil {
			return r, err
		}
	}

	r.receipt, r.err = t.Send(ctx, &item.Handoff)
	mayHaveArrived := transport.OutcomeOf(r.err) == handoff.Unknown
	switch {
	case r.err == nil:
		item.State, item.Doubt, item.LastError = Delivered, false, strings.Join(r.receipt.Notes, "; ")
		if r.receipt.Outcome == handoff.Unknown {
			item.State = Unknown
		}
		return r, nil
	case permanent(r.err) || o.givesUp(item, r.err):
		item.State = Refused
	case mayHaveArrived && !peer.Dedupes:
		item.State = Unknown
	}
	item.Doubt, item.LastError = doubted || mayHaveArrived, r.err.Error()
	return r, nil
}

func obstacle(item *Item) string {
	if item.Link == "" {
		return ""
	}
	return item.LastError + "; "
}

func permanent(err error) bool {
	failed, ok := errors.AsType[*transport.Error](err)
	return ok && failed.Permanent
}

// route returns the transport for item, or why there is no point in trying now.
func (o *Outbox) route(item *Item) (t transport.Transport, peer transport.Peer, err error) {
	switch {
	case o.Carrier != nil:
		t, err = o.Carrier(item)
	case o.Holding():
		t, err = o.Routes(item.To().Route)
	default:
		err = errors.New("the daemon has lost its socket")
	}
	if err == nil {
		peer, err = t.Reach(item.Handoff.To)
	}
	return t, peer, err
}

// end files item as ended. One that did not arrive keeps its document.
func (o *Outbox) end(item *Item) error {
	item.EndedAt = time.Now()
	if item.State == Delivered || item.State == Withdrawn {
		item.Handoff.Document = ""
	} else {
		o.Logger.Warn("gave up on a Handoff in the outbox", "id", inert.Line(item.Handoff.ID),
			"to", inert.Line(item.Handoff.To), "state", item.State, "error", inert.Line(item.LastError))
	}
	if _, err := o.write(o.Folder.ended(), item); err != nil {
		return err
	}
	if o.prune(); o.Ended != nil {
		o.Ended(item)
	}
	return os.Remove(o.Folder.file(item.Handoff.ID))
}
