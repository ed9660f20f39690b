package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Take hands each pending Handoff that q selects to deliver, oldest first, and marks it
// taken once deliver has returned nil. See [store.Inbox.Take].
//
// Take syncs the ledger twice. The first Sync removes any closed task that a killed process left pending. The
// second records which tasks were taken. Mail must be readable even if the ledger is damaged or the disk is full,
// so Take ignores errors from Sync and leaves the work to a later one.
func (m *Mailbox) Take(q store.Query, deliver func(*store.Entry) error) (int, error) {
	if m.ledger == nil {
		return m.inbox.Take(q, deliver)
	}
	_ = m.ledger.Sync(m.name)
	tookATask := false
	count, err := m.inbox.Take(m.withoutOverdue(q), func(e *store.Entry) error {
		tookATask = tookATask || ledger.IsTask(&e.Record)
		return deliver(e)
	})
	if tookATask {
		_ = m.ledger.Sync(m.name)
	}
	if count > 0 {
		_ = m.ledger.CleanUp(m.name)
	}
	return count, err
}

// List calls visit for each pending Handoff that q selects, oldest first. It changes
// nothing, and does not use the database. It returns the end of the Inbox.
func (m *Mailbox) List(q store.Query, visit func(*store.Entry) error) (store.Pos, error) {
	if m.ledger != nil {
		q = m.withoutOverdue(q)
	}
	return m.inbox.List(q, visit)
}

// withoutOverdue makes q skip the tasks whose deadline has passed. They stay pending
// until the next Sync.
func (m *Mailbox) withoutOverdue(q store.Query) store.Query {
	match := q.Match
	q.Match = func(r *store.Record) bool {
		overdue := !r.Deadline.IsZero() && r.To == m.name && ledger.IsTask(r) && m.ledger.Now().After(r.Deadline.Time)
		return !overdue && (match == nil || match(r))
	}
	return q
}

// TakeWait is like [Mailbox.Take], but blocks until there is something to take. It takes nothing while m is
// paused. If ctx ends first, it returns ctx's error.
func (m *Mailbox) TakeWait(ctx context.Context, q store.Query, deliver func(*store.Entry) error) (count int, err error) {
	err = m.inbox.Wait(ctx, func() (bool, error) {
		if err := m.dir.AwaitResume(ctx, m.name); err != nil {
			return false, err
		}
		count, err = m.Take(q, deliver)
		return count > 0, err
	})
	return count, err
}

// Restore makes the taken Handoffs with the given id pending again, and reports whether it restored any. It
// returns an error for a task that is closed.
func (m *Mailbox) Restore(id string) (restored bool, err error) {
	found, err := m.Find(id)
	for _, e := range found {
		if e.Turn < found[0].Turn { // It is an earlier copy of a pool's task.
			continue
		}
		if m.ledger != nil && e.To == m.name && ledger.IsTask(&e.Record) {
			_ = m.ledger.Sync(m.name) // TaskOf reports it if the ledger is broken.
			if t, err := m.ledger.TaskOf(e); err != nil || t.Closed() {
				return restored, cmp.Or(err, fmt.Errorf("%s is a task that is closed or has expired, so it cannot be pending; inbox show prints it", e.ID))
			}
		}
		changed, err := m.inbox.Restore(e)
		if restored = restored || changed; err != nil {
			return restored, err
		}
	}
	return restored, err
}

// ErrNoHandoff is wrapped by the error for an id that names nothing.
var ErrNoHandoff = errors.New("no message")

// Find returns the Handoffs in m's Inbox with the given id, taken or not, in the order of [store.BestFirst]. The
// id may be shortened. If there is no match, the error wraps [ErrNoHandoff].
func (m *Mailbox) Find(id string) ([]*store.Entry, error) {
	found, err := m.inbox.Find(id)
	if err == nil && len(found) == 0 && len(id) >= ledger.ShortID {
		found, err = m.inbox.FindShort(id[len(id)-ledger.ShortID:])
		found = slices.DeleteFunc(found, func(e *store.Entry) bool { return !strings.HasSuffix(e.ID, id) })
	}
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("%w %q in %s; %s", ErrNoHandoff, id, m.inbox.Path(),
			cmp.Or(idHint(id), "check the id and --name (taken messages are kept only for the config's retention)"))
	}
	if i := slices.IndexFunc(found, func(e *store.Entry) bool { return e.ID != found[0].ID }); i >= 0 {
		return nil, errAmbiguous(id, found[0].ID, found[i].ID)
	}
	store.BestFirst(found)
	return found, nil
}

func errAmbiguous(id, one, other string) error {
	return fmt.Errorf("%q could be %q or %q; give the whole id", id, one, other)
}

// idHint returns advice for an id that was not found because it is written wrongly, or "" if it has none.
func idHint(id string) string {
	words := strings.Fields(id)
	switch {
	case slices.Contains(words, string(handoff.Delivered)), slices.Contains(words, string(handoff.Queued)):
		return "give the id without the outcome that follows it; ask -q prints the id alone"
	case len(words) == 1 && strings.ToLower(words[0]) != id:
		return "ids have no capitals or spaces, so try: " + argv.Join(strings.ToLower(words[0]))
	}
	return ""
}
