// Package view gathers the data that commands show: the state of names and tasks, and the history of events. Most
// of its types are the JSON that those commands print.
//
// Start with [StatusOf] for a name, [Tasks] for the tasks, and [Follow] for the events behind
// the commands log and top.
package view

import (
	"cmp"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Status is the state of one name.
type Status struct {
	Name     string `json:"name"`
	Running  bool   `json:"running"`
	Paused   bool   `json:"paused,omitempty"`
	Draining bool   `json:"draining,omitempty"`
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
	// InboxBytes is how many bytes are pending. InboxFull is true if the Inbox refuses mail because of InboxLimit.
	InboxBytes int64 `json:"inbox_bytes"`
	InboxLimit int64 `json:"inbox_limit"`
	InboxFull  bool  `json:"inbox_full,omitempty"`

	Handlers []Handler `json:"handlers"`
	// Outbox lists the mail that waits, and the mail whose delivery failed for good in the last week.
	Outbox      []Kept `json:"outbox"`
	OutboxError string `json:"outbox_error,omitempty"`
}

// Attached is the root of the process tree that may send under the name.
type Attached struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
}

// A Kept is a Handoff in the outbox.
type Kept struct {
	ID        string           `json:"id"`
	To        string           `json:"to"`
	State     ledger.HeldState `json:"state"`
	QueuedAt  store.Time       `json:"queued_at"`
	Until     store.Time       `json:"until"`
	LastError string           `json:"last_error,omitempty"`
}

// StatusOf returns the Status of name.
func StatusOf(dir registry.Dir, name string) (Status, error) {
	m := mailbox.Open(dir, name)
	inbox := m.Inbox()
	_ = m.Ledger().Sync(name) // Sync removes expired tasks from the count. A broken ledger shows as OutboxError.
	s := Status{Name: name, Paused: dir.Paused(name), Inbox: inbox.Path(), Outbox: []Kept{}}
	live, err := control.Status(dir, name)
	if s.Running = err == nil; !s.Running && !errors.Is(err, control.ErrNoDaemon) {
		s.Unreachable = err.Error()
	}
	s.PID, s.StartedAt, s.Config, s.ConfigError, s.Mesh = live.PID, at(live.StartedAt), live.Config, live.ConfigError, live.Mesh
	s.Version, s.Draining = live.Version, live.Draining
	if a, ok := identity.Attached(dir, name); ok {
		s.Attached = &Attached{PID: a.PID, Command: a.Command}
	}

	count, err := inbox.Count()
	if err != nil {
		return s, err
	}
	s.Pending, s.OldestPending, s.Damaged = count.Pending, count.Oldest, count.Damaged
	s.InboxLimit = cmp.Or(dir.Settings(name).MaxPending, store.DefaultMaxPending)
	if s.InboxBytes, s.InboxFull, err = inbox.Fill(s.InboxLimit); err != nil {
		return s, err
	}
	if s.Handlers, err = handlers(inbox, live.Handlers); err != nil {
		return s, err
	}
	held, err := m.Ledger().Undelivered(ledger.NameQueue(name))
	if err != nil {
		s.OutboxError = err.Error()
	}
	for _, h := range held {
		s.Outbox = append(s.Outbox, Kept{ID: h.ID, To: h.Recipient.Name, State: h.State, QueuedAt: at(h.QueuedAt), Until: at(h.Until), LastError: h.Error})
	}
	return s, nil
}
