package patch

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
)

// Changes are what has changed in a checkout, divided into what may leave it and what may not.
type Changes struct {
	Sent, Withheld Delta
	// Inner lists the repositories inside the checkout that have changed.
	Inner []string
	// Notes say why each file or repository is left out.
	Notes []string
	// Now is the state that the checkout is in.
	Now State
}

// ChangesSince compares the files on the disk with a state. received has the files that
// came from whoever will get the changes. Those may go back, even if they look like secrets.
func (c *Checkout) ChangesSince(since State, received Files) (*Changes, error) {
	s, err := c.Snapshot(since.Files)
	if err != nil {
		return nil, err
	}
	all, err := c.Compare(since, s.State)
	if err != nil {
		return nil, err
	}
	found, sent, withheld := &Changes{Inner: s.Inner, Now: s.State}, map[string]bool{}, map[string]bool{}
	for _, name := range all.After.Paths() {
		before, after := all.Before[name], all.After[name]
		var why string
		switch own := received[name]; {
		case before.Mode == gitlink || after.Mode == gitlink:
			found.Inner = append(found.Inner, name)
			continue
		case !own.Exists() || (own != before && own != after):
			if why, err = c.whyWithheld(name, s.tags[name], after, since.Files[name]); err != nil {
				return nil, err
			}
		}
		if sent[name], withheld[name] = why == "", why != ""; why != "" {
			found.Notes = append(found.Notes, handoff.ShowPath(name)+" is left out, since "+why)
		}
	}
	slices.Sort(found.Inner)
	found.Inner = slices.Compact(found.Inner)
	for _, name := range found.Inner {
		found.Notes = append(found.Notes, handoff.ShowPath(name)+" is a repository of its own, so the patch leaves it out")
	}
	found.Sent, found.Withheld = all.Only(func(name string) bool { return sent[name] }), all.Only(func(name string) bool { return withheld[name] })
	return found, nil
}

// whyWithheld returns why a changed file must not be sent, and how to send it anyway, or "".
// uncommitted is its earlier version if that is in no commit, since a patch carries that too.
func (c *Checkout) whyWithheld(name, tag string, after, uncommitted handoff.Version) (why string, err error) {
	quoted := argv.Join(filepath.Join(c.Root, name))
	switch {
	case isOverlooked(tag):
		flag := "--no-assume-unchanged"
		if tag != "h" {
			flag = "--no-skip-worktree"
		}
		return fmt.Sprintf("git was told to overlook it; to send it, first run: git update-index %s %s", flag, quoted), nil
	case tag == "" && after.Exists():
		return "git ignores it; to send it, first run: git add -f " + quoted, nil
	case tag != "" && tag != untrackedTag:
		return "", nil
	}
	var now, earlier []byte
	if after.Exists() && after.Mode != handoff.Symlink {
		now, err = c.files.ReadFile(name)
	}
	if uncommitted.Exists() && err == nil {
		earlier, err = c.work.run(nil, "cat-file", "blob", uncommitted.Object)
	}
	if (after.Exists() && secret.InFile(name, now)) || (uncommitted.Exists() && secret.InFile(name, earlier)) {
		why = "it is untracked and looks like a secret; to send it, first run: git add " + quoted
	}
	return why, err
}

// ModifiedAfter reports whether a file of the checkout was written after a time.
func (c *Checkout) ModifiedAfter(name string, t time.Time) bool {
	info := c.stat(name)
	return info != nil && info.ModTime().After(t)
}

// Ignored reports whether git ignores the file at an absolute path, which is in a checkout.
func Ignored(path string) (bool, error) {
	err := userGit(filepath.Dir(path)).do(nil, "check-ignore", "--quiet", "--", "./"+filepath.Base(path))
	if exitStatus(err) == 1 {
		return false, nil
	}
	return err == nil, err
}
