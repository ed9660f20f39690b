package mailbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// What a handler sends while it handles a Handoff. The Mailbox is the daemon's,
// and each Draft has a Keep and an ID that a repeated attempt would use again.

// SendFor asks or tells, as d.Kind says, one hop further than e. It does nothing
// if the outbox has had d.ID.
func (m *Mailbox) SendFor(ctx context.Context, e *store.Entry, d Draft) error {
	if sent, err := m.prepare(e, &d); sent || err != nil {
		return err
	}
	verb := m.Tell
	if d.Kind == handoff.Task {
		verb = m.Ask
	}
	_, err := verb(ctx, d)
	return err
}

// prepare readies d to be sent for e, and reports whether it already was. The
// outbox would wait for a name that nobody has ever held, so that is refused here.
func (m *Mailbox) prepare(e *store.Entry, d *Draft) (sent bool, err error) {
	if item, err := outbox.For(m.dir, m.name, d.To.Route).Find(d.ID); item != nil || err != nil {
		return item != nil, err
	}
	d.Hops = e.Hops + 1
	if err := m.checkHops(*d); err != nil || d.To.Group {
		return false, err
	}
	t, err := m.Transport(d.To.Route)
	if err != nil || !d.To.Here() {
		return false, err
	}
	if _, err := t.Reach(d.To.Name); errors.Is(err, local.ErrUnknown) || isPermanent(err) {
		return false, err
	}
	return false, nil
}

func isPermanent(err error) bool {
	failed, ok := errors.AsType[*transport.Error](err)
	return ok && failed.Permanent
}

// Progress marks e as working, with a note, if it is a task whose asker follows
// its state.
func (m *Mailbox) Progress(ctx context.Context, e *store.Entry, note string) error {
	if _, stamped := e.Terms(); !stamped || !ledger.IsTask(m.name, &e.Record) {
		return nil
	}
	if _, err := m.AnswerRecord(ctx, e, Draft{Status: task.Working, Summary: note}); err != nil {
		return fmt.Errorf("report progress: %w", err)
	}
	return nil
}
