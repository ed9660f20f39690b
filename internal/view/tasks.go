package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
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
	// Running is true if the receiver, To, is running.
	Running   bool       `json:"running"`
	CreatedAt store.Time `json:"created_at"`
	UpdatedAt store.Time `json:"updated_at"`
	Deadline  store.Time `json:"deadline,omitzero"`
	Note      string     `json:"note,omitempty"`
	// Group is set for a task from a group's pool. To is the group until a member leases the task.
	Group string `json:"group,omitempty"`
	// Paused is true if the receiver, To, is paused.
	Paused bool `json:"paused,omitempty"`
	// Landed is the commit that contains the task's work, once that work has landed.
	Landed string        `json:"landed,omitempty"`
	Usage  handoff.Usage `json:"usage,omitzero"`
	// Approval is the oldest request of the task's agent that waits for the owner's decision.
	Approval *ledger.Approval `json:"approval,omitempty"`
	// SilentSince is the time of the last sign of life, for a task that is being worked on.
	SilentSince store.Time `json:"silent_since,omitzero"`
	Urgent      bool       `json:"urgent,omitempty"`
	// After has the ids of the task's prerequisites. RetriedAs is the id of its retry.
	After     []string `json:"after,omitempty"`
	RetriedAs string   `json:"retried_as,omitempty"`
	// Section and Command are set only for tasks --since and top. Command is what the user should run, if anything.
	Section Section `json:"section,omitempty"`
	Command string  `json:"command,omitempty"`
}

// longSilence is how long a task must have been silent for a listing to say so.
const longSilence = 10 * time.Second

// Standing returns t's state for display, and says so if t waits for an approval or has been silent for long. age
// formats how long ago a time was.
func (t Task) Standing(age func(time.Time) string) string {
	switch {
	case t.Approval != nil:
		return string(activity.NeedsApproval)
	case !t.SilentSince.IsZero() && time.Since(t.SilentSince.Time) >= longSilence:
		return fmt.Sprintf("%s, silent %s", t.State, age(t.SilentSince.Time))
	}
	return string(t.State)
}

// ErrStale is wrapped by the error from [Tasks] if the ledger could not be synced. The tasks are still
// returned, as they were last recorded.
var ErrStale = errors.New("the tasks could not be brought up to date")

// Tasks returns the rows of the tasks that q selects. They are oldest first, or sorted by section if q has Since or
// Unfinished. Tasks first syncs the ledger, which writes only if the ledger is out of date, for example because a
// task has expired or a process has died.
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
	approvals, approvalsErr := m.Ledger().Approvals()
	err = cmp.Or(err, approvalsErr)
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
			Landed: t.Landed, Usage: t.Usage, Urgent: t.Urgent, After: t.After, RetriedAs: t.RetriedAs,
		}
		key := task.Key{ID: t.ID, From: t.From}
		if n := slices.IndexFunc(approvals, func(a ledger.Approval) bool { return a.Task == key }); n >= 0 {
			rows[i].Approval, rows[i].Note = &approvals[n], approvals[n].Note()
		} else if t.State == task.Taken || t.State == task.Working {
			rows[i].SilentSince = at(slices.MaxFunc([]time.Time{t.UpdatedAt, m.Ledger().LastSignOfLife(key)}, time.Time.Compare))
		}
	}
	if q.Unfinished || !q.Since.IsZero() {
		sortIntoSections(m, rows, tasks)
	}
	if err == nil && stale != nil {
		err = fmt.Errorf("%w: %w", ErrStale, stale)
	}
	return rows, err
}
