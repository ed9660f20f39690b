package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// This file is the state machine of a task. Every change to a task's state is made by one of these
// functions, inside a transaction. So if two processes race to change a task, exactly one wins.
//
//	add ─► queued ─► delivered ─► taken ─► working ◄─► needs-input
//	          │           │          │        │             │
//	          └───────────┴──────────┴────────┴─────────────┘
//	                                 ▼
//	             done, failed, declined, cancelled or expired
//
// applyMessage closes a task when a reply arrives, cancel when the asker withdraws it, and checkTime when
// its time runs out. A task may skip states, and repeating a step changes nothing. A closed task keeps
// its state, except where two machines must agree: see endAsPeerDid, and checkReplyArrives in held.go.
// Closing a task sets Unannounced, and announce.go then updates the Inboxes and tells the other machine.
//
// A task with prerequisites stays queued until they are done. plan.go has those rules.
//
// A task for a group waits in its pool as queued. A free member leases it, and gets a
// copy in its Inbox. If the member declines it or stays down, it is queued again.

// add records a new task as queued.
func (tx *tx) add(t *task.Task, at time.Time) {
	t.State, t.CreatedAt, t.UpdatedAt = task.Queued, at, at
	tx.joinThread(t)
	tx.insertTask(t)
	tx.save(t, event{at: at, cause: t.ID, message: &task.Message{ID: t.ID, From: t.From, To: t.To, Kind: handoff.Task, Summary: t.Summary, At: at}})
}

// joinThread puts a task that follows up another in that task's thread. An asker on
// another machine can join only a thread that it is already part of.
func (tx *tx) joinThread(t *task.Task) {
	if t.Parent == "" {
		return
	}
	for _, parent := range tx.tasks(`WHERE short_id = ? AND id = ?`, shortID(t.Parent), t.Parent) {
		if t.From.Here() || t.From == parent.From || t.From == parent.To {
			t.Root = parent.Root
		}
	}
}

// hold records that t has stopped Sending and is now held: for other tasks, in an outbox or in a pool.
func (tx *tx) hold(t *task.Task) {
	if t.Sending {
		t.Sending = false
		tx.save(t, event{news: true})
		tx.checkPrerequisites(t)
	}
}

// markDelivered records that t has reached its receiver. place is zero unless the receiver's
// Inbox is in this directory.
func (tx *tx) markDelivered(t *task.Task, place task.Place, at time.Time) {
	queued := t.State == task.Queued
	if !queued && (place == t.Place || place == task.Place{}) {
		return
	}
	if queued {
		t.State, t.Note, t.Sending, t.UpdatedAt = task.Delivered, "", false, at
	}
	t.Place = cmp.Or(place, t.Place)
	t.Unannounced = t.Unannounced || t.Closed() // A closed task that arrives late must leave the Inbox.
	tx.save(t, event{at: at, news: queued, cause: t.ID, place: place})
}

// take records that an agent has taken t, or that a handler has begun it.
func (tx *tx) take(t *task.Task) {
	if t.State != task.Queued && t.State != task.Delivered {
		return
	}
	t.State, t.Note, t.Sending, t.Begun, t.UpdatedAt = task.Taken, "", false, true, tx.now
	if t.Verb == task.Ask && !t.From.Here() {
		t.Unannounced, t.TellPeer = true, true
	}
	tx.save(t, event{news: true})
}

// setNote puts a note on t for its asker to see, such as the reason for a delay. It does nothing if t is settled.
func (tx *tx) setNote(t *task.Task, note string) {
	if !t.Settled() && t.Note != note {
		t.Note = note
		tx.save(t, event{})
	}
}

