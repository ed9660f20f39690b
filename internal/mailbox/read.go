package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Take hands each pending Handoff that q selects to deliver, oldest first, and
// marks it taken once deliver has returned nil; see [store.Inbox.Take]. A closed
// task is never handed over.
func (m *Mailbox) Take(q store.Query, deliver func(*store.Entry) error) (int, error) {
	var closed []task.Key
	var taken []store.Record
	count, err := m.inbox.Take(m.current(q, &closed), func(e *store.Entry) error {
		if err := deliver(e); err != nil {
			return err
		}
		// The ledger comes first: a task that is taken there and still pending
		// is met twice, where the reverse could be forgotten.
		if t := m.noteTaken(e); t.State == task.Taken && t.Manner == task.Asked && !t.From.Here() {
			taken = append(taken, store.Record{ID: e.ID, From: e.From, Transport: e.Transport, Thread: e.Thread})
		}
		return nil
	})
	for _, key := range closed {
		_ = m.ledger.Clear(m.name, key) // or else the next Take does
	}
	for _, r := range taken {
		m.sayTaken(&r)
	}
	return count, err
}

// current returns q without the tasks that are closed or overdue, whose keys it collects.
func (m *Mailbox) current(q store.Query, closed *[]task.Key) store.Query {
	match := q.Match
	q.Match = func(r *store.Record) bool {
		if match != nil && !match(r) {
			return false
		}
		if m.ledger == nil || !ledger.IsTask(m.name, r) {
			return true
		}
		t, _ := m.ledger.Peek(ledger.KeyOf(r))
		t = t.For(m.name, r.Turn)
		overdue := t.Overdue(m.ledger.Now()) || !t.Exists() && !r.Deadline.IsZero() && m.ledger.Now().After(r.Deadline.Time)
		if (!overdue && !t.Closed()) || (t.Exists() && t.To != m.address()) {
			return true
		}
		*closed = append(*closed, ledger.KeyOf(r))
		return false
	}
	return q
}

// noteTaken logs that e is in hand, if it is a task. Reading mail must work on a
// full disk, so an error is left for the next reader of the task to make good.
func (m *Mailbox) noteTaken(e *store.Entry) task.Task {
	if m.ledger == nil {
		return task.Task{}
	}
	t, _ := m.ledger.Arrived(m.name, e, ledger.Moved(task.Taken, ""))
	return t
}

// sayTaken tells an asker on another machine that its task is in hand. If that
// fails, the asker sees it as delivered until the reply comes.
func (m *Mailbox) sayTaken(r *store.Record) {
	d := Draft{To: r.Origin(), Kind: handoff.Notification, ReplyTo: r.ID, Summary: "Taken", Keep: remoteUpdateLifetime}
	d.terms = &handoff.Terms{Status: string(task.Taken), Thread: cmp.Or(r.Thread, r.ID)}
	if _, keeps := m.keeper(d.To.Route); keeps || m.proves() {
		_, _ = m.post(context.Background(), d, manner{toDown: true, observed: true})
	}
}

// List calls visit for each pending Handoff that q selects, oldest first, and
// changes nothing. It returns the end of the Inbox as it was when List began.
func (m *Mailbox) List(q store.Query, visit func(*store.Entry) error) (store.Pos, error) {
	return m.inbox.List(m.current(q, new([]task.Key)), visit)
}

// TakeWait is like [Mailbox.Take], but waits until there is something to take.
// While m is paused there is nothing. If ctx ends first, it returns ctx's error.
func (m *Mailbox) TakeWait(ctx context.Context, q store.Query, deliver func(*store.Entry) error) (count int, err error) {
	err = m.inbox.Wait(ctx, func() (bool, error) {
		if err := m.AwaitResume(ctx); err != nil {
			return false, err
		}
		count, err = m.Take(q, deliver)
		return count > 0, err
	})
	return count, err
}

// Restore makes the taken Handoffs with an id pending again, and reports whether
// there was one.
func (m *Mailbox) Restore(id string) (restored bool, err error) {
	found, err := m.Find(id)
	for _, e := range found {
		if e.Turn < found[0].Turn { // an earlier copy of a pool's task
			continue
		}
		if !m.current(store.Query{}, new([]task.Key)).Match(&e.Record) {
			return restored, fmt.Errorf("%s is a task that is closed or has expired, so it cannot be pending; inbox show prints it", e.ID)
		}
		changed, err := m.inbox.Restore(e)
		if restored = restored || changed; err != nil {
			return restored, err
		}
	}
	return restored, err
}

// Wakes reports whether r may wake an agent or run a handler, once m is not
// paused: see [Mailbox.AwaitResume].
func (m *Mailbox) Wakes(r *store.Record) bool { return r.Hops == 0 || r.Hops <= m.maxHops(m.name) }

// ErrNoHandoff is wrapped by the error for an id that names nothing.
var ErrNoHandoff = errors.New("no Handoff")

// Find returns the Handoffs in m's Inbox that have an id, which may be shortened,
// taken or not. Anyone can reuse an id, so the verified ones come first, and
// then the oldest, or the latest copy of a pool's task.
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
			cmp.Or(idHint(id), "check the id and --name (taken Handoffs are kept only for the config's retention)"))
	}
	if i := slices.IndexFunc(found, func(e *store.Entry) bool { return e.ID != found[0].ID }); i >= 0 {
		return nil, errAmbiguous(id, found[0].ID, found[i].ID)
	}
	rank := func(e *store.Entry) int {
		if _, verified := e.Sender.Proven(); verified {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b *store.Entry) int { return cmp.Or(rank(a)-rank(b), b.Turn-a.Turn) })
	return found, nil
}

func errAmbiguous(id, one, other string) error {
	return fmt.Errorf("%q could be %q or %q; give the whole id", id, one, other)
}
