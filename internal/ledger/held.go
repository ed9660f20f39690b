package ledger

import (
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Mail that cannot be delivered yet is held in the queue of a pool, of a name's daemon, or of a link. Each
// piece of mail has a row in the table held, which says what the mail waits for, and a file with the
// Handoff and its sender's label.

// These are the limits for one queue. A pool has no limit on the count.
const maxHeldCount, maxHeldBytes = 10_000, 1 << 30

// A Queue identifies a queue of held mail. One process, or the members of one pool, must deliver that mail.
type Queue struct {
	WaitsFor string `json:"waits_for"`
	Name     string `json:"name"`
}

// PoolQueue returns the queue of a group's tasks.
func PoolQueue(group string) Queue { return Queue{"member", group} }

// NameQueue returns the outbox of a name's daemon.
func NameQueue(name string) Queue { return Queue{"receiver", name} }

// LinkQueue returns the outbox of a link.
func LinkQueue(name string) Queue { return Queue{"link", name} }

// InboxQueue returns the queue of mail that has finished waiting for other tasks, and must now
// be stored in name's Inbox.
func InboxQueue(name string) Queue { return Queue{"inbox", name} }

// IsLink reports whether q is the outbox of a link.
func (q Queue) IsLink() bool { return q == LinkQueue(q.Name) }

func (q Queue) isPool() bool { return q == PoolQueue(q.Name) }

// Mail is a Handoff with everything that is needed to deliver it later.
type Mail struct {
	handoff.Handoff `json:"handoff"`
	Route           handoff.Route `json:"route,omitempty"`
	// Label is this machine's verdict on the sender, from when the mail was sent.
	Label handoff.Label `json:"label,omitzero"`
	// Task is the task that the mail opens, or is about.
	Task task.Key `json:"task,omitzero"`

	// Queue is zero for mail that is sent at once.
	Queue    Queue     `json:"queue,omitzero"`
	QueuedAt time.Time `json:"queued_at"`
	Until    time.Time `json:"until,omitzero"`
	// Plan is set for mail that waits for other tasks before it joins its Queue.
	Plan *Plan `json:"plan,omitempty"`
	// Peer is the id of the link to the machine that the mail is for.
	Peer string `json:"peer,omitempty"`
	// Once is true if the mail may wait for its link to connect, but is not kept for a receiver that refuses it.
	Once bool `json:"once,omitempty"`
	// IfRunning is true if the mail must not be stored for a name that is down.
	IfRunning bool `json:"if_running,omitempty"`
	// AwaitedUntil is when the sender stops waiting for the first attempt.
	AwaitedUntil time.Time `json:"-"`
}

// Recipient returns the address that m goes to.
func (m *Mail) Recipient() handoff.Address {
	return handoff.Address{Name: m.To, Route: m.Route, Group: m.Queue.isPool()}
}

// RecordFor returns m as a record for the Inbox of a local name. The record has the label
// that m got when it was sent.
func (m *Mail) RecordFor(name string) *store.Record {
	r := store.RecordOf(&m.Handoff, store.Local)
	r.To, r.Sender = name, m.Label
	r.ReadTerms()
	return r
}

// Message returns m as a message in the conversation of the task whose key is about.
func (m *Mail) Message(about task.Key, at time.Time) task.Message {
	said := task.Message{ID: m.ID, From: handoff.Address{Name: m.From}, To: m.Recipient(), Kind: m.Kind, Summary: m.Summary, At: at}
	if said.To == about.From && m.ID != about.ID {
		said.Status = statusOf(handoff.TermsOf(m.ID, m.Document))
	}
	return said
}

// verified reports whether m's recipient can trust the sender's name. That is always so outside a link's queue,
// because a daemon's outbox holds only the daemon's own mail.
func (m *Mail) verified() bool {
	_, proven := m.Label.Proven()
	return proven || !m.Queue.IsLink()
}

// A HeldState says what has become of held mail.
type HeldState string

// The states of held mail. All but Waiting are final.
const (
	Waiting   HeldState = "waiting"
	Delivered HeldState = "delivered"
	Expired   HeldState = "expired"
	Refused   HeldState = "refused"
	// Withdrawn is for a task that was closed before it could be sent.
	Withdrawn HeldState = "withdrawn"
	// Unknown is for mail that may have arrived, and cannot be sent again because the peer
	// would store a second copy.
	Unknown HeldState = "unknown"
)

// An Attempt is the result of trying to deliver held mail.
type Attempt struct {
	State HeldState `json:"-"`
	// Doubt is true if the mail may have arrived in this attempt or in an earlier one.
	Doubt bool   `json:"doubt,omitempty"`
	Error string `json:"error,omitempty"`
	// Behind is set if this mail was not tried because earlier mail in its lane failed. It is
	// the id of that earlier mail.
	Behind string `json:"behind,omitempty"`

	// These fields come from the receiver's answer.
	Word  handoff.Outcome `json:"word,omitempty"`
	Label *handoff.Label  `json:"label,omitempty"`
	Notes []string        `json:"notes,omitempty"`
}

// Held is a row of held mail. [Ledger.Load] returns the mail itself.
type Held struct {
	Attempt
	ID        string
	Kind      handoff.Kind
	Recipient handoff.Address
	Queue     Queue
	// Overtakes is true if the mail withdraws a task that may be waiting ahead of it.
	Overtakes                              bool
	QueuedAt, Until, AwaitedUntil, EndedAt time.Time

	number, task int64
}

// Lost reports whether we stopped trying to deliver h without knowing that it arrived.
func (h Held) Lost() bool { return h.State == Expired || h.State == Refused || h.State == Unknown }

func (tx *tx) held(clauses string, args ...any) (all []Held) {
	for r := range tx.query(`SELECT attempt, state, n, id, kind, recipient, task, waits_for, queue, overtakes, queued_at, until, awaited_until, ended_at FROM held `+clauses, args...) {
		h := Held{Attempt: fromJSON[Attempt](r)}
		h.State, h.number, h.ID, h.Kind, h.Recipient, h.task = HeldState(r.text()), r.int(), r.text(), handoff.Kind(r.text()), r.address(), r.int()
		h.Queue, h.Overtakes = Queue{r.text(), r.text()}, r.bool()
		h.QueuedAt, h.Until, h.AwaitedUntil, h.EndedAt = r.time(), r.time(), r.time(), r.time()
		all = append(all, h)
	}
	return all
}

// heldByID returns the held mail with the given id, or the zero Held if there is none.
func (tx *tx) heldByID(id string) Held {
	return append(tx.held(`WHERE file = ?`, hash(id)), Held{})[0]
}

// Held returns the row of the held mail with the given id, whether or not that mail still waits. The State is
// "" if there is no such mail.
func (l *Ledger) Held(id string) (h Held, err error) {
	err = l.read(func(tx *tx) { h = tx.heldByID(id) })
	return h, err
}

// Undelivered returns the mail of q that still waits or is [Held.Lost], oldest first.
func (l *Ledger) Undelivered(q Queue) (all []Held, err error) {
	err = l.read(func(tx *tx) {
		all = tx.held(`WHERE waits_for = ? AND queue = ? AND state IN ('waiting', 'expired', 'refused', 'unknown') ORDER BY n`, q.WaitsFor, q.Name)
	})
	return all, err
}

// A heldFile is mail whose file has been written, and that has no row yet.
type heldFile struct {
	Mail
	size int
}

// queueNow returns the queue that f must be put in first, which is not f.Queue if f's task t is blocked.
func (f *heldFile) queueNow(t *task.Task) Queue {
	if f.Plan != nil && t.Blocked {
		return Queue{"tasks", f.Queue.Name}
	}
	return f.Queue
}

// insertHeld adds the row for f, unless the row exists. t is f's task, and may be the zero Task.
func (tx *tx) insertHeld(f *heldFile, t *task.Task) {
	terms, _ := handoff.TermsOf(f.ID, f.Document)
	overtakes := f.Queue.IsLink() && terms.Status == string(task.Cancelled)
	tx.exec(`INSERT INTO held (id, file, size, kind, recipient, task, waits_for, queue, peer, overtakes, queued_at, until, awaited_until, state)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting') ON CONFLICT (file) DO NOTHING`,
		f.ID, hash(f.ID), f.size, string(f.Kind), f.Recipient(), orNull(t.Number), f.queueNow(t).WaitsFor, f.Queue.Name, f.Peer, overtakes, f.QueuedAt, f.Until, f.AwaitedUntil)
}

// checkRoom fails the transaction if f's queue is full.
func (tx *tx) checkRoom(f *heldFile, t *task.Task) {
	q := f.queueNow(t)
	for r := range tx.query(`SELECT count(*), ifnull(sum(size), 0) FROM held WHERE waits_for = ? AND queue = ? AND state = 'waiting'`, q.WaitsFor, q.Name) {
		switch count, size := r.int(), r.int()+int64(f.size); {
		case q.isPool() && size > maxHeldBytes:
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("the group is full: the limit is %d bytes of open tasks", maxHeldBytes), Temporary: true})
		case q.isPool() || (count < maxHeldCount && size <= maxHeldBytes):
		case f.Plan != nil:
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("too many tasks wait for prerequisites: the limits for one receiver are %d tasks and %d bytes", maxHeldCount, maxHeldBytes), Temporary: true})
		default:
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("the outbox is full: its limits are %d messages and %d bytes", maxHeldCount, maxHeldBytes), Temporary: true})
		}
	}
}

