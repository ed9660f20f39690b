package view

import (
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Task is a row of the tasks command.
type Task struct {
	ID      string     `json:"id"`
	From    string     `json:"from"`
	To      string     `json:"to"`
	Summary string     `json:"summary"`
	State   task.State `json:"state"`
	// Running says whether To is.
	Running   bool       `json:"running"`
	CreatedAt store.Time `json:"created_at"`
	UpdatedAt store.Time `json:"updated_at"`
	Deadline  store.Time `json:"deadline,omitzero"`
	Note      string     `json:"note,omitempty"`
	// Group is set on a task from a group's pool, whose To is the group until a
	// member holds it.
	Group string `json:"group,omitempty"`
	// Paused says whether To is.
	Paused bool `json:"paused,omitempty"`
	// Landed is the commit that has the task's work.
	Landed string `json:"landed,omitempty"`
	// Ready says that the task is done, and that its thread has work to land.
	Ready bool `json:"-"`
}

// ErrStale is wrapped by an error that comes with the tasks as they last were.
var ErrStale = errors.New("the tasks could not be brought up to date")

// Tasks returns the rows of the tasks that q selects, oldest first. It first runs the
// ledger's Sync, which writes only if time has run out for a task or a process has died.
func Tasks(m *mailbox.Mailbox, q ledger.Query) ([]Task, error) {
	var stale error
	if q.Name == "" {
		stale = m.Ledger().SyncAll()
	} else {
		stale = m.Ledger().SyncParty(q.Name)
	}
	return listTasks(m, q, stale)
}

func listTasks(m *mailbox.Mailbox, q ledger.Query, stale error) ([]Task, error) {
	tasks, err := m.Ledger().List(q)
	rows, receivers := make([]Task, len(tasks)), map[handoff.Address]Task{}
	for i, t := range tasks {
		to, known := receivers[t.To]
		if !known {
			to = Task{To: t.To.String(), Running: m.Running(t.To), Paused: t.To.Here() && m.Dir().Paused(t.To.Name)}
			receivers[t.To] = to
		}
		rows[i] = Task{
			ID: t.ID, From: t.From.String(), To: to.To, Summary: t.Summary, State: t.State, Running: to.Running, Paused: to.Paused,
			CreatedAt: at(t.CreatedAt), UpdatedAt: at(t.UpdatedAt), Deadline: at(t.Deadline), Note: t.Note, Group: t.Group,
			Landed: t.Landed, Ready: t.Ready,
		}
	}
	if err == nil && stale != nil {
		err = fmt.Errorf("%w: %w", ErrStale, stale)
	}
	return rows, err
}

// A Post is a row of the thread command. The end of a task that no reply closed
// has no ID.
type Post struct {
	ID      string       `json:"id,omitempty"`
	Task    string       `json:"task,omitempty"`
	At      store.Time   `json:"at"`
	From    string       `json:"from"`
	To      string       `json:"to"`
	Kind    handoff.Kind `json:"kind"`
	Status  task.State   `json:"status,omitempty"`
	Guess   bool         `json:"guess,omitempty"`
	Summary string       `json:"summary"`
	// Document has no stamps.
	Document string         `json:"document,omitempty"`
	Sender   *handoff.Label `json:"sender,omitempty"`
}

// Thread returns the rows of the conversation that id is part of.
func Thread(m *mailbox.Mailbox, id string) ([]Post, error) {
	posts, err := m.Thread(id)
	rows := make([]Post, len(posts))
	for i, p := range posts {
		rows[i] = Post{ID: p.ID, Task: p.Task.ID, At: at(p.At), From: p.From.String(), To: p.To.String(), Kind: p.Kind, Status: p.Status, Guess: p.Guess, Summary: p.Summary}
		var e *store.Entry
		if p.Status != task.Working { // Progress is in no Inbox.
			e, _ = m.Ledger().Stored(p.Message)
		}
		if e != nil {
			rows[i].Document, rows[i].Sender = e.ShownBody(), &e.Sender
		} else if document, ok := m.Ledger().Copy(p.Task, p.Message); ok {
			rows[i].Document = handoff.Body(p.ID, handoff.Shown(p.ID, document))
		}
	}
	return rows, err
}
