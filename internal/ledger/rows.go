package ledger

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file reads and writes the rows of tasks and events.

// ShortID is how many characters from the end of an id are enough to refer to it.
const ShortID = 6

func shortID(id string) string { return id[max(0, len(id)-ShortID):] }

// sequence is the SQL expression for a task's position in its thread. Tasks that are still blocked come last.
const sequence = `iif(sequence, sequence, n + (1 << 60))`

// tasks returns the tasks that clauses selects. clauses is the part of a SELECT statement after "FROM tasks".
func (tx *tx) tasks(clauses string, args ...any) []task.Task {
	return slices.Collect(tx.eachTask(clauses, args...))
}

func (tx *tx) eachTask(clauses string, args ...any) iter.Seq[task.Task] {
	const columns = `n, id, asker, receiver, peer, verb, summary, parent, thread, ifnull(root, n), deadline, any_sender,
		once_key, content, forward_of, forwarded_by, state, note, created_at, updated_at, version, segment, position, begun,
		answer, cancelled_by, unapplied, pool, lease_ns, turn, down_since, lost_leases, sending, awaited, unannounced, tell_peer,
		said, heard, round, stage, input_tokens, output_tokens, cost_usd, urgent, blocked, failed_by, again, retried_as, landed, ` + sequence
	return func(yield func(task.Task) bool) {
		for r := range tx.query(`SELECT `+columns+` FROM tasks `+clauses, args...) {
			var t task.Task
			t.Number, t.ID, t.From, t.To, t.Peer = r.int(), r.text(), r.address(), r.address(), r.text()
			t.Verb, t.Summary, t.Parent, t.Thread, t.Root = task.Verb(r.text()), r.text(), r.text(), r.text(), r.int()
			t.Deadline, t.AnySender, t.OnceKey, t.Content, t.ForwardOf, t.ForwardedBy = r.time(), r.bool(), r.text(), r.text(), r.int(), r.text()
			t.State, t.Note, t.CreatedAt, t.UpdatedAt, t.Version = task.State(r.text()), r.text(), r.time(), r.time(), r.int()
			t.Place, t.Begun = task.Place{Segment: int(r.int()), Offset: r.int()}, r.bool()
			t.Answer, t.CancelledBy, t.Unapplied = fromJSON[*task.Message](r), fromJSON[*handoff.Label](r), r.bool()
			t.Group, t.Lease, t.Turn, t.DownSince, t.Lost = r.text(), time.Duration(r.int()), int(r.int()), r.time(), fromJSON[[]task.LostLease](r)
			t.Sending, t.Awaited, t.Unannounced, t.TellPeer = r.bool(), r.bool(), r.bool(), r.bool()
			t.Said, t.Heard, t.Round, t.Stage, t.Usage = int(r.int()), int(r.int()), int(r.int()), task.Stage(r.text()), r.usage()
			t.Urgent, t.Blocked, t.FailedBy, t.Again, t.RetriedAs = r.bool(), r.bool(), r.int(), r.bool(), r.int()
			t.Landed, t.Sequence = r.text(), r.int()
			if !yield(t) {
				return
			}
		}
	}
}

// firstTask is like tasks, but returns only the first task, or the zero Task if there is none.
func (tx *tx) firstTask(clauses string, args ...any) *task.Task {
	for t := range tx.eachTask(clauses, args...) {
		return &t
	}
	return new(task.Task)
}

func (tx *tx) task(key task.Key) *task.Task {
	return tx.firstTask(`WHERE short_id = ? AND id = ? AND asker = ?`, shortID(key.ID), key.ID, key.From)
}

func (tx *tx) numbered(n int64) *task.Task { return tx.firstTask(`WHERE n = ?`, n) }

// An event describes a change to a task. The other columns of the event's row come from the task.
type event struct {
	at time.Time
	// news is true if the log command should show the change.
	news bool
	// cause is the id of the Handoff that caused the change, and place is where that Handoff is stored.
	cause string
	place task.Place
	// message is set if that Handoff is part of the task's conversation.
	message *task.Message
}

