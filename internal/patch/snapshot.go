package patch

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A Snapshot is the state of the files on disk, as git would commit them.
type Snapshot struct {
	State
	// Inner lists the changed submodules and the other repositories inside the checkout.
	// Their files are not in the State.
	Inner []string
	// tags has the tag that "git ls-files -v" gives each file. An ignored file has none.
	tags map[string]string
}

const untrackedTag = "?"

// isOverlooked reports whether a tag is that of a file marked assume-unchanged or skip-worktree.
func isOverlooked(tag string) bool { return tag == "h" || tag == "s" || tag == "S" }

func isUnmerged(tag string) bool { return strings.EqualFold(tag, "M") }

// Snapshot reads every file that git does not ignore, and also the files in named even if git ignores them.
func (c *Checkout) Snapshot(named Files) (*Snapshot, error) { return c.snapshot(named, true) }

// snapshot stages files in a copy of the index. If all is false, it reads only the files in named from disk, and
// takes the other files from the index.
func (c *Checkout) snapshot(named Files, all bool) (*Snapshot, error) {
	if err := c.copyIndex(); err != nil {
		return nil, err
	}
	list := []string{"ls-files", "-z", "-v", "--cached"}
	if all {
		list = append(list, "--modified", "--others", "--exclude-standard")
	}
	entries, err := c.work.fields(list...)
	if err != nil {
		return nil, err
	}
	s, suspects := &Snapshot{tags: make(map[string]string, len(entries))}, named.Paths()
	for _, entry := range entries {
		tag, name, _ := strings.Cut(entry, " ")
		if !strings.EqualFold(tag, "C") { // A modified file is listed a second time, with this tag.
			s.tags[name] = tag
		}
		if isUnmerged(tag) || (all && tag != "H") {
			suspects = append(suspects, strings.TrimSuffix(name, "/"))
		}
	}
	slices.Sort(suspects)
	if err := c.stage(s, slices.Compact(suspects)); err != nil {
		return nil, err
	}
	if all {
		if err := c.addChangedSubmodules(s); err != nil {
			return nil, err
		}
	}
	s.Base, err = c.work.line(nil, "-c", "core.fsync=none", "write-tree", "--missing-ok")
	c.trees[s.Base] = s.Base
	return s, err
}

// copyIndex copies the index to the temporary folder. It keeps the modification time, which git uses to decide
// which entries it can trust.
func (c *Checkout) copyIndex() error {
	index, copied := filepath.Join(c.gitDir, "index"), c.temporary("index")
	info, err := os.Stat(index)
	if err != nil {
		return cmp.Or(durable.IgnoreMissing(err), durable.IgnoreMissing(os.Remove(copied)))
	}
	content, err := os.ReadFile(index)
	return cmp.Or(err, os.WriteFile(copied, content, 0o600), os.Chtimes(copied, info.ModTime(), info.ModTime()))
}

// stage makes the temporary index agree with the disk at each of the paths.
func (c *Checkout) stage(s *Snapshot, paths []string) error {
	var present, absent, overlooked []string
	var size int64
	for _, name := range paths {
		info, tag := c.stat(name), s.tags[name]
		switch {
		case info == nil && strings.EqualFold(tag, "S"): // It is outside a sparse checkout, and not deleted.
		case info != nil && info.IsDir() && c.stat(path.Join(name, ".git")) != nil:
			s.Inner = append(s.Inner, name)
		case info == nil || (!info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0):
			absent = append(absent, name)
		case isOverlooked(tag):
			present, overlooked = append(present, name), append(overlooked, name)
		default:
			if present, size = append(present, name), size+info.Size(); size > maxContent {
				return errTooLarge(name)
			}
		}
	}
	return cmp.Or(
		c.work.forEach(overlooked, "update-index", "--no-assume-unchanged"),
		c.work.forEach(overlooked, "update-index", "--no-skip-worktree"),
		c.work.forEach(absent, "update-index", "--force-remove"),
		c.work.forEach(present, "-c", "core.fsync=none", "update-index", "--add", "--remove", "--replace"),
	)
}

func (c *Checkout) addChangedSubmodules(s *Snapshot) error {
	if c.stat(".gitmodules") == nil {
		return nil
	}
	changed, err := c.work.fields("diff-files", "-z", "--raw", "--ignore-submodules=none")
	for entry := range slices.Chunk(changed, 2) {
		if strings.HasPrefix(entry[0], ":"+string(gitlink)) && !slices.Contains(s.Inner, entry[1]) {
			s.Inner = append(s.Inner, entry[1])
		}
	}
	if err != nil {
		return err
	}
	// Git sees nothing in the folder of a submodule that is not checked out.
	entries, err := c.work.fields("ls-files", "-z", "--stage")
	for _, entry := range entries {
		if facts, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, string(gitlink)) && c.stat(path.Join(name, ".git")) == nil {
			if inside, _ := fs.ReadDir(c.files.FS(), name); len(inside) > 0 {
				s.Inner = append(s.Inner, name)
			}
		}
	}
	return err
}

// Lacks returns the part of d that the checkout does not have: the files whose version on
// disk is the one in d.Before.
func (c *Checkout) Lacks(d Delta) (Delta, error) {
	s, err := c.snapshot(d.After, false)
	if err != nil {
		return d, err
	}
	moved, err := c.Compare(s.State, s.With(d.Before))
	return d.Only(func(name string) bool { _, differs := moved.After[name]; return !differs }), err
}
