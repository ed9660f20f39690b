package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// This file finds the task that a user means by an id.

// ErrNoTask is wrapped by the error for an id that names no task.
var ErrNoTask = errors.New("no task")

// Task returns the task id as the ledger has it, whichever names it is between. The id may be shortened. If
// several tasks match, Task prefers one that m asked, and then one that m received. If none matches, the error
// wraps [ErrNoTask].
func (m *Mailbox) Task(id string) (task.Task, error) {
	tasks, err := m.ledger.Find(id)
	if err != nil {
		return task.Task{}, err
	}
	if slices.ContainsFunc(tasks, m.isParty) {
		tasks = slices.DeleteFunc(tasks, func(t task.Task) bool { return !m.isParty(t) })
	}
	if len(tasks) == 0 {
		return task.Task{}, fmt.Errorf("%w has the id %q; %s", ErrNoTask, id, cmp.Or(idHint(id), "see: "+m.dir.Command("tasks", "--closed", "--everyone")))
	}
	if i := slices.IndexFunc(tasks, func(t task.Task) bool { return t.ID != tasks[0].ID }); i >= 0 {
		return task.Task{}, errAmbiguous(id, tasks[0].ID, tasks[i].ID)
	}
	return tasks[max(0, slices.IndexFunc(tasks, func(t task.Task) bool { return t.From == m.address() }))], nil
}

func (m *Mailbox) isParty(t task.Task) bool { return t.From == m.address() || t.To == m.address() }

// SyncTask is like [Mailbox.Task], but first brings the task up to date. If the ledger
// cannot be written, as in a sandbox, it returns the task as it last was.
func (m *Mailbox) SyncTask(id string) (task.Task, error) {
	t, err := m.Task(id)
	switch {
	case errors.Is(err, ErrNoTask): // It may have been sent without being recorded.
		_ = m.ledger.SyncAll()
	case err != nil:
		return t, err
	default:
		_ = m.ledger.SyncTasks(t)
	}
	return m.Task(id)
}

// lookUp returns the task id, or the task that the Handoff id in m's Inbox is about. If
// there is no such task, it returns only that Handoff.
func (m *Mailbox) lookUp(id string) (task.Task, *store.Entry, error) {
	t, noTask := m.SyncTask(id)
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
		if t, _ := m.ledger.Get(task.Key{ID: e.ReplyTo, From: asker}); t.Exists() && t.Verb != task.Await {
			return t, e, nil
		}
	}
	return t, e, nil
}

// Thread returns the conversation that the task or Handoff id is part of, in order.
func (m *Mailbox) Thread(id string) ([]ledger.Post, error) {
	t, e, err := m.lookUp(id)
	if err != nil {
		return nil, err
	}
	if !t.Exists() {
		alone := task.Message{ID: e.ID, From: e.Origin(), To: m.address(), Kind: e.Kind, Summary: e.Summary, At: e.ReceivedAt.Time, Place: task.Place(e.Pos)}
		return []ledger.Post{{Message: alone}}, nil
	}
	return m.ledger.Thread(t)
}

// isOwner reports whether m acts for the owner, which means a shell that proves no name. The owner may act on any
// name's tasks.
func (m *Mailbox) isOwner() bool { return m.daemon == nil && len(m.voice.proofs()) == 0 }

// mayActFor reports whether m asked t, or is the owner of the name that did.
func (m *Mailbox) mayActFor(t task.Task) bool {
	return t.From == m.address() || (t.From.Here() && t.To != m.address() && m.isOwner())
}

func (m *Mailbox) errNotAsker(t task.Task) error {
	if !t.From.Here() {
		return fmt.Errorf("%s was asked by %q, so run this on that machine", t.ID, t.From)
	}
	return fmt.Errorf("%s was asked by %q, and you are %q; run this as its asker, or from a shell that proves no name", t.ID, t.From, m.name)
}

// Concerned returns the task id, or the task that the Handoff id is about.
func (m *Mailbox) Concerned(id string) (task.Task, error) {
	t, _, err := m.lookUp(id)
	if err == nil && !t.Exists() {
		err = fmt.Errorf("%q is a message, and not a task", id)
	}
	return t, err
}

// Asked is like [Mailbox.Concerned], but fails unless m asked the task, or is the owner of the name that did.
func (m *Mailbox) Asked(id string) (task.Task, error) {
	t, err := m.Concerned(id)
	if err == nil && !m.mayActFor(t) {
		err = m.errNotAsker(t)
	}
	return t, err
}

// Changes returns the changes that the apply command should merge for id. If id is a task that m asked, or a reply
// to one, these are the work of the task's whole thread. Otherwise they are the patch of the Handoff itself.
func (m *Mailbox) Changes(id string) (workspace.Source, error) {
	t, e, err := m.lookUp(id)
	if err != nil {
		return nil, err
	}
	if t.Exists() && m.mayActFor(t) {
		switch work, err := m.Workspace().WorkOf(t); {
		case err != nil:
			return nil, err
		case work.Exists() && (e == nil || work.Includes(e)):
			return work, nil
		case e == nil && t.To != m.address():
			return nil, m.errNoWork(work.Latest())
		}
	}
	if e != nil {
		return m.Workspace().Received(e)
	}
	if !m.isParty(t) && t.To.Here() && m.isOwner() { // Its asker is on another machine.
		m = m.As(t.To.Name)
	}
	found, err := m.Find(id)
	if errors.Is(err, ErrNoHandoff) && !m.isParty(t) {
		err = m.errNotAsker(t)
	}
	if err != nil {
		return nil, err
	}
	return m.Workspace().Received(found[0])
}

func (m *Mailbox) errNoWork(t task.Task) error {
	switch {
	case t.State.Open():
		return fmt.Errorf("%s is %s, and no reply to it has a patch yet; run: %s (or if you are %q, add --name)", t.ID, t.State, m.dir.Command("wait", t.ID), t.To)
	case t.Withdrawn() && t.Begun:
		return fmt.Errorf("%s is %s, and no work has come for it yet; if %q had changed anything, it sends that once it has stopped, or when it next starts", t.ID, t.State, t.To)
	}
	return fmt.Errorf("%s is %s, and no reply to it has a patch; %q must add --git", t.ID, t.State, t.To)
}
