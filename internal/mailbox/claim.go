package mailbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file implements pi-xfer's way of sending: the sender claims a name without having to prove it, and the
// receiver must be running.

// SendOptions are the settings of the send command that are not in its Draft. Kind is required.
type SendOptions struct {
	Kind    handoff.Kind
	ReplyTo string
	// AnySender lets a reply count even if its sender is not verified.
	AnySender bool
	// Deadline is when a task expires.
	Deadline time.Time
}

// Send sends d under m's name, without having to prove that name. The receiver may or may not be able to verify
// the sender.
func (m *Mailbox) Send(ctx context.Context, d Draft, o SendOptions) (Sent, error) {
	sent, err := m.send(ctx, m.claimed(d, o, false))
	sent.warnIfLate(sent.task)
	return sent, err
}

// SendAndWait is [Mailbox.Send], followed by a wait for the first reply, whatever its status. It calls sent
// between the send and the wait, and waits for no longer than limit.
func (m *Mailbox) SendAndWait(ctx context.Context, d Draft, o SendOptions, limit time.Duration, sent func(Sent) error, w Wait) (result Sent, sendErr, waitErr error) {
	// Without a daemon the target would do the work, and the wait could only time out.
	if _, err := control.Status(m.dir, m.name); errors.Is(err, control.ErrNoDaemon) {
		return Sent{To: d.To}, fmt.Errorf("--wait-reply needs a daemon of your own to receive the reply (see xfer whoami): %w", err), nil
	}
	defer m.ledger.Sync() //nolint:errcheck // It deletes the row of a Handoff that is no task, as any later Sync would.
	out, err := m.prepare(m.claimed(d, o, true))
	defer out.end()
	if err == nil {
		err = m.record(out)
	}
	if err == nil {
		err = m.deliver(ctx, out)
	}
	if err != nil {
		return out.Sent, err, nil
	}
	out.warnIfLate(out.task)
	if err := sent(out.Sent); err != nil {
		return out.Sent, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return out.Sent, nil, (&waiter{m: m, Wait: w, tasks: []task.Task{*out.msg.opens}, firstReply: true}).run(ctx)
}

// claimed returns the message for a send. awaited is true if its sender waits for a reply.
func (m *Mailbox) claimed(d Draft, o SendOptions, awaited bool) message {
	msg := message{Draft: d, kind: o.Kind, replyTo: o.ReplyTo, claimOnly: true}
	if msg.IfRunning = true; !o.Deadline.IsZero() {
		msg.terms = &handoff.Terms{Deadline: o.Deadline}
	}
	if o.ReplyTo != "" {
		if found, _ := m.Find(o.ReplyTo); len(found) > 0 {
			msg.Hops = max(msg.Hops, found[0].Hops+1)
			if found[0].Origin() == d.To {
				_ = m.ledger.Sync(m.name) // A reply can be sent without the ledger.
				msg.about, _ = m.ledger.TaskOf(found[0])
			}
		}
	}
	t := &task.Task{Request: task.Request{Verb: task.Await, Parent: o.ReplyTo, AnySender: o.AnySender}, Awaited: awaited}
	if o.Kind == handoff.Task && m.voice.proves() {
		t.Verb = task.Send
	}
	// A plain task that goes straight into an Inbox of this directory need not be recorded, because the ledger
	// finds it there.
	if awaited || (t.Verb == task.Send && (o.AnySender || d.Keep > 0 || !m.hasInbox(d.To))) {
		msg.opens = t
	}
	return msg
}
