package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Forget removes m's name, which must be down, with its Inbox, its key and its
// place in any group. It refuses one with mail or open tasks, unless force is set:
// then what m owes is declined, and what it asked is cancelled. The notes say who
// could not be told.
func (m *Mailbox) Forget(force bool) (notes []string, err error) {
	if !m.dir.Known(m.name) && !m.inbox.Exists() {
		return nil, errUnknownName(m.dir, m.name)
	}
	size := func() int64 {
		if info, err := os.Stat(m.inbox.Path()); err == nil {
			return info.Size()
		}
		return 0
	}
	before := size()
	prepare := func() error {
		tasks, err := m.Tasks(TaskQuery{})
		if err != nil {
			return err
		}
		if force {
			notes, err = m.abandon(tasks)
		} else {
			err = m.checkUnneeded(tasks)
		}
		return err
	}
	err = m.dir.Forget(m.name, prepare, func() error {
		if !force && size() > before {
			return fmt.Errorf("mail for %q came just now; see: %s", m.name, m.dir.Command("inbox", "list", "--name", m.name))
		}
		return nil
	})
	if errors.Is(err, registry.ErrInUse) {
		err = fmt.Errorf("%q is running; quit its agent, or stop it with: %s", m.name, m.dir.Command("down", "--name", m.name))
	}
	if err != nil {
		return notes, err
	}
	return notes, m.leaveGroups()
}

// checkUnneeded returns an error if forgetting m would lose something.
func (m *Mailbox) checkUnneeded(tasks []task.Task) error {
	pending, err := m.inbox.Count()
	if err != nil {
		return err
	}
	kept, err := outbox.Of(m.dir, m.name).List()
	if err != nil {
		return err
	}
	unsent := 0
	for _, item := range kept {
		if item.State == outbox.Waiting {
			unsent++
		}
	}
	var has []string
	for _, part := range []struct {
		n    int
		noun string
	}{{pending.Pending, "pending Handoff"}, {unsent, "unsent Handoff"}, {len(tasks), "open task"}} {
		if part.n > 0 {
			has = append(has, count(part.n, part.noun))
		}
	}
	if has == nil {
		return nil
	}
	return fmt.Errorf("%q has %s; to drop its mail, decline what it owes and cancel what it asked: %s",
		m.name, strings.Join(has, " and "), m.dir.Command("forget", m.name, "--force"))
}

// abandon ends m's part in its open tasks.
func (m *Mailbox) abandon(tasks []task.Task) (notes []string, err error) {
	why := fmt.Sprintf("the name %q was forgotten", m.name)
	for _, t := range tasks {
		event, other := ledger.Moved(task.Declined, why), t.From
		switch {
		case t.From == m.address():
			event, other = task.Event{Op: task.OpCancelled, By: new(ledger.Label()), Forced: true, Note: why}, t.To
		case t.Held():
			event = task.Event{Op: task.OpRefused, Turn: t.Turn, Note: "was forgotten"}
		}
		if t, err = m.ledger.Add(t.Key, event); err == nil {
			_, err = m.ledger.Refresh(t)
		}
		if err != nil {
			return notes, err
		}
		if !other.Group && !m.shares(other) && !m.leaveWord(t, other) {
			notes = append(notes, fmt.Sprintf("%q cannot be told that %s has ended", other, t.ID))
		}
	}
	return notes, nil
}

// leaveWord queues word of t's end for its other side, if the way there keeps mail
// without m, and reports whether it has.
func (m *Mailbox) leaveWord(t task.Task, other handoff.Address) bool {
	if _, keeps := m.keeper(other.Route); !keeps {
		return false
	}
	d := Draft{To: other, Kind: handoff.Notification, ReplyTo: t.ID, Summary: ledger.Ending(t)}
	d.terms = &handoff.Terms{Status: string(t.State), Thread: cmp.Or(t.Thread, t.ID)}
	_, err := m.post(context.Background(), d, manner{toDown: true, observed: true})
	return err == nil
}

func (m *Mailbox) leaveGroups() error {
	groups, err := m.dir.Groups()
	for _, g := range slices.DeleteFunc(groups, func(g registry.Group) bool { return !g.Has(m.name) }) {
		_, removeErr := m.RemoveMembers(g.Name, []string{m.name})
		err = errors.Join(err, removeErr)
	}
	return err
}
