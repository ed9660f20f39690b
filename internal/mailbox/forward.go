package mailbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A forward ties a task that a handler was given to a copy that it asked of
// somebody else. It is saved under the id of each, so that a Handoff about either
// can be passed to the other side.
type forward struct {
	Task task.Key        `json:"task"`
	Copy string          `json:"copy"`
	To   handoff.Address `json:"to"`
}

const forwardsDir = "forwards"

// Forward sends a copy of e for a handler. d gives its ID, To and Keep. Unless
// vouch is set, the copy of an unverified Handoff claims no name.
func (m *Mailbox) Forward(ctx context.Context, handler string, e *store.Entry, d Draft, vouch bool) error {
	if e.DocumentError != "" {
		return transport.Permanent(fmt.Errorf("its document could not be read: %s", e.DocumentError))
	}
	_, verified := e.Sender.Proven()
	d.Kind, d.Deadline = e.Kind, e.Deadline.Time
	d.passOn(e)
	d.Summary = forwardSummary(e)
	switch {
	case !verified && !vouch:
		return m.forwardUnnamed(ctx, e, d)
	case !ledger.IsTask(m.name, &e.Record):
		return m.SendFor(ctx, e, d)
	}

	// A follow-up continues the conversation of its parent's copy.
	key := ledger.KeyOf(&e.Record)
	for _, f := range m.copiesOf(handler, task.Key{ID: e.ReplyTo, From: key.From}) {
		if f.To == d.To {
			d.Re = f.Copy
		}
	}
	if err := m.saveForward(handler, forward{Task: key, Copy: d.ID, To: d.To}); err != nil {
		return err
	}
	if err := m.SendFor(ctx, e, d); err != nil {
		return err
	}
	if t, _ := m.ledger.Get(key); t.Withdrawn() { // while it was being sent
		_, _, _ = m.Cancel(context.WithoutCancel(ctx), d.ID, false)
	}
	m.Remark(e, fmt.Sprintf("forwarded to %s as %s", d.To, d.ID))
	return nil
}

func forwardSummary(e *store.Entry) string {
	summary := fmt.Sprintf("Forwarded from %q, %v: %s", e.Origin(), e.Sender, e.Summary)
	return strings.ToValidUTF8(summary[:min(len(summary), handoff.MaxSummary)], "")
}

func (m *Mailbox) forwardUnnamed(ctx context.Context, e *store.Entry, d Draft) error {
	if !d.To.Here() || d.To.Group {
		return transport.Permanent(errors.New("its sender is unverified, so it can go only to a name on this machine; to send it as the daemon's own, set vouch = true"))
	}
	if sent, err := m.prepare(e, &d); sent || err != nil {
		return err
	}
	if !d.Deadline.IsZero() {
		d.terms = &handoff.Terms{Deadline: d.Deadline}
	}
	_, err := OpenHeld(m.dir, handoff.Anonymous, m.queue).post(ctx, d, manner{})
	return err
}

// Forwarded reports whether handler has passed the task e on, so that the answer
// to the copy is what closes it.
func (m *Mailbox) Forwarded(handler string, e *store.Entry) bool {
	return e.Kind == handoff.Task && len(m.copiesOf(handler, ledger.KeyOf(&e.Record))) > 0
}

// copiesOf returns the forwards of a task whose copies were sent.
func (m *Mailbox) copiesOf(handler string, key task.Key) []forward {
	return slices.DeleteFunc(m.forwards(handler, key.ID), func(f forward) bool {
		copied, _ := m.ledger.Peek(task.Key{ID: f.Copy, From: m.address()})
		return f.Task != key || !copied.Exists()
	})
}

// Relay passes e on if it is about a task that handler forwarded: the copy's
// answer to the asker, and the asker's follow-up or cancel to the copies. It
// returns what it did, or "" if e is no such Handoff. draft gives the ID and Keep
// of what goes to an address.
func (m *Mailbox) Relay(ctx context.Context, handler string, e *store.Entry, draft func(handoff.Address) Draft) (did string, err error) {
	if _, verified := e.Sender.Proven(); !verified || e.Kind != handoff.Notification || e.To != m.name {
		return "", nil
	}
	for _, f := range m.forwards(handler, e.ReplyTo) {
		original, err := m.ledger.Get(f.Task)
		if err != nil {
			return "", err
		}
		var step string
		if e.ReplyTo == f.Copy {
			step, err = m.relayAnswer(ctx, f, original, e, draft(f.Task.From))
		} else {
			step, err = m.relayToCopy(ctx, f, original, e, draft(f.To))
		}
		refusal, refused := errors.AsType[*handoff.Refusal](err)
		if isPermanent(err) || errors.Is(err, local.ErrUnknown) || refused && !refusal.Temporary { // No repeat would help.
			step = "it could not be passed on: " + err.Error()
			err = m.failForward(ctx, original, step, draft(f.Task.From))
		}
		if err != nil {
			return "", err
		}
		did = cmp.Or(step, did)
	}
	return did, nil
}

