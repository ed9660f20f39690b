package view

import (
	"errors"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Query selects events. The zero Query selects every future event, and no past ones.
type Query struct {
	// Names, if not empty, selects only the events that concern one of these names.
	Names        []string
	Since, Until time.Time
	// Last is how many past events to begin with, at most.
	Last int
}

func (q Query) selects(e Event) bool {
	return (len(q.Names) == 0 || slices.ContainsFunc(q.Names, e.Concerns)) &&
		!e.At.Before(q.Since) && (q.Until.IsZero() || !e.At.After(q.Until))
}

// latest gathers the last events that a Query selects. Once it has enough of them, it
// raises Since to the time of the oldest.
type latest struct {
	Query
	events []Event // newest first, after trim
}

func (l *latest) add(e Event) {
	if l.selects(e) {
		l.events = append(l.events, e)
	}
	if len(l.events)/2 >= l.Last {
		l.trim()
	}
}

func (l *latest) trim() {
	slices.SortStableFunc(l.events, func(a, b Event) int { return compareEvents(b, a) })
	if len(l.events) >= l.Last {
		l.events, l.Since = l.events[:l.Last], l.events[l.Last-1].At.Time
	}
}

// past returns the last events before f's current positions in the Inboxes and the ledger. It reads each source
// backwards, and no further than the oldest event that it keeps.
func (f *feed) past(q Query, runs []Event) ([]Event, error) {
	if q.Last <= 0 {
		return nil, nil
	}
	l := &latest{Query: q}
	for _, e := range slices.Backward(runs) {
		l.add(e)
	}
	var errs []error
	for _, n := range f.byLastArrival() {
		errs = append(errs, n.inbox.WalkBack(n.read.Pos, func(e *store.Entry) bool {
			l.add(arrival(n.Name, e))
			return !e.ReceivedAt.Before(l.Since)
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
			if !c.At.Before(l.Since) { // An expiry can be much older than its neighbours, so check the whole page.
				from = page[len(page)-1].Event - 1
			}
		}
	}
	l.trim()
	slices.Reverse(l.events)
	errs = append(errs, f.explain(l.events))
	return l.events, errors.Join(errs...)
}

// byLastArrival returns the names that have mail, starting with the name whose mail is newest. In that order, past
// needs to read only the last record of most Inboxes.
func (f *feed) byLastArrival() (names []*name) {
	last := map[*name]time.Time{}
	for _, n := range f.names {
		_ = n.inbox.WalkBack(n.read.Pos, func(e *store.Entry) bool { // n.Trouble has any error
			names, last[n] = append(names, n), e.ReceivedAt.Time
			return false
		})
	}
	slices.SortStableFunc(names, func(a, b *name) int { return last[b].Compare(last[a]) })
	return names
}
