package mailbox

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A slowDisk takes a second for each write, so that a few tasks stand for many.
type slowDisk struct{}

func (slowDisk) Write(f *os.File, data []byte) (int, error) {
	time.Sleep(time.Second)
	return f.Write(data)
}

func (slowDisk) Sync(*os.File) error          { return nil }
func (slowDisk) Rename(from, to string) error { return os.Rename(from, to) }

// A backlog is the Inbox of "lead", which the ledger has never read.
type backlog struct {
	t   *testing.T
	dir registry.Dir
}

const backlogPending = 25

func newBacklog(t *testing.T) backlog {
	b := backlog{t, registry.Dir(testbed.ShortDir(t))}
	expect.OK(t, b.dir.SaveSettings(registry.Settings{Name: "worker"}))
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
	_, err := b.lead().deposit(&r)
	expect.OK(b.t, err)
}

// takeUnseen takes as the released binary does, without telling the ledger.
func (b backlog) takeUnseen(q store.Query) {
	_, err := b.lead().inbox.Take(q, func(*store.Entry) error { return nil })
	expect.OK(b.t, err)
}

func (b backlog) lead() *Mailbox {
	m := Open(b.dir, "lead")
	m.proofs = func() []identity.Proof { return nil }
	return m
}

func (b backlog) wantOpen(m *Mailbox, want int) {
	if tasks, err := m.Tasks(TaskQuery{}); err != nil || len(tasks) != want {
		b.t.Errorf("got %d open tasks and the error %v, want %d", len(tasks), err, want)
	}
}

func TestALongReadingOfAnInboxFailsNoOtherCommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBacklog(t)
		slow := b.lead()
		slow.ledger.FS = durable.FS{Disk: slowDisk{}}
		var first sync.WaitGroup
		defer first.Wait()
		first.Go(func() { b.wantOpen(slow, backlogPending+1) })
		for begun := false; !begun; time.Sleep(time.Second) {
			tasks, err := slow.ledger.Find("old1")
			expect.OK(t, err)
			begun = len(tasks) > 0
		}

		// A whole ask would listen on a socket, which stops this test's clock.
		m := b.lead()
		leave, err := m.ledger.Begin(task.Key{ID: "new", From: m.address()}, task.Request{To: m.Address("worker"), Manner: task.Asked})
		expect.OK(t, err)
		t.Cleanup(leave)
		if last, _ := slow.ledger.Find(fmt.Sprint("old", backlogPending)); len(last) > 0 {
			t.Error("ask waited for the reading to end")
		}
		b.wantOpen(m, backlogPending+1)
	})
}

func TestAskLeavesABacklogUnreadAndMissesNoReply(t *testing.T) {
	b := newBacklog(t)
	m := b.lead()
	sent, err := m.Ask(t.Context(), Draft{To: m.Address("worker"), Summary: "Review"})
	expect.OK(t, err)
	if tasks, err := m.ledger.Unfinished(handoff.Address{}); err != nil || len(tasks) != 1 {
		t.Errorf("ask logged %d tasks, with the error %v, want only its own", len(tasks), err)
	}
	b.store(store.Record{ID: "answer", ReplyTo: sent.ID, Kind: handoff.Notification})
	b.takeUnseen(store.Query{Kind: handoff.Notification})
	b.wantOpen(m, backlogPending)
}
