package patch

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
)

// What must not leave a checkout, unless its owner has chosen that.

// withhold removes from found the changes that must not be sent, adds a note on
// each, and returns their paths. asked is the patch of the task that is answered, or nil.
func (c *Checkout) withhold(found *survey, since state, asked *handoff.Patch) (names []string, err error) {
	received := stateAfter(cmp.Or(asked, new(handoff.Patch))).overlay
	var kept []handoff.Change
	for _, change := range found.changes {
		var why string
		// The asker's own file may go back to it.
		if !change.Before.Exists() || change.Before != received[change.Path()] {
			if why, err = c.whyWithheld(change, found.tags[change.Path()], since); err != nil {
				return nil, err
			}
		}
		if why == "" {
			kept = append(kept, change)
			continue
		}
		names = append(names, change.Path())
		found.notes = append(found.notes, handoff.ShowPath(change.Path())+" is left out, since "+why)
	}
	found.changes = kept
	return names, nil
}

// whyWithheld returns why a change must not be sent, and how to send it anyway, or "".
func (c *Checkout) whyWithheld(change handoff.Change, tag string, since state) (string, error) {
	name := change.Path()
	quoted := argv.Join(filepath.Join(c.Root, name))
	switch {
	case isOverlooked(tag):
		flag := "--no-assume-unchanged"
		if tag != "h" {
			flag = "--no-skip-worktree"
		}
		return fmt.Sprintf("git was told to overlook it; to send it, first run: git update-index %s %s", flag, quoted), nil
	case tag == "" && change.After.Exists():
		return "git ignores it; to send it, first run: git add -f " + quoted, nil
	case tag != "" && tag != untrackedTag:
		return "", nil
	}
	// A patch also carries the earlier content of a file, if that is in no commit.
	versions := []handoff.Version{change.After, since.overlay[name]}
	if err := c.objects.load(versions); err != nil {
		return "", err
	}
	for _, v := range versions {
		if v.Exists() && secret.InFile(name, c.objects.blobs[v.Object]) {
			return "it is untracked and looks like a secret; to send it, first run: git add " + quoted, nil
		}
	}
	return "", nil
}

// ModifiedAfter reports whether a file of the checkout was written after a time.
func (c *Checkout) ModifiedAfter(name string, t time.Time) bool {
	info, err := c.files.Lstat(name)
	return err == nil && info.ModTime().After(t)
}

// Ignored reports whether git ignores the file at an absolute path, which is in a checkout.
func Ignored(path string) (bool, error) {
	_, err := userGit(filepath.Dir(path)).run(nil, "check-ignore", "--quiet", "--", "./"+filepath.Base(path))
	if foundNone(err) {
		return false, nil
	}
	return err == nil, err
}

// foundNone reports whether git check-ignore ran, and no path was ignored.
func foundNone(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}
