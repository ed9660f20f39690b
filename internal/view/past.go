package view

import (
	"errors"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Query selects events. The zero Query selects all that are to come.
type Query struct {
	// Names, if there are any, are those that an event must concern one of.
	Names        []string
	Since, Until time.Time
	// Last is how many past events to begin with, at most.
	Last int
}

func (q Query) selects(e Event) bool {
	return (len(q.Names) == 0 || slices.ContainsFunc(q.Names, e.Concerns)) &&
		!e.At.Before(q.Since) && (q.Until.IsZero() || !e.At.After(q.Until))
}

// latest gathers the last events that a Query selects.
type latest struct {
	Query
	events []Event // newest first, as far as each source goes
	// floor is the time before which no event can be among the last.
	floor time.Time
}

func (l *latest) add(e Event) {
	if !l.selects(e) || e.At.Before(l.floor) {
		return
	}
	if l.events = append(l.events, e); len(l.events)/2 >= l.Last {
		l.trim()
	}
}

func (l *latest) trim() {
	slices.Reverse(l.events)
	l.events = InOrder(l.events)[max(0, len(l.events)-l.Last):]
	if len(l.events) == l.Last {
		l.floor = l.events[0].At.Time
	}
	slices.Reverse(l.events)
}

// past returns the last events before the places that f has reached. It reads
// each source backwards, and no further than the oldest event that it keeps.
func (f *feed) past(q Query, runs []Event) ([]Event, error) {
	if q.Last <= 0 {
		return nil, nil
	}
	l := &latest{Query: q, floor: q.Since}
	for _, e := range slices.Backward(runs) {
		l.add(e)
	}
	var errs []error
	for _, n := range f.byLastArrival() {
		errs = append(errs, n.inbox.WalkBack(n.read.Pos, func(e *store.Entry) bool {
			l.add(arrival(n.Name, e))
			return !e.ReceivedAt.Before(l.floor)
		}))
	}
	l.trim()
	for from := f.event; from > 0; {
		page, err := f.ledger.ChangesUpTo(from)
		errs, from = append(errs, err), 0
		for _, c := range page {
			if !c.Stored {
				l.add(moved(c))
			}
			if !c.At.Before(l.floor) { // An expiry can be much older than its neighbours, so any later change keeps us going.
				from = page[len(page)-1].Event - 1
			}
		}
	}
	l.trim()
	slices.Reverse(l.events)
	errs = append(errs, f.explain(l.events))
	return l.events, errors.Join(errs...)
}

// byLastArrival returns the names that have mail, those with the newest first.
// In that order, most Inboxes need be read no further than their last record.
func (f *feed) byLastArrival() (names []*name) {
	last := map[*name]time.Time{}
	for _, n := range f.sorted() {
		_ = n.inbox.WalkBack(n.read.Pos, func(e *store.Entry) bool { // n.Trouble has any error
			names, last[n] = append(names, n), e.ReceivedAt.Time
			return false
		})
	}
	slices.SortStableFunc(names, func(a, b *name) int { return last[b].Compare(last[a]) })
	return names
}
