// Package report says what has happened at a name, from its files and, if its
// daemon runs, from that too. Its types are the JSON that the commands print.
package report

import (
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Status is the state of one name.
type Status struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Paused  bool   `json:"paused,omitempty"`
	// Unreachable says why a daemon that may be running could not be asked.
	Unreachable string     `json:"unreachable,omitempty"`
	PID         int        `json:"pid,omitempty"`
	StartedAt   store.Time `json:"started_at,omitzero"`
	Version     string     `json:"version,omitempty"`
	Config      string     `json:"config,omitempty"`
	ConfigError string     `json:"config_error,omitempty"`
	Mesh        string     `json:"mesh,omitempty"`
	Attached    *Attached  `json:"attached,omitempty"`

	Inbox         string     `json:"inbox"`
	Pending       int        `json:"pending"`
	OldestPending store.Time `json:"oldest_pending,omitzero"`
	Damaged       int        `json:"damaged"`

	Handlers []Handler `json:"handlers"`
	// Outbox holds what waits, and what was given up on in the last week.
	Outbox      []Kept `json:"outbox"`
	OutboxError string `json:"outbox_error,omitempty"`
}

// Attached is the root of the process tree that may speak as the name.
type Attached struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
}

// A Kept is a Handoff in the outbox.
type Kept struct {
	ID        string       `json:"id"`
	To        string       `json:"to"`
	State     outbox.State `json:"state"`
	QueuedAt  store.Time   `json:"queued_at"`
	Until     store.Time   `json:"until"`
	LastError string       `json:"last_error,omitempty"`
}

// StatusOf returns the Status of name.
func StatusOf(dir registry.Dir, name string) (Status, error) {
	inbox := mailbox.Open(dir, name).Inbox()
	s := Status{Name: name, Paused: dir.Paused(name), Inbox: inbox.Path(), Outbox: []Kept{}}
	live, err := control.Status(dir, name)
	if s.Running = err == nil; !s.Running && !errors.Is(err, control.ErrNoDaemon) {
		s.Unreachable = err.Error()
	}
	s.PID, s.StartedAt, s.Config, s.ConfigError, s.Mesh = live.PID, at(live.StartedAt), live.Config, live.ConfigError, live.Mesh
	s.Version = live.Version
	if a, ok := identity.Attached(dir, name); ok {
		s.Attached = &Attached{PID: a.PID, Command: a.Command}
	}

	count, err := inbox.Count()
	if err != nil {
		return s, err
	}
	s.Pending, s.OldestPending, s.Damaged = count.Pending, count.Oldest, count.Damaged
	if s.Handlers, err = handlers(inbox, live.Handlers); err != nil {
		return s, err
	}
	items, err := outbox.Of(dir, name).List()
	if err != nil {
		s.OutboxError = err.Error()
	}
	for _, item := range items {
		if item.State != outbox.Delivered && item.State != outbox.Withdrawn {
			s.Outbox = append(s.Outbox, Kept{
				ID: item.Handoff.ID, To: item.Handoff.To, State: item.State,
				QueuedAt: at(item.QueuedAt), Until: at(item.Until), LastError: item.LastError,
			})
		}
	}
	return s, nil
}

func at(t time.Time) store.Time { return store.Time{Time: t} }
