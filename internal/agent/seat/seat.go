// Package seat gives each agent a name of its own. An agent host's hooks and its MCP server each ask for a name,
// in any order, and get the same one. Start reading at [Request.Sit], which assigns a name, and [Keeper], which
// runs that name's daemon in the MCP server.
//
// A name's seat is a file in its state folder that records which agent has the name, or had it last. One lock
// guards changes to all seats. The agent host's process is also attached to the name, so that commands in the
// agent's shell send under that name too.
package seat

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// maxSessions is how many session ids a seat keeps, so that a resumed session can get its name back.
const maxSessions = 32

// A Seat records which agent has a name, or had it last.
type Seat struct {
	Name string `json:"name"`
	Host string `json:"host"`
	identity.Chat
	// Session is the id of the agent's current session, or "" if that is not known yet.
	Session string `json:"session,omitempty"`
	// Repository is the git directory that the project shares with its worktrees.
	Repository string `json:"repository,omitempty"`
	// Chosen is true if the user chose the name. Resuming a session then does not change the name.
	Chosen bool `json:"chosen,omitempty"`
	Left   bool `json:"left,omitempty"`

	// Hooks is the process that starts the agent's hooks, and Tools is the process that started its MCP server.
	// These two are usually the same process. Server is the MCP server itself. If Tools is a launcher such as npx,
	// Outer is the process that started the launcher.
	Hooks  identity.Process `json:"hooks,omitzero"`
	Tools  identity.Process `json:"tools,omitzero"`
	Outer  identity.Process `json:"outer,omitzero"`
	Server identity.Process `json:"server,omitzero"`

	// Guest is true if the hook was given a name that another agent has. The hook can announce that name's mail,
	// but a guest seat is never saved.
	Guest bool `json:"-"`
	// unsaved is true if the user chose the name but the seat could not be saved, for example on a full disk. The
	// agent can still read its mail.
	unsaved bool
}

// Occupied reports whether the agent is still running. If one process runs several agents, an agent also counts as
// ended once the MCP server that served it has exited.
func (s *Seat) Occupied() bool {
	if s.Left || s.Shared && s.Server.PID != 0 && !s.Server.Alive() {
		return false
	}
	return s.Hooks.Alive() || s.Tools.Alive() && (s.Outer.PID == 0 || s.Server.Alive())
}

// process returns the agent host's process.
func (s *Seat) process() identity.Process {
	if s.Hooks.PID != 0 {
		return s.Hooks
	}
	return s.Tools
}

// begin makes session the current session, and moves it to the front of s.Sessions.
func (s *Seat) begin(session string) {
	s.forget(session)
	s.Session, s.Sessions = session, slices.Insert(s.Sessions, 0, session)
	s.Sessions = s.Sessions[:min(len(s.Sessions), maxSessions)]
}

func (s *Seat) forget(session string) {
	s.Sessions = slices.DeleteFunc(s.Sessions, func(id string) bool { return id == session })
}

// Of returns name's seat, or nil if no agent has had the name.
func Of(dir registry.Dir, name string) *Seat { return read(dir.State(name, identity.SeatFile)) }

func read(path string) *Seat {
	var s Seat
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &s) != nil || s.Name == "" {
		return nil
	}
	return &s
}

// All returns every seat in dir, occupied or not.
func All(dir registry.Dir) (seats []*Seat) {
	for _, path := range dir.States(identity.SeatFile) {
		if s := read(path); s != nil {
			seats = append(seats, s)
		}
	}
	return seats
}

// lockPath returns the lock file that guards all seats. Its modification time changes whenever a seat is saved.
func lockPath(dir registry.Dir) string { return filepath.Join(string(dir), ".agents.lock") }

func lock(dir registry.Dir) (*durable.Lock, error) {
	if err := durable.MkdirAll(string(dir)); err != nil {
		return nil, err
	}
	return durable.LockFile(lockPath(dir))
}

func save(dir registry.Dir, s *Seat) error {
	data, err := wire.Encode(s)
	if err == nil {
		err = dir.WriteState(s.Name, identity.SeatFile, data)
	}
	if err != nil {
		return err
	}
	return os.Chtimes(lockPath(dir), time.Time{}, time.Now())
}

// vacate marks a seat as left, and clears the name's attachment and activity. The seat keeps its session ids, so
// that a resumed session can get the name back.
func vacate(dir registry.Dir, s *Seat) error {
	if err := errors.Join(identity.Release(dir, s.Name, s.Hooks, s.Tools), activity.Clear(dir, s.Name)); err != nil {
		return err
	}
	s.Left, s.Session = true, ""
	return save(dir, s)
}