// insertTask adds t's row, and gives t its Number.
func (tx *tx) insertTask(t *task.Task) {
	t.Number = tx.insert(`INSERT INTO tasks (id, short_id, asker, receiver, peer, verb, summary, parent, thread, root, deadline,
		any_sender, content, forward_of, forwarded_by, created_at, pool, lease_ns, urgent,
		state, open, note, updated_at, version, segment, position, begun, unapplied, turn, sending, awaited, unannounced, tell_peer)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', 1, '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)`,
		t.ID, shortID(t.ID), t.From, t.To, t.Peer, string(t.Verb), t.Summary, t.Parent, t.Thread, orNull(t.Root), t.Deadline,
		t.AnySender, t.Content, orNull(t.ForwardOf), t.ForwardedBy, t.CreatedAt, t.Group, int64(t.Lease), t.Urgent)
	t.Root = cmp.Or(t.Root, t.Number)
}

// save stores a change to t, adds an event for the change, and wakes the processes that watch t.
func (tx *tx) save(t *task.Task, e event) {
	t.Version = tx.insertEvent(t, e)
	tx.update(t)
	tx.wakeParties(t)
}

func (tx *tx) insertEvent(t *task.Task, e event) int64 {
	return tx.insert(`INSERT INTO events (task, at, state, receiver, note, news, cause, stored, message) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		t.Number, cmp.Or(e.at, tx.now), string(t.State), t.To, t.Note, e.news && t.Verb != task.Await, orNull(e.cause), e.place.Segment, asJSON(e.message))
}

// update stores t without adding an event or waking anybody. It is for bookkeeping that no process waits for.
func (tx *tx) update(t *task.Task) {
	t.UpdatedAt = cmp.Or(t.UpdatedAt, tx.now) // A record that was edited may have no readable time.
	tx.exec(`UPDATE tasks SET state = ?1, version = ?2, owed_since = iif(?1 IN ('taken', 'working'), ifnull(owed_since, ?2), NULL),
		open = ?, receiver = ?, once_key = ?, note = ?, updated_at = ?, segment = ?, position = ?, begun = ?, answer = ?, cancelled_by = ?,
		unapplied = ?, turn = ?, down_since = ?, lost_leases = ?, sending = ?, awaited = ?, unannounced = ?, tell_peer = ?, due = ?,
		said = ?, heard = ?, round = ?, stage = ?, input_tokens = ?, output_tokens = ?, cost_usd = ?,
		blocked = ?, failed_by = ?, again = ?, retried_as = ?, has_work = has_work OR ?,
		sequence = iif(?, 0, iif(sequence, sequence, ?2)) WHERE n = ?`,
		string(t.State), t.Version,
		t.State.Open(), t.To, orNull(t.OnceKey), t.Note, t.UpdatedAt, t.Place.Segment, t.Place.Offset, t.Begun, asJSON(t.Answer), asJSON(t.CancelledBy),
		t.Unapplied, t.Turn, t.DownSince, asJSON(t.Lost), t.Sending, t.Awaited, t.Unannounced, t.TellPeer, tx.due(t),
		t.Said, t.Heard, t.Round, string(t.Stage), t.Usage.InputTokens, t.Usage.OutputTokens, t.Usage.CostUSD,
		t.Blocked, orNull(t.FailedBy), t.Again, orNull(t.RetriedAs), t.Unapplied, t.Blocked && t.State.Open(), t.Number)
}

// delete removes t and its events, and fails the tasks that wait for t.
func (tx *tx) delete(t *task.Task) {
	tx.failDependents(t, "was never sent")
	tx.exec(`DELETE FROM tasks WHERE n = ?`, t.Number)
	tx.wakeParties(t)
}

// messages returns the messages of the events that clauses selects. clauses is the part of a SELECT
// statement after "FROM events".
func (tx *tx) messages(clauses string, args ...any) (all []task.Message) {
	for r := range tx.query(`SELECT message FROM events `+clauses, args...) {
		all = append(all, fromJSON[task.Message](r))
	}
	return all
}

// message returns the message about t with the given id and sender, or nil.
func (tx *tx) message(t *task.Task, id string, from handoff.Address) *task.Message {
	for _, m := range tx.messages(`INDEXED BY events_by_cause WHERE cause = ? AND task = ? AND message IS NOT NULL`, id, t.Number) {
		if m.From == from {
			return &m
		}
	}
	return nil
}
