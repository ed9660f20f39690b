package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// These notes are on the mark of a record that no reader took.
const (
	withdrawnNote = "withdrawn"
	closedNote    = "closed"
)

// finish does what follows from t's end. Each step can be repeated, so if this
// process is killed, the next reader of t completes them.
func (l *Ledger) finish(t task.Task) (task.Task, error) {
	if arrived, err := l.checkArrived(t); err != nil {
		return t, err
	} else if arrived != nil {
		t = t.After(*arrived)
	}
	remove := l.takeClosed
	if t.Withdrawn() {
		remove = l.withdraw
	}
	if err := remove(t); err != nil {
		return t, err
	}
	if tellsAsker(t) && l.Dir.Known(t.From.Name) {
		if err := l.notify(t, t.From.Name); err != nil {
			return t, err
		}
	}
	return l.Observe(t.Key, task.Event{Op: task.OpFinished})
}

// tellsAsker reports whether t ended in a way that its asker has yet to hear of.
func tellsAsker(t task.Task) bool {
	if t.CancelledBy != nil {
		return t.From.Here() && t.CancelledBy.Name != t.From.Name
	}
	return t.From.Here() && t.Manner == task.Asked && t.Answer == nil && t.State != task.Done
}

// takeClosed takes a closed task out of its receiver's pending mail, so that nobody
// is handed it.
func (l *Ledger) takeClosed(t task.Task) error {
	if pending, err := l.pending(t); !pending {
		return err
	}
	inbox, pos := l.inbox(t.To.Name), store.Pos(*t.Place)
	if e, err := inbox.At(pos); err != nil || e == nil || KeyOf(&e.Record) != t.Key { // the Inbox was replaced
		return err
	}
	_, err := inbox.TakeAt(pos, closedNote)
	return err
}

// withdraw takes t out of its receiver's pending mail, or tells the receiver to
// stop if it has seen t.
func (l *Ledger) withdraw(t task.Task) error {
	if t.Place == nil {
		return nil
	}
	inbox, pos := l.inbox(t.To.Name), store.Pos(*t.Place)
	if e, err := inbox.At(pos); err != nil || e == nil || KeyOf(&e.Record) != t.Key { // the Inbox was replaced
		return err
	}
	// Readers take turns, or one would mistake another's take for the receiver's.
	turn, err := l.lock(hash("withdraw", t.ID, t.From.String()))
	if err != nil {
		return err
	}
	_, err = inbox.TakeAt(pos, withdrawnNote)
	if turn.Remove(); err != nil {
		return err
	}
	marks, err := inbox.History(pos)
	unseen := !t.Begun && slices.ContainsFunc(marks, func(m store.Mark) bool { return m.Op == store.Taken && m.Note == withdrawnNote })
	// An asker that cancels from another machine has sent its own word.
	word := slices.IndexFunc(t.Said, func(m task.Message) bool { return t.CancelledBy != nil && m.From == t.From && m.At.Equal(t.UpdatedAt) })
	switch {
	case err != nil:
		return err
	case word >= 0 && unseen:
		return l.takeWord(t, t.Said[word])
	case word >= 0, unseen && !forced(t), t.Answer != nil, t.Manner != task.Asked && t.CancelledBy == nil:
		return nil
	}
	return l.notify(t, t.To.Name)
}

// Clear takes a closed task out of the pending mail of name, its receiver.
func (l *Ledger) Clear(name string, key task.Key) error {
	e, err := l.Record(key.ID, key.From, name)
	if e == nil {
		return err
	}
	if _, err := l.Arrived(name, e); err != nil {
		return err
	}
	t, err := l.Get(key)
	if err != nil || !t.Closed() {
		return err
	}
	note := closedNote
	if t.Withdrawn() {
		note = withdrawnNote
	}
	_, err = l.inbox(name).TakeAt(e.Pos, note)
	return err
}

func forced(t task.Task) bool { return t.CancelledBy != nil && t.CancelledBy.Name != t.From.Name }

func (l *Ledger) takeWord(t task.Task, m task.Message) error {
	e, err := l.Record(m.ID, m.From, t.To.Name)
	if e != nil {
		_, err = l.inbox(t.To.Name).TakeAt(e.Pos, withdrawnNote)
	}
	return err
}

// noticeID is the same for every reader, so that the Inbox stores a notice once.
func noticeID(t task.Task, to string) string {
	sum := sha256.Sum256(handoff.Netstrings("notice", t.ID, t.From.String(), to))
	return handoff.DeriveID(t.CreatedAt, binary.BigEndian.Uint64(sum[:]))
}

func noticeSender(t task.Task) handoff.Label {
	if t.CancelledBy != nil {
		return *t.CancelledBy
	}
	return Label()
}

// Label is the label of the notices that no person or agent caused.
func Label() handoff.Label {
	return handoff.Label{Claimed: handoff.NoticeSender, Verification: handoff.Verified, Name: handoff.NoticeSender, Method: handoff.ByLedger}
}

// Ending returns the words in which t's end is told.
func Ending(t task.Task) string {
	if t.Note == "" {
		return fmt.Sprintf("Task %s is %s", t.ID, t.State)
	}
	return fmt.Sprintf("Task %s is %s: %s", t.ID, t.State, inert.Short(t.Note, 1000))
}

func (l *Ledger) notify(t task.Task, to string) error {
	sender := noticeSender(t)
	h := handoff.Handoff{ID: noticeID(t, to), From: sender.Name, To: to, Kind: handoff.Notification, ReplyTo: t.ID, Summary: Ending(t)}
	h.Stamp(nil, &handoff.Terms{Status: string(t.State), Thread: cmp.Or(t.Thread, t.ID)})
	record := store.RecordOf(&h, store.Local)
	record.Sender = sender
	return l.Deposit(record)
}

// Answer returns the record in the asker's Inbox that tells where a settled task
// stands: its reply, or our notice. It is nil if there is none.
func (l *Ledger) Answer(t task.Task) (*store.Entry, error) {
	switch {
	case t.Answer != nil:
		return l.Record(t.Answer.ID, t.Answer.From, t.From.Name)
	case tellsAsker(t):
		return l.Record(noticeID(t, t.From.Name), handoff.Address{Name: noticeSender(t).Name}, t.From.Name)
	}
	return nil, nil
}
