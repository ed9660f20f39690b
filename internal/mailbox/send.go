package mailbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// send takes a message through the three steps of every send:
//
//  1. prepare builds the Handoff, chooses its route and proves its sender. It stores nothing.
//  2. record writes to the ledger the task that the message opens, and the Handoff itself
//     if it must be held. A plain message skips this step, and never opens the database.
//  3. deliver gives the Handoff to its receiver, or wakes the process that delivers held mail.
//     It then records the result for the task that the message opens or is about.
//
// [transport.OutcomeOf] says what an error means for the Handoff.
func (m *Mailbox) send(ctx context.Context, msg message) (Sent, error) {
	if status := m.holds(msg); status != "" {
		return m.hold(msg, status)
	}
	out, err := m.prepare(msg)
	defer out.end()
	if err == nil {
		err = m.record(out)
	}
	if err == nil {
		err = m.deliver(ctx, out)
	}
	return out.Sent, err
}

// An outgoing holds the state of a message during the three steps of send.
type outgoing struct {
	msg message
	Sent
	mail    ledger.Mail
	changes *workspace.Changes
	// transport is nil if the mail is held, and not sent by this process.
	transport transport.Transport
	// unkept is the reason why mail with Keep set is sent directly, and not through the outbox.
	unkept error
	// releaseName gives back a borrowed name. It may be called more than once.
	releaseName func()
	// entry is nil unless record has written something.
	entry *ledger.Send
}

func (out *outgoing) end() {
	if out.releaseName(); out.entry != nil {
		out.entry.Release()
	}
}

// prepare is the first step of send. It returns an outgoing even with an error, and the caller must call its end
// method.
func (m *Mailbox) prepare(msg message) (out *outgoing, err error) {
	out = &outgoing{msg: msg, Sent: Sent{To: msg.To, Receipt: transport.Receipt{Notes: msg.notes}}, changes: msg.Changes, releaseName: func() {}}
	if len(msg.Attachments) > 0 && m.isForeign(msg.To) {
		return out, transport.Permanent(fmt.Errorf("%q does not run xfer-adapterd, so it cannot read an attachment; send it the file's path", msg.To))
	}
	if msg.Git != "" {
		if out.changes, err = m.takePatch(msg); err != nil {
			return out, transport.Permanent(err)
		}
	}
	if out.changes != nil {
		msg.Patch, out.Notes = out.changes.String(), out.changes.Notes
	}
	h, err := m.compose(msg)
	if err != nil {
		return out, err
	}
	out.ID, out.mail = h.ID, ledger.Mail{Handoff: h, Route: msg.To.Route, Task: msg.about.Key, Plan: msg.plan, QueuedAt: m.ledger.Now()}
	if msg.opens != nil {
		out.mail.Task = task.Key{ID: h.ID, From: m.address()}
	}
	if err := m.route(out); err != nil {
		return out, err
	}
	if msg.label != nil {
		out.mail.Label = *msg.label
		return out, nil
	}
	if !msg.claimOnly {
		if err := m.checkNotSuspended(msg.To); err != nil && msg.plan == nil {
			return out, err
		}
		if out.releaseName, err = m.voice.speak(); err != nil {
			return out, err
		}
	}
	// Label the mail at once. When a pool, a link or a plan delivers it later, this process may be gone and could
	// not be verified.
	if msg.To.Group || msg.To.OverLink() || msg.plan != nil {
		out.mail.Label, err = m.voice.label(&h, !msg.claimOnly)
	}
	return out, err
}

func (m *Mailbox) takePatch(msg message) (*workspace.Changes, error) {
	if m.isForeign(msg.To) {
		return nil, fmt.Errorf("%q does not run xfer-adapterd, so it cannot apply a patch; send git diff as the document", msg.To)
	}
	purpose := workspace.Purpose{Kind: msg.kind, DocumentSize: len(msg.Document), Follows: msg.about, After: msg.after}
	if msg.answers != nil && msg.replyTo == msg.answers.ID {
		purpose.Answers, purpose.Follows = &msg.answers.Record, task.Task{}
	}
	return m.Workspace().Take(msg.Git, purpose)
}

// record is the second step of send. It records a task before the task is sent, so that the reply cannot arrive
// first. For a reply that is sent at once, record only marks the answered Handoff as taken.
func (m *Mailbox) record(out *outgoing) (err error) {
	msg, t := out.msg, out.msg.opens
	if msg.answers != nil && !msg.claimOnly && m.daemon == nil { // Answering a Handoff takes it.
		if _, err := m.inbox.TakeAt(msg.answers.Pos, ""); err != nil {
			return err
		}
	}
	if t == nil && out.transport != nil {
		return nil
	}
	if t != nil {
		t.Key, t.To, t.Summary, t.Peer = out.mail.Task, msg.To, out.mail.Summary, out.mail.Peer
		if t.OnceKey != "" {
			t.Content = contentOf(&out.mail.Handoff, msg.after)
		}
		if err := m.Workspace().NoteAsked(t.Key, out.changes); err != nil {
			return err
		}
	}
	out.entry, err = m.ledger.RecordSend(&out.mail, t, t != nil && msg.To.Here() && !m.hasInbox(msg.To))
	_, full := errors.AsType[*handoff.Refusal](err)
	switch {
	case err == nil:
	case full || t == nil:
		return &transport.Error{Err: err}
	case t.Verb != task.Send || t.Awaited || out.transport == nil:
		return fmt.Errorf("the task cannot be recorded: %w", err)
	}
	return nil // A pi-xfer style send must work without the ledger.
}

