package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file announces changes to tasks, which means doing the steps that lie outside the database: it takes a
// closed task out of its Inbox, stores notices, and tells the other machine. Each step is safe to repeat, so after
// a crash the next Sync does them all again.

// When the ledger takes a record out of an Inbox before any reader has, it puts one of these notes on the mark.
const (
	withdrawnNote = "withdrawn"
	closedNote    = "closed"
)

// announce advances any plans that are waiting, and then announces every task that is Unannounced. One broken Inbox
// must not make everybody's commands fail. So announce returns an error about a task only if names includes that
// task's asker or receiver.
func (l *Ledger) announce(names ...string) error {
	var tasks []task.Task
	var plansWait bool
	look := func(tx *tx) { tasks, plansWait = tx.tasks(`WHERE due = 1 AND unannounced`), tx.plansWait() }
	failure := l.read(look)
	if plansWait {
		l.advancePlans()
		failure = l.read(look)
	}
	for batch := range slices.Chunk(tasks, batchRecords) {
		var done []task.Task
		reports := map[int64]*heldFile{}
		for _, t := range batch {
			complete, err := l.updateInboxes(&t)
			if complete && t.TellPeer {
				reports[t.Number], err = l.writeMail(reportOf(&t, l.Now()))
			}
			if complete && err == nil {
				done = append(done, t)
			} else if slices.ContainsFunc(localParties(&t), func(name string) bool { return slices.Contains(names, name) }) {
				failure = cmp.Or(failure, err)
			}
		}
		failure = cmp.Or(failure, l.markAnnounced(done, reports))
	}
	return failure
}

// markAnnounced queues the reports for other machines as held mail, and clears Unannounced.
func (l *Ledger) markAnnounced(tasks []task.Task, reports map[int64]*heldFile) error {
	if len(tasks) == 0 {
		return nil
	}
	queues := map[Queue]bool{}
	err := l.write(func(tx *tx) {
		for _, before := range tasks {
			t := tx.numbered(before.Number)
			if report := reports[t.Number]; report != nil {
				tx.insertHeld(report, t)
				queues[report.Queue] = true
			}
			if t.State == task.Queued && t.To.Route != handoff.Local { // Its prerequisites are done.
				queues[queueOf(t)] = true
			}
			if t.Version == before.Version { // Otherwise it has changed again, and that writer announces it.
				t.Unannounced, t.TellPeer = false, false
				tx.update(t)
				tx.topics[Pool(t.Group)] = true // The task may be leased again now.
			}
		}
	})
	for q := range queues {
		if err == nil && l.Wake != nil {
			l.Wake(q)
		}
	}
	return err
}

// updateInboxes takes out of the Inboxes the copies of t that nobody may work on, and stores the notices. complete
// is false after an error, or if a reader is in the middle of taking one of those copies.
func (l *Ledger) updateInboxes(t *task.Task) (complete bool, err error) {
	for i, lost := range t.Lost {
		if complete, err := l.removeCopy(t.Copy(lost.Member, i+1)); !complete {
			return false, err
		}
		if lost.Reply == nil {
			continue
		}
		// Take the member's refusal out of the asker's Inbox, so that it is not mistaken for the group's answer.
		if e, _ := l.Stored(*lost.Reply); e != nil {
			if _, err := l.inbox(e.To).TakeAt(e.Pos, withdrawnNote); err != nil {
				return false, err
			}
		}
	}
	if !t.Closed() {
		return true, nil
	}
	if complete, err := l.removeCopy(*t); !complete {
		return false, err
	}
	if notifiesAsker(t) && l.Dir.Known(t.From.Name) {
		err = l.notify(t, t.From.Name)
	}
	return err == nil, err
}

