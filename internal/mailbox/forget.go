package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Forget removes m's name, which must be down, along with its Inbox, its key and its membership of any group. If
// the name has mail or open tasks, Forget fails unless force is set. With force, the tasks that the name received
// are declined, and the tasks that it asked are cancelled. The notes list the names that could not be notified.
func (m *Mailbox) Forget(force bool) (notes []string, err error) {
	if !m.dir.Known(m.name) && !m.inbox.Exists() {
		return nil, m.dir.ErrUnknown(m.name)
	}
	size := func() int64 {
		if info, err := os.Stat(m.inbox.Path()); err == nil {
			return info.Size()
		}
		return 0
	}
	before := size()
	prepare := func() (err error) {
		if err = m.ledger.SyncParty(m.name); err == nil && force {
			notes, err = m.abandon()
		} else if err == nil {
			err = m.checkUnneeded()
		}
		return err
	}
	err = m.dir.Forget(m.name, prepare, func() error {
		if !force && size() > before {
			return fmt.Errorf("a message for %q came just now; see: %s", m.name, m.dir.Command("inbox", "list", "--name", m.name))
		}
		return nil
	})
	if errors.Is(err, registry.ErrInUse) {
		err = fmt.Errorf("%q is running; quit its agent, or stop it with: %s", m.name, m.dir.Command("down", "--name", m.name))
	}
	if err != nil {
		return notes, err
	}
	return notes, errors.Join(m.ledger.Forget(m.name), pool.LeaveAll(m.ledger, m.name))
}

// checkUnneeded returns an error if forgetting m would lose something.
func (m *Mailbox) checkUnneeded() error {
	count, countErr := m.inbox.Count()
	kept, keptErr := m.ledger.Undelivered(ledger.NameQueue(m.name))
	tasks, err := m.ledger.List(ledger.Query{Name: m.name})
	work, workErr := m.ledger.CountWork(m.name)
	has := slices.DeleteFunc([]string{
		inert.Count(count.Pending, "pending message"),
		inert.Count(len(slices.DeleteFunc(kept, ledger.Held.Lost)), "unsent message"),
		inert.Count(len(tasks), "open task"),
		inert.Count(work, "task") + " with work that was neither landed nor applied",
	}, func(part string) bool { return strings.HasPrefix(part, "0 ") })
	if err := cmp.Or(countErr, keptErr, workErr, err); err != nil || len(has) == 0 {
		return err
	}
	return fmt.Errorf("%q has %s; to delete its messages, decline what it owes and cancel what it asked: %s",
		m.name, strings.Join(has, " and "), m.dir.Command("forget", m.name, "--force"))
}

func (m *Mailbox) abandon() (notes []string, err error) {
	tasks, err := m.ledger.Abandon(m.name)
	for _, t := range tasks {
		for _, side := range []handoff.Address{t.From, t.To} {
			if side != m.address() && !side.Group && !side.OverLink() && !m.hasInbox(side) {
				notes = append(notes, fmt.Sprintf("%q cannot be told that %s has ended", side, t.ID))
			}
		}
	}
	return notes, err
}
