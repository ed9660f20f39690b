package mailbox

import (
	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A Receiver stores the Handoffs that arrive for a name.
type Receiver struct {
	Ledger *ledger.Ledger
	// Append stores a record in the name's Inbox, and syncs it. It is Daemon.append
	// (host/tasks.go), or [ledger.Ledger.Deposit] if the name is down.
	Append func(*store.Record) (duplicate bool, err error)
	// Log may be nil.
	Log hclog.Logger
}

// Accept implements [transport.Accept]. It checks a Handoff, labels it and appends it. It
// does not use the database, unless the Handoff is a report of a task's state from another machine.
func (r *Receiver) Accept(a transport.Arrival) (duplicate bool, err error) {
	record, h := a.Record, a.Record.Handoff()
	if err := h.Check(); err != nil {
		return false, err
	}
	a.Evidence.EndsInLink = r.Ledger.Dir.EndsInLink(record.From)
	record.Sender = identity.Decide(a.Evidence)
	if _, proven := record.Sender.Proven(); a.Verified && !proven {
		return false, &handoff.Refusal{Reason: "the sender is " + record.Sender.String(), Temporary: true, Label: &record.Sender}
	}
	record.Hops = max(record.Hops, 0)
	if record.ReadTerms(); !record.Deadline.IsZero() {
		record.Deadline.Time = record.Deadline.Add(a.ClockAhead)
	}
	if record.Status != "" && ledger.IsReport(record) {
		// A progress report that matches no task is stored as ordinary mail, because it has text to read.
		if counted, err := r.Ledger.ApplyReport(record); counted || err != nil || record.Status != string(task.Working) {
			return false, err
		}
	}
	duplicate, err = r.Append(record)
	if err == nil && r.Log != nil && r.Log.IsDebug() {
		r.Log.Debug("stored a message", "id", inert.Line(record.ID), "claimed", inert.Line(record.From),
			"label", record.Sender.String(), "duplicate", duplicate)
	}
	return duplicate, err
}

// AcceptForDown is the [transport.Accept] for any name whose daemon is not running. It enforces the limit on
// pending bytes that the daemon last ran with.
func (m *Mailbox) AcceptForDown(a transport.Arrival) (duplicate bool, err error) {
	deposit := func(r *store.Record) (bool, error) { return m.ledger.Deposit(r, m.dir.Settings(r.To).MaxPending) }
	return (&Receiver{Ledger: m.ledger, Append: deposit}).Accept(a)
}
