package mailbox

import (
	"context"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Cancel withdraws a task that m asked. With force, a process that proves no name can cancel any task. The notes
// list the names that could not be notified.
func (m *Mailbox) Cancel(ctx context.Context, id string, force bool) (t task.Task, notes []string, err error) {
	if t, err = m.SyncTask(id); err != nil {
		return t, nil, err
	}
	forced, provesAName := t.From != m.address(), len(m.voice.proofs()) > 0
	switch {
	case t.State == task.Cancelled:
		return t, nil, nil
	case t.Closed():
		return t, nil, errClosed(t)
	case forced && !force && !provesAName && t.From.Here():
		return t, nil, fmt.Errorf("only its asker, %q, can cancel %s; if that name is yours, add %s; if not: %s",
			t.From, t.ID, argv.Join("--name", t.From.Name), m.dir.Command("cancel", "--force", t.ID))
	case forced && (!force || provesAName):
		return t, nil, fmt.Errorf("only its asker, %q, can cancel %s; the owner can, from a shell that proves no name: %s", t.From, t.ID, m.dir.Command("cancel", "--force", t.ID))
	}
	label, err := m.voice.prove(&handoff.Handoff{ID: handoff.NewID(), From: m.name, To: t.To.Name, Kind: handoff.Notification, ReplyTo: t.ID})
	if err != nil {
		return t, nil, err
	}
	neverLeft := t.Sending
	if t, err = m.ledger.Cancel(t.Key, label, forced); err != nil {
		return t, nil, err
	} else if t.State != task.Cancelled {
		return t, nil, errClosed(t)
	}
	return t, m.tellSides(ctx, t, neverLeft), nil
}

// tellSides notifies the asker and the receiver that t is cancelled. It returns a note for each side that could
// not be notified.
func (m *Mailbox) tellSides(ctx context.Context, t task.Task, neverLeft bool) (notes []string) {
	for _, side := range []handoff.Address{t.From, t.To} {
		if side == m.address() || side.Group || (side == t.To && (t.Blocked || (neverLeft && !side.OverLink()))) {
			continue
		}
		switch receipt, err := m.tellOfCancel(ctx, t, side); {
		case err != nil:
			notes = append(notes, fmt.Sprintf("%q could not be told: %v", side, err))
		case receipt.Outcome == handoff.Queued && len(receipt.Notes) > 0:
			notes = append(notes, fmt.Sprintf("%q has not been told yet: %s", side, receipt.Notes[0]))
		}
	}
	return notes
}

func errClosed(t task.Task) error {
	return fmt.Errorf("%s is already closed as %s; see: xfer thread %s", t.ID, t.State, argv.Join(t.ID))
}

// tellOfCancel notifies one side of t that t is cancelled. The ledger itself notifies a name in this directory,
// and the other end of a link. Only pi and names on the Mesh need a message.
func (m *Mailbox) tellOfCancel(ctx context.Context, t task.Task, side handoff.Address) (transport.Receipt, error) {
	switch {
	case m.hasInbox(side):
		return transport.Receipt{}, m.ledger.Sync(side.Name)
	case side.OverLink():
		report := ledger.Mail{Handoff: handoff.Handoff{ID: ledger.ReportID(&t)}, Queue: ledger.LinkQueue(string(side.Route)), Until: time.Now().Add(ledger.WorkLifetime)}
		if m.daemon == nil {
			report.AwaitedUntil = time.Now().Add(courier.FirstAttempt(0))
		}
		return m.awaitHeld(ctx, &report)
	}
	msg := message{Draft: Draft{To: side, Summary: t.Ending()}, kind: handoff.Notification, replyTo: t.ID, about: t}
	msg.terms = &handoff.Terms{Status: string(task.Cancelled), Thread: t.ThreadID()}
	if t.From == m.address() && m.dir.Metadata(m.name).Can(registry.CanControl) {
		msg.Keep = ledger.MeshLifetime
	}
	sent, err := m.send(ctx, msg)
	return sent.Receipt, err
}
