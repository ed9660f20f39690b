// Package seat gives each agent a name of its own. An agent host's hooks and
// its MCP server each ask for one, in any order, and get the same.
//
// A name's seat is a file in its state folder, and says which agent has the
// name, or had it last. Seats change under one lock. The agent's host is
// attached to the name, so that its shell speaks as that name too.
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

// maxSessions is how many sessions a name remembers, for when one is resumed.
const maxSessions = 32

// A Seat is one agent's hold on a name.
type Seat struct {
	Name string `json:"name"`
	Host string `json:"host"`
	identity.Chat
	// Session is the agent's present one, or "" if that is not known yet.
	Session string `json:"session,omitempty"`
	// Repository is the git directory that the project shares with its worktrees.
	Repository string `json:"repository,omitempty"`
	// Chosen says that the user chose the name, so no resumed session changes it.
	Chosen bool `json:"chosen,omitempty"`
	Left   bool `json:"left,omitempty"`

	// Hooks started the agent's hooks, and Tools its MCP server, which is Server.
	// The first two are usually one process. If Tools is a launcher such as npx,
	// Outer started that.
	Hooks  identity.Process `json:"hooks,omitzero"`
	Tools  identity.Process `json:"tools,omitzero"`
	Outer  identity.Process `json:"outer,omitzero"`
	Server identity.Process `json:"server,omitzero"`

	// Guest says that the hook was given a name that another agent has. It can
	// announce that name's mail, and is recorded nowhere.
	Guest bool `json:"-"`
	// unsaved says that a chosen name could not be recorded, as on a full disk.
	// Its agent can still read its mail.
	unsaved bool
}

// Occupied reports whether the agent still runs. Where a process has several
// agents, the end of the MCP server is the end of those that it served.
func (s *Seat) Occupied() bool {
	if s.Left || s.Shared && s.Server.PID != 0 && !s.Server.Alive() {
		return false
	}
	return s.Hooks.Alive() || s.Tools.Alive() && (s.Outer.PID == 0 || s.Server.Alive())
}

// process returns the agent's host.
func (s *Seat) process() identity.Process {
	if s.Hooks.PID != 0 {
		return s.Hooks
	}
	return s.Tools
}

// begin makes session the present one.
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

// lockPath is the file that guards all seats. Its time changes whenever one does.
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

// vacate gives up a seat. Its sessions stay in it, for when one is resumed.
func vacate(dir registry.Dir, s *Seat) error {
	if err := errors.Join(identity.Release(dir, s.Name, s.Hooks, s.Tools), activity.Clear(dir, s.Name)); err != nil {
		return err
	}
	s.Left, s.Session = true, ""
	return save(dir, s)
}
