package mailbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Keeping groups. Any Mailbox can, since membership is no boundary of trust. A
// group's name may be given with or without its @.

// Group returns a group, or an error that says what to type if there is none.
func (m *Mailbox) Group(name string) (registry.Group, error) {
	name = strings.TrimPrefix(name, "@")
	g, err := m.dir.Group(name)
	if !errors.Is(err, registry.ErrNoGroup) {
		return g, err
	}
	groups, _ := m.dir.Groups()
	var names []string
	for _, other := range groups {
		names = append(names, other.Name)
	}
	if near, ok := registry.Nearest(name, names); ok {
		return g, fmt.Errorf("%w; did you mean %q?", err, "@"+near)
	}
	return g, fmt.Errorf("%w; to make it: %s", err, m.dir.Command("group", "add", name, "NAME"))
}

// AddMembers puts known names in a group, which it creates if need be. If one of
// them cannot be a member, nothing changes. The notes say whose daemon has not heard.
func (m *Mailbox) AddMembers(group string, names []string) (g registry.Group, notes []string, err error) {
	group = strings.TrimPrefix(group, "@")
	if err := registry.CheckGroupName(group); err != nil {
		return g, nil, err
	}
	for _, name := range names {
		switch a := m.Address(name); {
		case a.Group:
			return g, nil, fmt.Errorf("%q is a group, and cannot be a member of another; add its members by name", name)
		case !a.Here():
			return g, nil, fmt.Errorf("%q is on another machine, and a group's members must be on this one; ask it by name instead", name)
		case !m.awaitStart(context.Background(), func() bool { return m.dir.Known(name) }):
			return g, nil, errUnknownName(m.dir, name)
		}
	}
	if g, err = m.dir.EditGroup(group, func(members []string) []string { return append(members, names...) }); err != nil {
		return g, nil, err
	}
	return g, m.tellDaemons(names), nil
}

// RemoveMembers takes names out of a group. A task that one of them holds stays
// with it.
func (m *Mailbox) RemoveMembers(group string, names []string) (g registry.Group, err error) {
	if g, err = m.Group(group); err != nil {
		return g, err
	}
	for _, name := range names {
		if !g.Has(name) {
			return g, fmt.Errorf("%q is not in %q; see: %s", name, "@"+g.Name, m.dir.Command("group", "list"))
		}
	}
	g, err = m.dir.EditGroup(g.Name, func(members []string) []string {
		return slices.DeleteFunc(members, func(member string) bool { return slices.Contains(names, member) })
	})
	if err != nil {
		return g, err
	}
	m.tellDaemons(names) // one that does not hear finds out before it takes a task
	// Those who are left may all have declined a task. If this fails, its next reader sees that.
	waiting, _ := m.Waiting(g.Name)
	_, _ = m.ledger.Refresh(slices.DeleteFunc(waiting, func(t task.Task) bool { return len(t.Lost) == 0 })...)
	return g, nil
}

// RemoveGroup deletes a group. It refuses one with waiting tasks, unless force
// is set: then they fail.
func (m *Mailbox) RemoveGroup(group string, force bool) error {
	g, err := m.Group(group)
	if err != nil {
		return err
	}
	if waiting, err := m.Waiting(g.Name); err != nil {
		return err
	} else if len(waiting) > 0 && !force {
		return fmt.Errorf("%q has %s; to fail them and remove it: %s", "@"+g.Name, count(len(waiting), "waiting task"), m.dir.Command("group", "remove", g.Name, "--force"))
	}
	defer m.tellDaemons(g.Members)
	return m.dir.DeleteGroup(g.Name, func() error {
		waiting, err := m.Waiting(g.Name)
		if err == nil {
			_, err = m.ledger.Refresh(waiting...)
		}
		return err
	})
}

// Waiting returns the tasks in a group's pool that no member holds, oldest first.
func (m *Mailbox) Waiting(group string) ([]task.Task, error) {
	tasks, err := m.ledger.Unfinished(handoff.Address{Name: group, Group: true})
	return slices.DeleteFunc(tasks, func(t task.Task) bool { return !t.Waits() || t.Overdue(m.ledger.Now()) }), err
}

// tellDaemons has those of names that run look at their groups again.
func (m *Mailbox) tellDaemons(names []string) (notes []string) {
	for _, name := range names {
		running, err := control.Refresh(m.dir, name)
		if err != nil {
			notes = append(notes, fmt.Sprintf("the daemon %q could not be told, and takes none of the group's tasks until you repeat this or restart it: %v", name, err))
		} else if running && !m.dir.Metadata(name).Can(registry.CanTasks) {
			notes = append(notes, fmt.Sprintf("%q runs an older release, and takes no task from a pool until it is started with this one", name))
		}
	}
	return notes
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
