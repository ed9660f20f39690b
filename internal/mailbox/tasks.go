package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A TaskQuery selects tasks. The zero value selects the open ones that a Mailbox
// asked or owes.
type TaskQuery struct {
	Closed   bool // the closed ones too
	Everyone bool // of every name in the directory
	// Quiet, if set, says that nothing has come to a name since the last query.
	Quiet func(name string) bool
}

// ErrStale is wrapped by an error that comes with the tasks as they last stood.
var ErrStale = errors.New("the tasks could not be brought up to date")

// Tasks returns the tasks that q selects, oldest first.
func (m *Mailbox) Tasks(q TaskQuery) ([]task.Task, error) {
	party, names := m.address(), []string{m.name}
	if q.Everyone {
		party, names = handoff.Address{}, m.dir.InboxNames()
	}
	var stale error
	for _, name := range names {
		if q.Quiet == nil || !q.Quiet(name) {
			stale = cmp.Or(stale, m.ledger.Settle(name))
		}
	}
	tasks, err := m.ledger.Unfinished(party)
	if err != nil {
		return nil, err
	}
	tasks, err = m.ledger.Refresh(tasks...)
	if stale = cmp.Or(stale, err); stale != nil {
		stale = fmt.Errorf("%w: %w", ErrStale, stale)
	}
	if q.Closed {
		finished, err := m.ledger.Finished()
		if err != nil {
			return nil, err
		}
		tasks = append(finished, slices.DeleteFunc(tasks, func(t task.Task) bool { return t.Finished })...)
		slices.SortStableFunc(tasks, func(a, b task.Task) int { return a.CreatedAt.Compare(b.CreatedAt) })
	}
	return slices.DeleteFunc(tasks, func(t task.Task) bool {
		return t.Manner == task.Unlisted || !q.Closed && !t.State.Open() || !q.Everyone && !m.isParty(t)
	}), stale
}

func (m *Mailbox) isParty(t task.Task) bool { return t.From == m.address() || t.To == m.address() }

// Owed returns the tasks that m has in hand, and whose askers wait for it. It
// does not read m's Inbox, and so is quick enough for a hook.
func (m *Mailbox) Owed() ([]task.Task, error) {
	tasks, err := m.ledger.Unfinished(m.address())
	if err != nil {
		return nil, err
	}
	tasks, err = m.ledger.Refresh(slices.DeleteFunc(tasks, func(t task.Task) bool { return t.To != m.address() })...)
	return slices.DeleteFunc(tasks, func(t task.Task) bool { return t.State != task.Taken && t.State != task.Working }), err
}

// Expire closes m's tasks whose deadlines have passed, and returns the next
// deadline of those that are left, or the zero time.
func (m *Mailbox) Expire() (next time.Time, err error) {
	tasks, err := m.ledger.Unfinished(m.address())
	for _, t := range tasks {
		if t.Overdue(m.ledger.Now()) {
			_, refreshErr := m.ledger.Refresh(t)
			err = cmp.Or(err, refreshErr)
		} else if t.State.Open() && !t.Deadline.IsZero() && (next.IsZero() || t.Deadline.Before(next)) {
			next = t.Deadline
		}
	}
	return next, err
}

// ErrNoTask is wrapped by the error for an id that names no task.
var ErrNoTask = errors.New("no task")

// Task returns the task id, which may be shortened, whoever's it is. Of several,
// it prefers those that m asked, and then those that m owes.
func (m *Mailbox) Task(id string) (task.Task, error) {
	tasks, err := m.ledger.Find(id)
	if err == nil && len(tasks) == 0 && m.ledger.Settle(m.name) == nil {
		tasks, err = m.ledger.Find(id)
	}
	if err != nil {
		return task.Task{}, err
	}
	if slices.ContainsFunc(tasks, m.isParty) {
		tasks = slices.DeleteFunc(tasks, func(t task.Task) bool { return !m.isParty(t) })
	}
	if i := slices.IndexFunc(tasks, func(t task.Task) bool { return t.ID != tasks[0].ID }); i >= 0 {
		return task.Task{}, errAmbiguous(id, tasks[0].ID, tasks[i].ID)
	}
	if len(tasks) > 0 {
		chosen := tasks[max(0, slices.IndexFunc(tasks, func(t task.Task) bool { return t.From == m.address() }))]
		if fresh, _ := m.ledger.Refresh(chosen); len(fresh) > 0 { // as it last stood will do for reading
			return fresh[0], nil
		}
	}
	return task.Task{}, fmt.Errorf("%w has the id %q; %s", ErrNoTask, id, cmp.Or(idHint(id), "see: "+m.dir.Command("tasks", "--closed", "--everyone")))
}

// idHint says how to write an id that was not found because of its form, or returns "".
func idHint(id string) string {
	words := strings.Fields(id)
	switch {
	case slices.Contains(words, string(handoff.Delivered)), slices.Contains(words, string(handoff.Queued)):
		return "give the id without the outcome that follows it; ask -q prints the id alone"
	case len(words) == 1 && strings.ToLower(words[0]) != id:
		return "ids have no capitals or spaces, so try: " + argv.Join(strings.ToLower(words[0]))
	}
	return ""
}

// lookUp returns the task that id names, or that the Handoff id in m's Inbox is
// about. If there is no such task, it returns that Handoff.
func (m *Mailbox) lookUp(id string) (task.Task, *store.Entry, error) {
	t, noTask := m.Task(id)
	if !errors.Is(noTask, ErrNoTask) {
		return t, nil, noTask
	}
	found, err := m.Find(id)
	if errors.Is(err, ErrNoHandoff) {
		err = noTask
	}
	if err != nil {
		return t, nil, err
	}
	e := found[0]
	for _, asker := range []handoff.Address{m.address(), e.Origin()} {
		if t, _ := m.ledger.Get(task.Key{ID: e.ReplyTo, From: asker}); t.Exists() && t.Manner != task.Unlisted {
			return t, e, nil
		}
	}
	return t, e, nil
}
