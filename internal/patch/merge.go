package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Merged is the result of a merge.
type Merged struct {
	// State has conflict markers in the files that could not be merged.
	State
	conflicts map[string]stages
}

// stages are the three versions of a conflicted file: the base, ours and theirs. Git numbers them 1 to 3.
type stages [3]handoff.Version

// Conflicts returns the paths that could not be merged, sorted.
func (m Merged) Conflicts() []string { return slices.Sorted(maps.Keys(m.conflicts)) }

// Merge merges deltas into ours, in order. Conflicts are reported in the result, and are not an error.
// Merge changes no working file.
func (c *Checkout) Merge(ours State, deltas []Delta) (Merged, error) {
	m, err := c.mergeInTurn(ours, deltas)
	// Retry with the changes combined. A later change may undo the part that conflicts, and a remaining conflict
	// should show the final version.
	if combined := combine(deltas); err == nil && len(m.conflicts) > 0 && len(combined) < len(deltas) {
		return c.mergeInTurn(ours, combined)
	}
	return m, err
}

// combine joins each change to the one before it, where that loses nothing.
func combine(deltas []Delta) (combined []Delta) {
	for _, d := range deltas {
		if last := len(combined) - 1; last >= 0 {
			if both, exact := combined[last].Then(d); exact && d.Settles == nil {
				combined[last] = both
				continue
			}
		}
		combined = append(combined, d)
	}
	return combined
}

func (c *Checkout) mergeInTurn(ours State, deltas []Delta) (Merged, error) {
	m, settled := Merged{ours, map[string]stages{}}, map[string]stages{}
	for _, d := range deltas {
		for _, name := range d.Settles {
			if conflict, ok := m.conflicts[name]; ok {
				settled[name] = conflict
				delete(m.conflicts, name)
			}
		}
		if err := c.mergeOne(&m, d); err != nil {
			return m, err
		}
	}
	if len(settled) == 0 {
		return m, nil
	}
	marked, err := c.Marked(m.State) // A resolved file may have another conflict that its resolver never saw.
	for _, name := range marked {
		if conflict, ok := settled[name]; ok {
			m.conflicts[name] = conflict
		}
	}
	return m, err
}

func (c *Checkout) mergeOne(m *Merged, d Delta) error {
	if d.Empty() {
		return nil
	}
	others := State{Base: d.Base}
	if !c.Has(d.Base) {
		others = m.State
	}
	_, err := c.commit(node{"base", "", others.With(d.Before)}, node{"ours", "base", m.State}, node{"theirs", "base", others.With(d.After)})
	if err != nil {
		return err
	}
	fields, err := c.scratch.fields("-c", "merge.directoryRenames=false", "-c", "core.fsync=none", "merge-tree", "--write-tree", "-z", "--no-messages", "ours", "theirs")
	switch status := exitStatus(err); {
	case status == 129 || (status == 128 && strings.Contains(err.Error(), "--write-tree")):
		return errors.New("merging a patch needs git 2.38 or later; upgrade git")
	case err != nil && (status != 1 || len(fields) < 2): // 1 means that there are conflicts.
		return err
	}
	m.State, c.trees[fields[0]] = State{Base: fields[0]}, fields[0]
	for _, entry := range fields[1:] {
		facts, name, _ := strings.Cut(entry, "\t")
		v, stage := handoff.Version{Path: name}, 0
		if _, err := fmt.Sscan(facts, &v.Mode, &v.Object, &stage); err != nil {
			return fmt.Errorf("git merge-tree printed %q: %w", entry, err)
		}
		all := m.conflicts[name]
		if stage == 3 || !all[stage-1].Exists() { // Keep the base and ours from an earlier conflict in this file.
			all[stage-1] = v
		}
		m.conflicts[name] = all
	}
	return nil
}

// Marked returns the files in which s, compared with HEAD, has conflict markers from one of our merges.
func (c *Checkout) Marked(s State) ([]string, error) { return c.MarkedSince(c.head, s) }

// MarkedSince is like [Checkout.Marked], but compares with commit instead of HEAD.
func (c *Checkout) MarkedSince(commit string, s State) (paths []string, err error) {
	before, err := c.treeOf(commit)
	if err != nil {
		return nil, err
	}
	tree, err := c.tree(s)
	if err != nil {
		return nil, err
	}
	changes, err := c.diffTrees(before, tree, "-G^(<<<<<<< ours|>>>>>>> theirs)")
	for _, change := range changes {
		paths = append(paths, change.Path())
	}
	return paths, err
}

// Incoming returns the change that applying the unpacked patch p would make to this checkout. If p is based on
// commits that HEAD lacks and p carries them, the change includes those commits. If p does not carry them, Incoming
// fails, unless the checkout already has their changes.
func (c *Checkout) Incoming(p *handoff.Patch) (Delta, error) {
	d := DeltaOf(p)
	if p.Whole || p.Base == "" || p.Base == c.head {
		return d, nil
	}
	if err := c.need(p.Base); err != nil {
		return d, err
	}
	common := c.CommonBase(p.Base)
	if common == p.Base {
		return d, nil
	}
	committed, err := c.Compare(State{Base: common}, State{Base: p.Base})
	if err != nil {
		return d, err
	}
	committed = committed.WithoutSubmodules()
	all, _ := committed.Then(d)
	if carried, err := c.carriesTheRest(p); carried || err != nil {
		return all, err
	}
	// The patch does not carry the missing commits, which may be somebody else's. They must not turn into
	// uncommitted changes here, so the patch is accepted only if the checkout already has their changes.
	lacking, err := c.Lacks(committed)
	if err != nil || lacking.Empty() {
		return d, err
	}
	return d, fmt.Errorf("the patch is made on commit %s, whose changes to %s are not in this checkout, and the patch does not carry them; "+
		"nothing was changed, so run: git merge %[1]s, and try again", p.Base, handoff.ShowPath(lacking.After.Paths()[0]))
}

// carriesTheRest reports whether p carries every commit of its Base that HEAD lacks.
func (c *Checkout) carriesTheRest(p *handoff.Patch) (bool, error) {
	if len(p.Commits) == 0 || c.head == "" {
		return false, nil
	}
	out, err := c.work.line(nil, "rev-list", fmt.Sprint("--max-count=", len(p.Commits)+1), p.Base, "^"+c.head)
	return !slices.ContainsFunc(strings.Fields(out), func(id string) bool {
		return !slices.ContainsFunc(p.Commits, func(commit handoff.Commit) bool { return commit.ID == id })
	}), err
}
