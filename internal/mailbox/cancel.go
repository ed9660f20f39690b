package mailbox

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// remoteUpdateLifetime is how long word of a task waits for another machine.
const remoteUpdateLifetime = 24 * time.Hour

// Cancel withdraws a task that m asked. With force, a process that proves no name
// can cancel any task. The notes say who could not be told.
func (m *Mailbox) Cancel(ctx context.Context, id string, force bool) (t task.Task, notes []string, err error) {
	if t, err = m.Task(id); err != nil {
		return t, nil, err
	}
	forced := t.From != m.address()
	switch {
	case t.State == task.Cancelled:
		return t, nil, nil
	case !t.State.Open():
		return t, nil, errClosed(t)
	case forced && !force && len(m.proofs()) == 0 && t.From.Here():
		return t, nil, fmt.Errorf("only its asker, %q, can cancel %s; if that name is yours, add %s; if not: %s",
			t.From, t.ID, argv.Join("--name", t.From.Name), m.dir.Command("cancel", "--force", t.ID))
	case forced && (!force || len(m.proofs()) > 0):
		return t, nil, fmt.Errorf("only its asker, %q, can cancel %s; the owner can, from a shell that proves no name: %s", t.From, t.ID, m.dir.Command("cancel", "--force", t.ID))
	}
	label, err := m.prove(&handoff.Handoff{ID: handoff.NewID(), From: m.name, To: t.To.Name, Kind: handoff.Notification, ReplyTo: t.ID})
	if err != nil {
		return t, nil, err
	}
	// A reply that is in the asker's Inbox by now came first.
	if t, err = m.ledger.Get(t.Key); err == nil {
		t, err = m.ledger.Add(t.Key, task.Event{Op: task.OpCancelled, By: &label, Forced: forced})
	}
	switch {
	case err != nil:
		return t, nil, err
	case t.State != task.Cancelled:
		return t, nil, errClosed(t)
	}
	if _, err := m.ledger.Refresh(t); err != nil {
		notes = append(notes, fmt.Sprintf("its receiver has not been told yet: %v", err))
	}
	if holder := m.dir.Metadata(t.To.Name); t.To.Here() && holder.Can(registry.CanControl) && !holder.Can(registry.CanTasks) {
		notes = append(notes, fmt.Sprintf("the daemon of %q is of an earlier release, so its handlers may still run the task; restart it to upgrade", t.To))
	}
	return t, append(notes, m.tellOutsiders(ctx, t, forced)...), nil
}

func errClosed(t task.Task) error {
	return fmt.Errorf("%s is already closed as %s; see: xfer-adapterd thread %s", t.ID, t.State, argv.Join(t.ID))
}

// tellOutsiders sends word of a cancel to a side that does not read this ledger.
func (m *Mailbox) tellOutsiders(ctx context.Context, t task.Task, forced bool) (notes []string) {
	for _, side := range []handoff.Address{t.From, t.To} {
		_, keeps := m.keeper(side.Route) // Its outbox may be sending the task right now.
		if side == m.address() || side.Group || m.shares(side) || side == t.To && t.Sending && !keeps {
			continue
		}
		d := Draft{To: side, Kind: handoff.Notification, ReplyTo: t.ID, Summary: ledger.Ending(t)}
		d.terms = &handoff.Terms{Status: string(task.Cancelled), Thread: cmp.Or(t.Thread, t.ID)}
		if keeps {
			d.Keep = transport.KeeperLifetime
		} else if !forced && m.dir.Metadata(m.name).Can(registry.CanControl) {
			d.Keep = remoteUpdateLifetime
		}
		if sent, err := m.post(ctx, d, manner{verified: true, toDown: true}); err != nil {
			notes = append(notes, fmt.Sprintf("%q could not be told: %v", side, err))
		} else if sent.Outcome == handoff.Queued && len(sent.Notes) > 0 {
			notes = append(notes, fmt.Sprintf("%q has not been told yet: %s", side, sent.Notes[0]))
		}
	}
	return notes
}
