package outbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A link's outbox is filled by its senders themselves, since no process need be
// running for it. Whoever holds the link has the Outbox, and picks their Items up.

// OfLink returns a link's outbox.
func OfLink(dir registry.Dir, link string) Folder { return Folder(dir.Link(link, "outbox")) }

// For returns the outbox in which name's mail for a route waits.
func For(dir registry.Dir, name string, route handoff.Route) Folder {
	if dir.IsLink(string(route)) {
		return OfLink(dir, string(route))
	}
	return Of(dir, name)
}

// Add is like [Outbox.Put], for a process other than the one that sends.
func (f Folder) Add(item Item) error {
	id := item.Handoff.ID
	if f.has(id) || f.ended().has(id) {
		return nil
	}
	if count, size := f.Usage(); count >= maxItems || size+int64(len(item.Handoff.Document)) > maxBytes {
		return errFull
	}
	item.V, item.State, item.QueuedAt = 1, Waiting, time.Now()
	data, err := wire.Encode(item)
	if err == nil {
		err = durable.MkdirAll(string(f))
	}
	if err != nil {
		return err
	}
	if err = durable.WriteFile(f.file(id), data, 0o600); err != nil {
		os.Remove(f.file(id)) // It may be in place, and not synced.
	}
	return err
}

// Usage returns how many Items wait in f, and their size.
func (f Folder) Usage() (count int, size int64) {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == ".json" {
			count, size = count+1, size+info.Size()
		}
	}
	return count, size
}

// PickUp starts to send the Items that [Folder.Add] has stored.
func (o *Outbox) PickUp() { o.pickUp("", nil) }

// pickUp reports whether it found the Item id, whose first attempt then goes to first.
func (o *Outbox) pickUp(id string, first chan result) (found bool) {
	o.putting.Lock()
	defer o.putting.Unlock()
	// An Item's file is gone before it leaves its queue, so none is picked up twice.
	known := map[string]bool{}
	o.mu.Lock()
	for _, q := range o.queues {
		for i, item := range q.items {
			if known[o.Folder.file(item.id)] = true; item.id == id && item.first == nil {
				q.items[i].first, found = first, true
				q.wake()
			}
		}
	}
	o.mu.Unlock()
	items, _ := o.Folder.listExcept(known) // A damaged file stays, for link list to count.
	for _, item := range items {
		var waiter chan result
		if item.Handoff.ID == id {
			waiter, found = first, true
		}
		if info, err := os.Stat(o.Folder.file(item.Handoff.ID)); err == nil {
			o.enqueue(&item, info.Size(), waiter)
		}
	}
	return found
}

// Await is like [Outbox.Send], for an Item that [Folder.Add] has stored.
func (o *Outbox) Await(ctx context.Context, id string) (transport.Receipt, error) {
	// That is no failure, after which the ledger would forget the task.
	withdrawn := transport.Receipt{Outcome: handoff.Queued, Notes: []string{"the task was withdrawn on its way"}}
	first := make(chan result, 1)
	if o.pickUp(id, first) {
		r := result{receipt: transport.Receipt{Outcome: handoff.Queued, Notes: []string{"it has not been acked yet, and stays in the link's outbox until it is"}}}
		select {
		case r = <-first:
		case <-ctx.Done():
			if !o.stopWaiting(id) {
				r = <-first
			}
		}
		if errors.Is(r.err, errWithdrawn) {
			return withdrawn, nil
		} else if r.err != nil { // The sender hears of it, so it is not mail that was lost.
			os.Remove(o.Folder.ended().file(id))
		}
		return r.receipt, r.err
	}
	switch item, err := o.Folder.Find(id); {
	case item == nil:
		return transport.Receipt{}, &transport.Error{Sent: true, Err: cmp.Or(err, errors.New("it is no longer in the link's outbox"))}
	case item.State == Waiting:
		return stillQueued(item, "it has not been acked yet"), nil
	case item.State == Withdrawn:
		return withdrawn, nil
	case item.State != Delivered:
		return transport.Receipt{}, &transport.Error{Sent: item.Doubt, Err: errors.New(cmp.Or(item.LastError, "it is "+string(item.State)))}
	case item.LastError != "":
		return transport.Receipt{Outcome: handoff.Delivered, Notes: []string{item.LastError}}, nil
	}
	return transport.Receipt{Outcome: handoff.Delivered}, nil
}

// stopWaiting reports false if the sender of an Item is about to hear that it ended.
func (o *Outbox) stopWaiting(id string) (stopped bool) {
	o.withQueued(id, func(item *queued) {
		if stopped = item.first != nil && !item.ending; stopped {
			item.first = nil
		}
	})
	return stopped
}

// givesUp reports whether a refusal that may pass is still the end of item: its
// sender did not ask for it to be kept, and either hears of it or named nobody.
func (o *Outbox) givesUp(item *Item, err error) (ending bool) {
	failed, _ := errors.AsType[*transport.Error](err)
	if _, refused := errors.AsType[*handoff.Refusal](err); !refused || failed == nil || !item.Once || item.Doubt {
		return false
	}
	o.withQueued(item.Handoff.ID, func(item *queued) {
		ending = item.first != nil || failed.Absent
		item.ending = ending
	})
	return ending
}

func (o *Outbox) withQueued(id string, do func(*queued)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, q := range o.queues {
		if i := q.index(id); i >= 0 {
			do(&q.items[i])
		}
	}
}

func (q *queue) index(id string) int {
	return slices.IndexFunc(q.items, func(item queued) bool { return item.id == id })
}

// Retry cuts every pause short.
func (o *Outbox) Retry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, q := range o.queues {
		q.wake()
	}
}
