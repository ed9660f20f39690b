package mailbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Tell sends d as a notification from a verified sender. The receiver need not be running. A notification for a
// group goes to every member, unless it corrects one of that group's tasks.
func (m *Mailbox) Tell(ctx context.Context, d Draft) (Sent, error) {
	if t := m.pooledTask(d); t.To.Group {
		return m.holdWithTask(ctx, d, t)
	} else if t.Leased() && d.To.Group {
		d.To = t.To
	}
	if d.To.Group {
		return m.toEach(d, func(own Draft) (Sent, error) { return m.Tell(ctx, own) })
	}
	return m.tell(ctx, message{Draft: d, kind: handoff.Notification})
}

func (m *Mailbox) tell(ctx context.Context, msg message) (Sent, error) {
	if msg.Re != "" { // Without terms it would count as a reply, and close the task.
		msg.terms = new(handoff.Terms)
	}
	if err := m.followUp(&msg); err != nil {
		return Sent{To: msg.To}, err
	}
	if t := msg.about; t.Exists() {
		if m.keepIfOnMesh(&msg.Draft); t.Blocked && t.State.Open() && t.To == msg.To { // It must not arrive before its task.
			msg.plan = new(ledger.Plan)
		}
	}
	sent, err := m.send(ctx, msg)
	m.warnIfUnanswered(&sent)
	m.warnIfUnread(&sent, msg)
	return sent, err
}

// followUp links msg to the task or Handoff that msg.Re names, if any, and checks msg's hop count.
func (m *Mailbox) followUp(msg *message) error {
	if msg.Re == "" {
		return m.CheckHops(msg.Draft)
	}
	t, e, err := m.lookUp(msg.Re)
	switch {
	case err != nil:
		return err
	case t.Exists():
		msg.about, msg.replyTo, msg.terms.Thread = t, t.ID, t.ThreadID()
		if t.From != m.address() || !m.isShell() {
			msg.Hops = max(msg.Hops, m.hopsIn(t)+1)
		}
	default:
		msg.replyTo, msg.terms.Thread, msg.Hops = e.ID, cmp.Or(e.Thread, e.ID), max(msg.Hops, e.Hops+1)
	}
	return m.CheckHops(msg.Draft)
}

// warnIfUnanswered adds a note if a task is waiting for the answer to a question, and our follow-up went to a
// different name from the one that asked the question.
func (m *Mailbox) warnIfUnanswered(sent *Sent) {
	t := sent.task
	if t.State == task.NeedsInput && t.From == m.address() && t.To != sent.To {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the task still needs input, since its question came from %q; to answer that: %s",
			t.To, m.dir.Command("tell", t.To.String(), "TEXT", "--re", t.ID)))
	}
}

// isShell reports whether m acts for a plain shell, and not for an agent, a daemon or a handler's command. Hop
// counts exist to stop loops between programs, so a shell's follow-up to its own task adds no hops.
func (m *Mailbox) isShell() bool {
	return m.daemon == nil && len(m.voice.proofs()) == 0 && os.Getenv("XFER_HOPS") == ""
}

// hopsIn returns the hop count of the last Handoff about t that m received.
func (m *Mailbox) hopsIn(t task.Task) int {
	messages, _ := m.ledger.Messages(t, false)
	for _, said := range slices.Backward(append([]task.Message{{ID: t.ID, From: t.From, To: t.To, Place: t.Place}}, messages...)) {
		if said.To != m.address() {
			continue
		}
		if e, _ := m.ledger.Stored(said); e != nil {
			return e.Hops
		}
	}
	return 0
}

func (m *Mailbox) maxHops(name string) int {
	return cmp.Or(m.dir.Settings(name).MaxHops, handoff.DefaultMaxHops)
}

// Wakes reports whether r may wake an agent or run a handler. It is false if r's hop count exceeds max_hops.
func (m *Mailbox) Wakes(r *store.Record) bool { return r.Hops == 0 || r.Hops <= m.maxHops(m.name) }

// CheckHops returns an error if d's hop count would exceed our max_hops, or that of a receiver in this directory.
func (m *Mailbox) CheckHops(d Draft) error {
	limit := m.maxHops(m.name)
	if d.To.Here() {
		limit = min(limit, m.maxHops(d.To.Name))
	}
	if hops := max(d.Hops, m.hops); hops > limit {
		return transport.Permanent(fmt.Errorf("this would be hop %d of one exchange, and max_hops is %d, so it looks like a loop; "+
			"stop, send nothing more about it, and ask your user what to do", hops, limit))
	}
	return nil
}
