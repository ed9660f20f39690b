package host

import (
	"context"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Whoever reads a task expires it, so that needs no daemon. But an idle agent reads
// nothing until it is woken, so a daemon also looks at each of its name's deadlines.

// An alarm rings at the earliest time that it has been given since it last rang.
type alarm struct {
	*time.Timer

	mu sync.Mutex
	at time.Time
}

func newAlarm() *alarm { return &alarm{Timer: time.NewTimer(0), at: time.Now()} }

// set ignores the zero time.
func (a *alarm) set(at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !at.IsZero() && (a.at.IsZero() || at.Before(a.at)) {
		a.at = at
		a.Reset(time.Until(at) + time.Millisecond)
	}
}

func (a *alarm) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
}

// keepDeadlines expires d's tasks when they are due, until ctx ends.
func (d *Daemon) keepDeadlines(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.deadline.C:
		}
		d.deadline.clear()
		next, err := d.mailbox.Expire()
		if err != nil {
			d.log.Warn("could not expire a task", "error", err)
		}
		d.deadline.set(next)
	}
}

// noteDeadline sets the alarm for a task that has been stored.
func (d *Daemon) noteDeadline(record *store.Record) {
	if !record.Deadline.IsZero() && ledger.IsTask(d.name, record) {
		d.deadline.set(record.Deadline.Time)
	}
}
