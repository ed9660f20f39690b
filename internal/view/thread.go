package view

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Post is a row of the thread command. Two kinds of row have no ID: the end of a task that no reply closed,
// and a line of a transcript.
type Post struct {
	ID   string     `json:"id,omitempty"`
	Task string     `json:"task,omitempty"`
	At   store.Time `json:"at"`
	From string     `json:"from"`
	To   string     `json:"to"`
	// Kind is the kind of the Handoff, or of the [ledger.Remark].
	Kind    handoff.Kind `json:"kind"`
	Status  task.State   `json:"status,omitempty"`
	Guess   bool         `json:"guess,omitempty"`
	Summary string       `json:"summary"`
	// Document is the document without its stamps, and with lists of files in place of its blocks.
	Document string `json:"document,omitempty"`
	// Body is the document as its sender gave it. Unlike Document, it lists no files.
	Body        string               `json:"body,omitempty"`
	Attachments []handoff.Attachment `json:"attachments,omitempty"`
	Sender      *handoff.Label       `json:"sender,omitempty"`
}

// Thread returns the rows of the conversation that id is part of.
func Thread(m *mailbox.Mailbox, id string) ([]Post, error) {
	posts, err := m.Thread(id)
	rows := make([]Post, len(posts))
	for i, p := range posts {
		rows[i] = postOf(m.Ledger(), p)
	}
	return rows, err
}

func postOf(l *ledger.Ledger, p ledger.Post) Post {
	row := Post{ID: p.ID, Task: p.Task.ID, At: at(p.At), From: p.From.String(), To: p.To.String(), Kind: p.Kind, Status: p.Status, Guess: p.Guess, Summary: p.Summary}
	var e *store.Entry
	if p.Status != task.Working { // Progress notes are not stored in an Inbox.
		e, _ = l.Stored(p.Message)
	}
	var document string
	if e != nil {
		document, row.Sender = e.Text(), &e.Sender
	} else if mail := l.Copy(p.Task, p.Message); mail != nil {
		document = mail.Document
	}
	row.Document, row.Body = handoff.Body(p.ID, handoff.Shown(p.ID, document)), handoff.Body(p.ID, document)
	files, _ := handoff.ParseAttachments(handoff.Split(p.ID, document).Attachments) // Document reports any damage.
	for _, a := range files {
		row.Attachments = append(row.Attachments, handoff.Attachment{Name: strings.Clone(a.Name), Size: a.Size}) // The content need not stay in memory.
	}
	return row
}

// FollowThread calls show for each row of the conversation that the task id is part of, and for each line of that
// task's transcript. It then blocks and shows new rows as they are added, until the task is closed or ctx ends.
func FollowThread(ctx context.Context, m *mailbox.Mailbox, id string, show func(Post) error) error {
	t, err := m.Concerned(id)
	if err != nil {
		return err
	}
	l := m.Ledger()
	f := &follower{l: l, task: t, transcript: l.Transcript(t.Key), tools: map[string]bool{}}
	spec := watch.Spec{Dirs: []string{filepath.Dir(l.TranscriptPath(t.Key))}, Alone: true}
	return l.Watch(ctx, spec, []ledger.Topic{ledger.Tasks(t.From.Name), ledger.Tasks(t.To.Name)}, func() (done bool, again time.Time, _ error) {
		posts, err := f.next()
		for _, p := range posts {
			err = cmp.Or(err, show(p))
		}
		if !f.task.Deadline.IsZero() && f.task.Deadline.After(time.Now()) {
			again = f.task.Deadline.Add(2 * time.Millisecond)
		}
		return !f.task.State.Open(), again, err
	})
}

// A follower remembers how much of a thread has been shown.
type follower struct {
	l          *ledger.Ledger
	task       task.Task
	shown      int // how many of the ledger's posts have been shown
	transcript *ledger.TranscriptReader
	// tools has the start of each transcript line about a tool call. A progress note with the same text would only
	// repeat that line, and is left out.
	tools map[string]bool
}

// next returns what has been added since the last call, in order.
func (f *follower) next() (rows []Post, err error) {
	_ = f.l.SyncTasks(f.task) // A reader with no write access sees what others have recorded.
	if f.task, err = f.l.Get(f.task.Key); err != nil {
		return nil, err
	}
	posts, err := f.l.Thread(f.task)
	var remarks []Post
	for _, r := range f.transcript.Next() {
		remarks = append(remarks, Post{Task: f.task.ID, At: r.At, From: f.task.To.String(), To: f.task.From.String(), Kind: handoff.Kind(r.Kind), Summary: r.Text})
		if r.Kind == "tool" {
			f.tools[inert.Short(r.Text, 100)] = true
		}
	}
	for _, p := range posts[min(f.shown, len(posts)):] {
		for len(remarks) > 0 && (!remarks[0].At.After(p.At) || (p.Task == f.task.Key && p.Status.Closed())) {
			rows, remarks = append(rows, remarks[0]), remarks[1:]
		}
		if p.Status != task.Working || !f.tools[inert.Short(p.Summary, 100)] {
			rows = append(rows, postOf(f.l, p))
		}
	}
	f.shown = len(posts)
	return append(rows, remarks...), err
}
