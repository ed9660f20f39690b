package mailbox

import (
	"context"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A correction is a message from the asker of an open task to the task's receiver. This file handles two cases on
// the sender's side: the task is still in a pool and has no receiver yet, or the receiver will not read the
// correction.

// pooledTask returns the open task that d corrects, if m asked that of a group, and d is
// for that group or for one of its members. Otherwise it returns the zero Task.
func (m *Mailbox) pooledTask(d Draft) task.Task {
	if d.Re == "" || (!d.To.Group && !d.To.Here()) {
		return task.Task{}
	}
	t, _, _ := m.lookUp(d.Re) // followUp reports any error.
	if t.Group == "" || t.From != m.address() || t.Closed() {
		return task.Task{}
	}
	if g, _ := m.dir.Group(t.Group); (d.To.Group && d.To.Name == t.Group) || (d.To.Here() && g.Has(d.To.Name)) {
		return t
	}
	return task.Task{}
}

// holdWithTask saves a correction with a task that is waiting in a pool. The member that leases the task stores
// both the task and the correction in its Inbox.
func (m *Mailbox) holdWithTask(ctx context.Context, d Draft, t task.Task) (sent Sent, err error) {
	msg := message{Draft: d, kind: handoff.Notification, terms: new(handoff.Terms)}
	msg.To, sent.To = t.To, t.To
	if d.Git != "" {
		return sent, fmt.Errorf("no member has %s yet, so a patch cannot be added to it; leave out --git, or cancel the task and ask again", t.ID)
	}
	if err := m.followUp(&msg); err != nil {
		return sent, err
	}
	mail := ledger.Mail{Task: t.Key}
	if mail.Handoff, err = m.compose(msg); err == nil {
		mail.Label, err = m.voice.prove(&mail.Handoff)
	}
	if err == nil {
		err = m.ledger.SaveCopy(mail)
	}
	if err == nil {
		sent.task, err = m.ledger.RecordMessage(t.Key, mail.Message(t.Key, m.ledger.Now()))
	}
	if err != nil {
		return sent, err
	}
	if sent.task.Leased() { // A member has just leased the task, so send it this too. Its Inbox drops a duplicate.
		d.ID, d.To = mail.ID, sent.task.To
		return m.tell(ctx, message{Draft: d, kind: handoff.Notification})
	}
	sent.ID, sent.Receipt = mail.ID, transport.Receipt{Outcome: handoff.Queued, Label: &mail.Label}
	m.warnIfUnread(&sent, msg)
	return sent, nil
}

// warnIfUnread adds a note if a message to a task's receiver will have no effect on the task.
func (m *Mailbox) warnIfUnread(sent *Sent, msg message) {
	t := sent.task
	if t.Exists() && t.To != sent.To && t.From != sent.To && m.hasOnlyHandlers(sent.To) {
		sent.Notes = append(sent.Notes, fmt.Sprintf("this does not correct the task, since that is with %q", t.To))
	}
	if !t.Exists() || t.To != sent.To {
		return
	}
	followUp := m.dir.Command("ask", t.To.String(), "TEXT", "--re", t.ID)
	if why := m.whyUnread(t, sent.ID); why != "" {
		sent.Notes = append(sent.Notes, fmt.Sprintf("%s; to have this done, run: %s", why, followUp))
	} else if msg.Git != "" && m.hasOnlyHandlers(t.To) {
		sent.Notes = append(sent.Notes, "a worker reads a correction, but does not apply its patch; to have that applied, run: "+followUp+" --git")
	}
}

// whyUnread returns the reason why the message id will not affect the work on t, or "" if it will.
func (m *Mailbox) whyUnread(t task.Task, id string) string {
	said, heard, _ := m.ledger.UpdateOf(t, id)
	isWorker := m.hasOnlyHandlers(t.To)
	switch {
	case heard:
	case t.Closed() && isWorker:
		return fmt.Sprintf("nobody will read this, since the task is already %s", t.State)
	case t.Closed():
		return fmt.Sprintf("the task is already %s, so this does not change it", t.State)
	case !isWorker:
	case t.From != m.address():
		return fmt.Sprintf("nobody will read this, since only the task's asker, %q, can correct it", t.From)
	case t.Stage == task.Closing:
		return "nobody will read this, since the worker has just finished the task"
	case said.Update == task.Correction && m.dir.Settings(t.To.Name).IgnoresCorrections:
		return fmt.Sprintf("nobody will read this, since the handler of %q takes no corrections", t.To)
	}
	return ""
}

// hasOnlyHandlers reports whether a is a name in this directory whose tasks are done by a handler, and not by an
// agent or a shell.
func (m *Mailbox) hasOnlyHandlers(a handoff.Address) bool {
	if !m.hasInbox(a) {
		return false
	}
	_, attached := identity.Attached(m.dir, a.Name)
	settings := m.dir.Settings(a.Name)
	return settings.Answers && !settings.Agent && !attached
}