// endHeld gives held mail its final state, and updates its task to match.
func (tx *tx) endHeld(h Held, a Attempt) {
	if tx.exec(`UPDATE held SET state = ?, attempt = ?, ended_at = ? WHERE n = ? AND state = 'waiting'`, string(a.State), asJSON(a), tx.now, h.number) == 0 {
		return
	}
	h.Attempt = a
	tx.afterCommit = append(tx.afterCommit, func() { tx.l.retireFile(h) })
	t := tx.numbered(h.task)
	failure := fmt.Sprintf("(%s): %s", a.State, a.Error)
	switch isTask := t.ID == h.ID; {
	case !t.Exists() || t.Sending: // If the sender is still waiting, the sender updates the task.
	case isTask && a.State == Delivered:
		tx.markDelivered(t, task.Place{}, tx.now)
	case isTask && h.Lost() && h.Queue == InboxQueue(h.Queue.Name):
		tx.end(t, task.Failed, a.Error)
	case isTask && h.Lost():
		tx.end(t, task.Failed, "the outbox gave up "+failure)
	case h.Recipient != t.From || a.State == Delivered || a.State == Unknown:
	case t.State.Open() && h.Lost() && !h.Queue.IsLink():
		tx.end(t, task.Failed, "its reply could not be delivered "+failure)
	default:
		tx.checkReplyArrives(t, h)
	}
}

// checkReplyArrives fails t if h is the reply that closed t, and the link will never deliver that reply.
func (tx *tx) checkReplyArrives(t *task.Task, h Held) {
	dropped := h.State == Expired || h.State == Refused || h.State == Withdrawn
	if dropped && h.Queue.IsLink() && t.Closed() && t.Answer != nil && t.Answer.ID == h.ID {
		tx.closeUnanswered(t, task.Failed, fmt.Sprintf("its reply could not be delivered (%s): %s", h.State, h.Error), tx.now)
	}
}
