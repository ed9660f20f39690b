package ledger

import (
	"cmp"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file has the ledger's operations for package outbox, which delivers held mail.

// A Lane is the mail that one queue holds for one recipient, which must be delivered in order. Mail that overtakes
// (see [Held.Overtakes]) has a separate lane.
type Lane struct {
	Queue     Queue
	Recipient handoff.Address
	Overtakes bool
}

// inLane selects a lane's waiting mail. Its last argument is the id of the connected machine.
const inLane = `waits_for = ? AND queue = ? AND recipient = ? AND overtakes = ? AND state = 'waiting' AND NOT parked AND peer IN ('', ?)`

func (lane Lane) args(peer string, more ...any) []any {
	return append([]any{lane.Queue.WaitsFor, lane.Queue.Name, lane.Recipient, lane.Overtakes, peer}, more...)
}

// Lanes returns the lanes of q that have mail.
func (l *Ledger) Lanes(q Queue) (lanes []Lane, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT DISTINCT recipient, overtakes FROM held INDEXED BY held_in_order
			WHERE waits_for = ? AND queue = ? AND state = 'waiting' AND NOT parked`, q.WaitsFor, q.Name) {
			lanes = append(lanes, Lane{q, r.address(), r.bool()})
		}
	})
	return lanes, err
}

// NextInLane returns the oldest mail in a lane that is for the machine peer, or the zero Held. It may write,
// because it first ends any mail at the front of the lane that has expired or is not wanted any more.
func (l *Ledger) NextInLane(lane Lane, peer string) (next Held, err error) {
	err = l.write(func(tx *tx) {
		for tx.err == nil {
			next = append(tx.held(`INDEXED BY held_in_order WHERE `+inLane+` ORDER BY n LIMIT 1`, lane.args(peer)...), Held{})[0]
			if next.State == "" || !tx.endIfObsolete(next) {
				return
			}
		}
	})
	return next, err
}

func (tx *tx) endIfObsolete(h Held) (ended bool) {
	t, a := tx.numbered(h.task), h.Attempt
	switch unwanted := t.Withdrawn() || t.Overdue(tx.now); {
	// If the sender is waiting for the first attempt, the mail gets that attempt even if it has expired.
	case tx.now.After(h.Until) && (tx.now.After(h.AwaitedUntil) || a.Error != ""):
		a.State, a.Error = Expired, cmp.Or(a.Error, "the time for keeping it ran out")
	// A withdrawn task that may have arrived is still sent again, so that the receiver understands the cancellation
	// that follows it. The far end of a link does not need that.
	case unwanted && t.ID == h.ID && (!a.Doubt || h.Queue.IsLink()):
		a.State = Withdrawn
	case unwanted && !h.Queue.IsLink() && h.Kind != handoff.Task && tx.heldByID(t.ID).State == Withdrawn:
		a.State = Withdrawn
	default:
		return false
	}
	tx.endHeld(h, a)
	return true
}

// NoteDoubt records that h may have arrived. Call it before an attempt, so that the doubt survives a
// crash during the attempt.
func (l *Ledger) NoteDoubt(h Held) error {
	return l.write(func(tx *tx) {
		tx.exec(`UPDATE held SET attempt = ? WHERE n = ?`, asJSON(Attempt{Doubt: true}), h.number)
	})
}

// NoteAttempt records the result a of an attempt to deliver mail, and updates the mail's task. h is the mail's row,
// and peer is the id of the connected machine.
func (l *Ledger) NoteAttempt(h Held, mail *Mail, peer string, a Attempt) error {
	if a.State == Delivered && h.Recipient.Here() && h.task != 0 {
		_ = l.Sync(h.Recipient.Name) // If this fails, the next Sync reads that Inbox.
	}
	err := l.write(func(tx *tx) {
		if a.State == Waiting {
			tx.noteFailure(h, peer, a)
			return
		}
		tx.endHeld(h, a)
		// The sender of a reply normally records it, but may have been killed first.
		terms, _ := handoff.TermsOf(mail.ID, mail.Document)
		isReport := terms.Ended != "" || terms.Status == string(task.Taken)
		if t := tx.numbered(h.task); a.State == Delivered && t.From.Route != handoff.Local && mail.verified() && !isReport {
			tx.applyMessage(t, mail.Message(t.Key, mail.QueuedAt))
		}
	})
	return cmp.Or(err, l.announce())
}

// noteFailure records a failed attempt that will be retried. It also passes the error to senders that wait for
// later mail in the lane, and ends the lane's expired mail.
func (tx *tx) noteFailure(h Held, peer string, a Attempt) {
	tx.exec(`UPDATE held SET attempt = ?1 WHERE n = ?2 AND attempt IS NOT ?1`, asJSON(a), h.number)
	if t := tx.numbered(h.task); t.ID == h.ID && !t.Sending {
		tx.setNote(t, a.Error)
	}
	lane := Lane{h.Queue, h.Recipient, h.Overtakes}
	tx.exec(`UPDATE held SET attempt = ?6 WHERE waits_for = ?1 AND queue = ?2 AND recipient = ?3 AND overtakes = ?4
		AND state = 'waiting' AND NOT parked AND peer IN ('', ?5) AND attempt IS NULL AND awaited_until IS NOT NULL`,
		lane.args(peer, asJSON(Attempt{Error: a.Error, Behind: h.ID}))...)
	for _, late := range tx.held(`WHERE `+inLane+` AND until < ?`, lane.args(peer, tx.now)...) {
		tx.endIfObsolete(late)
	}
}

// Park sets h aside until [Ledger.Unpark], because the machine that is connected now says that h is not for it.
func (l *Ledger) Park(h Held, why string) error {
	return l.write(func(tx *tx) {
		tx.exec(`UPDATE held SET parked = 1, attempt = ? WHERE n = ?`, asJSON(Attempt{Error: why}), h.number)
	})
}

// Unpark makes the parked mail of q deliverable again. Call it for each new connection.
func (l *Ledger) Unpark(q Queue) error {
	return l.write(func(tx *tx) {
		tx.exec(`UPDATE held SET parked = 0 WHERE waits_for = ? AND queue = ? AND state = 'waiting' AND parked`, q.WaitsFor, q.Name)
	})
}

// Discard withdraws all the mail that waits in q, and deletes the queue's rows. It returns how
// many messages it withdrew.
func (l *Ledger) Discard(q Queue) (count int, err error) {
	err = l.write(func(tx *tx) {
		for _, h := range tx.held(`WHERE waits_for = ? AND queue = ? AND state = 'waiting'`, q.WaitsFor, q.Name) {
			tx.endHeld(h, Attempt{State: Withdrawn})
			count++
		}
		tx.exec(`DELETE FROM held WHERE waits_for = ? AND queue = ?`, q.WaitsFor, q.Name)
	})
	return count, err
}
