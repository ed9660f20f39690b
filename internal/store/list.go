package store

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A Query selects pending Handoffs. The zero Query selects them all.
type Query struct {
	After    Pos // only at or after this position
	Max      int // at most this many, unless 0
	Verified bool
	From     string // matches verified senders only
	Kind     handoff.Kind
	Match    func(*Record) bool

	// Damaged, if set, is called for each damaged line that the search comes across.
	Damaged func(*Damage)
}

func (q *Query) selects(e *Entry) bool {
	name, verified := e.Sender.Proven()
	return e.Line != nil &&
		(verified || !q.Verified) &&
		(q.From == "" || verified && q.From == name) &&
		(q.Kind == "" || q.Kind == e.Kind) &&
		(q.Match == nil || q.Match(&e.Record))
}

func (q *Query) report(d *Damage) {
	if d != nil && q.Damaged != nil {
		q.Damaged(d)
	}
}

// List calls visit for each pending Handoff that q selects, oldest first, and
// changes nothing. It returns the end of the log as it was when List began.
func (in *Inbox) List(q Query, visit func(*Entry) error) (Pos, error) {
	v, err := in.view()
	if err != nil {
		return Pos{}, err
	}
	defer v.close()
	count := 0
	return v.end(), v.pendingLines(q.After, func(l line, _ *takenSet) error {
		e := l.parse()
		q.report(e.Damage)
		if !q.selects(e) {
			return nil
		}
		if err := visit(e); err != nil {
			return err
		}
		if count++; count == q.Max {
			return errStop
		}
		return nil
	})
}
