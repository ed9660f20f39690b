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

// Take returns the checkout's changes against its HEAD, and notes on what a patch
// cannot carry.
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
	changes, notes, err := c.changesSince(since)
	if err != nil {
		return nil, nil, err
	}
	p, err := c.seal(base, changes)
	return p, notes, err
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

// suspects returns the paths that may not be as they are in commit, and notes on
// the repositories inside this one that have changed.
func (c *Checkout) suspects(commit string) (paths, notes []string, err error) {
	// Unlike status and diff, these two never write to the index.
	changed, err := c.git.fields("-c", fmt.Sprint("core.fileMode=", c.hasModes()), "diff-index", "-z", "--ignore-submodules=untracked", c.treeOf(commit), "--")
	if err != nil {
		return nil, nil, err
	}
	leftOut := func(name string) {
		notes = append(notes, handoff.ShowPath(name)+" is a repository of its own, so the patch leaves it out")
	}
	for entry := range slices.Chunk(changed, 2) {
		if paths = append(paths, entry[1]); strings.Contains(entry[0][:len(":160000 160000")], "160000") {
			leftOut(entry[1])
		}
	}
	listed, err := c.git.fields("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard")
	sparse := map[string]bool{} // these are absent, and not deleted
	for _, entry := range listed {
		const untracked, assumedUnchanged, skipped = "?", "h", "S"
		switch tag, name, _ := strings.Cut(entry, " "); {
		case strings.HasSuffix(name, "/"):
			leftOut(name)
		case tag == untracked || tag == assumedUnchanged:
			paths = append(paths, name)
		case strings.EqualFold(tag, skipped):
			sparse[name] = true
		}
	}
	return slices.DeleteFunc(paths, func(name string) bool { return sparse[name] }), notes, err
}

// changesSince compares the files on the disk with a state.
func (c *Checkout) changesSince(s state) (changes []handoff.Change, notes []string, err error) {
	files, err := c.committed(s.commit)
	if err != nil {
		return nil, nil, err
	}
	paths, notes, err := c.suspects(s.commit)
	if err != nil {
		return nil, nil, err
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
			return nil, nil, err
		}
		if after == before || !overlaid && after.Mode == before.Mode && c.isCheckoutOf(after, before) {
			if !inUse[after.Object] {
				c.objects.drop(after.Object)
			}
			continue
		}
		changes, inUse[after.Object] = append(changes, handoff.Change{Before: before, After: after}), true
	}
	return changes, notes, nil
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
