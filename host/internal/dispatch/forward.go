package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// This file lets a handler forward a task, by asking a copy of it of another name. The ledger links the copy to the
// original. From then on, messages about either task are relayed to the other side.

// sendFor sends draft on behalf of e, as a task or a notification according to kind. Its hop
// count is one more than e's.
func (d *Dispatcher) sendFor(ctx context.Context, e *store.Entry, kind handoff.Kind, draft mailbox.Draft, o mailbox.AskOptions) (err error) {
	if err = d.checkTarget(draft.To); err != nil {
		return err
	}
	if draft.Hops = e.Hops + 1; kind == handoff.Task {
		_, err = d.mailbox.Ask(ctx, draft, o)
	} else {
		_, err = d.mailbox.Tell(ctx, draft)
	}
	return err
}

// checkTarget returns an error for a target that cannot be reached, so that the outbox does not wait for it in vain.
func (d *Dispatcher) checkTarget(to handoff.Address) error {
	if to.Group || to.OverLink() {
		return nil
	}
	t, err := d.mailbox.Transport(to.Route)
	if err != nil || !to.Here() {
		return err
	}
	if _, err := t.Reach(to.Name); errors.Is(err, local.ErrUnknown) || transport.IsPermanent(err) {
		return err
	}
	return nil
}

// passOn copies e's document, background, patch and attachments into draft, with a summary that names e's sender.
func passOn(draft *mailbox.Draft, e *store.Entry) {
	summary := fmt.Sprintf("Forwarded from %q, %v: %s", e.Origin(), e.Sender, e.Summary)
	draft.Summary, draft.Document = strings.ToValidUTF8(summary[:min(len(summary), handoff.MaxSummary)], ""), e.Body()
	draft.Background, draft.Patch = e.Parts().Background, e.Parts().Patch
	draft.Attachments, _ = e.Attachments() // Damaged attachments are dropped.
}

// forward sends a copy of e. If e is unverified, the copy is sent anonymously, unless the handler has vouch = true.
func (w *worker) forward(ctx context.Context, e *store.Entry, draft mailbox.Draft) error {
	d := w.d
	if e.DocumentError != "" {
		return transport.Permanent(fmt.Errorf("its document could not be read: %s", e.DocumentError))
	}
	passOn(&draft, e)
	if _, verified := e.Sender.Proven(); !verified && !w.Vouch {
		return d.forwardUnnamed(ctx, e, draft)
	}
	original, err := d.ledger.TaskOf(e)
	if err != nil {
		return err
	}
	// If e follows up an earlier task, its copy follows up that task's copy.
	for _, c := range w.copiesOf(task.Key{ID: e.ReplyTo, From: original.From}) {
		if c.To == draft.To || (draft.To.Group && c.Group == draft.To.Name) {
			draft.Re = c.ID
		}
	}
	o := mailbox.AskOptions{Deadline: e.Deadline.Time, Urgent: e.Urgent, ForwardOf: original.Number, ForwardedBy: w.Name}
	if err := d.sendFor(ctx, e, e.Kind, draft, o); err != nil || !original.Exists() {
		return err
	}
	if original, _ = d.ledger.TaskOf(e); original.Withdrawn() { // The task was withdrawn while its copy was being sent.
		_, _, _ = d.mailbox.Cancel(context.WithoutCancel(ctx), draft.ID, false)
	}
	d.remark(e, "forwarded to %s as %s", draft.To, draft.ID)
	return nil
}

func (d *Dispatcher) forwardUnnamed(ctx context.Context, e *store.Entry, draft mailbox.Draft) error {
	if !draft.To.Here() {
		return transport.Permanent(errors.New("its sender is unverified, so it can go only to a name on this machine; to send it as the daemon's own, set vouch = true"))
	}
	draft.Hops = e.Hops + 1
	if err := cmp.Or(d.mailbox.CheckHops(draft), d.checkTarget(draft.To)); err != nil {
		return err
	}
	_, err := d.mailbox.As(handoff.Anonymous).Send(ctx, draft, mailbox.SendOptions{Kind: e.Kind, Deadline: e.Deadline.Time})
	return err
}

// forwarded reports whether the named handler has forwarded the task e. If so, the answer to the copy closes e.
func (d *Dispatcher) forwarded(handler string, e *store.Entry) bool {
	original, _ := d.ledger.TaskOf(e)
	copies, _ := d.ledger.Forwards(original, handler)
	return len(copies) > 0
}

