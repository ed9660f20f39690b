// Package task says where a task stands, given what has happened to it. It does
// no I/O: [Task.After] is the whole state machine.
package task

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A State is where a task stands.
type State string

// The open states.
const (
	Queued     State = "queued"      // on its way, in an outbox, or waiting in a pool
	Delivered  State = "delivered"   // on the receiver's disk
	Taken      State = "taken"       // an agent took it, or a handler began
	Working    State = "working"     // the receiver reported progress
	NeedsInput State = "needs-input" // the receiver asked a question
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

// ParseStatus reads one of [Statuses], as people and models write it.
func ParseStatus(word string) (State, error) {
	s := State(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(word))))
	if !slices.Contains(Statuses, s) {
		return "", fmt.Errorf("%q is not a status; write done, failed, declined, needs-input or working", word)
	}
	return s, nil
}

// Open reports whether a task in state s still awaits its end.
func (s State) Open() bool { return s == Queued || s == Delivered || s.begun() }

func (s State) begun() bool { return s == Taken || s == Working || s == NeedsInput }

// A Key identifies a task. Senders choose their ids, so an id alone does not.
type Key struct {
	ID   string          `json:"id"`
	From handoff.Address `json:"from"`
}

// A Manner is the way in which a task was asked.
type Manner string

// The manners.
const (
	// Asked is by ask: the asker gets progress, and hears of every failure.
	Asked Manner = "ask"
	// Sent is by send, or by a peer that knows nothing of states. It gets only
	// what the receiver itself sends.
	Sent Manner = "send"
	// Unlisted is no task at all, only a Handoff whose reply send waits for.
	Unlisted Manner = "wait"
)

// A Request is what was asked.
type Request struct {
	To      handoff.Address `json:"to"`
	Manner  Manner          `json:"manner"`
	Summary string          `json:"summary"`
	// Parent is the id of the Handoff that the task follows up, and Thread that
	// of the conversation's first.
	Parent   string    `json:"parent,omitempty"`
	Thread   string    `json:"thread,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Content is a hash of the document and the patch, if the task was asked under a key.
	Content string `json:"content,omitempty"`
	// AnySender lets a reply count though it is not verified.
	AnySender bool `json:"any_sender,omitempty"`
	// Awaited says that send --wait-reply waits for the reply.
	Awaited bool `json:"awaited,omitempty"`
	// Group is set if one member of that group is to do the task, and Lease is how
	// long that member may be down.
	Group string        `json:"group,omitempty"`
	Lease time.Duration `json:"lease_ns,omitempty"`
}

// A Message is a Handoff about a task, without its document.
type Message struct {
	ID      string          `json:"id"`
	From    handoff.Address `json:"from"`
	To      handoff.Address `json:"to"`
	Kind    handoff.Kind    `json:"kind"`
	Summary string          `json:"summary,omitempty"`
	At      time.Time       `json:"at"`
	// Status is set if this is a reply.
	Status State `json:"status,omitempty"`
	// Guess says that the reply did not name its task.
	Guess bool `json:"guess,omitempty"`
}

// A Place is where a task's record lies in its receiver's Inbox.
type Place struct {
	Segment int   `json:"segment"`
	Offset  int64 `json:"offset"`
}

// A Task is the sum of its events. The zero Task is one that was never asked.
type Task struct {
	Key
	Request
	Leases
	State State
	// Note is the latest word on the task: progress, a question, or why it ended.
	Note                 string
	CreatedAt, UpdatedAt time.Time

	// Sending says that nothing is known yet of how the send went.
	Sending bool
	// Place is nil unless the task is known to be in an Inbox of this directory.
	Place *Place
	// Begun says that the receiver has, or had, the task in hand.
	Begun bool
	// Said is every Message about the task, in the order in which they were seen.
	Said []Message
	// Answer is the reply that closed the task, or its open question.
	Answer *Message
	// CancelledBy is the label of whoever cancelled it.
	CancelledBy *handoff.Label
	// Finished says that the task is closed, and that all who must be told were.
	Finished bool
}

// Exists reports whether t was asked.
func (t Task) Exists() bool { return t.State != "" }

// Closed reports whether t was asked, and has ended.
func (t Task) Closed() bool { return t.Exists() && !t.State.Open() }

// Unsent reports whether t failed before it was known to arrive.
func (t Task) Unsent() bool { return t.State == Failed && t.Sending }

// Withdrawn reports whether t's receiver must not begin it, or go on with it.
func (t Task) Withdrawn() bool {
	return t.State == Cancelled || t.State == Expired || t.Unsent() && t.Manner == Asked
}

// Overdue reports whether t is open, and its deadline has passed by now.
func (t Task) Overdue(now time.Time) bool {
	return t.State.Open() && !t.Deadline.IsZero() && now.After(t.Deadline)
}

// Settled reports whether a wait for t is over: it is closed, or needs input.
func (t Task) Settled() bool { return !t.State.Open() || t.State == NeedsInput }
