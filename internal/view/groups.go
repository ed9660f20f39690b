package view

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Group is a row of group list.
type Group struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
	// Running and Paused are those of the members that are.
	Running []string `json:"running"`
	Paused  []string `json:"paused"`
	// Waiting counts the tasks in its pool that no member holds.
	Waiting int `json:"waiting"`
}

// GroupOf says how g stands.
func GroupOf(m *mailbox.Mailbox, g registry.Group) (Group, error) {
	waiting, err := m.Ledger().CountWaiting(g.Name)
	row := Group{Name: g.Name, Members: g.Members, Running: []string{}, Paused: []string{}, Waiting: waiting}
	for _, name := range g.Members {
		if m.Running(handoff.Address{Name: name}) {
			row.Running = append(row.Running, name)
		}
		if m.Dir().Paused(name) {
			row.Paused = append(row.Paused, name)
		}
	}
	return row, err
}
