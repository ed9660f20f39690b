package patch

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// This file stops a patch from destroying files of the user's that git could not restore.

// guard removes from p the writes that must not be made. It returns an error if the
// others cannot be made safely.
func (c *Checkout) guard(p *plan, deltas, delivered []Delta) error {
	touched := append(p.writes.After.Paths(), p.merged.Conflicts()...)
	ignored, err := c.ignoredAmong(slices.DeleteFunc(touched, func(name string) bool { return p.ours.tags[name] != "" }))
	if err != nil {
		return err
	}
	for _, name := range ignored {
		p.refused[name] = "git ignores it here, so it is not touched"
		delete(p.merged.conflicts, name)
	}
	for _, name := range p.writes.After.Paths() {
		old := p.writes.Before[name]
		if old.Mode == gitlink || p.writes.After[name].Mode == gitlink {
			return fmt.Errorf("the patch would change the submodule %s", handoff.ShowPath(name))
		}
		if p.refused[name] == "" && !p.writes.After[name].Exists() && !c.canComeBack(old, append(slices.Clone(delivered), p.writes), deltas) {
			p.refused[name] = "the patch deletes it, but it is in no commit, so it is kept"
		}
	}
	p.writes = p.writes.Only(func(name string) bool { return p.refused[name] == "" })
	for name, v := range p.writes.After {
		if other := c.inTheWay(name, p.writes.After); other != "" && v.Exists() {
			return fmt.Errorf("%s is in the way of %s; move it, and try again", handoff.ShowPath(other), handoff.ShowPath(name))
		}
	}
	return c.checkStaged(p)
}

func (c *Checkout) ignoredAmong(names []string) (ignored []string, err error) {
	var paths []byte
	for _, name := range names {
		// git refuses a path through a symbolic link, and no file of the user's can be there.
		if info := c.stat(c.obstacle(name)); info == nil || info.Mode()&fs.ModeSymlink == 0 {
			paths = fmt.Appendf(paths, "./%s\x00", name)
		}
	}
	// With the index, git would read each path as a pattern.
	out, err := c.git.run(paths, "check-ignore", "--no-index", "--stdin", "-z")
	if exitStatus(err) == 1 {
		return nil, nil
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(out), "\x00"), "\x00") {
		ignored = append(ignored, strings.TrimPrefix(name, "./"))
	}
	return ignored, err
}

// canComeBack reports whether the file old is safe to delete. That is so if it is in a commit, or if one of the
// changes in brought has the same content, as it does for a rename.
func (c *Checkout) canComeBack(old handoff.Version, brought, deltas []Delta) bool {
	for _, d := range brought {
		for _, v := range d.After {
			if v.Object == old.Object {
				return true
			}
		}
	}
	committed := func(commit string) string {
		object, _ := c.work.line(nil, "rev-parse", "--quiet", "--verify", commit+":"+old.Path)
		return object
	}
	if c.head != "" && committed(c.head) != "" {
		return true
	}
	return slices.ContainsFunc(deltas, func(d Delta) bool { return d.Base != "" && committed(d.Base) == old.Object })
}

// inTheWay returns a file that prevents writing name, or "". That is a file that writes does not delete, and that is
// either where name needs a folder, or inside a folder that name replaces.
func (c *Checkout) inTheWay(name string, writes Files) (other string) {
	goes := func(name string) bool {
		v, planned := writes[name]
		return planned && !v.Exists()
	}
	if parent := c.obstacle(name); parent != "" {
		if goes(parent) {
			return ""
		}
		return parent
	}
	if info := c.stat(name); info == nil || !info.IsDir() {
		return ""
	}
	_ = fs.WalkDir(c.files.FS(), path.Clean(name), func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || (!entry.IsDir() && !goes(filepath.ToSlash(inner))) {
			other = inner
			return fs.SkipAll
		}
		return nil
	})
	return other
}

// checkStaged refuses a conflict in a file whose staged version exists nowhere else,
// since recording the conflict would replace that version.
func (c *Checkout) checkStaged(p *plan) error {
	if len(p.merged.conflicts) == 0 {
		return nil
	}
	head, err := c.treeOf(c.head)
	if err != nil {
		return err
	}
	staged, err := c.git.fields("diff-index", "--cached", "-z", "--raw", "--no-abbrev", "--diff-filter=AM", head, "--")
	for entry := range slices.Chunk(staged, 2) {
		if s, conflicts := p.merged.conflicts[entry[1]]; conflicts && strings.Fields(entry[0])[3] != s[1].Object {
			return fmt.Errorf("%s would conflict, and has both staged and unstaged changes; run git add on it, and try again", handoff.ShowPath(entry[1]))
		}
	}
	return err
}
