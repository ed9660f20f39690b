package dispatch

import (
	"context"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// drainPause is how often the code that waits on a drain polls.
const drainPause = 100 * time.Millisecond

// Drain stops the handlers from beginning attempts until the given time. It never shortens an earlier drain. After
// Drain returns, Status lists every attempt that is still running.
func (d *Dispatcher) Drain(until time.Time) {
	d.beginning.Lock()
	was := d.Draining()
	if last := d.drainsUntil.Load(); last == nil || last.Before(until) {
		d.drainsUntil.Store(&until)
	}
	d.beginning.Unlock()
	if was {
		return
	}
	d.changed()
	go func() {
		for d.Draining() && retry.Sleep(d.abort, drainPause) {
			continue
		}
		if d.abort.Err() == nil {
			d.changed()
		}
	}()
}

// Draining reports whether a drain is in effect, so that no attempt may begin.
func (d *Dispatcher) Draining() bool {
	until := d.drainsUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// AwaitIdle returns when no attempt is in flight, or ctx ends.
func (d *Dispatcher) AwaitIdle(ctx context.Context) {
	for _, w := range d.all() {
		for len(w.lane.attempts()) > 0 && retry.Sleep(ctx, drainPause) {
			continue
		}
	}
}
