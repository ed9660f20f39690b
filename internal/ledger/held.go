package ledger

import (
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Mail that cannot be delivered yet is held in a queue: that of a pool, of a name's
// daemon, or of a link. A row of the table held says what releases it, and a file
// has the Handoff and its sender's label.

// One queue holds at most this much. A pool has no limit on the count.
const maxHeldCount, maxHeldBytes = 10_000, 1 << 30

// A Queue names the mail that one process, or one pool's members, must release.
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

// InboxQueue returns the queue of a name's mail that has waited for other tasks.
func InboxQueue(name string) Queue { return Queue{"inbox", name} }

// IsLink reports whether q is the outbox of a link.
func (q Queue) IsLink() bool { return q == LinkQueue(q.Name) }

func (q Queue) isPool() bool { return q == PoolQueue(q.Name) }

// Mail is a Handoff with everything that is needed to deliver it later.
type Mail struct {
	handoff.Handoff `json:"handoff"`
	Route           handoff.Route `json:"route,omitempty"`
	// Label is what this machine made of the sender when the mail was sent.
	Label handoff.Label `json:"label,omitzero"`
	// Task is the task that the mail is, or is about.
	Task task.Key `json:"task,omitzero"`

	// Queue is zero for mail that is sent at once.
	Queue    Queue     `json:"queue,omitzero"`
	QueuedAt time.Time `json:"queued_at"`
	Until    time.Time `json:"until,omitzero"`
	// Plan is set for mail that waits for other tasks before it joins its Queue.
	Plan *Plan `json:"plan,omitempty"`
	// Peer is the id of the link to the machine that the mail is for.
	Peer string `json:"peer,omitempty"`
	// Once is true if the mail waits for its link, but not for its receiver.
	Once bool `json:"once,omitempty"`
	// IfRunning is true if the mail must not be stored for a name that is down.
	IfRunning bool `json:"if_running,omitempty"`
	// AwaitedUntil is when the sender stops waiting for the first attempt.
	AwaitedUntil time.Time `json:"-"`
}

// Recipient returns where m goes.
func (m *Mail) Recipient() handoff.Address {
	return handoff.Address{Name: m.To, Route: m.Route, Group: m.Queue.isPool()}
}

// RecordFor returns m as it would be in the Inbox of a name here, with the label that it had when it was sent.
func (m *Mail) RecordFor(name string) *store.Record {
	r := store.RecordOf(&m.Handoff, store.Local)
	r.To, r.Sender = name, m.Label
	r.ReadTerms()
	return r
}

// Message returns m as a part of the conversation of the task about.
func (m *Mail) Message(about task.Key, at time.Time) task.Message {
	said := task.Message{ID: m.ID, From: handoff.Address{Name: m.From}, To: m.Recipient(), Kind: m.Kind, Summary: m.Summary, At: at}
	if said.To == about.From && m.ID != about.ID {
		said.Status = statusOf(handoff.TermsOf(m.ID, m.Document))
	}
	return said
}

// verified reports whether m's recipient can believe its sender. A daemon holds only its own mail.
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
	// Unknown is for mail that may have reached a peer that would store a second copy.
	Unknown HeldState = "unknown"
)

// An Attempt is the result of trying to deliver held mail.
type Attempt struct {
	State HeldState `json:"-"`
	// Doubt is true if this attempt, or an earlier one, may have arrived.
	Doubt bool   `json:"doubt,omitempty"`
	Error string `json:"error,omitempty"`
	// Behind is the id of earlier mail that failed, and so kept this mail from being tried.
	Behind string `json:"behind,omitempty"`

	// These are from the receiver's answer.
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

// Lost reports whether we gave up on h.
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

// heldByID returns the zero Held if there is no such mail.
func (tx *tx) heldByID(id string) Held {
	return append(tx.held(`WHERE file = ?`, hash(id)), Held{})[0]
}

// Held returns the held mail that has an id, whether or not it still waits. Its State
// is "" if there is none.
func (l *Ledger) Held(id string) (h Held, err error) {
	err = l.read(func(tx *tx) { h = tx.heldByID(id) })
	return h, err
}

// Undelivered returns the mail of q that still waits or was given up on, oldest first.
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

// queueNow returns the queue that f begins in. t is its task.
func (f *heldFile) queueNow(t *task.Task) Queue {
	if f.Plan != nil && t.Blocked {
		return Queue{"tasks", f.Queue.Name}
	}
	return f.Queue
}

// insertHeld adds the row for a file, unless there is one. t may be the zero Task.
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
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("the pool is full: the limit is %d bytes of open tasks", maxHeldBytes), Temporary: true})
		case q.isPool() || (count < maxHeldCount && size <= maxHeldBytes):
		case f.Plan != nil:
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("too much waits for other tasks: the limits for one receiver are %d tasks and %d bytes", maxHeldCount, maxHeldBytes), Temporary: true})
		default:
			tx.fail(&handoff.Refusal{Reason: fmt.Sprintf("the outbox is full: its limits are %d messages and %d bytes", maxHeldCount, maxHeldBytes), Temporary: true})
		}
	}
}

// endHeld gives held mail its final state, and applies that to its task.
func (tx *tx) endHeld(h Held, a Attempt) {
	if tx.exec(`UPDATE held SET state = ?, attempt = ?, ended_at = ? WHERE n = ? AND state = 'waiting'`, string(a.State), asJSON(a), tx.now, h.number) == 0 {
		return
	}
	h.Attempt = a
	tx.afterCommit = append(tx.afterCommit, func() { tx.l.retireFile(h) })
	t := tx.numbered(h.task)
	failure := fmt.Sprintf("(%s): %s", a.State, a.Error)
	switch isTask := t.ID == h.ID; {
	case !t.Exists() || t.Sending: // A sender that is still waiting decides what this means.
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

// checkReplyArrives fails t if h is the reply that closed it, and its link will never deliver that.
func (tx *tx) checkReplyArrives(t *task.Task, h Held) {
	dropped := h.State == Expired || h.State == Refused || h.State == Withdrawn
	if dropped && h.Queue.IsLink() && t.Closed() && t.Answer != nil && t.Answer.ID == h.ID {
		tx.closeUnanswered(t, task.Failed, fmt.Sprintf("its reply could not be delivered (%s): %s", h.State, h.Error), tx.now)
	}
}
