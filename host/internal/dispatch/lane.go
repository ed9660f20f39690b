package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A lane holds the state of one handler that survives reloads. When the handler's settings change, a new worker
// takes over at once, and the old worker only finishes its attempts. Those attempts still count towards the
// concurrency limit, and the new worker leaves their Handoffs alone.
type lane struct {
	// latest is the newest worker, which is the only one that begins attempts.
	latest  atomic.Pointer[worker]
	threads threadQueues

	mu      sync.Mutex
	flights map[store.Pos]flight
	spent   ledger.Spending
}

// A flight is a job that occupies one of the handler's concurrency slots.
type flight struct {
	wire.Attempt
	// working is false between attempts, for example while the plugin is not ready.
	working bool
}

func (l *lane) begin(e *store.Entry, attempt int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flights[e.Pos] = flight{wire.Attempt{ID: e.ID, Number: attempt, StartedAt: time.Now()}, true}
}

// rest records that the attempt at pos is over, though its job keeps the slot.
func (l *lane) rest(pos store.Pos) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flights[pos] = flight{}
}

// end frees the slot of the job at pos.
func (l *lane) end(pos store.Pos) {
	l.mu.Lock()
	delete(l.flights, pos)
	l.mu.Unlock()
	l.latest.Load().wakeUp()
}

// inFlight returns a copy of the flights. Only the latest worker's loop adds to them.
func (l *lane) inFlight() map[store.Pos]flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.flights)
}

// attempts returns the attempts that are running, oldest first.
func (l *lane) attempts() (all []wire.Attempt) {
	for _, f := range l.inFlight() {
		if f.working {
			all = append(all, f.Attempt)
		}
	}
	slices.SortFunc(all, func(a, b wire.Attempt) int { return cmp.Compare(a.StartedAt.UnixNano(), b.StartedAt.UnixNano()) })
	return all
}