// deliver is the third step of send. It sends the Handoff or wakes its queue, and then records the result in the
// ledger.
func (m *Mailbox) deliver(ctx context.Context, out *outgoing) error {
	var receipt transport.Receipt
	var err error
	switch {
	case out.transport != nil:
		receipt, err = out.transport.Send(ctx, &out.mail.Handoff) // At the other end, Accept in accept.go stores it.
		out.releaseName()
	case out.mail.Plan != nil:
		out.releaseName()
		receipt = m.leaveToPlan(out)
	default:
		out.releaseName() // Held mail no longer needs the name, and the wait for it can be long.
		receipt, err = m.awaitHeld(ctx, &out.mail)
	}
	if err != nil {
		if out.unkept != nil {
			err = fmt.Errorf("%w, and it could not be kept: %w", err, out.unkept)
		}
		if out.entry != nil {
			_ = out.entry.Failed(err, transport.OutcomeOf(err) == handoff.Unknown) // If this fails, the next Sync fails the task.
		}
		return err
	}
	receipt.Notes = append(receipt.Notes, out.Notes...)
	out.Receipt = receipt
	if out.changes != nil {
		out.Changes, out.Commits = out.changes.Changes, out.changes.Commits
	}
	if err := m.noteSent(out); err != nil {
		out.Notes = append(out.Notes, fmt.Sprintf("it was sent, but its task is not up to date yet: %v", err))
	}
	if note := m.holdUp(out.To); note != "" {
		out.Notes = append(out.Notes, note)
	}
	if m.daemon == nil {
		_ = m.ledger.CleanUp(m.name) // If this fails, the next clean-up does the work.
	}
	return nil
}

// noteSent updates the ledger after a send has succeeded.
func (m *Mailbox) noteSent(out *outgoing) error {
	errs, about := []error{m.Workspace().NoteSent(out.changes)}, out.msg.about
	if out.mail.Task == (task.Key{}) {
		return errs[0]
	}
	// The process that stores a Handoff in an Inbox must call Sync, which marks a new task as delivered and
	// applies a reply. A running daemon does that itself, in keepLedger (host/tasks.go). We call Sync if we stored
	// the Handoff, or if we need to know at once how it changed its task.
	hasInbox := m.hasInbox(out.To)
	sentToInbox := hasInbox && out.transport != nil
	if sentToInbox && (out.StoredBySender || about.Exists()) {
		errs = append(errs, m.ledger.Sync(out.To.Name))
	}
	if !sentToInbox && out.entry != nil && out.mail.Plan == nil {
		errs = append(errs, out.entry.Succeeded(out.Outcome))
	}
	if out.msg.claimOnly && !m.voice.proves() { // An unverified message changes no task.
		return errors.Join(errs...)
	}
	if !hasInbox && out.mail.Plan == nil && (out.msg.opens == nil || out.msg.opens.Verb != task.Await) {
		errs = append(errs, m.ledger.SaveCopy(out.mail))
	}
	var err error
	switch {
	case !about.Exists():
	case hasInbox && out.To == about.From: // Sync applies a reply when it is in that Inbox. We only read the result.
		out.task, err = m.ledger.Get(about.Key)
	default: // Sync cannot see a message that went to another machine, to pi, or to a third name.
		out.task, err = m.ledger.RecordMessage(about.Key, out.mail.Message(about.Key, m.ledger.Now()))
	}
	return errors.Join(append(errs, err)...)
}

// awaitHeld wakes the process that delivers held mail, and waits briefly for the result of the first attempt.
func (m *Mailbox) awaitHeld(ctx context.Context, mail *ledger.Mail) (transport.Receipt, error) {
	if mail.Recipient().Group { // The ledger has woken its members.
		return transport.Receipt{Outcome: handoff.Queued, Label: &mail.Label}, nil
	}
	if err := m.wake(mail.Queue); err != nil {
		return outbox.StillHeld(mail.Queue, mail.Until, err.Error()), nil
	}
	if mail.AwaitedUntil.IsZero() {
		return transport.Receipt{Outcome: handoff.Queued}, nil
	}
	ctx, cancel := context.WithDeadline(ctx, mail.AwaitedUntil)
	defer cancel()
	return outbox.Await(ctx, m.ledger, mail.ID)
}

// wake tells the process that delivers q's mail that there is more.
func (m *Mailbox) wake(q ledger.Queue) (err error) {
	switch {
	case q.IsLink():
		err = courier.Wake(m.dir, q.Name)
	case m.daemon != nil && m.daemon.Name == q.Name:
		m.daemon.WakeOutbox()
	default:
		_, err = control.Call(m.dir, q.Name, wire.Frame{Type: wire.TypeRefresh, Until: time.Now()})
	}
	return err
}
