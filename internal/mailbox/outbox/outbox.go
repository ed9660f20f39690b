// Package outbox keeps Handoffs that could not be delivered yet, on disk, and
// sends them when their targets are back: in order for each target, and under
// their first ids.
package outbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	maxItems = 10_000
	maxBytes = 1 << 30
	// endedLifetime is how long status and trace remember an Item.
	endedLifetime = 7 * 24 * time.Hour
)

var errFull = &handoff.Refusal{Reason: fmt.Sprintf("the outbox is full: its limits are %d Handoffs and %d bytes", maxItems, maxBytes), Temporary: true}

// Options say how an Outbox sends.
type Options struct {
	Folder Folder
	Routes transport.Router
	// Holding reports whether the daemon has its name. Without it, what is
	// sent would arrive unverified.
	Holding func() bool
	// Carrier, for a link's outbox, takes the place of Routes and Holding.
	Carrier func(*Item) (transport.Transport, error)
	// LastPause, if set, is the longest pause between attempts.
	LastPause time.Duration
	// Withdrawn, if set, reports whether an Item is no longer to be sent.
	Withdrawn func(*Item) bool
	// Ended, if set, hears of each Item once its final state is on the disk.
	Ended  func(*Item)
	Logger hclog.Logger
	FS     durable.FS
}

// An Outbox is the one process's handle on a [Folder].
type Outbox struct {
	Options
	closing chan struct{}   // closed to make the senders finish what they can
	abort   context.Context // ended to cut them off
	cancel  context.CancelFunc
	senders sync.WaitGroup

	putting sync.Mutex // makes checking for an id and storing it one step

	mu       sync.Mutex
	queues   map[lane]*queue
	items    int
	bytes    int64
	prunedAt time.Time
}

// A lane is what keeps its order: the mail for one target, or else its cancels,
// which must not wait for a large document.
type lane struct {
	to      handoff.Address
	cancels bool
}

// A queue is the waiting Items of one lane, oldest first.
type queue struct {
	items []queued
	nudge chan struct{} // cuts a pause short
	// trying is the id of the latest attempt, and interrupt ends that.
	trying    string
	interrupt context.CancelFunc
}

func (q *queue) wake() {
	select {
	case q.nudge <- struct{}{}:
	default:
	}
}

// A queued is what memory holds of a waiting Item.
type queued struct {
	id    string
	until time.Time
	size  int64
	// first takes the result of the first attempt, if anybody waits for that.
	first chan result
	// expired is set on the copy that [Outbox.next] returns.
	expired bool
	// ending says that this result is to be that the Item has ended.
	ending bool
}

type result struct {
	receipt transport.Receipt
	err     error
	// obstacle is what keeps the Item waiting, if that holds for those behind it too.
	obstacle string
}

// Open resumes sending whatever waits in the folder.
func Open(options Options) *Outbox {
	o := &Outbox{Options: options, closing: make(chan struct{}), queues: map[lane]*queue{}}
	o.abort, o.cancel = context.WithCancel(context.Background())
	items, err := o.Folder.list()
	if err != nil {
		o.Logger.Error("could not read all of the outbox", "error", err)
	}
	for _, item := range items {
		path := o.Folder.file(item.Handoff.ID)
		if o.Folder.ended().has(item.Handoff.ID) {
			os.Remove(path)
		} else if info, err := os.Stat(path); err == nil {
			o.enqueue(&item, info.Size(), nil)
		}
	}
	return o
}

// Put returns once item is on the disk. An id that the outbox knows is stored
// only once. A full outbox gives a [*handoff.Refusal].
func (o *Outbox) Put(item Item) error { return o.put(item, nil) }

// Send is like Put, but then waits for the first attempt at item, or at one that
// is ahead of it. If item is still waiting then, or when ctx ends, the outcome
// is "queued".
func (o *Outbox) Send(ctx context.Context, item Item) (transport.Receipt, error) {
	first := make(chan result, 1)
	if err := o.put(item, first); err != nil {
		return transport.Receipt{}, err
	}
	select {
	case r := <-first:
		if r.err != nil { // the sender hears of it, so it is not mail that was lost
			os.Remove(o.Folder.ended().file(item.Handoff.ID))
		}
		return r.receipt, r.err
	case <-ctx.Done():
		return stillQueued(&item, "it has not been acked yet"), nil
	}
}

