package store

import (
	"maps"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A span is a part of the log that was written while a handler was configured. Until is zero if the handler is
// still configured.
type span struct {
	From  Pos `json:"from"`
	Until Pos `json:"until,omitzero"`
	// Adopted is true if the span holds only tasks that were open when the handler was added.
	Adopted bool `json:"adopted,omitempty"`
}

// A Subscription is the part of the log that a handler must process.
type Subscription []span

func (s Subscription) current() bool { return len(s) > 0 && s[len(s)-1].Until == Pos{} }

// Seek returns the first position at or after pos that s covers. It reports false if there is none.
func (s Subscription) Seek(pos Pos) (Pos, bool) {
	for _, sp := range s {
		if sp.Until == (Pos{}) || pos.Compare(sp.Until) < 0 {
			return slices.MaxFunc([]Pos{pos, sp.From}, Pos.Compare), true
		}
	}
	return pos, false
}

// Covers reports whether the record at pos is in s: it was appended while the handler was configured, or the
// handler adopted it.
func (s Subscription) Covers(pos Pos) bool {
	next, ok := s.Seek(pos)
	return ok && next == pos
}

// Adopted reports whether the record at pos is a task from before the handler was added.
func (s Subscription) Adopted(pos Pos) bool {
	return slices.ContainsFunc(s, func(sp span) bool { return sp.Adopted && sp.From.Compare(pos) <= 0 && pos.Compare(sp.Until) < 0 })
}

// OpenTasks are the tasks that a new handler adopts. The zero value has none.
type OpenTasks struct {
	// End is where the search for open tasks stopped. A new handler gets every record from End on.
	End   Pos
	spans []span
}

// Add adds a task, which must be later in the log than the others.
func (o *OpenTasks) Add(e *Entry) {
	if last := len(o.spans) - 1; last >= 0 && o.spans[last].Until == e.Pos {
		o.spans[last].Until = e.Next()
	} else {
		o.spans = append(o.spans, span{From: e.Pos, Until: e.Next(), Adopted: true})
	}
}

// begin returns s, extended for a handler that is added or added again. The handler gets the open tasks, and every
// record at or after from.
func (s Subscription) begin(from Pos, open OpenTasks) Subscription {
	var ended Pos
	if len(s) > 0 {
		ended = s[len(s)-1].Until
	}
	if open.End != (Pos{}) {
		from = slices.MinFunc([]Pos{from, open.End}, Pos.Compare)
	}
	for _, sp := range open.spans {
		sp.From = slices.MaxFunc([]Pos{sp.From, ended}, Pos.Compare)
		sp.Until = slices.MinFunc([]Pos{sp.Until, from}, Pos.Compare)
		if sp.From.Compare(sp.Until) < 0 {
			s = append(s, sp)
		}
	}
	return append(s, span{From: from})
}

// within returns the byte ranges that s covers in from's segment, starting at from. size is the size of that
// segment.
func (s Subscription) within(from Pos, size int64) (covered runs) {
	end := Pos{from.Segment, size}
	for _, sp := range s {
		a, b := slices.MaxFunc([]Pos{from, sp.From}, Pos.Compare), end
		if sp.Until != (Pos{}) {
			b = slices.MinFunc([]Pos{end, sp.Until}, Pos.Compare)
		}
		if a.Compare(b) < 0 {
			covered = append(covered, run{a.Offset, b.Offset})
		}
	}
	return covered
}

// Subscriptions returns the Subscription of each handler that the daemon last ran with, by handler name.
func (in *Inbox) Subscriptions() (map[string]Subscription, error) {
	all, err := load[map[string]Subscription](in, handlersFile)
	maps.DeleteFunc(all, func(_ string, s Subscription) bool { return !s.current() })
	return all, err
}

// Subscribe saves names as the Inbox's list of handlers, and marks w as the Writer of the Inbox's daemon.
//
// A handler that is new, or is added again, gets the open tasks and every later record. On w's first call, such a
// handler also gets the records that were stored since a daemon last ran. A handler that is missing from names
// keeps its unfinished work in case it is added again, until retention deletes those records.
func (w *Writer) Subscribe(names []string, open OpenTasks) (map[string]Subscription, error) {
	after := map[string]Subscription{}
	return after, w.withTurn(func() error {
		if err := w.follow(false); err != nil {
			return err
		}
		before, err := load[map[string]Subscription](w.in, handlersFile)
		if err != nil {
			return err
		}
		from := w.end
		if w.subscriptions == nil && !w.appended {
			from = w.guestsBegan()
		}
		for name, s := range before {
			if s = slices.Clone(s); s.current() && !slices.Contains(names, name) {
				s[len(s)-1].Until = w.end
			}
			after[name] = s
		}
		for _, name := range names {
			if !after[name].current() {
				after[name] = after[name].begin(from, open)
			}
		}
		if err := w.in.saveSubscriptions(after); err != nil {
			return err
		}
		w.subscriptions = maps.Clone(after)
		return durable.IgnoreMissing(os.Remove(w.in.file(guestFile)))
	})
}

// saveSubscriptions saves all, unless the file already has that content.
func (in *Inbox) saveSubscriptions(all map[string]Subscription) error {
	stored, err := load[map[string]Subscription](in, handlersFile)
	if err != nil || maps.EqualFunc(stored, all, slices.Equal) {
		return err
	}
	return save(in, handlersFile, all)
}

// A guest is a Writer that does not belong to a daemon. The first guest to append after a daemon has run saves its
// starting position in a guestNote. The next daemon deletes the note.
type guestNote struct {
	From Pos `json:"from"`
}

// guestsBegan returns the position of the first record that no daemon has seen, or w.end if there is none.
func (w *Writer) guestsBegan() Pos {
	if note, _ := load[guestNote](w.in, guestFile); note.From != (Pos{}) && note.From.Compare(w.end) < 0 {
		return note.From
	}
	return w.end
}

func (w *Writer) noteGuest() {
	if w.guestsBegan() != w.end {
		return
	}
	if err := jot(w.in, guestFile, guestNote{w.end}); err != nil {
		w.log.Warn("a handler that is added later may not get this message", "error", err)
	}
}
