package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	// Groups have a folder of their own, so that a group is never mistaken for a name.
	groupsFolder = "groups"
	groupSuffix  = ".group"
	membersFile  = "members.json"
)

// ErrNoGroup is wrapped by the error for a group that does not exist.
var ErrNoGroup = errors.New("there is no group")

// A Group is a set of this directory's names.
type Group struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
}

// Has reports whether name is a member.
func (g Group) Has(name string) bool { return slices.Contains(g.Members, name) }

// Besides returns the members other than name.
func (g Group) Besides(name string) []string {
	return slices.DeleteFunc(slices.Clone(g.Members), func(member string) bool { return member == name })
}

// CheckGroupName returns an error if a group cannot be called name.
func CheckGroupName(name string) error {
	switch {
	case name == "":
		return errors.New("the group's name is empty; choose one, such as reviewers")
	case len(name) > handoff.MaxName:
		return fmt.Errorf("the group's name is too long: %d bytes, and the limit is %d", len(name), handoff.MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return r == '@' || unicode.IsControl(r) }):
		return fmt.Errorf("%q cannot be a group's name; choose one with no @ and no control character", name)
	}
	return nil
}

// GroupFolder returns the folder that holds a group's files.
func (d Dir) GroupFolder(group string) string {
	return filepath.Join(d.join(groupsFolder), stem(group)+groupSuffix)
}

// Group returns the group called name.
func (d Dir) Group(name string) (Group, error) {
	g, err := readGroup(d.GroupFolder(name))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w %q", ErrNoGroup, "@"+name)
	}
	return g, err
}

func readGroup(folder string) (g Group, err error) {
	path := filepath.Join(folder, membersFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return g, err
	}
	if err := json.Unmarshal(data, &g); err != nil {
		return g, fmt.Errorf("%s is damaged (%w); delete it, and add the members again", path, err)
	}
	return g, nil
}

// Groups returns the groups in order of name. If some cannot be read, it returns the others along with the error.
func (d Dir) Groups() ([]Group, error) {
	entries, err := os.ReadDir(d.join(groupsFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var groups []Group
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), groupSuffix) {
			continue
		}
		if g, readErr := readGroup(filepath.Join(d.join(groupsFolder), entry.Name())); readErr == nil {
			groups = append(groups, g)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortFunc(groups, func(a, b Group) int { return compareNames(a.Name, b.Name) })
	return groups, err
}

// EditGroup replaces a group's members with the result of edit, and creates the group if it is missing. It holds a
// lock, so concurrent edits run one at a time.
func (d Dir) EditGroup(name string, edit func(members []string) []string) (Group, error) {
	if err := durable.MkdirAll(d.GroupFolder(name)); err != nil {
		return Group{}, err
	}
	lock, err := durable.LockDir(d.GroupFolder(name))
	if err != nil {
		return Group{}, err
	}
	defer lock.Unlock()
	g, err := d.Group(name)
	if err != nil && !errors.Is(err, ErrNoGroup) {
		return g, err
	}
	members := append([]string{}, edit(g.Members)...)
	slices.SortFunc(members, compareNames)
	g = Group{Name: name, Members: slices.Compact(members)}
	data, err := json.Marshal(g)
	if err != nil {
		return g, err
	}
	return g, durable.WriteFile(filepath.Join(d.GroupFolder(name), membersFile), append(data, '\n'), 0o600)
}

// DeleteGroup removes a group.
func (d Dir) DeleteGroup(name string) error {
	lock, err := durable.LockDir(d.GroupFolder(name))
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return errors.Join(os.RemoveAll(d.GroupFolder(name)), durable.FS{}.SyncDir(d.join(groupsFolder)))
}
