package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Reply answers the Handoff id as a verified sender, and takes that Handoff if it is still pending. If the Handoff
// is a task, status is its new state, and "" means done.
//
// A reply is sent like any other message. noteSent then calls [ledger.Ledger.Sync],
// which reads it from the asker's Inbox and closes the task.
func (m *Mailbox) Reply(ctx context.Context, id string, status task.State, d Draft) (Sent, error) {
	e, err := m.ToAnswer(id)
	if err != nil {
		return Sent{}, err
	}
	_ = m.ledger.Sync(m.name) // A reply can be sent without the ledger.
	// If e is a question about a task that we asked, our answer is a follow-up to that task.
	asked, _ := m.ledger.Get(task.Key{ID: e.ReplyTo, From: m.address()})
	if e.Kind != handoff.Task && asked.To == e.Origin() {
		d.To, d.Re = asked.To, asked.ID
		return m.tell(ctx, message{Draft: d, kind: handoff.Notification, answers: e})
	}
	return m.reply(ctx, status, message{Draft: d, answers: e})
}

// ReplyClaiming is like [Mailbox.Reply], but claims m's name without having to prove it, and does not take e.
// Handlers use it, and so does the long form of the reply command.
func (m *Mailbox) ReplyClaiming(ctx context.Context, e *store.Entry, status task.State, d Draft) (Sent, error) {
	if m.daemon == nil {
		_ = m.ledger.Sync(m.name)
	}
	return m.reply(ctx, status, message{Draft: d, answers: e, claimOnly: true})
}

// TellAsker sends the asker of the task e a message that has no status, and so changes no state.
func (m *Mailbox) TellAsker(ctx context.Context, e *store.Entry, d Draft) (err error) {
	msg := message{Draft: d, kind: handoff.Notification, replyTo: e.ID, claimOnly: true, terms: &handoff.Terms{Thread: cmp.Or(e.Thread, e.ID)}}
	msg.To, msg.Hops = e.Origin(), e.Hops+1
	if msg.about, err = m.ledger.TaskOf(e); err == nil {
		msg.terms.Usage = msg.about.Usage
		_, err = m.send(ctx, msg)
	}
	return err
}

// ToAnswer returns the Handoff id in m's Inbox. If id is somebody else's task, the error says so.
func (m *Mailbox) ToAnswer(id string) (*store.Entry, error) {
	found, err := m.Find(id)
	if err == nil {
		return found[0], nil
	}
	switch tasks, _ := m.ledger.Find(id); {
	case !errors.Is(err, ErrNoHandoff) || len(tasks) != 1 || tasks[0].To == m.address():
	case tasks[0].From == m.address():
		err = fmt.Errorf("%s is a task that you, %q, asked of %q; to answer as that name, add --name; to say more about it: %s",
			id, m.name, tasks[0].To, m.dir.Command("tell", tasks[0].To.String(), "TEXT", "--re", id))
	default:
		err = fmt.Errorf("%s is a task for %q, and you are %q; if that name is yours, add: %s", id, tasks[0].To, m.name, argv.Join("--name", tasks[0].To.Name))
	}
	return nil, err
}

