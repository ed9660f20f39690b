package mailbox

import (
	"fmt"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A backlog is the Inbox of "lead", which the ledger has never read.
type backlog struct {
	t   *testing.T
	dir registry.Dir
}

const backlogPending = 25

func newBacklog(t *testing.T) backlog {
	b := backlog{t, registry.Dir(testbed.ShortDir(t))}
	expect.OK(t, b.dir.SaveSettings(registry.Settings{Name: "worker"}))
	expect.OK(t, b.lead().ledger.Ready())
	for i := range backlogPending + 1 {
		b.store(store.Record{ID: fmt.Sprint("old", i), Kind: handoff.Task})
	}
	b.takeUnseen(store.Query{Max: 1})
	return b
}

// store adds a verified Handoff from "worker".
func (b backlog) store(r store.Record) {
	r.From, r.To, r.Transport = "worker", "lead", store.Local
	r.Sender = handoff.Label{Claimed: "worker", Verification: handoff.Verified, Name: "worker", Method: handoff.ByProcess}
	_, err := b.lead().ledger.Deposit(&r, 0)
	expect.OK(b.t, err)
}

// takeUnseen takes as the released binary does, without telling the ledger.
func (b backlog) takeUnseen(q store.Query) {
	_, err := b.lead().inbox.Take(q, func(*store.Entry) error { return nil })
	expect.OK(b.t, err)
}

func (b backlog) lead() *Mailbox {
	m := Open(b.dir, "lead")
	m.voice.proofs = func() []identity.Proof { return nil }
	return m
}

func (b backlog) wantOpen(m *Mailbox, want int) {
	expect.OK(b.t, m.ledger.SyncParty(m.name))
	if tasks, err := m.ledger.List(ledger.Query{Name: m.name}); err != nil || len(tasks) != want {
		b.t.Errorf("got %d open tasks and the error %v, want %d", len(tasks), err, want)
	}
}

func TestAskLeavesABacklogUnreadAndMissesNoReply(t *testing.T) {
	b := newBacklog(t)
	m := b.lead()
	sent, err := m.Ask(t.Context(), Draft{To: m.Address("worker"), Summary: "Review"}, AskOptions{})
	expect.OK(t, err)
	if tasks, err := m.ledger.List(ledger.Query{}); err != nil || len(tasks) != 1 {
		t.Errorf("ask logged %d tasks, with the error %v, want only its own", len(tasks), err)
	}
	b.store(store.Record{ID: "answer", ReplyTo: sent.ID, Kind: handoff.Notification})
	b.takeUnseen(store.Query{Kind: handoff.Notification})
	b.wantOpen(m, backlogPending+1)
}
