package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Retried is the result of [Mailbox.Retry].
type Retried struct {
	Sent
	// Of is the id of the task that was repeated.
	Of string
	// Again lists the tasks that had failed because that task did, and that were asked again too.
	Again []Retried
}

// Retry asks a task again in its thread, and cancels it first if it is open. to is the new
// receiver, or zero for the same one. The owner may retry the task of any name here.
func (m *Mailbox) Retry(ctx context.Context, id string, to handoff.Address) (Retried, error) {
	old, err := m.toRetry(id)
	if err != nil {
		return Retried{}, err
	}
	msg, err := m.repeat(old, to)
	if err != nil {
		return Retried{}, err
	}
	out, err := m.prepare(msg)
	defer out.end()
	if err == nil {
		err = m.record(out)
	} else if to == (handoff.Address{}) && !m.Running(msg.To) {
		err = fmt.Errorf("%w; to give it to another name, add --to NAME", err)
	}
	if err != nil {
		return Retried{Sent: out.Sent}, err
	}
	if out.releaseName(); msg.To.Here() { // If we are killed, the receiver's daemon delivers the task.
		_ = m.wake(ledger.NameQueue(msg.To.Name))
	}
	wasOpen, neverLeft := old.State.Open(), old.Sending
	if old, err = m.SyncTask(old.ID); wasOpen && old.State == task.Cancelled {
		out.Notes = m.tellSides(ctx, old, neverLeft)
	}
	if err == nil && old.To != msg.To && !m.awaitLateWork(ctx, old) {
		out.Notes = append(out.Notes, fmt.Sprintf("the new task does not have the changes that %q made, because they have not arrived", old.To))
	}
	if err := m.deliver(ctx, out); err != nil {
		return Retried{Sent: out.Sent}, err
	}
	m.noteDeadline(msg.opens.Deadline)
	r := Retried{Sent: out.Sent, Of: old.ID}
	m.tellOfRetry(ctx, &r, old)
	return r, nil
}

// toRetry returns the task that a retry of id repeats.
func (m *Mailbox) toRetry(id string) (task.Task, error) {
	asked, err := m.Asked(id)
	if err != nil {
		return asked, err
	}
	t, err := m.ledger.LatestRetry(asked)
	switch {
	case err != nil:
		return t, err
	case t.ID != asked.ID && t.State == task.Done:
		return t, fmt.Errorf("%s was already asked again as %s, which is done; to ask once more: %s", asked.ID, t.ID, m.dir.Command("retry", t.ID))
	case t.ForwardOf != 0:
		return t, fmt.Errorf("the handler %s asked %s for another task; retry the task that it came from", strings.TrimSuffix(t.ForwardedBy, task.AskedSuffix), t.ID)
	}
	_, cause, err := m.ledger.ToWaitFor(t)
	if err == nil && cause.Exists() {
		err = fmt.Errorf("%s waits for %s, which is %s; retry that one, and this one is asked again with it: %s", t.ID, cause.ID, cause.State, m.dir.Command("retry", cause.ID))
	}
	return t, err
}

// repeat returns the message that asks t again. The patch and the conversation are added later, when the message
// is delivered.
func (m *Mailbox) repeat(t task.Task, to handoff.Address) (message, error) {
	asked, err := m.ledger.AsAsked(t)
	if err != nil {
		return message{}, err
	} else if asked == nil {
		return message{}, cannotGo(fmt.Errorf("what %s asked is no longer stored; ask it anew", t.ID))
	}
	if t.Group != "" {
		t.To = handoff.Address{Name: t.Group, Group: true}
	}
	d := Draft{To: cmp.Or(to, t.To), Re: t.ID, Summary: asked.Summary, Document: handoff.Body(asked.ID, asked.Document), Verbatim: true, Cwd: handoff.CwdOf(asked.Document)}
	d.Attachments, _ = handoff.ParseAttachments(handoff.Split(asked.ID, asked.Document).Attachments) // We wrote them.
	o := AskOptions{Urgent: t.Urgent, AnySender: t.AnySender && !d.To.Group, Lease: t.Lease}
	if !t.Deadline.IsZero() { // The retry gets as much time as the original had.
		o.Deadline = m.ledger.Now().Add(t.Deadline.Sub(t.CreatedAt))
	}
	msg, err := m.newTask(d, o)
	if err != nil {
		return msg, err
	}
	msg.after, _, err = m.ledger.ToWaitFor(t)
	msg.plan = &ledger.Plan{After: keysOf(msg.after), RetryOf: t.Key}
	return msg, err
}

