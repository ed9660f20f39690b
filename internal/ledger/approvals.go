package ledger

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A worker's agent may need its owner's approval for a tool call. The daemon then adds a row to the table
// approvals, and waits for a decision. The request is meaningless once the agent's process has gone. So the row is
// deleted when the wait ends, and is ignored if the daemon that added it has stopped.

// An Approval is an agent's request that waits for the owner's decision.
type Approval struct {
	ID string `json:"id"`
	// Text is the agent's description of what would run.
	Text string `json:"text"`
	// Task is the task that the agent is working on. Name is the name of the daemon that waits.
	Task task.Key `json:"-"`
	Name string   `json:"-"`
	run  int64
}

// Note returns the note to show for a task while it waits for this approval.
func (a Approval) Note() string {
	return fmt.Sprintf("needs approval (xfer approve %s): %s", a.ID, inert.Short(strings.ReplaceAll(a.Text, "\n", "; "), 160))
}

// Approvals returns the requests that wait for a decision, oldest first.
func (l *Ledger) Approvals() (all []Approval, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT a.id, a.text, t.id, t.asker, a.name, a.run FROM approvals a CROSS JOIN tasks t ON t.n = a.task WHERE a.granted IS NULL AND t.open ORDER BY a.n`) {
			all = append(all, Approval{r.text(), r.text(), task.Key{ID: r.text(), From: r.address()}, r.text(), r.int()})
		}
	})
	return slices.DeleteFunc(all, func(a Approval) bool {
		return a.run != l.Dir.Metadata(a.Name).StartedAt || registry.IsDead(l.Dir.Probe(a.Name))
	}), err
}

// Decide grants or refuses a request. decided is false if the request is not waiting for a decision any more.
func (l *Ledger) Decide(a Approval, grant bool) (decided bool, err error) {
	err = l.write(func(tx *tx) {
		decided = tx.exec(`UPDATE approvals SET granted = ? WHERE id = ? AND granted IS NULL`, grant, a.ID) > 0
		tx.topics[approvals(a.Name)] = true
	})
	return decided, err
}

func approvals(name string) Topic { return Topic("approvals " + name) }

// AwaitApproval adds a request, and blocks until it is decided or ctx ends. It calls added once other processes can
// see the request, and deletes the request before it returns.
func (l *Ledger) AwaitApproval(ctx context.Context, a Approval, added func()) (granted bool, err error) {
	err = l.write(func(tx *tx) {
		tx.exec(`INSERT INTO approvals (id, task, name, run, text) VALUES (?, ?, ?, ?, ?)`, a.ID, tx.task(a.Task).Number, a.Name, l.Dir.Metadata(a.Name).StartedAt, a.Text)
	})
	if err != nil {
		return false, err
	}
	defer l.write(func(tx *tx) { tx.exec(`DELETE FROM approvals WHERE id = ?`, a.ID) }) //nolint:errcheck // Otherwise it goes with its task.
	added()
	err = l.Watch(ctx, watch.Spec{}, []Topic{approvals(a.Name)}, func() (decided bool, again time.Time, _ error) {
		decided = true // If a rebuild has lost the row, the request counts as refused.
		err := l.read(func(tx *tx) {
			for r := range tx.query(`SELECT granted IS NOT NULL, granted FROM approvals WHERE id = ?`, a.ID) {
				decided, granted = r.bool(), r.bool()
			}
		})
		if err != nil {
			return false, time.Now().Add(time.Second), nil //nolint:nilerr // The owner may still decide, once the ledger can be read.
		}
		return decided, again, nil
	})
	return granted && err == nil, err
}

// AnnounceApproval stores a notice of a request in the Inbox of a.Name, for handlers such as a chat webhook. It
// marks the notice as taken at once, because only handlers need to read it.
func (l *Ledger) AnnounceApproval(a Approval) error {
	h := handoff.Handoff{
		ID: handoff.NewID(), From: handoff.NoticeSender, To: a.Name, Kind: handoff.Notification, Document: a.Text + "\n",
		Summary: fmt.Sprintf("%s waits for your approval of the request %s; to see it, run: xfer approve", a.Name, a.ID),
	}
	h.Stamp(nil, nil)
	notice := store.RecordOf(&h, store.Local)
	notice.Sender = OwnLabel()
	if _, err := l.Deposit(notice, math.MaxInt64); err != nil {
		return err
	}
	e, err := l.Record(h.ID, notice.Origin(), a.Name)
	if e != nil {
		_, err = l.inbox(a.Name).TakeAt(e.Pos, "")
	}
	return err
}
