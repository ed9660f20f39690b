// Package task has the types that describe a task. Start with [Task] and [State].
//
// Package ledger stores tasks, and its lifecycle.go has the rules by which a task changes.
package task

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A State is a step in the life of a task. A task is either open or closed.
type State string

// The open states.
const (
	Queued     State = "queued"      // It is being sent, or is held for other tasks, in an outbox or in a pool.
	Delivered  State = "delivered"   // It is on the receiver's disk.
	Taken      State = "taken"       // An agent has taken it, or a handler has begun it.
	Working    State = "working"     // The receiver has reported progress.
	NeedsInput State = "needs-input" // The receiver has asked a question.
)

// The closed states.
const (
	Done      State = "done"
	Failed    State = "failed"
	Declined  State = "declined"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// Statuses are the states that a reply can give its task.
var Statuses = []State{Done, Failed, Declined, NeedsInput, Working}

// ParseStatus parses one of [Statuses]. It ignores case, and accepts an underscore or a space for the hyphen,
// because people and models write those.
func ParseStatus(word string) (State, error) {
	s := State(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(word))))
	if !slices.Contains(Statuses, s) {
		return "", fmt.Errorf("%q is not a status; write done, failed, declined, needs-input or working", word)
	}
	return s, nil
}

// Open reports whether s is one of the open states.
func (s State) Open() bool { return s == Queued || s == Delivered || s.Begun() }

// Begun reports whether s is an open state in which the receiver has seen the task.
func (s State) Begun() bool { return s == Taken || s == Working || s == NeedsInput }

// Closed reports whether s is one of the closed states.
func (s State) Closed() bool {
	return slices.Contains([]State{Done, Failed, Declined, Cancelled, Expired}, s)
}

// A Key identifies a task. Senders choose their own ids, so an id alone is not unique.
type Key struct {
	ID   string          `json:"id"`
	From handoff.Address `json:"from"`
}

// A Verb says which command created a task.
type Verb string

// The verbs.
const (
	// Ask means that the asker gets progress, and a notice of every failure.
	Ask Verb = "ask"
	// Send is for the send command, and for peers that do not know about states. The asker gets only the replies
	// that the receiver itself sends.
	Send Verb = "send"
	// Await marks a row that is not a real task. The row exists while send --wait-reply waits for the reply to a
	// Handoff that is not a task. It is never listed.
	Await Verb = "wait"
)

const (
	// DefaultLease is how long a pool's member may be down before it loses its task.
	DefaultLease = 10 * time.Minute
	// MaxTurns is how many members may lose a task before the task fails.
	MaxTurns = 3
	// LateWorkTime is how long a retry that goes to another receiver waits for the first receiver to send its work.
	// The time counts from when the first task was withdrawn.
	LateWorkTime = 10 * time.Second
)

// NoWork is the note that a worker sends when it has stopped a withdrawn task and has no work to send.
const NoWork = "it has stopped, and had changed nothing"

// A Request is the part of a task that its asker chose.
type Request struct {
	// To is the receiver. For a task in a pool it is the group, until a member leases the task.
	To      handoff.Address
	Verb    Verb
	Summary string
	// Parent is the id of the Handoff that the task follows up, and Thread is the id of
	// the first Handoff of the conversation.
	Parent, Thread string
	Deadline       time.Time
	// AnySender lets a reply count even if its sender is not verified.
	AnySender bool
	// Urgent puts the task ahead of the tasks that have not begun.
	Urgent bool
	// Group is set for a task in a pool. Lease is how long the task's member may be down before it loses the task.
	Group string
	Lease time.Duration
	// OnceKey is a hash of the asker, the receiver and the value of ask --key. Content is a hash of what
	// was asked under that key.
	OnceKey, Content string
	// ForwardOf and ForwardedBy are set if a handler created this task. ForwardOf is the Number of the task that
	// the handler was working on, and ForwardedBy is the handler's name. That name ends in [AskedSuffix] if the
	// handler asked this task as a step of its work, instead of forwarding the original.
	ForwardOf   int64
	ForwardedBy string
	// Peer is the id of the link to the other machine, if the task crosses one.
	Peer string
}

