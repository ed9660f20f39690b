package ledger

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A task that crosses to another machine has a row in each machine's ledger. Replies travel as ordinary
// mail. Every other change travels as a report, which is a Handoff that goes into the other machine's
// ledger and not into an Inbox.

const (
	// LinkLifetime is how long mail waits for a link, unless its sender chooses another time.
	LinkLifetime = 7 * 24 * time.Hour
	// WorkLifetime is how long the outcome of a task waits for a link, and how long a
	// reply is kept if its patch has not been applied.
	WorkLifetime = 30 * 24 * time.Hour
	// MeshLifetime is how long mail about a task waits for the Mesh.
	MeshLifetime = 24 * time.Hour

	withdrawnByAsker = "its asker withdrew it"
)

// reportOf returns the report that tells the other machine of t's state.
func reportOf(t *task.Task, now time.Time) Mail {
	from, to := t.To, t.From
	if t.From.Here() {
		from, to = t.From, t.To
	}
	// Status is the nearest state that every release understands. Ended is the exact state.
	terms := handoff.Terms{Status: string(t.State), Thread: t.ThreadID()}
	if t.Closed() {
		terms.Ended = string(t.State)
	}
	switch {
	case t.State.Open():
		terms.Status = string(task.Taken)
	case t.From.Here():
		terms.Status = string(task.Cancelled)
	case t.State == task.Expired:
		terms.Status = string(task.Failed)
	}
	label := labelFor(from.Name)
	if forced(t) && t.CancelledBy.Method != handoff.ByLedger {
		label = *t.CancelledBy
	}
	report := Mail{
		Handoff: handoff.Handoff{
			ID: ReportID(t), From: label.Name, To: to.Name, Kind: handoff.Notification, ReplyTo: t.ID, Summary: t.Ending(),
		},
		Queue: LinkQueue(string(to.Route)), Route: to.Route, Label: label, Peer: t.Peer, Task: t.Key, Until: now.Add(WorkLifetime), Once: true,
	}
	if to.Route == handoff.Mesh {
		report.Queue, report.Until, report.Once = NameQueue(from.Name), now.Add(MeshLifetime), false
	}
	report.Stamp(nil, &terms)
	return report
}

// ReportID returns the id of the report that tells the other machine of t's state.
func ReportID(t *task.Task) string {
	if t.State.Open() {
		return noticeID(t, "word")
	}
	return noticeID(t, "word "+string(t.State))
}

// IsReport reports whether r is a report, which belongs in the ledger and not in an Inbox. r's
// label must already be set.
func IsReport(r *store.Record) bool {
	_, verified := r.Sender.Proven()
	terms, _ := r.Terms()
	ends := terms.Ended != "" || terms.Status == string(task.Cancelled)
	return terms.Status == string(task.Taken) || terms.Status == string(task.Working) || (ends && verified && !r.Origin().Here())
}

// ApplyReport applies a record for which [IsReport] is true. counted is false if the record is not about a task
// that its sender may report on.
func (l *Ledger) ApplyReport(r *store.Record) (counted bool, err error) {
	if err := l.readRecords(r.To); err != nil { // The Inbox's records arrived first, so apply them first.
		return false, err
	}
	terms, _ := r.Terms()
	err = l.write(func(tx *tx) {
		asked := tx.task(task.Key{ID: r.ReplyTo, From: handoff.Address{Name: r.To}})
		switch status := task.State(terms.Status); {
		case !status.Open():
			counted = tx.applyEnd(r, task.State(cmp.Or(terms.Ended, terms.Status)))
		case !fromReceiver(asked, r):
		case status == task.Taken:
			counted = true
			tx.take(asked)
		default:
			counted = true
			m := messageOf(&store.Entry{Record: *r})
			m.Status, m.At = task.Working, tx.now
			tx.takeUsage(asked, terms.Usage)
			tx.applyMessage(asked, m)
		}
	})
	if err == nil && counted {
		_ = l.Sync(r.To) // The report is stored. If this fails, the next Sync announces it.
	}
	return counted, err
}

func (tx *tx) applyEnd(r *store.Record, state task.State) (counted bool) {
	here, there := handoff.Address{Name: r.To}, r.Origin()
	for _, t := range tx.tasks(`WHERE short_id = ? AND id = ?`, shortID(r.ReplyTo), r.ReplyTo) {
		crosses := (t.To == here && t.From.Route == there.Route) || (t.From == here && t.To.Route == there.Route)
		why := strings.TrimPrefix(r.Summary, fmt.Sprintf("Task %s is %s: ", t.ID, state))
		switch {
		case !crosses || !state.Closed() || !samePeer(&t, r.LinkID):
			continue
		case there == t.From:
			tx.endAsPeerDid(&t, state, why, r.Sender, true)
		case there == t.To && state != task.Cancelled:
			tx.endAsPeerDid(&t, state, why, r.Sender, false)
		case state == task.Cancelled && r.Sender.Method == handoff.ByLink: // That machine's owner may cancel any of its tasks.
			tx.endAsPeerDid(&t, state, cancelledWithForce(r.Sender), r.Sender, t.To == here)
		}
		counted = true
	}
	return counted
}

func cancelledWithForce(by handoff.Label) string {
	return fmt.Sprintf("%q cancelled it with --force", by.Name)
}

// FailLink fails the open tasks that cross a link, and returns how many there were. It discards the link's mail,
// except for the reports that tell the other machine how each task ended.
func (l *Ledger) FailLink(name string) (failed int, err error) {
	if err := l.SyncLink(name); err != nil { // A reply may have come.
		return 0, err
	}
	why := fmt.Sprintf("the link %s was removed", name)
	err = l.write(func(tx *tx) {
		for _, t := range tx.tasks(`WHERE open = 1 AND (`+crossesLink+`)`, "*@"+name) {
			tx.end(&t, task.Failed, why)
			failed++
		}
		for _, h := range tx.held(`WHERE waits_for = 'link' AND queue = ? AND state = 'waiting'`, name) {
			if t := tx.numbered(h.task); !t.Closed() || h.ID != ReportID(t) {
				tx.endHeld(h, Attempt{State: Withdrawn, Error: why})
			}
		}
	})
	return failed, cmp.Or(err, l.announce())
}
