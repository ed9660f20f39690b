package report

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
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
}

// Tasks is [mailbox.Mailbox.Tasks], as rows.
func Tasks(m *mailbox.Mailbox, q mailbox.TaskQuery) ([]Task, error) {
	tasks, err := m.Tasks(q)
	return Rows(m, tasks), err
}

// Rows returns the rows of tasks.
func Rows(m *mailbox.Mailbox, tasks []task.Task) []Task {
	rows, running := make([]Task, len(tasks)), map[handoff.Address]bool{}
	for i, t := range tasks {
		if _, probed := running[t.To]; !probed {
			running[t.To] = m.Running(t.To)
		}
		rows[i] = Task{
			ID: t.ID, From: t.From.String(), To: t.To.String(), Summary: t.Summary, State: t.State, Running: running[t.To],
			CreatedAt: at(t.CreatedAt), UpdatedAt: at(t.UpdatedAt), Deadline: at(t.Deadline), Note: t.Note,
			Group: t.Group, Paused: t.To.Here() && m.Dir().Paused(t.To.Name),
		}
	}
	return rows
}

// A Turn is a row of the thread command. The end of a task that no reply closed
// has no ID.
type Turn struct {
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

// Thread is [mailbox.Mailbox.Thread], as rows.
func Thread(m *mailbox.Mailbox, id string) ([]Turn, error) {
	turns, err := m.Thread(id)
	rows := make([]Turn, len(turns))
	for i, t := range turns {
		rows[i] = Turn{
			ID: t.ID, Task: t.Task, At: at(t.At), From: t.From.String(), To: t.To.String(), Kind: t.Kind,
			Status: t.Status, Guess: t.Guess, Summary: t.Summary, Document: t.Body, Sender: t.Sender,
		}
	}
	return rows, err
}
