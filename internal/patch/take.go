package patch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A state is a commit, and the files that are not as they are there.
type state struct {
	commit  string
	overlay map[string]handoff.Version
}

// stateAfter returns the state that p's changes lead to from its base.
func stateAfter(p *handoff.Patch) state {
	s := state{commit: p.Base, overlay: map[string]handoff.Version{}}
	for _, c := range p.Changes {
		if c.Before.Exists() {
			s.overlay[c.Before.Path] = handoff.Version{}
		}
	}
	for _, c := range p.Changes {
		if c.After.Exists() {
			s.overlay[c.After.Path] = c.After
		}
	}
	return s
}

// Take returns the checkout's changes against its HEAD, and notes on what it has left out.
//
// For a reply, it returns only what has changed since the task's own state: asked
// is the task's patch, and start is what [Checkout.Start] returned for it here.
// Either may be nil.
func (c *Checkout) Take(asked, start *handoff.Patch) (*handoff.Patch, []string, error) {
	since := state{commit: c.head}
	var err error
	usable := func(p *handoff.Patch) bool { return p != nil && c.need(p.Base) == nil }
	switch {
	case usable(start):
		since, err = stateAfter(start), c.objects.unpack(start)
	case usable(asked):
		since, err = c.guessStart(asked)
	}
	base := since.commit
	if usable(asked) {
		base = asked.Base
	}
	if err != nil {
		return nil, nil, err
	}
	found, err := c.changesSince(since)
	if err != nil {
		return nil, nil, err
	}
	leftOut, err := c.withhold(found, since, asked)
	if err != nil {
		return nil, nil, err
	}
	p, err := c.seal(base, found.changes)
	if err != nil {
		return nil, nil, err
	}
	p.Whole, p.LeftOut = usable(start) || usable(asked), leftOut
	return p, found.notes, nil
}

// guessStart is for a checkout in which asked was never applied, though it may be
// the asker's own. It counts only the changes of asked that are plainly here, so
// that a reply never undoes one that its sender has not seen.
func (c *Checkout) guessStart(asked *handoff.Patch) (state, error) {
	common, _ := c.git.line(nil, "merge-base", c.treeOf(asked.Base), c.treeOf(c.head)) // there may be none
	s := stateAfter(asked)
	s.commit = cmp.Or(common, c.head)
	for name, theirs := range s.overlay {
		if err := c.checkPath(name); err != nil {
			return s, err
		}
		ours, err := c.read(name, theirs)
		if err != nil {
			return s, err
		}
		if ours != theirs {
			delete(s.overlay, name)
		}
	}
	return s, nil
}

// committed returns the files of a commit, without its submodules.
func (c *Checkout) committed(commit string) (map[string]handoff.Version, error) {
	entries, err := c.git.fields("ls-tree", "-r", "-z", c.treeOf(commit))
	files := map[string]handoff.Version{}
	for _, entry := range entries {
		facts, name, _ := strings.Cut(entry, "\t")
		if mode, object, ok := strings.Cut(facts, " blob "); ok {
			files[name] = handoff.Version{Path: name, Mode: handoff.FileMode(mode), Object: object}
		}
	}
	return files, err
}

// A survey is how the files on the disk differ from a state.
type survey struct {
	changes []handoff.Change
	// tags has the tag that "git ls-files -v" gives each file. An ignored file has none.
	tags  map[string]string
	notes []string
}

const untrackedTag = "?"

// isOverlooked reports whether a tag is that of a file marked assume-unchanged or skip-worktree.
func isOverlooked(tag string) bool { return tag == "h" || tag == "s" || tag == "S" }