func (m *Mailbox) relayAnswer(ctx context.Context, f forward, original task.Task, e *store.Entry, d Draft) (did string, err error) {
	copied, err := m.ledger.Get(task.Key{ID: f.Copy, From: m.address()})
	if err != nil {
		return "", err
	}
	// The ledger has decided which Handoffs speak for the copy's receiver.
	i := slices.IndexFunc(copied.Said, func(said task.Message) bool { return said.ID == e.ID && said.From == e.Origin() })
	if i >= 0 {
		d.Status = copied.Said[i].Status
	} else if notice, _ := m.ledger.Answer(copied); notice != nil && notice.Pos == e.Pos {
		d.Status = task.Failed
	}
	if d.Status == "" || d.Status == task.Working {
		return "", nil
	}
	if i >= 0 && d.Status == task.Declined && copied.Group != "" {
		return "one member declined the copy, which is no answer for the group", nil
	}
	asked, err := m.ledger.Record(f.Task.ID, f.Task.From, m.name)
	if asked == nil || original.Withdrawn() {
		return "the task that it answers for is no longer wanted", err
	}
	if d.Status == task.Done {
		d.Status = "" // It is the default, and an asker that knows of no states gets no stamp.
	}
	d.Summary, d.Hops = cmp.Or(strings.TrimSpace(e.Summary), "Re: "+f.Task.ID), e.Hops+1
	d.passOn(e)
	_, err = m.AnswerRecord(ctx, asked, d)
	return fmt.Sprintf("passed back to %s as %s", f.Task.From, d.ID), err
}

func (m *Mailbox) relayToCopy(ctx context.Context, f forward, original task.Task, e *store.Entry, d Draft) (did string, err error) {
	copied, err := m.ledger.Get(task.Key{ID: f.Copy, From: m.address()})
	switch {
	case err != nil, !copied.State.Open():
		return "", err
	case original.Withdrawn():
		_, _, err = m.Cancel(ctx, f.Copy, false)
		return "cancelled the copy " + f.Copy, err
	case e.Origin() != f.Task.From:
		return "", nil
	}
	d.To, d.Kind, d.Re = f.To, handoff.Notification, f.Copy
	d.passOn(e)
	if d.Summary = forwardSummary(e); copied.Held() {
		d.To = copied.To
	}
	return fmt.Sprintf("passed on to %s as %s", d.To, d.ID), m.SendFor(ctx, e, d)
}

func (m *Mailbox) failForward(ctx context.Context, original task.Task, why string, d Draft) error {
	asked, err := m.ledger.Record(original.ID, original.From, m.name)
	if asked == nil {
		return err
	}
	d.Status, d.Summary = task.Failed, "A Handoff about the forwarded task came, but "+inert.Short(why, 1000)
	return m.Conclude(ctx, asked, d)
}

func (m *Mailbox) forwardsPath(handler, id string) string {
	sum := sha256.Sum256(handoff.Netstrings(handler, id))
	return m.dir.State(m.name, forwardsDir, fmt.Sprintf("%x", sum[:16]))
}

// forwards returns those of handler's whose task or copy has the id.
func (m *Mailbox) forwards(handler, id string) []forward {
	if id == "" {
		return nil
	}
	return readForwards(m.forwardsPath(handler, id))
}

func readForwards(dir string) (all []forward) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var f forward
		if data, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil && json.Unmarshal(data, &f) == nil && entry.Name() == f.Copy {
			all = append(all, f)
		}
	}
	return all
}

// saveForward comes before the send, so that the answer cannot come before it.
func (m *Mailbox) saveForward(handler string, f forward) error {
	m.pruneForwards()
	data, err := json.Marshal(f)
	for _, id := range []string{f.Copy, f.Task.ID} {
		dir := m.forwardsPath(handler, id)
		if err == nil {
			err = durable.MkdirAll(dir)
		}
		if err == nil {
			err = durable.WriteFile(filepath.Join(dir, f.Copy), data, 0o600)
		}
	}
	return err
}

// pruneForwards forgets, once a day, those whose copies the ledger has forgotten.
func (m *Mailbox) pruneForwards() {
	const day = 24 * time.Hour
	recent := func(info fs.FileInfo, err error) bool { return err == nil && time.Since(info.ModTime()) < day }
	root := m.dir.State(m.name, forwardsDir)
	if recent(os.Stat(root+".pruned")) || durable.Replace(root+".pruned", nil, 0o600) != nil {
		return
	}
	remembered := func(f forward) bool {
		t, err := m.ledger.Peek(task.Key{ID: f.Copy, From: m.address()})
		return t.Exists() || err != nil
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if dir := filepath.Join(root, entry.Name()); !recent(entry.Info()) && !slices.ContainsFunc(readForwards(dir), remembered) {
			os.RemoveAll(dir)
		}
	}
}
