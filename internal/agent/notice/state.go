package notice

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

const (
	stateFile   = "notices.json"
	maxSessions = 32
)

// A session records what one session of an agent host has been told.
type session struct {
	Key     string `json:"key"`
	Host    int    `json:"host"`   // the pid of the host that last ran it
	Waiter  int    `json:"waiter"` // the pid of its newest waiting hook
	Greeted bool   `json:"greeted"`
	// Forgot is true if the conversation was summarised after the greeting, so the greeting must be repeated.
	Forgot bool `json:"forgot,omitempty"`
	// Every Handoff before Told has been announced. Every Handoff before Roused that can wake the agent has also
	// been announced during a turn, or by a wake that started a turn.
	Told   store.Cursor `json:"told,omitzero"`
	Roused store.Cursor `json:"roused,omitzero"`
	// RemindedOf identifies the latest owed task that the agent was reminded of at the end of a turn.
	RemindedOf int64 `json:"reminded_of,omitempty"`

	// Announced is Told in the format of the first release. It is converted when the session is read.
	Announced store.Pos `json:"announced,omitzero"`
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// load returns the name's sessions, the latest first.
func (a *Agent) load() (sessions []session) {
	if data, err := os.ReadFile(a.Dir.State(a.name, stateFile)); err == nil {
		_ = json.Unmarshal(data, &sessions) // A damaged file only causes a notice to be repeated.
	}
	return sessions
}

// session returns a's entry in sessions, or a new entry, with Host set to the pid of a's host.
func (a *Agent) session(sessions []session) (session, error) {
	s := session{Key: shortHash(a.Session)}
	if i := slices.IndexFunc(sessions, func(other session) bool { return other.Key == s.Key }); i >= 0 {
		s = sessions[i]
	}
	if s.Host = a.Process.PID; s.Announced == (store.Pos{}) {
		return s, nil
	}
	cursor, err := a.box.Inbox().CursorAt(s.Announced)
	s.Told, s.Roused, s.Announced = cursor, cursor, store.Pos{}
	return s, err
}

// replaced reports whether a's host process has moved on to another session, or has started a newer waiting hook.
// It ignores the sessions of other hosts, whose hooks can share the name through --name.
func (a *Agent) replaced(sessions []session) bool {
	for _, s := range sessions {
		if s.Host == a.Process.PID {
			return s.Key != shortHash(a.Session) || s.Waiter != 0 && s.Waiter != os.Getpid()
		}
	}
	return false
}

// update calls change on a's session under a lock, and saves that session as the latest. If change fails, nothing
// is saved.
func (a *Agent) update(change func(*session) error) error {
	if err := durable.MkdirAll(a.Dir.State(a.name)); err != nil {
		return err
	}
	lock, err := durable.LockFile(a.Dir.State(a.name, "notices.lock"))
	if err != nil {
		return err
	}
	defer lock.Unlock()
	before := a.load()
	s, err := a.session(before)
	if err == nil {
		err = change(&s)
	}
	if err != nil || len(before) > 0 && before[0] == s {
		return err
	}
	after := slices.Insert(slices.DeleteFunc(before, func(other session) bool { return other.Key == s.Key }), 0, s)
	data, err := json.Marshal(after[:min(len(after), maxSessions)])
	if err != nil {
		return err
	}
	return durable.Replace(a.Dir.State(a.name, stateFile), append(data, '\n'), 0o600)
}

// changes reports whether calling update with change would save anything. It calls change on a copy and without
// the lock, so change must have no effect other than editing the session.
func (a *Agent) changes(change func(*session) error) bool {
	before := a.load()
	s, err := a.session(before)
	return err != nil || change(&s) != nil || len(before) == 0 || before[0] != s
}