func (w *worker) copiesOf(key task.Key) []task.Task {
	original, _ := w.d.ledger.Get(key)
	copies, _ := w.d.ledger.Forwards(original, w.Name)
	return copies
}

// relay passes e on if it is about a task that this handler forwarded. An answer to the copy goes to the
// asker, and the asker's follow-up or cancel goes to the copies. relay returns a description of what it did,
// or "" if e is not such a Handoff.
func (w *worker) relay(e *store.Entry) (did string, err error) {
	d := w.d
	if _, verified := e.Sender.Proven(); !verified || e.Kind != handoff.Notification || e.To != d.name {
		return "", nil
	}
	_ = d.ledger.Sync(d.name) // If the ledger is broken, Find reports that.
	tasks, err := d.ledger.Find(e.ReplyTo)
	for _, t := range tasks {
		if err != nil {
			break
		}
		original, copies := t, w.copiesOf(t.Key)
		answers := t.ForwardOf != 0 && t.ForwardedBy == w.Name && t.From == handoff.Address{Name: d.name}
		if answers {
			original, err = d.ledger.Numbered(t.ForwardOf)
			copies = []task.Task{t}
		}
		for _, c := range copies {
			if t.ID != e.ReplyTo || err != nil {
				break
			}
			var step string
			if answers {
				step, err = w.relayAnswer(original, c, e)
			} else {
				step, err = w.relayToCopy(original, c, e)
			}
			if refusal, ok := errors.AsType[*handoff.Refusal](err); (ok && !refusal.Temporary) || transport.IsPermanent(err) || errors.Is(err, local.ErrUnknown) {
				step = "it could not be passed on: " + err.Error()
				err = w.failOriginal(original, e, step)
			}
			did = cmp.Or(step, did)
		}
	}
	return did, err
}

func (w *worker) relayAnswer(original, copied task.Task, e *store.Entry) (did string, err error) {
	// The ledger has decided which Handoffs count as replies to the copy.
	messages, err := w.d.ledger.Messages(copied, false)
	var status task.State
	if i := slices.IndexFunc(messages, func(m task.Message) bool { return m.ID == e.ID && m.From == e.Origin() }); i >= 0 {
		status = messages[i].Status
	} else if notice, _ := w.d.ledger.OutcomeRecord(copied); notice != nil && notice.Pos == e.Pos {
		status = task.Failed
	}
	switch {
	case status == "":
		return "", err
	case status == task.Declined && copied.Group != "":
		return "one member declined the copy, which is no answer for the group", nil
	case status == task.Done:
		status = "" // Done is the default. Leaving it out avoids stamps for an asker that does not know about states.
	}
	asked, err := w.d.ledger.Record(original.ID, original.From, w.d.name)
	if asked == nil || original.Withdrawn() {
		return "the task that it answers for is no longer wanted", err
	}
	draft := w.draft(e, original.From, "relay")
	passOn(&draft, e)
	draft.Summary, draft.Hops = cmp.Or(strings.TrimSpace(e.Summary), "Re: "+original.ID), e.Hops+1
	if e.Sender.Method != handoff.ByLedger {
		draft.AnsweredBy = inert.Short(cmp.Or(e.AnsweredBy, e.Origin().String()), 200)
	}
	_, err = w.d.mailbox.ReplyClaiming(w.d.abort, asked, status, draft)
	return fmt.Sprintf("passed back to %s as %s", original.From, draft.ID), err
}

func (w *worker) relayToCopy(original, copied task.Task, e *store.Entry) (did string, err error) {
	switch {
	case copied.Closed():
		return "", nil
	case original.Withdrawn():
		_, _, err = w.d.mailbox.Cancel(w.d.abort, copied.ID, false)
		return "cancelled the copy " + copied.ID, err
	case e.Origin() != original.From:
		return "", nil
	}
	draft := w.draft(e, copied.To, "relay")
	passOn(&draft, e)
	draft.Re = copied.ID
	return fmt.Sprintf("passed on to %s as %s", draft.To, draft.ID), w.d.sendFor(w.d.abort, e, handoff.Notification, draft, mailbox.AskOptions{})
}

func (w *worker) failOriginal(original task.Task, e *store.Entry, why string) error {
	asked, err := w.d.ledger.Record(original.ID, original.From, w.d.name)
	if asked == nil {
		return err
	}
	draft := w.draft(e, original.From, "relay")
	draft.Summary = "A message about the forwarded task came, but " + inert.Short(why, maxNote)
	return w.d.closeTask(asked, task.Failed, draft)
}
