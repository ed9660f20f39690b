package patch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A seen lists, by path, the versions of a file that a patch's sender has had
// before. It has built on those or dropped them, so they give way to its patch.
type seen map[string][]handoff.Version

func seenIn(patches []*handoff.Patch) seen {
	s := seen{}
	for _, p := range patches {
		for name, v := range stateAfter(p).overlay {
			s[name] = append(s[name], v)
		}
	}
	return s
}

func (s seen) has(name string, v handoff.Version) bool {
	return slices.Contains(s[cmp.Or(v.Path, name)], v)
}

// dropped returns the changes that p implies and does not list: its sender has
// seen these files as they are here, and now has them as they are in p's base.
func (c *Checkout) dropped(p *handoff.Patch, s seen) (changes []handoff.Change, err error) {
	if len(s) == 0 {
		return nil, nil
	}
	committed, err := c.committed(p.Base)
	if err != nil {
		return nil, err
	}
	listed := stateAfter(p).overlay
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if _, ok := listed[name]; ok || c.checkPath(name) != nil {
			continue
		}
		theirs := committed[name]
		ours, err := c.read(name, cmp.Or(s[name]...))
		if err != nil {
			return nil, err
		}
		if !s.has(name, ours) || ours == theirs {
			continue
		}
		if isPlain(theirs) {
			content, err := c.asCheckedOut(name, theirs)
			if err != nil {
				return nil, err
			}
			theirs.Object = c.objects.hold(content)
		}
		if ours != theirs {
			changes = append(changes, handoff.Change{Before: ours, After: theirs})
		}
	}
	return changes, nil
}

// Lacks returns the files that p changes, and that are still as they were before it.
func (c *Checkout) Lacks(p *handoff.Patch) (names []string) {
	for _, change := range p.Changes {
		name := cmp.Or(change.Before.Path, change.After.Path)
		if c.checkPath(name) != nil {
			continue
		}
		if ours, err := c.read(name, change.Before); err == nil && ours.Mode == change.Before.Mode && c.isCheckoutOf(ours, change.Before) {
			names = append(names, change.Path())
		}
	}
	return names
}
