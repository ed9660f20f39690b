package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// Reply answers the Handoff id, verified, and takes it if it is still pending.
// Answering a question about one's own task follows that task up.
func (m *Mailbox) Reply(ctx context.Context, id string, d Draft) (Sent, error) {
	e, err := m.toAnswer(id)
	if err != nil {
		return Sent{}, err
	}
	how := manner{verified: true, toDown: !d.IfRunning, before: func(*handoff.Handoff) error {
		m.noteTaken(e)
		_, err := m.inbox.TakeAt(e.Pos, "")
		return err
	}}
	own, err := m.ledger.Get(task.Key{ID: e.ReplyTo, From: m.address()})
	if e.Kind == handoff.Task || !own.Exists() || own.To != e.Origin() {
		return m.answer(ctx, e, d, how)
	}
	d.To, d.Kind, d.Re, d.terms = own.To, handoff.Notification, own.ID, new(handoff.Terms)
	if err == nil {
		own, err = m.follow(&d)
	}
	if err != nil {
		return Sent{To: d.To}, err
	}
	return m.say(ctx, d, how, own)
}

// Answer is like Reply, but only claims m's name, and takes nothing.
func (m *Mailbox) Answer(ctx context.Context, id string, d Draft) (Sent, error) {
	e, err := m.toAnswer(id)
	if err != nil {
		return Sent{}, err
	}
	return m.AnswerRecord(ctx, e, d)
}

// AnswerRecord is like [Mailbox.Answer], given the Handoff itself.
func (m *Mailbox) AnswerRecord(ctx context.Context, e *store.Entry, d Draft) (Sent, error) {
	return m.answer(ctx, e, d, manner{toDown: !d.IfRunning})
}

func (m *Mailbox) toAnswer(id string) (*store.Entry, error) {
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

func (m *Mailbox) answer(ctx context.Context, e *store.Entry, d Draft, how manner) (Sent, error) {
	if e.Sender.Reason == handoff.NoClaim || e.From == "" || e.From == handoff.Anonymous || e.Sender.Method == handoff.ByLedger {
		return Sent{}, fmt.Errorf("the sender of %q gave no name, so there is nobody to reply to", e.ID)
	}
	d.To, d.Kind, d.ReplyTo, d.Hops = e.Origin(), handoff.Notification, e.ID, max(d.Hops, e.Hops+1)
	d.answers = &e.Record
	if how.verified {
		m.keepIfFar(&d)
	}
	if _, stamped := e.Terms(); stamped || d.Status != "" || d.Git != "" || d.patch != "" {
		if e.Kind == handoff.Task {
			d.Status = cmp.Or(d.Status, task.Done)
		}
		d.terms = &handoff.Terms{Status: string(d.Status), Thread: cmp.Or(e.Thread, e.ID)}
	}
	t, _ := m.ledger.Arrived(m.name, e) // a reply needs only a socket
	if d.Status == task.Working {
		if d.Git != "" {
			return Sent{To: d.To}, errors.New("progress is only a note, and carries no patch; leave out --git, or send it with another status")
		}
		return m.progress(ctx, e, t, d, how)
	}
	// A task that was let through can always be closed.
	if closes := e.Kind == handoff.Task && !d.Status.Open() && m.Wakes(&e.Record); how.verified && !closes {
		if err := m.checkHops(d); err != nil {
			return Sent{To: d.To}, err
		}
	}
	sent, err := m.post(ctx, d, how)
	if err != nil {
		return sent, err
	}
	if _, verified := e.Sender.Proven(); !verified {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the sender is %v, so %q may not be who asked", e.Sender, e.From))
	}
	if t.Exists() && (how.verified || m.proves()) {
		m.noteReply(&sent, t.Key, e.Turn, d)
	}
	return sent, nil
}

// keepIfFar has m's daemon keep word of a task until the other side is there, if
// the way to that holds nothing for a name that is down.
func (m *Mailbox) keepIfFar(d *Draft) {
	if d.To.Route == handoff.Local || d.Keep > 0 || d.IfRunning {
		return
	}
	if _, keeps := m.keeper(d.To.Route); !keeps && !m.borrows() {
		d.Keep = remoteUpdateLifetime
	}
}

// noteReply logs a reply that m has sent, and tells m if it came too late. If the
// ledger cannot be written the reply still counts, for its asker.
func (m *Mailbox) noteReply(sent *Sent, key task.Key, turn int, d Draft) {
	t, _ := m.ledger.Get(key)
	if t = t.For(m.name, turn); t.To != m.address() {
		return
	}
	// An asker here has the reply in its Inbox, and that decides.
	if !m.shares(key.From) {
		t, _ = m.ledger.Add(key, ledger.Said(m.replyMessage(sent.ID, d)))
		_, _ = m.ledger.Refresh(t)
	}
	if !t.State.Open() && (t.Answer == nil || t.Answer.ID != sent.ID) {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the task was already closed as %s, and stays so: %s", t.State, inert.Short(t.Note, 200)))
	}
}

func (m *Mailbox) replyMessage(id string, d Draft) task.Message {
	return task.Message{
		ID: id, From: m.address(), To: d.To, Kind: handoff.Notification,
		Summary: strings.TrimSpace(d.Summary), At: m.ledger.Now(), Status: cmp.Or(d.Status, task.Done),
	}
}

// progress reports that a task is being worked on. That is never mail: an asker
// here reads it in the ledger, and one elsewhere has it put in its own.
func (m *Mailbox) progress(ctx context.Context, e *store.Entry, t task.Task, d Draft, how manner) (sent Sent, err error) {
	how.verified = true
	switch _, stamped := e.Terms(); {
	case e.Kind == handoff.Task && stamped && !d.To.Here():
		sent, err = m.post(ctx, d, how)
	case t.Exists():
		sent, err = m.logProgress(d, how)
	default:
		return Sent{}, fmt.Errorf("%q is not a task from a verified sender, so it has no progress; reply without --status working", e.ID)
	}
	if err != nil || !t.Exists() {
		return sent, err
	}
	if t, err = m.ledger.Get(t.Key); err == nil {
		t, err = m.ledger.Add(t.Key, ledger.Said(m.replyMessage(sent.ID, d)))
	}
	if t = t.For(m.name, e.Turn); !t.State.Open() {
		sent.Notes = append(sent.Notes, fmt.Sprintf("the task is closed as %s, so stop working on it: %s", t.State, inert.Short(t.Note, 200)))
	}
	return sent, err
}

// logProgress checks d and its sender as a send would.
func (m *Mailbox) logProgress(d Draft, how manner) (Sent, error) {
	sent := Sent{To: d.To, Receipt: transport.Receipt{Outcome: handoff.Delivered}}
	h, err := m.Compose(d)
	if err != nil {
		return sent, err
	}
	sent.ID = h.ID
	if _, err := m.prove(&h); err != nil {
		return sent, err
	}
	if d.Document != "" {
		err = m.ledger.KeepCopy(&h)
	}
	if err == nil && how.before != nil {
		err = how.before(&h)
	}
	return sent, err
}
