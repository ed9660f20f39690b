package pool

import (
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file keeps a thread with the member that has its conversation and its work.

// nobody stands for the holder of a thread whose earlier task has yet to find a member.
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
		case earlier.Leased() && name != m.Name && earlier.State != task.NeedsInput: // Its work is still to come.
			return nobody, nil
		default:
			return "", nil
		}
	}
	return "", err
}

// noteHolder tells t's asker that t waits for a member.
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

// giveUpThread lets the other members have t, if we hold its thread and would not do it.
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