// suspects returns the paths that may not be as they are in commit. It adds the
// files' tags to found, and notes on the repositories inside this one that have changed.
func (c *Checkout) suspects(commit string, found *survey) (paths []string, err error) {
	// Unlike status and diff, these two never write to the index.
	changed, err := c.git.fields("-c", fmt.Sprint("core.fileMode=", c.hasModes()), "diff-index", "-z", "--ignore-submodules=untracked", c.treeOf(commit), "--")
	if err != nil {
		return nil, err
	}
	leftOut := func(name string) {
		found.notes = append(found.notes, handoff.ShowPath(name)+" is a repository of its own, so the patch leaves it out")
	}
	for entry := range slices.Chunk(changed, 2) {
		if paths = append(paths, entry[1]); strings.Contains(entry[0][:len(":160000 160000")], "160000") {
			leftOut(entry[1])
		}
	}
	listed, err := c.git.fields("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard")
	for _, entry := range listed {
		tag, name, _ := strings.Cut(entry, " ")
		found.tags[name] = tag
		if strings.HasSuffix(name, "/") {
			leftOut(name)
		} else if tag == untrackedTag || isOverlooked(tag) {
			paths = append(paths, name)
		}
	}
	return slices.DeleteFunc(paths, func(name string) bool { // A file outside a sparse checkout is absent, and not deleted.
		if !strings.EqualFold(found.tags[name], "S") {
			return false
		}
		_, err := c.files.Lstat(name)
		return err != nil
	}), err
}

// changesSince compares the files on the disk with a state.
func (c *Checkout) changesSince(s state) (*survey, error) {
	files, err := c.committed(s.commit)
	if err != nil {
		return nil, err
	}
	found := &survey{tags: map[string]string{}}
	paths, err := c.suspects(s.commit, found)
	if err != nil {
		return nil, err
	}
	paths = slices.AppendSeq(paths, maps.Keys(s.overlay))
	slices.Sort(paths)
	inUse := map[string]bool{}
	for _, name := range slices.Compact(paths) {
		before, overlaid := s.overlay[name]
		if !overlaid {
			before = files[name]
		}
		after, err := c.read(name, before)
		if err != nil {
			return nil, err
		}
		if after == before || !overlaid && after.Mode == before.Mode && c.isCheckoutOf(after, before) {
			if !inUse[after.Object] {
				c.objects.drop(after.Object)
			}
			continue
		}
		found.changes, inUse[after.Object] = append(found.changes, handoff.Change{Before: before, After: after}), true
	}
	return found, nil
}

// seal returns changes as a patch for somebody who has the commit base.
func (c *Checkout) seal(base string, changes []handoff.Change) (*handoff.Patch, error) {
	p := &handoff.Patch{Base: base}
	if len(changes) == 0 {
		return p, nil
	}
	if err := c.objects.save(versionsOf(changes)); err != nil {
		return nil, err
	}
	files, err := c.committed(base)
	if err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, v := range files {
		known[v.Object] = true
	}
	pack, err := c.objects.pack(base, slices.DeleteFunc(versionsOf(changes), func(v handoff.Version) bool { return known[v.Object] }))
	if err != nil {
		return nil, err
	}
	p.SetPack(pack)
	p.Changes, err = c.withRenames(changes)
	return p, err
}

// withRenames joins each deleted file to the added one that git finds it has become.
func (c *Checkout) withRenames(changes []handoff.Change) ([]handoff.Change, error) {
	deleted := map[string]handoff.Version{}
	for _, change := range changes {
		if !change.After.Exists() {
			deleted[change.Path()] = change.Before
		}
	}
	if len(deleted) == 0 {
		return changes, nil
	}
	out, err := c.objects.diff(changes, "-z", "--name-status", "--diff-filter=R")
	from, moved := map[string]handoff.Version{}, map[string]bool{}
	for rest := strings.Split(string(out), "\x00"); len(rest) >= 3; rest = rest[3:] {
		from[rest[2]], moved[rest[1]] = deleted[rest[1]], true
	}
	changes = slices.DeleteFunc(changes, func(change handoff.Change) bool { return moved[change.Path()] })
	for i, change := range changes {
		changes[i].Before = cmp.Or(from[change.Path()], change.Before)
	}
	return changes, err
}

// Largest returns the path of the largest file of a patch that c has taken.
func (c *Checkout) Largest(p *handoff.Patch) string {
	size := func(change handoff.Change) int { return len(c.objects.blobs[change.After.Object]) }
	return slices.MaxFunc(p.Changes, func(a, b handoff.Change) int { return size(a) - size(b) }).Path()
}
