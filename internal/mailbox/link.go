package mailbox

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// overLink returns the transport of a link.
func (m *Mailbox) overLink(name string, how manner) (transport.Transport, error) {
	if !m.dir.IsLink(name) {
		return nil, transport.Permanent(fmt.Errorf("there is no link %q any more; see: %s", name, m.dir.Command("link", "list")))
	}
	t := &courier.Transport{Dir: m.dir, Link: name, Verified: how.verified, IfRunning: !how.toDown}
	t.Label = func(h *handoff.Handoff) (handoff.Label, error) {
		if how.observed {
			return handoff.Label{Claimed: h.From, Verification: handoff.Verified, Name: h.From, Method: handoff.ByLedger}, nil
		}
		return local.LabelOf(m.dir, h)
	}
	return t, nil
}

// LinkOptions returns what the holder of a link needs, to act for every name in dir.
func LinkOptions(dir registry.Dir, name string, log hclog.Logger) courier.Options {
	m := Open(dir, "")
	return courier.Options{
		Dir: dir, Name: name, Log: log,
		Down:      (&Receiver{Append: m.deposit, ledger: m.ledger}).Accept,
		Answers:   m.answersOurTask,
		Withdrawn: func(item *outbox.Item) bool { return Open(dir, item.Handoff.From).Withdrawn(item) },
		Ended:     func(item *outbox.Item) { Open(dir, item.Handoff.From).Ended(item) },
	}
}

// answersOurTask reports whether h, which came over a link, is about a task that its
// receiver asked of its sender. The owner of the far machine may also cancel that task.
func (m *Mailbox) answersOurTask(h *handoff.Handoff, vouched bool) bool {
	record := store.RecordOf(h, store.Link)
	t, _ := m.ledger.Peek(task.Key{ID: h.ReplyTo, From: handoff.Address{Name: h.To}})
	terms, _ := record.Terms()
	cancels := vouched && terms.Status == string(task.Cancelled) && record.Origin().Route == t.To.Route
	return t.Exists() && (record.Origin() == t.To || cancels)
}

// RemoveLink is [courier.Remove], and fails the open tasks that cross the link,
// since no word of them can come any more. It returns their number.
func RemoveLink(dir registry.Dir, name string, force bool) (failed int, err error) {
	if err := courier.Remove(dir, name, force); err != nil {
		return 0, err
	}
	l, route := Open(dir, "").ledger, handoff.Route(name)
	tasks, err := l.Unfinished(handoff.Address{})
	for _, t := range tasks {
		if t.From.Route != route && t.To.Route != route {
			continue
		}
		side := t.From
		if !side.Here() {
			side = t.To
		}
		err = errors.Join(err, l.Settle(side.Name)) // A reply may have come.
		if t, _ = l.Peek(t.Key); t.State.Open() {
			_, addErr := l.Add(t.Key, ledger.Moved(task.Failed, fmt.Sprintf("the link %s was removed", name)))
			_, tellErr := l.Get(t.Key)
			failed, err = failed+1, errors.Join(err, addErr, tellErr)
		}
	}
	return failed, err
}
