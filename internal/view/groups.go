package view

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Group is a row of the group list command.
type Group struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
	// Running and Paused list the members that are running and the members that are paused.
	Running []string `json:"running"`
	Paused  []string `json:"paused"`
	// Waiting counts the tasks in the group's pool that no member has leased.
	Waiting int `json:"waiting"`
}

// GroupOf returns the current state of the group g.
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