// AskAgain implements [ledger.Planner]. t was never delivered, so the new task reuses the label of t's held mail.
func (p planner) AskAgain(t task.Task) error {
	m := p.m.As(t.From.Name)
	m.hops = 0
	msg, err := m.repeat(t, handoff.Address{})
	asked, _ := m.ledger.AsAsked(t) // repeat has reported any error.
	if err != nil || asked == nil {
		return err
	}
	msg.label, msg.Hops = &asked.Label, asked.Hops
	out, err := m.prepare(msg)
	defer out.end()
	if err != nil {
		return cannotGo(err)
	}
	err = m.record(out)
	if _, refused := errors.AsType[*handoff.Refusal](err); refused {
		return cannotGo(err)
	} else if err != nil {
		return err
	}
	return out.entry.Succeeded(handoff.Queued)
}

// awaitLateWork waits a short time for a worker to send the changes that it had made before t was withdrawn. It
// reports false if there may be changes that have not arrived.
func (m *Mailbox) awaitLateWork(ctx context.Context, t task.Task) (complete bool) {
	mayHaveBegun := t.Begun || (t.To.OverLink() && m.hasLeft(t))
	if !t.Withdrawn() || !mayHaveBegun {
		return true
	}
	limit := time.Until(t.UpdatedAt.Add(task.LateWorkTime))
	if t.To.Here() && (!m.hasOnlyHandlers(t.To) || !m.Running(t.To)) {
		limit = 0
	}
	ctx, cancel := context.WithTimeout(ctx, max(limit, time.Millisecond))
	defer cancel()
	look := func() (bool, time.Time, error) {
		err := m.ledger.Sync(t.From.Name)
		if err == nil {
			complete, err = m.ledger.HeardSinceEnd(t)
		}
		return complete, time.Time{}, err
	}
	if done, _, _ := look(); !done { // After an error, the retry goes without the changes, and a note says so.
		_ = m.ledger.Watch(ctx, m.As(t.From.Name).inbox.WatchSpec(), []ledger.Topic{ledger.Tasks(t.From.Name)}, look)
	}
	return complete
}

// hasLeft reports whether t, which was asked over a link, may have reached the other machine.
func (m *Mailbox) hasLeft(t task.Task) bool {
	h, _ := m.ledger.Held(t.ID)
	return h.State == ledger.Delivered || h.Doubt
}

// tellOfRetry fills in r.Again, and tells each asker other than m which of its tasks were asked again.
func (m *Mailbox) tellOfRetry(ctx context.Context, r *Retried, old task.Task) {
	retry, _ := m.ledger.Get(task.Key{ID: r.ID, From: m.address()})
	again, err := m.ledger.AskedAgainWith(retry)
	if err != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("the tasks that were asked again with it cannot be listed: %v", err))
	}
	lines, about := map[handoff.Address][]string{}, map[handoff.Address]string{}
	for i, t := range append([]task.Task{old}, again...) {
		next, _ := m.ledger.Numbered(t.RetriedAs)
		if i > 0 {
			r.Again = append(r.Again, Retried{Sent: Sent{ID: next.ID, To: next.To, Receipt: transport.Receipt{Outcome: handoff.Queued}}, Of: t.ID})
		}
		lines[t.From], about[t.From] = append(lines[t.From], fmt.Sprintf("%s is now %s, for %s\n", t.ID, next.ID, next.To)), cmp.Or(about[t.From], t.ID)
	}
	for asker, list := range lines {
		if asker == m.address() || asker.Name == registry.Shell {
			continue
		}
		summary := fmt.Sprintf("%q has asked the task %s again, as %s; to follow it: xfer thread %[3]s", m.name, old.ID, r.ID)
		if _, err := m.Tell(ctx, Draft{To: asker, Re: about[asker], Summary: summary, Document: strings.Join(list, "")}); err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("%q could not be told: %v", asker, err))
		}
	}
}
