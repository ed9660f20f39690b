package patch

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Files maps paths to versions. The zero Version means that there is no such file.
type Files map[string]handoff.Version

// Paths returns the paths, sorted.
func (f Files) Paths() []string { return slices.Sorted(maps.Keys(f)) }

// A State is the files of a commit or a tree, with some of them replaced.
type State struct {
	// Base is a commit or a tree, or "" for the empty tree.
	Base  string
	Files Files
}

// With returns s with more files replaced.
func (s State) With(files Files) State {
	all := Files{}
	maps.Copy(all, s.Files)
	maps.Copy(all, files)
	return State{s.Base, all}
}

// A Delta is a change to some files. Before and After have the same paths. Base is a commit that has the other
// files, at least approximately, so that a merge can follow renames.
type Delta struct {
	Base          string
	Before, After Files
	// Settles names the files in which earlier deltas conflicted, and whose conflicts this delta resolves.
	Settles []string
}

func newDelta(base string) Delta { return Delta{Base: base, Before: Files{}, After: Files{}} }

// DeltaOf returns the changes that p lists. A nil p has none.
func DeltaOf(p *handoff.Patch) Delta {
	if p == nil {
		return newDelta("")
	}
	d := newDelta(p.Base)
	d.Settles = p.Settled
	for _, c := range p.Changes { // Both sides list every path, with the zero Version where there is no file.
		for _, path := range []string{c.Path(), cmp.Or(c.Before.Path, c.Path())} {
			d.Before[path], d.After[path] = handoff.Version{}, handoff.Version{}
		}
	}
	for _, c := range p.Changes {
		if c.Before.Exists() {
			d.Before[c.Before.Path] = c.Before
		}
		if c.After.Exists() {
			d.After[c.After.Path] = c.After
		}
	}
	return d
}

// Empty reports whether d changes nothing.
func (d Delta) Empty() bool { return len(d.After) == 0 }

// Result returns the state that d leads to.
func (d Delta) Result() State { return State{d.Base, d.After} }

// Inverse returns the change that undoes d.
func (d Delta) Inverse() Delta { return Delta{Base: d.Base, Before: d.After, After: d.Before} }

// Only returns the part of d for whose paths keep returns true.
func (d Delta) Only(keep func(path string) bool) Delta {
	part := newDelta(d.Base)
	part.Settles = d.Settles
	for name := range d.After {
		if keep(name) {
			part.Before[name], part.After[name] = d.Before[name], d.After[name]
		}
	}
	return part
}

// WithoutSubmodules returns the part of d that a patch can carry.
func (d Delta) WithoutSubmodules() Delta {
	return d.Only(func(name string) bool { return d.Before[name].Mode != gitlink && d.After[name].Mode != gitlink })
}

// Then combines d and next, in that order, into one change. exact is false if next starts from a version of some
// file that differs from the version that d produced. The result then includes other changes too.
func (d Delta) Then(next Delta) (both Delta, exact bool) {
	both, exact = d.Only(func(string) bool { return true }), true
	for name, after := range next.After {
		if last, changed := d.After[name]; !changed {
			both.Before[name] = next.Before[name]
		} else if last != next.Before[name] {
			exact = false
		}
		both.After[name] = after
	}
	for name, v := range both.After { // One delta may have made a file where the other made a folder.
		for dir := path.Dir(name); v.Exists() && dir != "." && dir != "/"; dir = path.Dir(dir) {
			exact = exact && !both.After[dir].Exists()
		}
	}
	return both.Only(func(name string) bool { return both.Before[name] != both.After[name] }), exact
}

func (d Delta) versions() (all []handoff.Version) {
	for _, name := range d.After.Paths() {
		for _, v := range []handoff.Version{d.Before[name], d.After[name]} {
			if v.Exists() {
				all = append(all, v)
			}
		}
	}
	return all
}
