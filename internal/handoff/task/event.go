package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// An Op is a kind of [Event].
type Op string

// The ops.
const (
	OpAsked     Op = "asked"     // with Request
	OpMoved     Op = "moved"     // we saw it come to State; with Note or Place
	OpSaid      Op = "said"      // with Message, whose sender has been checked
	OpCancelled Op = "cancelled" // with By, and perhaps Note
	OpNoted     Op = "noted"     // with Note
	OpFinished  Op = "finished"  // all who must be told of its end were
	OpDropped   Op = "dropped"   // it was not sent after all, and is forgotten
)

// An Event is one thing that happened to a task.
type Event struct {
	Key
	At      time.Time      `json:"at"`
	Op      Op             `json:"op"`
	Request *Request       `json:"request,omitempty"`
	State   State          `json:"state,omitempty"`
	Note    string         `json:"note,omitempty"`
	Place   *Place         `json:"place,omitempty"`
	Message *Message       `json:"message,omitempty"`
	By      *handoff.Label `json:"by,omitempty"`
	// Forced says that By is not the asker, but the directory's owner.
	Forced bool `json:"forced,omitempty"`

	// Turn, if set, makes the event count only during that lease of a pool's task.
	Turn   int    `json:"turn,omitempty"`
	Member string `json:"member,omitempty"`
	// Recalled is the turn whose copy was withdrawn.
	Recalled int `json:"recalled,omitempty"`
}

// After returns t as it stands once e has happened. An event that is repeated,
// or comes too late, changes nothing: the first closing wins.
func (t Task) After(e Event) Task {
	switch {
	case e.Op == OpAsked && e.Request != nil && !t.Exists():
		return Task{Key: e.Key, Request: *e.Request, State: Queued, Sending: true, CreatedAt: e.At, UpdatedAt: e.At}
	case !t.Exists(), e.Turn != 0 && e.Turn != t.Turn:
		return t
	case e.Op == OpDropped:
		return Task{}
	case t.Overdue(e.At):
		t.State, t.Note, t.Answer, t.UpdatedAt = Expired, "its deadline passed", nil, t.Deadline
	}
	switch e.Op {
	case OpMoved:
		return t.moved(e)
	case OpSaid:
		return t.said(e.Message)
	case OpCancelled:
		return t.cancelled(e)
	case OpNoted:
		if t.State.Open() && t.State != NeedsInput {
			t.Note = e.Note
		}
	case OpFinished:
		t.Finished = !t.State.Open()
	case OpLeased, OpAbsent, OpPresent, OpLapsed, OpRefused, OpRecalled:
		return t.leased(e)
	}
	return t
}

func (t Task) become(state State, note string, at time.Time) Task {
	t.State, t.Note, t.Answer, t.Begun = state, note, nil, t.Begun || state.begun()
	if at.After(t.UpdatedAt) {
		t.UpdatedAt = at
	}
	return t
}

func (t Task) moved(e Event) Task {
	if e.Place != nil && (t.Place == nil || *t.Place != *e.Place) {
		t.Place, t.Finished = e.Place, false // if it is withdrawn, that is yet to be done
	}
	forward := map[State]bool{
		Queued:    t.Sending,
		Delivered: t.State == Queued,
		Taken:     t.State == Queued || t.State == Delivered,
		Done:      true, Failed: true, Declined: true, Expired: true,
	}
	if !t.State.Open() || !forward[e.State] {
		return t
	}
	t.Sending = e.State == Failed && t.State == Queued && len(t.Lost) == 0
	return t.become(e.State, e.Note, e.At)
}

func (t Task) said(m *Message) Task {
	if m == nil || slices.ContainsFunc(t.Said, func(old Message) bool { return old.ID == m.ID && old.From == m.From }) {
		return t
	}
	t.Said = append(slices.Clip(t.Said), *m)
	switch {
	case !t.State.Open(), t.Group != "" && m.Status != "" && m.From != t.To:
	case t.Group != "" && m.Status == Declined:
		t = t.lose(LostLease{Why: "declined: " + m.Summary, Declined: true, Reply: m}, m.At)
	case slices.Contains(Statuses, m.Status):
		if t = t.become(m.Status, m.Summary, m.At); m.Status != Working {
			t.Answer = m
		}
		if t.Sending = false; m.Guess {
			t.Note = "a guess, since the reply names no task: " + t.Note
		}
	case t.State == NeedsInput && m.From == t.From && m.To == t.To && !m.At.Before(t.Answer.At):
		t = t.become(Working, "", m.At)
	}
	return t
}

func (t Task) cancelled(e Event) Task {
	// An asker on another machine sends a cancel only if that came first there,
	// and the asker's word decides.
	overrules := !t.From.Here() && !e.Forced && t.State != Cancelled
	if e.By == nil || !t.State.Open() && !overrules {
		return t
	}
	note := "its asker withdrew it"
	if e.Forced {
		note = fmt.Sprintf("%q cancelled it with --force", e.By.Name)
	}
	t = t.become(Cancelled, cmp.Or(e.Note, note), e.At)
	t.CancelledBy, t.Finished = e.By, false
	return t
}