func stillQueued(item *Item, why string) transport.Receipt {
	keeper := strconv.Quote(item.Handoff.From)
	if item.Link != "" {
		keeper = "the link"
	}
	note := fmt.Sprintf("%s; %s keeps it in its outbox for %v", why, keeper, max(0, time.Until(item.Until)).Round(time.Second))
	return transport.Receipt{Outcome: handoff.Queued, Notes: []string{note}}
}

func (o *Outbox) put(item Item, first chan result) error {
	o.putting.Lock()
	defer o.putting.Unlock()
	id := item.Handoff.ID
	if o.Folder.has(id) || o.Folder.ended().has(id) {
		return nil
	}
	o.mu.Lock()
	full := o.items >= maxItems || o.bytes+int64(len(item.Handoff.Document)) > maxBytes
	o.mu.Unlock()
	if full {
		return errFull
	}
	item.V, item.State, item.QueuedAt = 1, Waiting, time.Now()
	size, err := o.write(o.Folder, &item)
	if err != nil {
		os.Remove(o.Folder.file(id)) // it may be in place, and not synced
		return err
	}
	o.enqueue(&item, size, first)
	return nil
}

func (o *Outbox) write(folder Folder, item *Item) (int64, error) {
	data, err := wire.Encode(item)
	if err != nil {
		return 0, err
	}
	if err := o.FS.MkdirAll(string(folder)); err != nil {
		return 0, err
	}
	return int64(len(data)), o.FS.WriteFile(folder.file(item.Handoff.ID), data, 0o600)
}

func (o *Outbox) enqueue(item *Item, size int64, first chan result) {
	o.mu.Lock()
	defer o.mu.Unlock()
	to, behind := o.laneFor(item)
	q, running := o.queues[to]
	if !running {
		q = &queue{nudge: make(chan struct{}, 1)}
		o.queues[to] = q
	}
	q.items = slices.Insert(q.items, behind, queued{id: item.Handoff.ID, until: item.Until, size: size, first: first})
	if item.Cancels && q.trying == item.Handoff.ReplyTo && q.interrupt != nil {
		q.interrupt()
	}
	if running && (first != nil || item.Cancels) {
		q.wake()
	}
	o.items, o.bytes = o.items+1, o.bytes+size
	select {
	case <-o.closing: // it waits on disk for the next start
	default:
		if !running {
			o.senders.Go(func() { o.send(to, q) })
		}
	}
}

// laneFor returns the lane of item, and how many Items are ahead of it there. A
// cancel whose task is still here follows that task. The caller holds o.mu.
func (o *Outbox) laneFor(item *Item) (to lane, ahead int) {
	to = lane{to: item.To()}
	if q := o.queues[to]; item.Cancels && q != nil && q.index(item.Handoff.ReplyTo) >= 0 {
		return to, q.index(item.Handoff.ReplyTo) + 1
	}
	if to.cancels = item.Cancels; o.queues[to] != nil {
		ahead = len(o.queues[to].items)
	}
	return to, ahead
}

// Close gives each target one last chance, until ctx ends.
func (o *Outbox) Close(ctx context.Context) {
	o.mu.Lock()
	close(o.closing)
	o.mu.Unlock()
	defer o.cancel()
	defer context.AfterFunc(ctx, o.cancel)()
	o.senders.Wait()
}

// prune forgets old Items, at most once an hour.
func (o *Outbox) prune() {
	o.mu.Lock()
	due := time.Since(o.prunedAt) > time.Hour
	if due {
		o.prunedAt = time.Now()
	}
	o.mu.Unlock()
	if !due {
		return
	}
	entries, _ := os.ReadDir(string(o.Folder.ended()))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > endedLifetime {
			os.Remove(filepath.Join(string(o.Folder.ended()), entry.Name()))
		}
	}
}