// removeCopy takes a closed task out of its receiver's pending mail. If the task was
// withdrawn after the receiver had seen it, the receiver gets a notice to stop.
func (l *Ledger) removeCopy(t task.Task) (complete bool, err error) {
	e, err := l.recordAt(t.To.Name, t.Place, t.ID)
	if e == nil {
		return err == nil, err
	}
	inbox, note := l.inbox(t.To.Name), closedNote
	if t.Withdrawn() {
		note = withdrawnNote
	}
	if _, err := inbox.TakeAt(e.Pos, note); err != nil {
		return false, err
	}
	if pending, err := inbox.Pending(e.Pos); pending || err != nil {
		return false, err
	}
	if !t.Withdrawn() || t.Answer != nil || (t.Verb != task.Ask && t.CancelledBy == nil) {
		return true, nil
	}
	takenAs, err := l.takenAs(t.To.Name, e.Pos)
	if seen := t.Begun || takenAs != withdrawnNote; err == nil && (seen || forced(&t)) {
		err = l.notify(&t, t.To.Name)
	}
	return err == nil, err
}

// takenAs returns withdrawnNote or closedNote if the ledger took the record at pos out of name's Inbox because its
// task was closed. Otherwise it returns "".
func (l *Ledger) takenAs(name string, pos store.Pos) (note string, err error) {
	marks, err := l.inbox(name).History(pos)
	for _, m := range marks {
		if m.Op == store.Taken && (m.Note == withdrawnNote || m.Note == closedNote) {
			note = m.Note
		}
	}
	return note, err
}

// forced reports whether someone other than its asker cancelled t.
func forced(t *task.Task) bool {
	return t.CancelledBy != nil && t.CancelledBy.Name != t.From.Name && t.CancelledBy.Name != t.From.String()
}

// notifiesAsker reports whether t's asker needs a notice to learn that t has ended.
func notifiesAsker(t *task.Task) bool {
	if t.CancelledBy != nil {
		return t.From.Here() && forced(t)
	}
	return t.From.Here() && t.Verb == task.Ask && t.Withdrawn() && t.Answer == nil
}

// OwnLabel returns the label for a notice that no person or agent caused.
func OwnLabel() handoff.Label { return labelFor(handoff.NoticeSender) }

func labelFor(name string) handoff.Label {
	return handoff.Label{Claimed: name, Verification: handoff.Verified, Name: name, Method: handoff.ByLedger}
}

// noticeID returns the id of the notice about t for the name to. Every process derives the same id, so an Inbox
// stores each notice only once.
func noticeID(t *task.Task, to string) string {
	sum := sha256.Sum256(handoff.Netstrings("notice", t.ID, t.From.String(), to))
	return handoff.DeriveID(t.CreatedAt, binary.BigEndian.Uint64(sum[:]))
}

// noticeOf returns the notice that tells a local name how t ended.
func noticeOf(t *task.Task, to string) *store.Record {
	sender := *cmp.Or(t.CancelledBy, new(OwnLabel()))
	h := handoff.Handoff{ID: noticeID(t, to), From: sender.Name, To: to, Kind: handoff.Notification, ReplyTo: t.ID, Summary: t.Ending()}
	h.Stamp(nil, &handoff.Terms{Status: string(t.State), Thread: t.ThreadID()})
	via := map[handoff.Method]string{handoff.ByLink: store.Link, handoff.BySignature: store.Mesh}[sender.Method]
	notice := store.RecordOf(&h, cmp.Or(via, store.Local))
	notice.Sender = sender
	notice.ReadTerms()
	return notice
}

// notify stores the notice of how t ended in the Inbox of the name to. It ignores the Inbox's size limit, because a
// full Inbox must not keep a withdrawn task running.
func (l *Ledger) notify(t *task.Task, to string) error {
	_, err := l.Deposit(noticeOf(t, to), math.MaxInt64)
	return err
}

// OutcomeRecord returns the record in the asker's Inbox that gives the outcome of a settled task. That is the
// task's reply, or the ledger's notice. It returns nil if there is no such record.
func (l *Ledger) OutcomeRecord(t task.Task) (*store.Entry, error) {
	switch {
	case t.Answer != nil:
		return l.Stored(*t.Answer)
	case notifiesAsker(&t):
		notice := noticeOf(&t, t.From.Name)
		return l.Record(notice.ID, notice.Origin(), t.From.Name)
	}
	return nil, nil
}
