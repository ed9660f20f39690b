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

// Changes are the changes in a checkout, divided into those that may be sent and those that must be withheld.
type Changes struct {
	Sent, Withheld Delta
	// Inner lists the repositories inside the checkout that have changed.
	Inner []string
	// Notes say why each file or repository is left out.
	Notes []string
	// Now is the state that the checkout is in.
	Now State
}

// ChangesSince compares the files on disk with since. It withholds files that git ignores or was told to overlook,
// and untracked files that look like secrets. received has the files that came from the party that will get the
// changes. Those files may be sent back, even if they look like secrets.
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

// whyWithheld returns the reason why a changed file must not be sent, with advice on how to send it anyway. It
// returns "" if the file may be sent. uncommitted is the file's earlier version if that is in no commit. That
// version is checked too, because a patch carries both versions.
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
