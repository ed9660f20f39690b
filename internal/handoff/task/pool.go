package task

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A task that is asked of a group's pool waits with the group as its To. Each
// member that leases it becomes its To for one turn, and gets a copy of it.

const (
	// DefaultLease is how long a member may be down and keep a pool's task.
	DefaultLease = 10 * time.Minute
	// MaxTurns is how many members can lose a task before it fails.
	MaxTurns = 3
)

// The ops of a pool's task.
const (
	OpLeased   Op = "leased"   // to Member
	OpAbsent   Op = "absent"   // its holder was seen to be down
	OpPresent  Op = "present"  // its holder was seen to run
	OpLapsed   Op = "lapsed"   // its holder was still down at the end of the lease
	OpRefused  Op = "refused"  // its holder cannot have it; with Note
	OpRecalled Op = "recalled" // the last holder's copy was withdrawn
)

// Leases are what a pool's task has been through.
type Leases struct {
	// Turn numbers the present lease, from 1. It is 0 while nobody holds the task.
	Turn int
	// DownSince is when the holder was first seen to be down, if it still is.
	DownSince time.Time
	// Lost are the leases that ended without closing the task, in order.
	Lost []LostLease
	// Recalling says that the copy of the last of those is yet to be withdrawn.
	Recalling bool
}

// A LostLease is a member's turn that is over.
type LostLease struct {
	Member string
	// Why completes a sentence that begins with the member's name.
	Why string
	// Declined says that the member does not get the task again.
	Declined bool
	// Reply is the member's own word, if it gave one.
	Reply *Message
	// Place and Begun are those of the member's copy.
	Place *Place
	Begun bool
}

// Waits reports whether t is in a pool, and open, and held by nobody.
func (t Task) Waits() bool { return t.Group != "" && t.Turn == 0 && t.State.Open() }

// Held reports whether t is in a pool, and open, and held by a member.
func (t Task) Held() bool { return t.Turn > 0 && t.State.Open() }

// OpenTo reports whether member may lease t: it has neither asked nor declined it.
func (t Task) OpenTo(member string) bool {
	return member != t.From.Name && !slices.ContainsFunc(t.Lost, func(l LostLease) bool { return l.Declined && l.Member == member })
}

// LapsesAt returns when t's holder loses it by staying down, or the zero time.
func (t Task) LapsesAt() time.Time {
	if !t.Held() || t.DownSince.IsZero() {
		return time.Time{}
	}
	return t.DownSince.Add(t.Lease)
}

// Losses says in words how each lost lease ended.
func (t Task) Losses() string {
	var all []string
	for _, l := range t.Lost {
		all = append(all, fmt.Sprintf("%q %s", l.Member, l.Why))
	}
	return strings.Join(all, "; ")
}

// For returns t as it stands for the copy that member got in a turn. That copy
// is cancelled once its lease is lost. Turn 0 means a record that is no copy.
func (t Task) For(member string, turn int) Task {
	if turn == 0 || !t.Exists() || turn == t.Turn && member == t.To.Name {
		return t
	}
	var lost LostLease
	if turn > 0 && turn <= len(t.Lost) && t.Lost[turn-1].Member == member {
		lost = t.Lost[turn-1]
	}
	t.To, t.Turn, t.Place, t.Begun, t.Answer = handoff.Address{Name: member}, turn, lost.Place, lost.Begun, lost.Reply
	t.State, t.CancelledBy, t.Sending = Cancelled, nil, false
	t.Note = fmt.Sprintf("it went back to @%s after turn %d, so leave it to the others", t.Group, turn)
	return t
}

// leased is [Task.After] for the ops of a pool.
func (t Task) leased(e Event) Task {
	switch {
	case e.Op == OpRecalled:
		t.Recalling = t.Recalling && e.Recalled != len(t.Lost)
	case e.Op == OpLeased && t.Waits() && !t.Recalling && e.Member != "" && t.OpenTo(e.Member):
		t.To, t.Turn, t.Sending = handoff.Address{Name: e.Member}, len(t.Lost)+1, false
		return t.become(Queued, t.Note, e.At)
	case !t.Held():
	case e.Op == OpAbsent && t.DownSince.IsZero():
		t.DownSince = e.At
	case e.Op == OpPresent:
		t.DownSince = time.Time{}
	case e.Op == OpLapsed && !t.DownSince.IsZero() && !e.At.Before(t.LapsesAt()):
		return t.lose(LostLease{Why: fmt.Sprintf("was down for %v", t.Lease)}, e.At)
	case e.Op == OpRefused:
		return t.lose(LostLease{Why: e.Note, Declined: true}, e.At)
	}
	return t
}

// lose ends the present lease, and gives t back to its group.
func (t Task) lose(l LostLease, at time.Time) Task {
	l.Member, l.Place, l.Begun = t.To.Name, t.Place, t.Begun
	t.Leases = Leases{Lost: append(slices.Clip(t.Lost), l), Recalling: true}
	t.To, t.Place, t.Begun = handoff.Address{Name: t.Group, Group: true}, nil, false
	if len(t.Lost) >= MaxTurns {
		return t.become(Failed, fmt.Sprintf("it has had %d turns: %s", MaxTurns, t.Losses()), at)
	}
	return t.become(Queued, t.Losses(), at)
}
