package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// This file gathers what is added to a held task when it is sent: the answers of the tasks that it waited for, the
// conversation of its thread, and the changes that were made in both.

const (
	// A thread's history is limited to about its latest maxHistory bytes, and each message in it to maxPost bytes.
	maxHistory, maxPost = 1 << 20, 64 << 10
	// maxSubject is how many characters of a task's summary a post repeats.
	maxSubject = 200
)

// A planner implements [ledger.Planner].
type planner struct{ m *Mailbox }

// A briefing is the background of one task, as it is being gathered.
type briefing struct {
	*Mailbox
	handoff.Background
	files []handoff.Attachment
}

func cannotGo(cause error) error { return fmt.Errorf("%w: %w", ledger.ErrCannotGo, cause) }

// Complete implements [ledger.Planner].
func (p planner) Complete(t task.Task, mail *ledger.Mail) error {
	if mail.Plan == nil && t.Root == t.Number {
		return nil
	}
	b, parts := &briefing{Mailbox: p.m.As(t.From.Name)}, handoff.Split(mail.ID, mail.Document)
	b.files, _ = handoff.ParseAttachments(parts.Attachments) // We wrote them.
	err := b.addAnswers(t)
	var thread *workspace.Work
	if err == nil {
		thread, err = b.threadFor(t, mail)
	}
	if err == nil {
		parts.Patch, err = b.Workspace().Carry(&b.Background, t, parts.Patch, thread)
	}
	if errors.Is(err, workspace.ErrUnusable) {
		return cannotGo(err)
	}
	if err != nil || b.String() == "" || parts.Background != "" {
		return err
	}
	mail.Replace(b.files, b.String(), parts.Patch)
	if err := cmp.Or(handoff.CheckAttachments(b.files), mail.Check()); err != nil {
		return cannotGo(fmt.Errorf("with the answers, files and changes of the tasks before it, %w", err))
	}
	return nil
}

// addAnswers adds the answer of each of t's prerequisites, and the files that came with it.
func (b *briefing) addAnswers(t task.Task) error {
	prerequisites, err := b.ledger.Prerequisites(t)
	if err != nil {
		return err
	}
	for _, p := range prerequisites {
		said := cmp.Or(p.Answer, &task.Message{From: p.To, Summary: p.Note, Status: p.State})
		e, err := b.ledger.OutcomeRecord(p)
		if err != nil {
			return err
		} else if e == nil && p.Answer != nil {
			return cannotGo(fmt.Errorf("the answer to %s is no longer in the Inbox of %q", p.ID, p.From))
		}
		b.After = append(b.After, postOf(p, *said, e))
		b.files = append(b.files, attachmentsOf(e)...)
	}
	return nil
}

// threadFor returns t's thread if the thread's work must be sent with t, and otherwise nil. It also adds the
// thread's history to b if t is a retry, or if t's receiver did not have the previous task of the thread.
func (b *briefing) threadFor(t task.Task, mail *ledger.Mail) (*workspace.Work, error) {
	if t.Root == t.Number {
		return nil, nil
	}
	thread, err := b.Workspace().WorkOf(t)
	if err != nil {
		return nil, err
	}
	thread = thread.SharedWith(t)
	earlier, last := thread.Before(t), thread.LastReceiver(t)
	isRetry := mail.Plan != nil && mail.Plan.RetryOf != task.Key{}
	switch {
	case len(earlier) == 0, !isRetry && last == t.To && mail.Plan == nil:
		return nil, nil
	case !isRetry && last == t.To:
		return thread, nil
	case !isRetry && t.Group == "" && !b.hasOnlyHandlers(t.To): // The asker has not chosen to send it the thread.
		return nil, nil
	}
	return thread, b.addHistory(earlier)
}

// addHistory adds the messages of the given tasks to b, with as many of their attachments as fit.
func (b *briefing) addHistory(tasks []task.Task) error {
	size := 0
	add := func(t task.Task, said task.Message, e *store.Entry) {
		post := postOf(t, said, e)
		if len(post.Text) > maxPost {
			post.Text = strings.ToValidUTF8(post.Text[:maxPost], "") + "\n(The rest of this message is left out, since it is too long.)\n"
		}
		b.History, size = append(b.History, post), size+len(post.Text)
		for _, a := range attachmentsOf(e) {
			if with := append(slices.Clip(b.files), a); !slices.Contains(b.files, a) && handoff.CheckAttachments(with) == nil {
				b.files = with
			}
		}
	}
	for _, t := range slices.Backward(tasks) {
		messages, err := b.ledger.Messages(t, false)
		if err != nil {
			return err
		}
		if t.Closed() && t.Answer == nil && !t.Blocked {
			add(t, task.Message{From: handoff.Address{Name: handoff.NoticeSender}, Summary: t.Note, Status: t.State}, nil)
		}
		messages = slices.DeleteFunc(messages, func(m task.Message) bool { return m.Kind == handoff.Task })
		if !t.Blocked { // A blocked task is left out, because its retry has the same text.
			messages = slices.Insert(messages, 0, task.Message{ID: t.ID, From: t.From, To: t.To, Summary: t.Summary, Status: "task", Place: t.Place})
		}
		for _, said := range slices.Backward(messages) {
			if size < maxHistory {
				add(t, said, b.recordOf(t, said))
			}
		}
	}
	slices.Reverse(b.History)
	return nil
}

// recordOf returns the stored record of a message about t, or nil if the record has been deleted.
func (b *briefing) recordOf(t task.Task, said task.Message) *store.Entry {
	if mail := b.ledger.Copy(t.Key, said); mail != nil {
		e := &store.Entry{Record: *mail.RecordFor(said.To.Name)}
		e.Sender = ledger.OwnLabel() // It was sent from here.
		return e
	}
	e, _ := b.ledger.Stored(said) // If this fails, the caller uses the ledger's summary.
	return e
}

// postOf converts a message about t into a Post. e is the message's record, and may be nil.
func postOf(t task.Task, said task.Message, e *store.Entry) handoff.Post {
	post := handoff.Post{Task: t.ID, Subject: inert.Short(t.Summary, maxSubject), From: said.From.String(), Status: string(said.Status), Text: said.Summary}
	if e == nil {
		return post
	}
	_, verified := e.Sender.Proven()
	post.Unverified = !verified
	switch body := e.Body(); {
	case said.Status == task.Done && (body != "" || strings.HasPrefix(said.Summary, handoff.DefaultReplyPrefix)):
		post.Text = body
	case body != "":
		post.Text += "\n\n" + body
	}
	return post
}

func attachmentsOf(e *store.Entry) (files []handoff.Attachment) {
	if e != nil {
		files, _ = e.Attachments() // Damaged attachments are left out.
	}
	return files
}