// A Message is a Handoff about a task, without its document.
type Message struct {
	ID      string          `json:"id"`
	From    handoff.Address `json:"from"`
	To      handoff.Address `json:"to"`
	Kind    handoff.Kind    `json:"kind"`
	Summary string          `json:"summary,omitempty"`
	At      time.Time       `json:"at"`
	// Status is set if the message is a reply.
	Status State `json:"status,omitempty"`
	// Update is set if the asker sent the message to the receiver while the task was open.
	Update Update `json:"update,omitempty"`
	// MissedBy is the Number of the task's latest retry that had already been sent when this message arrived, or 0.
	// That retry could not take the message into account.
	MissedBy int64 `json:"missed_by,omitempty"`
	// Guess is true if the reply did not name its task, so that the ledger had to guess.
	Guess bool `json:"guess,omitempty"`
	// Place is set if the message is in an Inbox of this directory.
	Place Place `json:"place,omitzero"`
}

// AskedSuffix is appended to ForwardedBy if a plugin asked the task itself, and waits for its result.
const AskedSuffix = ":ask"

// An Update is a kind of message that an asker sends to add to an open task.
type Update string

// The kinds of Update.
const (
	Correction Update = "correction"
	Answer     Update = "answer" // It is the asker's first message after a question.
)

// Rounds records a handler's progress through a task's conversation. A round is one call of the handler's plugin.
type Rounds struct {
	// Round is the number of the last round that has ended. It may lag by one.
	Round int
	// Heard counts the Updates that have been given to the handler.
	Heard int
	Stage Stage
}

// A Stage says why a handler will start no further round by itself.
type Stage string

// The stages. The Stage is "" while the handler works.
const (
	Asking  Stage = "asking"  // It has asked a question, and waits for the answer.
	Closing Stage = "closing" // It is sending its last reply, and reads nothing more.
)

// A Place is the position of a record in an Inbox. The zero Place means none.
type Place struct {
	Segment int   `json:"segment"`
	Offset  int64 `json:"offset"`
}

// A LostLease records that a pool's member had a task and lost it.
type LostLease struct {
	Member string `json:"member"`
	// Why is the reason, as the rest of a sentence that begins with the member's name.
	Why string `json:"why"`
	// Declined is true if the member must not get the task again.
	Declined bool `json:"declined,omitempty"`
	// Returned is true if the member gave the task back because it could not start.
	// That does not count towards MaxTurns.
	Returned bool `json:"returned,omitempty"`
	// Reply is the member's reply, if it declined the task with one.
	Reply *Message `json:"reply,omitempty"`
	// Place and Begun describe the member's copy of the task, like the fields of [Task].
	Place Place `json:"place,omitzero"`
	Begun bool  `json:"begun,omitempty"`
}

// A Task is one row of the ledger. The zero Task means that there is no such task.
type Task struct {
	Key
	Request
	// Number is the task's row number, which increases with each new task in the directory. Root is the Number of
	// the first task of its thread. Version increases with each event of the task.
	Number, Root, Version int64
	// Sequence orders the tasks of a thread. It is the order of Number, except that a blocked task gets its
	// position when it is released.
	Sequence int64

	State State
	// Note is the latest progress, the open question, or the reason why the task ended.
	Note                 string
	CreatedAt, UpdatedAt time.Time
	// Place is where the task is in its receiver's Inbox, if that is in this directory.
	Place Place
	// Begun is true once the receiver has seen the task.
	Begun bool
	// Answer is the reply that closed the task, or that asked its open question.
	Answer *Message
	// CancelledBy is the label of whoever cancelled the task.
	CancelledBy *handoff.Label
	// Unapplied is true if a reply carried a patch that the asker has not yet applied or landed.
	Unapplied bool
	// Landed is the commit that contains the task's work, once that work has landed.
	Landed string

	// Blocked is true while the task waits for its prerequisites. It stays true if the task ends while it waits.
	Blocked bool
	// FailedBy is the Number of the prerequisite whose failure made this task fail. Again is true if that
	// prerequisite has been retried, and this task has not yet been asked again.
	FailedBy int64
	Again    bool
	// RetriedAs is the Number of the retry that replaced this task, or 0.
	RetriedAs int64

	// Said counts the Updates that the asker has sent.
	Said int
	Rounds
	Usage handoff.Usage

	// Turn is the number of the current lease of a pool's task, counted from 1. It is 0
	// while no member has the task.
	Turn int
	// DownSince is when the member that has the lease was first seen to be down. It is zero unless
	// that member is still down.
	DownSince time.Time
	// Lost has the earlier leases, in order.
	Lost []LostLease

	// Sending is true until it is known whether the task was delivered or held.
	Sending bool
	// Awaited is true while send --wait-reply waits for the reply.
	Awaited bool
	// Unannounced is true until the local Inboxes have been updated for the task's last change. TellPeer is true if
	// the other machine must also be told of that change.
	Unannounced, TellPeer bool
}