// applyMessage adds m to t's conversation, unless m is already there. A reply gives t its status, and the asker's
// answer to a question makes t working again. The caller must have checked who sent m.
func (tx *tx) applyMessage(t *task.Task, m task.Message) {
	if tx.message(t, m.ID, m.From) != nil {
		return
	}
	tx.checkDeadline(t, m.At)
	if m.Update = updateOf(t, m); m.Update != "" {
		t.Said++
	}
	m.MissedBy = tx.lastRetryOut(t)
	e := event{at: m.At, news: true, cause: m.ID, place: m.Place, message: &m}
	note := m.Summary
	if m.Guess {
		note = "a guess, since the reply names no task: " + note
	}
	// In a pool, only the member that has the task now may reply to it.
	replies := t.State.Open() && slices.Contains(task.Statuses, m.Status) && (t.Group == "" || m.From == t.To)
	switch {
	case replies && m.Status == task.Declined && t.Group != "":
		tx.loseLease(t, task.LostLease{Why: "declined: " + m.Summary, Declined: true, Reply: &m}, e)
	case replies && m.Status.Closed():
		t.Answer = &m
		tx.close(t, m.Status, note, e)
	case replies:
		t.State, t.Note, t.Answer, t.Sending, t.Begun, t.UpdatedAt = m.Status, note, nil, false, true, m.At
		if m.Status == task.NeedsInput {
			t.Answer = &m
		}
		tx.save(t, e)
	case t.State == task.NeedsInput && m.From == t.From && isForReceiver(t, m):
		t.State, t.Note, t.Answer, t.UpdatedAt = task.Working, "", nil, m.At
		tx.save(t, e)
	default:
		e.news = false
		tx.save(t, e)
	}
}

// updateOf returns the kind of Update that m is for t's receiver, or "" if m is not an Update. Only the asker of an
// open task can send an Update.
func updateOf(t *task.Task, m task.Message) task.Update {
	switch {
	case !t.State.Open() || m.From != t.From || !isForReceiver(t, m) || m.Kind != handoff.Notification || m.Status != "":
		return ""
	case t.State == task.NeedsInput:
		return task.Answer
	}
	return task.Correction
}

// isForReceiver reports whether m was sent to t's receiver, or to the group that t was asked of.
func isForReceiver(t *task.Task, m task.Message) bool {
	return m.To == t.To || (t.Group != "" && m.To.Name == t.Group)
}

// end closes t without a reply, if it is still open.
func (tx *tx) end(t *task.Task, state task.State, why string) {
	if tx.checkDeadline(t, tx.now); t.State.Open() {
		tx.closeUnanswered(t, state, why, tx.now)
	}
}

// cancel closes t on behalf of by, if it is still open.
func (tx *tx) cancel(t *task.Task, by handoff.Label, why string) {
	if tx.checkDeadline(t, tx.now); t.State.Open() {
		t.CancelledBy = &by
		tx.closeUnanswered(t, task.Cancelled, why, tx.now)
	}
}

// endAsPeerDid closes t because the other machine reports that it has closed t. byAsker is true if the report comes
// from the asker's machine. If both machines closed t at once, the asker's version wins, so that they agree.
func (tx *tx) endAsPeerDid(t *task.Task, state task.State, why string, by handoff.Label, byAsker bool) {
	if t.State == state || (t.Closed() && !byAsker) {
		return
	}
	if t.CancelledBy = nil; state == task.Cancelled {
		t.CancelledBy = &by
	}
	tx.closeUnanswered(t, state, why, tx.now)
	t.TellPeer = false
	tx.update(t)
}

// closeUnanswered closes t for any reason other than a reply. Since no reply will tell the other end of a link, the
// ledger has to send it a report.
func (tx *tx) closeUnanswered(t *task.Task, state task.State, why string, at time.Time) {
	if state == task.Failed && t.State == task.Queued && len(t.Lost) == 0 && t.FailedBy == 0 {
		t.OnceKey = "" // The task never arrived, so its key may be used again.
	}
	t.Answer = nil
	tx.close(t, state, why, event{at: at, news: true})
}

func (tx *tx) close(t *task.Task, state task.State, note string, e event) {
	t.State, t.Note, t.Sending, t.DownSince, t.UpdatedAt = state, note, false, time.Time{}, e.at
	t.Unannounced, t.TellPeer = true, t.Answer == nil && t.Verb == task.Ask && !t.Blocked && (t.From.OverLink() || t.To.OverLink())
	tx.save(t, e)
	if t.Group != "" {
		tx.leavePool(t)
	}
	tx.leavePlan(t)
}

// checkDeadline expires t if its deadline had passed at a given time.
func (tx *tx) checkDeadline(t *task.Task, at time.Time) {
	if t.Overdue(at) {
		tx.closeUnanswered(t, task.Expired, "its deadline passed", t.Deadline)
	}
}

