package patch

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A guard keeps a patch from the files of the user's that git could not bring back.
// A nil guard allows everything.
type guard struct {
	// delivered has the versions that earlier patches of the thread carried.
	delivered seen
	// ignored has the paths of the patch that are ignored here, and untracked.
	ignored map[string]bool
	// ours and theirs are the files of our HEAD, and of the patch's base.
	ours, theirs map[string]handoff.Version
}

// inspect gathers what g needs to judge changes that were made on the commit base.
func (g *guard) inspect(c *Checkout, base string, changes []handoff.Change) (err error) {
	if g == nil {
		return nil
	}
	if g.ignored, err = c.ignoredAmong(versionsOf(changes)); err != nil {
		return err
	}
	if g.ours, err = c.committed(c.head); err != nil {
		return err
	}
	g.theirs, err = c.committed(base)
	return err
}

func (c *Checkout) ignoredAmong(versions []handoff.Version) (map[string]bool, error) {
	var paths []byte
	for _, v := range versions {
		// git refuses a path through a symbolic link, and no file of the user's can be there.
		if info, err := c.files.Lstat(c.obstacle(v.Path)); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			paths = fmt.Appendf(paths, "./%s\x00", v.Path)
		}
	}
	// With the index, git would read each path as a pattern.
	out, err := c.git.run(paths, "check-ignore", "--no-index", "--stdin", "-z")
	if foundNone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(out), "\x00"), "\x00") {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	tracked, err := c.git.fields("ls-files", "-z")
	for _, name := range tracked {
		delete(ignored, name)
	}
	return ignored, err
}

// refusal returns why a change must not be made, given the files that it would write, or "".
func (g *guard) refusal(change handoff.Change, writes plan) string {
	old := change.Before
	switch {
	case g == nil || len(writes) == 0:
	case g.ignored[old.Path] || g.ignored[change.After.Path]:
		return "git ignores it here, so it is not touched"
	case !change.After.Exists() && !g.ours[old.Path].Exists() && g.theirs[old.Path] != old && !g.delivered.has(old.Path, old):
		return "the patch deletes it, but it is in no commit, so it is kept"
	}
	return ""
}

// CheckBase returns an error if p rests on commits whose changes this checkout lacks.
// A patch does not carry those, so applying it would leave out part of its sender's work.
func (c *Checkout) CheckBase(p *handoff.Patch) error {
	if p.Whole || p.Base == "" || p.Base == c.head {
		return nil
	}
	if err := c.need(p.Base); err != nil {
		return err
	}
	common, _ := c.git.line(nil, "merge-base", p.Base, c.treeOf(c.head)) // there may be none
	names, err := c.git.fields("diff-tree", "-r", "-z", "--name-only", c.treeOf(cmp.Or(common, c.head)), p.Base)
	if err != nil || len(names) == 0 {
		return err
	}
	theirs, err := c.committed(p.Base)
	if err != nil {
		return err
	}
	patched := stateAfter(p).overlay
	for _, name := range names {
		ours, err := c.read(name, theirs[name])
		if err != nil {
			return err
		}
		if final, listed := patched[name]; c.isCheckoutOf(ours, theirs[name]) || (listed && ours == final) {
			continue
		}
		return fmt.Errorf("the patch is made on commit %s, whose changes to %s are not in this checkout, and a patch carries no commits; "+
			"nothing was changed, so run: git merge %[1]s, and apply it again", p.Base, handoff.ShowPath(name))
	}
	return nil
}
