package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// This file is the asker's side of a task that waits for other tasks. The rules are in the ledger's plan.go, and
// background.go gathers what such a task carries.

// planTask makes the task msg wait for the tasks that ids name, and decides whether it needs
// a plan at all.
func (m *Mailbox) planTask(msg *message, ids []string) error {
	for _, list := range ids {
		for item := range strings.SplitSeq(list, ",") {
			tasks, err := m.prerequisitesIn(item)
			if err != nil {
				return transport.Permanent(fmt.Errorf("it cannot wait for that task: %w", err))
			}
			msg.after = append(msg.after, tasks...)
		}
	}
	parent := msg.about
	ours := parent.Exists() && m.mayActFor(parent)
	// A follow-up must not overtake its task, unless waiting for it would send its work to another machine.
	if ours && parent.Blocked && parent.State.Open() && (msg.To.Route == handoff.Local || msg.To.SameMachine(parent.To)) {
		msg.after = append(msg.after, parent)
	}
	takesOver := ours && m.daemon == nil && m.takesOver(msg)
	switch {
	case len(msg.after) > 0 && msg.IfRunning:
		return transport.Permanent(errors.New("a task that waits for others goes out later, so leave out --if-running"))
	case len(msg.after) > 0 || takesOver:
		msg.plan = &ledger.Plan{After: keysOf(msg.after)}
	}
	return nil
}

// takesOver reports whether the follow-up msg gives a thread to a different worker on this machine, which must
// then get the thread's work. Work is never sent to another machine unless the asker chooses that, so for such a
// receiver takesOver only adds a warning to msg.
func (m *Mailbox) takesOver(msg *message) bool {
	isWorker := m.hasOnlyHandlers(msg.To) && !msg.IfRunning
	if !isWorker && msg.To.Route == handoff.Local {
		return false
	}
	thread, err := m.Workspace().WorkOf(msg.about)
	if err != nil || thread.LastReceiver(task.Task{}) == msg.To {
		return false
	}
	if !isWorker && msg.Git == "" && msg.Changes == nil && thread.HasWorkBesides(msg.To) {
		msg.notes = append(msg.notes, fmt.Sprintf("%q does not get the work that others have done in this thread; to send that too, add --git", msg.To))
	}
	return isWorker
}

// prerequisitesIn returns the tasks whose ids are in text, one on each line, as "ask --each -q" prints them. Empty
// text is an error, because it usually means that an earlier ask in a script has failed.
func (m *Mailbox) prerequisitesIn(text string) (tasks []task.Task, _ error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("an id is empty")
	}
	for line := range strings.Lines(strings.TrimSpace(text)) {
		t, err := m.Asked(strings.TrimSpace(line))
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, t)
	}
	return tasks, nil
}

func keysOf(tasks []task.Task) (keys []task.Key) {
	for _, t := range tasks {
		keys = append(keys, t.Key)
	}
	return keys
}

// leaveToPlan hands recorded mail over to its plan. If the mail has no prerequisite left to wait for, it is sent
// at once.
func (m *Mailbox) leaveToPlan(out *outgoing) transport.Receipt {
	receipt := transport.Receipt{Outcome: handoff.Queued, Label: &out.mail.Label}
	_ = cmp.Or(out.entry.Succeeded(handoff.Queued), m.ledger.Sync()) // If this fails, the next Sync sends the held mail.
	if held, _ := m.ledger.Held(out.ID); held.State == ledger.Delivered {
		receipt.Outcome = handoff.Delivered
	}
	if t, _ := m.ledger.Get(out.mail.Task); t.ID == out.ID && t.Withdrawn() {
		receipt.Notes = []string{t.Ending()}
	}
	return receipt
}