// checkTime expires t if its deadline has passed, or if it has been silent for too long.
func (tx *tx) checkTime(t *task.Task) {
	tx.checkDeadline(t, tx.now)
	if limit := tx.silenceLimit(t); limit > 0 && tx.now.After(t.UpdatedAt.Add(limit)) {
		tx.end(t, task.Expired, fmt.Sprintf("nothing was heard of it for %v", limit))
	}
}

// silenceLimit returns how long t may go without an update before it expires, or 0 for no limit. There is no limit
// for a task that is held, or that is still unread in a local Inbox.
func (tx *tx) silenceLimit(t *task.Task) time.Duration {
	switch {
	case !t.State.Open(), t.State == task.Queued, t.State == task.Delivered && t.Place != task.Place{}:
		return 0
	case t.To.Here():
		return tx.retention(t.To.Name)
	}
	return tx.retention(t.From.Name)
}

// due returns when [Ledger.Sync] must next look at t, or the zero time for never.
func (tx *tx) due(t *task.Task) (due time.Time) {
	if t.Sending || t.Awaited || t.Unannounced {
		return time.UnixMilli(1)
	}
	if t.State.Open() {
		due = t.Deadline
	}
	if limit := tx.silenceLimit(t); limit > 0 {
		due = watch.Earliest(due, t.UpdatedAt.Add(limit))
	}
	if !t.DownSince.IsZero() {
		due = watch.Earliest(due, t.DownSince.Add(t.Lease))
	}
	return due
}

// lease gives a waiting task to a member of its pool. It reports whether it did.
func (tx *tx) lease(t *task.Task, member string) bool {
	if !t.Waits() || t.Overdue(tx.now) || t.Unannounced || !t.OpenTo(member) {
		return false
	}
	t.To, t.Turn, t.UpdatedAt = handoff.Address{Name: member}, len(t.Lost)+1, tx.now
	tx.save(t, event{})
	return true
}

// checkMember tracks how long the member that has leased t has been down, and ends the lease once that is too long.
// down is true if the member was down at the time seen, or just after it.
func (tx *tx) checkMember(t *task.Task, down bool, seen time.Time) {
	switch {
	case !t.Leased():
	case down && t.DownSince.IsZero():
		t.DownSince = tx.now
		tx.save(t, event{})
	case !down && !t.DownSince.IsZero():
		t.DownSince = time.Time{}
		tx.save(t, event{})
	case down && !seen.Before(t.DownSince.Add(t.Lease)):
		tx.loseLease(t, task.LostLease{Why: fmt.Sprintf("was down for %v", t.Lease)}, event{at: tx.now, news: true})
	}
}

// loseLease puts t back in its pool, where it keeps its place in the queue. It fails t instead if too many members
// have lost it, or if no member is left that could take it.
func (tx *tx) loseLease(t *task.Task, lost task.LostLease, e event) {
	lost.Member, lost.Place, lost.Begun = t.To.Name, t.Place, t.Begun
	tx.wakeParties(t) // Wake the member now, while it is still t's receiver.
	t.Lost = append(t.Lost, lost)
	t.To, t.Turn, t.Place, t.Begun, t.DownSince = handoff.Address{Name: t.Group, Group: true}, 0, task.Place{}, false, time.Time{}
	t.Rounds = task.Rounds{} // The next member must be given every update.
	t.State, t.Note, t.Answer, t.Unannounced, t.UpdatedAt = task.Queued, t.Losses(), nil, true, e.at
	tx.save(t, e)
	if counted := slices.DeleteFunc(slices.Clone(t.Lost), func(l task.LostLease) bool { return l.Returned }); len(counted) >= task.MaxTurns {
		tx.end(t, task.Failed, fmt.Sprintf("it has gone to a member %d times: %s", task.MaxTurns, t.Losses()))
	}
	tx.checkGroup(t)
}

// checkGroup fails a waiting task that no member will ever take. An empty group keeps
// its tasks, because members may yet be added.
func (tx *tx) checkGroup(t *task.Task) {
	if !t.To.Group || t.Closed() {
		return
	}
	g, err := tx.l.Dir.Group(t.Group)
	switch others := g.Besides(t.From.Name); {
	case errors.Is(err, registry.ErrNoGroup):
		tx.end(t, task.Failed, fmt.Sprintf("the group %q was removed", t.To))
	case len(others) > 0 && !slices.ContainsFunc(others, t.OpenTo):
		tx.end(t, task.Failed, fmt.Sprintf("every member of %q has declined it: %s", t.To, t.Losses()))
	}
}
