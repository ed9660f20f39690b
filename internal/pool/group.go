// Package pool manages groups of names, and shares out the tasks that are asked of a group. The tasks that wait for
// a member are the group's pool. Start with [Member.Serve]. choose.go decides which member takes a task.
//
// No process coordinates a pool. Each member's daemon runs a [Member], which leases a task from the ledger when
// it is free. Any process may change a group, because membership is not a trust boundary. A group's name may be
// given with or without its @.
package pool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Group returns the group with the given name. If there is none, the error suggests a similar name, or the
// command that creates the group.
func Group(dir registry.Dir, name string) (registry.Group, error) {
	name = strings.TrimPrefix(name, "@")
	g, err := dir.Group(name)
	if !errors.Is(err, registry.ErrNoGroup) {
		return g, err
	}
	groups, _ := dir.Groups()
	var names []string
	for _, other := range groups {
		names = append(names, other.Name)
	}
	if near, ok := registry.Nearest(name, names); ok {
		return g, fmt.Errorf("%w; did you mean %q?", err, "@"+near)
	}
	return g, fmt.Errorf("%w; to make it: %s", err, dir.Command("group", "add", name, "NAME"))
}

// AddMembers adds known names to a group, and creates the group if needed. If one of the names cannot be a member,
// nothing changes. notes has a warning for each daemon that could not be told of the change.
func AddMembers(dir registry.Dir, group string, names []string) (g registry.Group, notes []string, err error) {
	group = strings.TrimPrefix(group, "@")
	if err := registry.CheckGroupName(group); err != nil {
		return g, nil, err
	}
	for _, name := range names {
		switch a := handoff.ParseAddress(name, dir.IsLink); {
		case a.Group:
			return g, nil, fmt.Errorf("%q is a group, and cannot be a member of another; add its members by name", name)
		case !a.Here():
			return g, nil, fmt.Errorf("%q is on another machine, and a group's members must be on this one; ask it by name instead", name)
		case !registry.AwaitStart(func() bool { return dir.Known(name) }):
			return g, nil, dir.ErrUnknown(name)
		}
	}
	if g, err = dir.EditGroup(group, func(members []string) []string { return append(members, names...) }); err != nil {
		return g, nil, err
	}
	return g, tellDaemons(dir, names), nil
}

// RemoveMembers removes names from a group. A removed member keeps any task that it has already leased.
func RemoveMembers(l *ledger.Ledger, group string, names []string) (g registry.Group, err error) {
	if g, err = Group(l.Dir, group); err != nil {
		return g, err
	}
	for _, name := range names {
		if !g.Has(name) {
			return g, fmt.Errorf("%q is not in %q; see: %s", name, "@"+g.Name, l.Dir.Command("group", "list"))
		}
	}
	g, err = l.Dir.EditGroup(g.Name, func(members []string) []string {
		return slices.DeleteFunc(members, func(member string) bool { return slices.Contains(names, member) })
	})
	if err != nil {
		return g, err
	}
	tellDaemons(l.Dir, names) // A daemon that misses this notices the change before it takes a task.
	return g, l.CheckPool(g.Name)
}

// LeaveAll takes name out of every group.
func LeaveAll(l *ledger.Ledger, name string) error {
	groups, err := l.Dir.Groups()
	for _, g := range groups {
		if g.Has(name) {
			_, removeErr := RemoveMembers(l, g.Name, []string{name})
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

// Remove deletes a group. If tasks wait in its pool, Remove returns an error unless force is true.
// With force, those tasks fail.
func Remove(l *ledger.Ledger, group string, force bool) error {
	g, err := Group(l.Dir, group)
	if err != nil {
		return err
	}
	if waiting, err := l.CountWaiting(g.Name); err != nil {
		return err
	} else if waiting > 0 && !force {
		return fmt.Errorf("%q has %s; to fail them and remove it: %s", "@"+g.Name, inert.Count(waiting, "waiting task"), l.Dir.Command("group", "remove", g.Name, "--force"))
	}
	defer tellDaemons(l.Dir, g.Members)
	return cmp.Or(l.Dir.DeleteGroup(g.Name), l.CheckPool(g.Name))
}

// tellDaemons makes the running daemons of names reload their groups. It returns a warning for each
// daemon that it could not tell.
func tellDaemons(dir registry.Dir, names []string) (notes []string) {
	for _, name := range names {
		if _, err := control.Refresh(dir, name); err != nil {
			notes = append(notes, fmt.Sprintf("the daemon %q could not be told, and takes none of the group's tasks until you repeat this or restart it: %v", name, err))
		}
	}
	return notes
}