// Exists reports whether t is a task, and not the zero Task.
func (t Task) Exists() bool { return t.State != "" }

// Closed reports whether t exists and has ended.
func (t Task) Closed() bool { return t.State.Closed() }

// Withdrawn reports whether t was closed by someone other than its receiver. The
// receiver must then not begin it, or must stop.
func (t Task) Withdrawn() bool {
	return t.State == Cancelled || t.State == Expired || (t.Closed() && t.State != Done && t.Answer == nil)
}

// Overdue reports whether t is open and its deadline has passed.
func (t Task) Overdue(now time.Time) bool {
	return t.State.Open() && !t.Deadline.IsZero() && now.After(t.Deadline)
}

// Settled reports whether a wait for t is over, because t is closed or needs input.
func (t Task) Settled() bool { return !t.State.Open() || t.State == NeedsInput }

// ThreadID returns the id of the first Handoff of t's conversation.
func (t Task) ThreadID() string {
	if t.Thread == "" {
		return t.ID
	}
	return t.Thread
}

// Ending returns a sentence that says how t ended.
func (t Task) Ending() string {
	if t.Note == "" {
		return fmt.Sprintf("Task %s is %s", t.ID, t.State)
	}
	return fmt.Sprintf("Task %s is %s: %s", t.ID, t.State, inert.Short(t.Note, 1000))
}

// Waits reports whether t is waiting in a pool for a member.
func (t Task) Waits() bool { return t.To.Group && t.State.Open() && !t.Blocked }

// Leased reports whether t is open and a member of its pool has leased it.
func (t Task) Leased() bool { return t.Turn > 0 && t.State.Open() }

// OpenTo reports whether member may lease t. A member may not lease a task that it asked or has declined.
func (t Task) OpenTo(member string) bool {
	return member != t.From.Name && !slices.ContainsFunc(t.Lost, func(l LostLease) bool { return l.Declined && l.Member == member })
}

// Losses describes how each lost lease ended.
func (t Task) Losses() string {
	var all []string
	for _, l := range t.Lost {
		all = append(all, fmt.Sprintf("%q %s", l.Member, l.Why))
	}
	return strings.Join(all, "; ")
}

// Copy returns t from the point of view of the member that leased it in the given turn. If that lease has been
// lost, the returned task is cancelled, whatever the state of t. For turn 0, Copy returns t itself.
func (t Task) Copy(member string, turn int) Task {
	if turn == 0 || !t.Exists() || (turn == t.Turn && member == t.To.Name) {
		return t
	}
	var lost LostLease
	if turn > 0 && turn <= len(t.Lost) && t.Lost[turn-1].Member == member {
		lost = t.Lost[turn-1]
	}
	t.To, t.Turn, t.Place, t.Begun, t.Answer = handoff.Address{Name: member}, turn, lost.Place, lost.Begun, lost.Reply
	t.State, t.CancelledBy = Cancelled, nil
	t.Note = fmt.Sprintf("it went back to @%s after turn %d, so leave it to the others", t.Group, turn)
	return t
}
