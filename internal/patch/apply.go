package patch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// An Outcome is the result of applying the change to one file.
type Outcome struct {
	handoff.Change
	// Present is true if the checkout already had the change.
	Present bool
	// Conflict describes a conflict that the user must resolve, or is "".
	Conflict string
	// Refusal says why the change was not made, if it was not.
	Refusal string
}

// A plan is what a merge will do to the checkout.
type plan struct {
	ours   *Snapshot
	merged Merged
	// writes is the change from the files on disk to the merged files.
	writes Delta
	// refused maps each file whose change will be skipped to the reason.
	refused map[string]string
}

// Apply merges deltas into the files of the checkout, and returns an Outcome for each changed file. It stages
// nothing, except that it records conflicts in the index as git does.
//
// Apply writes nothing until it has checked every change, but an error while writing can leave the changes partly
// applied. It never touches an ignored file. It deletes a file that is in no commit only if one of delivered, which
// are the changes applied earlier, brought exactly that content,
// or if the file is only being renamed.
func (c *Checkout) Apply(deltas, delivered []Delta) ([]Outcome, error) {
	p, err := c.plan(deltas)
	if err == nil {
		err = c.guard(p, deltas, delivered)
	}
	var outcomes []Outcome
	if err == nil {
		outcomes, err = c.outcomes(p, deltas)
	}
	if err == nil {
		err = c.convert(p)
	}
	if err == nil {
		err = c.recordConflicts(p.merged.conflicts)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	for _, name := range p.writes.After.Paths() {
		if !p.writes.After[name].Exists() {
			err = errors.Join(err, c.remove(name))
		}
	}
	for _, name := range p.writes.After.Paths() {
		if v := p.writes.After[name]; v.Exists() {
			err = errors.Join(err, c.write(v))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("only part of the patch was applied; fix this, and apply it again: %w", err)
	}
	return outcomes, nil
}

// plan computes the merge, reading from disk only the files that deltas name. If the merge follows a rename to
// another file, plan reads that file too, and repeats the merge.
func (c *Checkout) plan(deltas []Delta) (p *plan, err error) {
	named := Files{}
	for _, d := range deltas {
		maps.Copy(named, d.After)
	}
	for p = (&plan{refused: map[string]string{}}); ; {
		if p.ours, err = c.snapshot(named, false); err != nil {
			return nil, err
		}
		if p.merged, err = c.Merge(p.ours.State, deltas); err != nil {
			return nil, err
		}
		if p.writes, err = c.Compare(p.ours.State, p.merged.State); err != nil {
			return nil, err
		}
		count := len(named)
		if maps.Copy(named, p.writes.After); len(named) == count {
			break
		}
	}
	for _, name := range named.Paths() {
		if isUnmerged(p.ours.tags[name]) {
			return nil, fmt.Errorf("%s has a conflict already; settle it, run git add on it, and try again", handoff.ShowPath(name))
		}
	}
	return p, nil
}

func (c *Checkout) outcomes(p *plan, deltas []Delta) (outcomes []Outcome, err error) {
	all := newDelta("")
	for _, d := range deltas {
		all, _ = all.Then(d)
	}
	for name := range p.writes.After {
		if _, listed := all.After[name]; !listed && p.writes.After[name].Exists() == p.writes.Before[name].Exists() {
			all.Before[name], all.After[name] = p.writes.Before[name], p.writes.After[name]
		}
	}
	changes, err := c.list(all)
	unreported := maps.Clone(p.merged.conflicts)
	for _, change := range changes {
		o := Outcome{Change: change, Present: true}
		for _, name := range []string{change.Before.Path, change.After.Path} {
			_, written := p.writes.After[name]
			if s, conflicts := unreported[name]; conflicts {
				o.Conflict = s.explain()
				delete(unreported, name)
			}
			o.Refusal = cmp.Or(o.Refusal, p.refused[name])
			o.Present = o.Present && !written && o.Conflict == "" && o.Refusal == ""
		}
		outcomes = append(outcomes, o)
	}
	for _, name := range slices.Sorted(maps.Keys(unreported)) {
		s := unreported[name]
		outcomes = append(outcomes, Outcome{Change: handoff.Change{After: cmp.Or(s[:]...)}, Conflict: s.explain()})
	}
	return outcomes, err
}

func (s stages) explain() string {
	switch base, ours, theirs := s[0].Exists(), s[1].Exists(), s[2].Exists(); {
	case ours && theirs:
		return "both sides changed it"
	case base && ours:
		return "the patch deletes it, and you have changed it"
	case base && theirs:
		return "the patch changes it, and you have deleted it"
	}
	return "the two sides put different things at its path"
}

// recordConflicts puts each conflict's versions into the repository and its index.
func (c *Checkout) recordConflicts(conflicts map[string]stages) error {
	if len(conflicts) == 0 {
		return nil
	}
	var objects []string
	var entries []byte
	for name, s := range conflicts {
		entries = fmt.Appendf(entries, "0 %s\t%s\x00", emptyTrees[c.format], name) // This removes the present entry.
		for i, v := range s {
			if v.Exists() {
				objects, entries = append(objects, v.Object), fmt.Appendf(entries, "%s %s %d\t%s\x00", v.Mode, v.Object, i+1, name)
			}
		}
	}
	pack, err := c.work.run(lines(objects...), "pack-objects", "--quiet", "--stdout")
	if err == nil {
		err = c.git.do(pack, "unpack-objects", "-q")
	}
	if err == nil {
		err = c.git.do(entries, "update-index", "-z", "--index-info")
	}
	return err
}

// Receive stores a patch's objects in the repository itself, so that its commits can be
// read and merged there. It changes no branch and no file.
func (r *Repository) Receive(p *handoff.Patch) error { return r.git.unpack(p, "unpack-objects", "-q") }
