package pool

import (
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file sends a follow-up task to the member that did the earlier tasks of its thread, because that member has
// the conversation and the work.

// nobody is the holder of a thread whose next task no member may lease yet, because an earlier task is still
// waiting for a member or being worked on.
const nobody = "@"

// holderOfThread returns the only member that may lease t, or "" if any may.
func (m *Member) holderOfThread(g registry.Group, t task.Task) (string, error) {
	if t.Root == t.Number {
		return "", nil
	}
	tasks, err := m.Ledger.ThreadTasks(t)
	for _, earlier := range slices.Backward(tasks) {
		name := earlier.To.Name
		switch {
		case earlier.Sequence >= t.Sequence || earlier.Blocked || (earlier.Closed() && !earlier.Begun):
		case earlier.Waits() && earlier.Group == g.Name:
			return nobody, nil
		case !earlier.To.Here() || (earlier.Group != g.Name && !g.Has(name)):
		case g.Has(name) && m.available(name, t) && !returnedBy(t, name):
			return name, nil
		case earlier.Leased() && name != m.Name && earlier.State != task.NeedsInput: // Wait for that task's work.
			return nobody, nil
		default:
			return "", nil
		}
	}
	return "", err
}

// noteHolder sets t's note to tell the asker that t waits for the busy member that holds its thread.
func (m *Member) noteHolder(t task.Task, holder string) error {
	if holder == "" || holder == nobody {
		return nil
	}
	m.lookAt(time.Now().Add(yieldTime)) // Nothing wakes us if that member is paused.
	if free, err := m.isFree(holder); free || t.Note != "" || err != nil {
		return err
	}
	return m.Ledger.SetNoteIfWaiting(t.Key, fmt.Sprintf("it waits for %q, which has its thread", holder))
}

// giveUpThread lets the other members have t, if we hold its thread but would not do t. It leases t
// and gives it back at once.
func (m *Member) giveUpThread(t task.Task, holder, why string) error {
	if holder != m.Name {
		return nil
	}
	leased, err := m.Ledger.Lease(t.Key, m.Name)
	if !leased.Exists() {
		return err
	}
	return m.Ledger.LoseLease(leased, task.LostLease{Why: "left it to others, since " + inert.Short(why, 300), Returned: true})
}
