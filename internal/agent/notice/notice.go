// Package notice tells an agent that Handoffs are pending, and that it owes replies. A notice contains no text
// that a sender chose, and showing one does not mark any mail as taken.
//
// Start reading at [Announce], which answers an ordinary hook, and [Wait], which is the hook that waits in the
// background to wake an idle agent.
package notice

import (
	"errors"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Counting stops at either limit, so that a hook is quick no matter how much mail is pending.
const maxCount, maxBytes = 100, 1 << 20

// An Agent is one session of an agent that has a name.
type Agent struct {
	seat.Request
	name  string
	guest bool // see [seat.Seat]
	box   *mailbox.Mailbox
}

// For returns the Agent that r describes, under the given name.
func For(r seat.Request, name string) *Agent {
	return &Agent{Request: r, name: name, box: mailbox.Open(r.Dir, name)}
}

// seated returns the agent that e is about, and gives it a seat if needed, unless e comes from a subagent. It
// returns nil if the agent has no name.
func seated(r seat.Request, e hosts.Event) (a *Agent, err error) {
	var s *seat.Seat
	if e.Subagent {
		s = r.Find()
	} else {
		s, err = r.Sit()
	}
	if errors.Is(err, seat.ErrForHandler) {
		return nil, nil
	}
	if s != nil {
		a = For(r, s.Name)
		a.guest = s.Guest
	}
	return a, err
}

// Announce handles a hook's event, and returns the notice to show the agent, or "" if there is nothing new. It
// updates the agent's seat and activity, and records what the session has been told.
func Announce(r seat.Request, e hosts.Event) (text string, err error) {
	switch e.Kind {
	case hosts.Other:
		return "", nil
	case hosts.End:
		return "", r.Leave()
	}
	a, err := seated(r, e)
	if a == nil {
		return "", err
	}
	if !e.Subagent && !a.guest {
		r.NoteWorkDir(a.name, e.WorkDir)
	}
	tell := func(s *session) (err error) {
		if s.Forgot = s.Forgot || e.Kind == hosts.Compact; e.CanNotify() {
			text, err = a.tell(s, e.Kind)
		}
		return err
	}
	if (e.CanNotify() || e.Kind == hosts.Compact && !e.Subagent) && a.changes(tell) {
		if updateErr := a.update(tell); updateErr != nil {
			return "", updateErr
		}
	}
	return text, a.noteEvent(e, text)
}

// noteEvent records the agent's activity after e, given that the hook answers e with text.
func (a *Agent) noteEvent(e hosts.Event, text string) error {
	was, state := activity.Of(a.Dir, a.name), activity.Busy
	switch {
	case e.Kind == hosts.Approval:
		state = activity.NeedsApproval
	case e.Subagent && was != activity.NeedsApproval, e.Kind == hosts.Compact:
		return nil
	case e.Kind == hosts.Start && was != activity.Unknown: // A Start can come in the middle of a turn.
		return nil
	case e.Kind == hosts.Start, e.Kind == hosts.Idle, e.Kind == hosts.Stop && text == "":
		if state = activity.Idle; !e.Sent.IsZero() && activity.SetSince(a.Dir, a.name, e.Sent) {
			return nil // A newer event, such as the next prompt, has already set the state.
		}
	}
	if state == was && e.Kind != hosts.Prompt && e.Kind != hosts.Busy { // Always record these, for the check above.
		return nil
	}
	return a.note(state)
}

func (a *Agent) note(state activity.State) error {
	if a.guest {
		return nil
	}
	return activity.Set(a.Dir, a.name, a.Process, state)
}

// tell returns the notice for an event of the given kind, and records in s what it has announced.
func (a *Agent) tell(s *session, kind hosts.Kind) (string, error) {
	var parts []string
	// Never greet at Stop, because that would make the agent run an extra turn.
	greets := kind == hosts.Start && (!s.Greeted || !a.Host.ShakyStart) || s.Forgot && kind != hosts.Stop
	if greets {
		parts, s.Greeted, s.Forgot = append(parts, a.greeting()), true, false
	}
	if a.box.Paused() { // Mail and owed replies are announced after the name is resumed.
		return strings.Join(parts, ""), nil
	}
	var found tally
	var err error
	switch {
	case kind != hosts.Start:
		found, err = a.inTurn(s, kind == hosts.Stop)
	case greets:
		found, err = a.atStart(s)
	}
	if found.count > 0 {
		parts = append(parts, a.mailText(found))
	}
	// New mail goes before a reminder of owed replies. The mail starts another turn, and the reminder can come at
	// the end of that turn.
	if greets || kind == hosts.Stop && found.count == 0 {
		parts = append(parts, a.owed(s, greets))
	}
	return strings.TrimSpace(strings.Join(parts, " ")), err
}

// A tally counts pending Handoffs up to the end of the Inbox.
type tally struct {
	count int
	more  bool
	end   store.Pos
}

var errEnough = errors.New("counted enough")

func (a *Agent) count(after store.Pos, counts func(*store.Entry) bool) (t tally, err error) {
	size := 0
	t.end, err = a.box.List(store.Query{After: after}, func(e *store.Entry) error {
		if !counts(e) {
			return nil
		}
		t.count, size = t.count+1, size+len(e.Line)
		if t.more = t.count == maxCount || size > maxBytes; t.more {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return t, err
}

// rouses reports whether e may wake the agent: its sender is verified, and it is within max_hops.
func (a *Agent) rouses(e *store.Entry) bool {
	_, verified := e.Sender.Proven()
	return verified && a.box.Wakes(&e.Record)
}

// atStart counts all pending mail. No turn is running yet, so it leaves s.Roused alone, and the same mail can
// still wake the agent.
func (a *Agent) atStart(s *session) (tally, error) {
	found, err := a.count(store.Pos{}, func(*store.Entry) bool { return true })
	if err == nil && !a.Host.ShakyStart {
		s.Told, err = a.box.Inbox().CursorAt(found.end)
	}
	return found, err
}

// inTurn counts the mail that has not been announced to s, and advances the cursors in s. ending is true at the
// end of a turn, where a notice starts another turn. Mail that is past max_hops must not do that, so it is left
// for the next prompt.
func (a *Agent) inTurn(s *session, ending bool) (tally, error) {
	inbox := a.box.Inbox()
	told, replaced, err := inbox.Resume(s.Told)
	roused := told
	if err == nil && s.Roused != s.Told {
		roused, _, err = inbox.Resume(s.Roused)
	}
	if err != nil {
		return tally{}, err
	}
	passed := false
	found, err := a.count(told, func(e *store.Entry) bool {
		if ending && !a.box.Wakes(&e.Record) {
			passed = true
			return false
		}
		return e.Pos.Compare(roused) >= 0 || !a.rouses(e)
	})
	if err != nil || passed && found.count == 0 {
		return found, err
	}
	if found.end != told || replaced {
		s.Told, err = inbox.CursorAt(found.end)
	}
	s.Roused = s.Told
	return found, err
}

// owed returns a reminder of the tasks that the agent has begun and not answered, or "". Unless always is set, it
// returns a reminder only if one of those tasks has not yet been mentioned at the end of a turn.
func (a *Agent) owed(s *session, always bool) string {
	count, latest, err := a.box.Ledger().Owed(a.name)
	fresh := latest > s.RemindedOf
	if err == nil && !always { // The tasks command reports ledger errors.
		s.RemindedOf = latest
	}
	if count == 0 || (!always && !fresh) {
		return ""
	}
	return a.owedText(count)
}
