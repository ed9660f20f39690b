package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Ask sends d as a task, verified, whether or not its receiver runs. A task for a
// group goes to its pool, or with d.Each to every member.
func (m *Mailbox) Ask(ctx context.Context, d Draft) (Sent, error) {
	if err := checkGroupOptions(d); err != nil {
		return Sent{To: d.To}, err
	}
	if d.Each {
		return m.toEach(ctx, d, m.Ask)
	}
	d.ID, d.Kind = cmp.Or(d.ID, handoff.NewID()), handoff.Task
	d.terms = &handoff.Terms{Deadline: d.Deadline.Truncate(time.Millisecond)}
	parent, err := m.follow(&d)
	if err != nil {
		return Sent{To: d.To}, err
	}
	how := manner{verified: true, toDown: !d.IfRunning, request: &task.Request{
		To: d.To, Manner: task.Asked, Parent: d.ReplyTo, Thread: d.terms.Thread, Deadline: d.terms.Deadline, AnySender: d.AnySender,
	}}
	pooled(&d, how.request)
	if !d.Deadline.IsZero() && m.proves() {
		// Any reader expires a task. This is for an asker that idles until it is told.
		defer control.Call(m.dir, m.name, wire.Frame{Type: wire.TypeRefresh, Until: d.Deadline}) //nolint:errcheck // see above
	}
	if d.Key == "" {
		return m.say(ctx, d, how, parent)
	}
	endTurn := func() {}
	defer func() { endTurn() }()
	var earlier task.Task
	how.before = func(h *handoff.Handoff) error {
		how.request.Content = contentOf(h)
		leave, err := m.ledger.InTurn(m.address(), d.To)
		if err != nil {
			return err
		}
		endTurn = leave
		if earlier, err = m.ledger.Keyed(m.address(), d.To, d.Key); earlier.Exists() {
			return checkRepeat(earlier, h, d.Key)
		}
		return cmp.Or(err, m.ledger.SetKey(m.address(), d.To, d.Key, d.ID))
	}
	sent, err := m.say(ctx, d, how, parent)
	if errors.Is(err, errAsked) {
		sent.ID, sent.Outcome, sent.Changes, err = earlier.ID, handoff.Delivered, nil, nil
		if earlier.State == task.Queued {
			sent.Outcome = handoff.Queued
		}
		sent.Notes = []string{fmt.Sprintf("nothing was sent: this was already asked under the key %q, and is %s", d.Key, earlier.State)}
	}
	return sent, err
}

var errAsked = errors.New("already asked")

// checkRepeat returns errAsked if h repeats the task that was asked under its key,
// and otherwise an error that says so.
func checkRepeat(earlier task.Task, h *handoff.Handoff, key string) error {
	if earlier.Summary == h.Summary && (earlier.Content == "" || earlier.Content == contentOf(h)) {
		return errAsked
	}
	return transport.Permanent(fmt.Errorf("the key %q belongs to %s, which was asked with other content; to ask this too, give another --key", key, earlier.ID))
}

// contentOf returns a hash of what h asks, apart from its summary. It leaves out
// what a repeat may change: the stamps, and how a patch's files are compressed.
func contentOf(h *handoff.Handoff) string {
	_, block := handoff.CutPatch(h.ID, h.Document)
	files, _, _ := strings.Cut(block, "\n\n")
	return handoff.HashDocument(string(handoff.Netstrings(h.ReplyTo, handoff.HashDocument(handoff.Body(h.ID, h.Document)), files)))
}

// Tell sends d as a notification, verified, whether or not its receiver runs. One
// for a group goes to every member.
func (m *Mailbox) Tell(ctx context.Context, d Draft) (Sent, error) {
	if d.To.Group {
		return m.toEach(ctx, d, m.Tell)
	}
	d.Kind = handoff.Notification
	if d.Re != "" { // without a stamp it would count as a reply, and close the task
		d.terms = new(handoff.Terms)
	}
	parent, err := m.follow(&d)
	if err != nil {
		return Sent{To: d.To}, err
	}
	return m.say(ctx, d, manner{verified: true, toDown: !d.IfRunning}, parent)
}

// say posts d, and notes it on the task that it follows up, if there is one.
func (m *Mailbox) say(ctx context.Context, d Draft, how manner, parent task.Task) (Sent, error) {
	if err := m.checkHops(d); err != nil {
		return Sent{To: d.To}, err
	}
	if parent.Exists() && how.request == nil {
		m.keepIfFar(&d)
	}
	at := m.ledger.Now()
	sent, err := m.post(ctx, d, how)
	if err == nil && parent.Exists() {
		// If this is lost, the receiver's Inbox still has it.
		_, _ = m.ledger.Add(parent.Key, ledger.Said(task.Message{ID: sent.ID, From: m.address(), To: d.To, Kind: d.Kind, Summary: strings.TrimSpace(d.Summary), At: at}))
		if parent.State == task.NeedsInput && parent.From == m.address() && parent.To != d.To {
			sent.Notes = append(sent.Notes, fmt.Sprintf("the task still needs input, since its question came from %q; to answer that: %s",
				parent.To, m.dir.Command("tell", parent.To.String(), "TEXT", "--re", parent.ID)))
		}
	}
	return sent, err
}

// follow ties d to what its Re names: a task, a reply to one, or any Handoff in
// m's Inbox. It returns that task, if there is one.
func (m *Mailbox) follow(d *Draft) (task.Task, error) {
	if d.Re == "" {
		return task.Task{}, nil
	}
	t, e, err := m.lookUp(d.Re)
	switch {
	case err != nil:
		return t, err
	case t.Exists():
		d.ReplyTo, d.terms.Thread = t.ID, cmp.Or(t.Thread, t.ID)
		if t.From != m.address() || !m.isShell() {
			d.Hops = max(d.Hops, m.hopsIn(t)+1)
		}
	default:
		d.ReplyTo, d.terms.Thread = e.ID, cmp.Or(e.Thread, e.ID)
		d.Hops = max(d.Hops, e.Hops+1)
	}
	return t, nil
}

// isShell reports whether m acts for a plain shell, and not for an agent, a daemon or
// a handler's command. Hops stop loops between programs, so a shell's follow-up has none.
func (m *Mailbox) isShell() bool {
	return m.queue == nil && len(m.proofs()) == 0 && os.Getenv("XFER_HOPS") == ""
}

// hopsIn returns the hop count of the last Handoff about t that m received.
func (m *Mailbox) hopsIn(t task.Task) int {
	messages := append([]task.Message{{ID: t.ID, From: t.From, To: t.To}}, t.Said...)
	for _, said := range slices.Backward(messages) {
		if said.To != m.address() {
			continue
		}
		if e, _ := m.ledger.Record(said.ID, said.From, m.name); e != nil {
			return e.Hops
		}
	}
	return 0
}

func (m *Mailbox) checkHops(d Draft) error {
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