func (m *Mailbox) reply(ctx context.Context, status task.State, msg message) (Sent, error) {
	e := msg.answers
	if e.Sender.Reason == handoff.NoClaim || e.From == "" || e.From == handoff.Anonymous || e.Sender.Method == handoff.ByLedger {
		return Sent{}, fmt.Errorf("the sender of %q gave no name, so there is nobody to reply to", e.ID)
	}
	msg.To, msg.kind, msg.replyTo, msg.Hops = e.Origin(), handoff.Notification, e.ID, max(msg.Hops, e.Hops+1)
	var ledgerErr error
	msg.about, ledgerErr = m.ledger.TaskOf(e)
	// A peer that does not know about states gets no terms, unless the reply needs them.
	if _, hasTerms := e.Terms(); hasTerms || status != "" || msg.Git != "" || msg.Patch != "" || len(msg.Attachments) > 0 {
		if e.Kind == handoff.Task {
			status = cmp.Or(status, task.Done)
		}
		msg.terms = &handoff.Terms{Status: string(status), Thread: cmp.Or(e.Thread, e.ID), Usage: msg.about.Usage, AnsweredBy: msg.AnsweredBy}
	}
	if !msg.claimOnly {
		m.keepIfOnMesh(&msg.Draft)
	}
	if status == task.Working {
		return m.progress(ctx, msg)
	}
	// A task that was within max_hops can always be closed, even if the reply exceeds that limit.
	if closes := e.Kind == handoff.Task && !status.Open() && m.Wakes(&e.Record); !msg.claimOnly && !closes {
		if err := m.CheckHops(msg.Draft); err != nil {
			return Sent{To: msg.To}, err
		}
	}

	sent, err := m.send(ctx, msg)
	if err != nil {
		return sent, err
	}
	if _, verified := e.Sender.Proven(); !verified {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the sender is %v, so %q may not be who asked", e.Sender, e.From))
	}
	if ledgerErr != nil {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the reply was sent, but its task is not up to date yet: %v", ledgerErr))
	}
	sent.warnIfLate(sent.task.Copy(m.name, e.Turn))
	return sent, nil
}

// warnIfLate adds a note if t was closed by something other than the reply that was sent.
func (s *Sent) warnIfLate(t task.Task) {
	if t.Closed() && (t.Answer == nil || t.Answer.ID != s.ID) {
		s.Notes = append(s.Notes, fmt.Sprintf("the task was already closed as %s, and stays so: %s", t.State, inert.Short(t.Note, 200)))
	}
}

// progress reports that a task is being worked on. Such a report never becomes mail in an Inbox. An asker on this
// machine reads it from our ledger. For an asker on another machine, the report is sent to that machine's ledger.
func (m *Mailbox) progress(ctx context.Context, msg message) (sent Sent, err error) {
	e := msg.answers
	msg.claimOnly = false
	switch _, hasTerms := e.Terms(); {
	case msg.Git != "" || len(msg.Attachments) > 0:
		err = errors.New("progress is only a note, and carries no patch or attachment; leave out --git and --attach, or send it with another status")
	case e.Kind == handoff.Task && hasTerms && !msg.To.Here():
		sent, err = m.send(ctx, msg)
	case msg.about.Exists():
		sent, err = m.recordProgress(msg)
	default:
		_, err = m.ledger.TaskOf(e)
		err = cmp.Or(err, fmt.Errorf("%q is not a task from a verified sender, so it has no progress; reply without --status working", e.ID))
	}
	if t := sent.task.Copy(m.name, e.Turn); t.Closed() {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the task is closed as %s, so stop working on it: %s", t.State, inert.Short(t.Note, 200)))
	}
	return sent, err
}

// recordProgress validates a progress note and its sender as a send would, and adds the note to the task in the
// ledger.
func (m *Mailbox) recordProgress(msg message) (sent Sent, err error) {
	h, err := m.compose(msg)
	mail := ledger.Mail{Handoff: h, Route: msg.To.Route, Task: msg.about.Key}
	if err == nil {
		_, err = m.voice.prove(&h)
	}
	if err == nil && msg.Document != "" {
		err = m.ledger.SaveCopy(mail)
	}
	if err == nil && m.daemon == nil && msg.about.State == task.Delivered { // Reporting on a task takes it.
		if _, err = m.inbox.TakeAt(msg.answers.Pos, ""); err == nil {
			err = m.ledger.Sync(m.name)
		}
	}
	sent = Sent{ID: h.ID, To: msg.To, Receipt: transport.Receipt{Outcome: handoff.Delivered}}
	if err == nil {
		sent.task, err = m.ledger.RecordMessage(mail.Task, mail.Message(mail.Task, m.ledger.Now()))
	}
	return sent, err
}
