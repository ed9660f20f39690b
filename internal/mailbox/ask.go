package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// AskOptions are the settings of a task that are not in its Draft. All are optional.
type AskOptions struct {
	// Deadline is when the task expires.
	Deadline time.Time
	// After has the ids of the tasks that must be done before this one goes out. One
	// string may have several, with commas between them.
	After []string
	// Urgent puts the task ahead of the tasks that have not begun.
	Urgent bool
	// Key makes Ask idempotent: if a task was already asked with this key, Ask returns that task and sends
	// nothing.
	Key string
	// AnySender lets a reply close the task even if its sender is not verified.
	AnySender bool
	// Each asks every member of a group, and not just one.
	Each bool
	// Lease is how long the member that has a group's task may be down before another member gets the task.
	Lease time.Duration
	// ForwardOf is the Number of the task that the handler ForwardedBy is passing on.
	ForwardOf   int64
	ForwardedBy string
}

// Ask sends d as a task from a verified sender. The receiver need not be running. A task for a group goes to the
// group's pool, or to every member if o.Each is set.
func (m *Mailbox) Ask(ctx context.Context, d Draft, o AskOptions) (Sent, error) {
	if err := o.check(d.To); err != nil {
		return Sent{To: d.To}, err
	}
	if o.Each {
		o.Each = false
		return m.toEach(d, func(own Draft) (Sent, error) { return m.Ask(ctx, own, o) })
	}
	msg, err := m.newTask(d, o)
	if err == nil {
		err = m.planTask(&msg, o.After)
	}
	if err != nil {
		return Sent{To: d.To}, err
	}
	if o.Key != "" {
		msg.opens.OnceKey = ledger.OnceKey(m.address(), d.To, o.Key)
	}

	sent, err := m.send(ctx, msg)
	if repeat, ok := errors.AsType[*ledger.RepeatError](err); ok {
		return asRepeat(sent, repeat.Earlier, *msg.opens, o.Key)
	}
	if err != nil {
		return sent, err
	}
	m.warnIfUnanswered(&sent)
	m.noteDeadline(msg.opens.Deadline)
	return sent, nil
}

// newTask returns the message that opens a task.
func (m *Mailbox) newTask(d Draft, o AskOptions) (message, error) {
	deadline := o.Deadline.Truncate(time.Millisecond)
	msg := message{Draft: d, kind: handoff.Task, terms: &handoff.Terms{Deadline: deadline, Urgent: o.Urgent}}
	err := m.followUp(&msg)
	msg.opens = &task.Task{Request: task.Request{
		Verb: task.Ask, Parent: msg.replyTo, Thread: msg.terms.Thread, Deadline: deadline, AnySender: o.AnySender, Urgent: o.Urgent,
		ForwardOf: o.ForwardOf, ForwardedBy: o.ForwardedBy,
	}}
	if d.To.Group {
		msg.opens.Group, msg.opens.Lease = d.To.Name, cmp.Or(o.Lease, task.DefaultLease)
	}
	return msg, err
}

// noteDeadline tells our daemon of a deadline, so that it can wake an idle agent when the task expires.
func (m *Mailbox) noteDeadline(deadline time.Time) {
	if !deadline.IsZero() && m.voice.proves() {
		_, _ = control.Call(m.dir, m.name, wire.Frame{Type: wire.TypeRefresh, Until: deadline})
	}
}

// check returns an error if an option makes no sense for the address.
func (o AskOptions) check(to handoff.Address) error {
	switch pool := to.Group && !o.Each; {
	case o.Each && !to.Group:
		return fmt.Errorf("--each asks every member of a group, and %q is not one; write %q, or leave it out", to, "@"+to.Name)
	case o.Lease != 0 && !pool:
		return errors.New("--lease is for a task that one member of a group takes; ask @GROUP without --each, or leave it out")
	case o.AnySender && pool:
		return errors.New("only the member that holds a group's task can close it; leave out --any-sender")
	}
	return nil
}

// asRepeat returns the result of an Ask whose key already belongs to the task earlier. It fails if the new task t
// asks for something different.
func asRepeat(sent Sent, earlier, t task.Task, key string) (Sent, error) {
	if earlier.Summary != t.Summary || (earlier.Content != "" && earlier.Content != t.Content) {
		return sent, transport.Permanent(fmt.Errorf("the key %q belongs to %s, which was asked with other content; to ask this too, give another --key", key, earlier.ID))
	}
	sent.ID, sent.Outcome = earlier.ID, handoff.Delivered
	if earlier.State == task.Queued {
		sent.Outcome = handoff.Queued
	}
	sent.Notes = []string{fmt.Sprintf("nothing was sent: this was already asked under the key %q, and is %s", key, earlier.State)}
	if earlier.RetriedAs != 0 {
		sent.Notes[0] += "; it has since been retried, and --after and land follow that"
	}
	return sent, nil
}

// contentOf returns a hash of what h asks, apart from its summary. The hash leaves out the parts that may differ
// when the same ask is repeated: the stamps, and the compressed files of a patch.
func contentOf(h *handoff.Handoff, after []task.Task) string {
	parts := handoff.Split(h.ID, h.Document)
	files, _, _ := strings.Cut(parts.Patch, "\n\n")
	if parts.Attachments != "" {
		files += handoff.HashDocument(parts.Attachments)
	}
	for _, t := range after {
		files += " " + t.ID
	}
	return handoff.HashDocument(string(handoff.Netstrings(h.ReplyTo, handoff.HashDocument(handoff.Body(h.ID, h.Document)), files)))
}
