package mailbox

import (
	"math"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A Receiver stores what arrives for one name.
type Receiver struct {
	// Append is [store.Writer.Append], of the name's Inbox.
	Append func(*store.Record) (duplicate bool, err error)
	// Log, if set, hears of each Handoff.
	Log hclog.Logger

	ledger *ledger.Ledger
}

// Receiver returns the Receiver of m's daemon.
func (m *Mailbox) Receiver(appendRecord func(*store.Record) (bool, error), log hclog.Logger) *Receiver {
	return &Receiver{Append: appendRecord, Log: log, ledger: m.ledger}
}

// Accept implements [transport.Accept]: check, label, append, sync.
func (r *Receiver) Accept(a transport.Arrival) (duplicate bool, err error) {
	record, h := a.Record, a.Record.Handoff()
	if err := h.Check(); err != nil {
		return false, err
	}
	a.Evidence.EndsInLink = r.ledger.Dir.EndsInLink(record.From)
	record.Sender = identity.Decide(a.Evidence)
	if _, proven := record.Sender.Proven(); a.Verified && !proven {
		return false, &handoff.Refusal{Reason: "the sender is " + record.Sender.String(), Temporary: true, Label: &record.Sender}
	}
	record.Hops = max(record.Hops, 0)
	record.ReadTerms()
	if progress, err := r.acceptProgress(record); progress || err != nil {
		return false, err
	}
	if _, proven := record.Sender.Proven(); proven && record.Status == string(task.Cancelled) && !record.Origin().Here() {
		return r.acceptCancel(record)
	}
	duplicate, err = r.Append(record)
	if err == nil && r.Log != nil && r.Log.IsDebug() {
		r.Log.Debug("stored a Handoff", "id", inert.Line(record.ID), "claimed", inert.Line(record.From),
			"label", record.Sender.String(), "duplicate", duplicate)
	}
	return duplicate, err
}

// acceptProgress puts word that a task is in hand in the ledger, and not in the
// Inbox. It reports whether record is such word.
func (r *Receiver) acceptProgress(record *store.Record) (bool, error) {
	status := task.State(record.Status)
	if status != task.Working && status != task.Taken {
		return false, nil
	}
	// A reply that is in the Inbox came first.
	if err := r.ledger.Settle(record.To); err != nil {
		return false, err
	}
	record.ReceivedAt = store.Now()
	counted, err := r.ledger.FromReceiver(record)
	return counted || status == task.Taken, err // "taken" has no text for anybody to read
}

// acceptCancel withdraws a task at another machine's word. Only the word of its
// asker is mail: the ledger gives its own notice of a cancel by that machine's
// owner, and of a task that never arrived there is nothing to say.
func (r *Receiver) acceptCancel(record *store.Record) (duplicate bool, err error) {
	if err := r.ledger.Settle(record.To); err != nil {
		return false, err
	}
	tasks, err := r.ledger.Find(record.ReplyTo)
	from, to := record.Origin(), handoff.Address{Name: record.To}
	i := slices.IndexFunc(tasks, func(t task.Task) bool {
		return t.ID == record.ReplyTo && (t.To == to && t.From.Route == from.Route || t.From == to && t.To.Route == from.Route)
	})
	switch {
	case i < 0:
		return false, err
	case tasks[i].From != from && record.Sender.Method == handoff.ByLink:
		_, err = r.ledger.Add(tasks[i].Key, task.Event{Op: task.OpCancelled, By: &record.Sender, Forced: true})
	default:
		duplicate, err = r.Append(record)
	}
	_, _ = r.ledger.Get(tasks[i].Key) // It leaves the pending mail now, or else when it is next read.
	return duplicate, err
}

// deposit appends to the Inbox of a record's target from outside its daemon,
// within the limit that the daemon last ran with.
func (m *Mailbox) deposit(r *store.Record) (duplicate bool, err error) {
	return m.depositWithin(r, m.dir.Settings(r.To).MaxPending)
}

// depositNotice knows no limit: a full Inbox must not keep a withdrawn task running.
func (m *Mailbox) depositNotice(r *store.Record) error {
	_, err := m.depositWithin(r, math.MaxInt64)
	return err
}

func (m *Mailbox) depositWithin(r *store.Record, limit int64) (duplicate bool, err error) {
	r.ReadTerms()
	r.ReceivedAt = store.Time{Time: m.ledger.Now()}
	inbox := store.OpenOn(m.dir.Inbox(r.To), m.ledger.FS)
	w, err := inbox.NewWriter(store.WriterOptions{MaxPending: limit})
	if err != nil {
		return false, err
	}
	defer w.Close() // what it saves is only a shortcut
	return w.Append(r)
}
