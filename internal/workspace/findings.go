package workspace

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
)

// findings are what a save has found in a clone.
type findings struct {
	// now is the state of the files. changed is true if that differs from the state at the start.
	now     patch.State
	changed bool
	// hasOwnChanges is like changed, but does not count a file that is only back at its committed version. A
	// "git checkout" or a "git stash" does that to the uncommitted files with which the task began.
	hasOwnChanges bool
	// leftBase and otherWork are the answers of [patch.Clone.LeftBase] and [patch.Clone.HasOtherWork].
	leftBase, otherWork bool
	// inner is true if a repository inside the clone has changed.
	inner bool
}

// examine looks at the clone c, which began in the state start and has these changes. It removes from changes what
// must not be sent as the worker's work.
func examine(s *Slot, c *patch.Checkout, start *handoff.Patch, changes *patch.Changes) (findings, error) {
	excluded, err := s.ExcludeSetup(c, changes)
	if err != nil {
		return findings{}, err
	}
	found := findings{now: changes.Now, inner: len(changes.Inner) > 0, otherWork: s.HasOtherWork()}
	found.changed = found.inner || !changes.Sent.Empty() || !changes.Withheld.Empty()

	committed := patch.DeltaOf(start).Before
	ownChanges := changes.Sent.Only(func(name string) bool {
		version, wasUncommitted := committed[name]
		return !wasUncommitted || version != changes.Sent.After[name]
	})
	found.hasOwnChanges = found.inner || !ownChanges.Empty() || !changes.Withheld.Empty()
	if found.otherWork && !found.hasOwnChanges { // Applying these changes would only delete the asker's uncommitted work.
		changes.Sent = ownChanges
	}

	found.inner = found.inner || excluded.NewInInner
	changes.Inner = append(changes.Inner, excluded.Exposed...) // The reply names both as left out.
	found.leftBase, err = s.LeftBase(c, start.Base, changes.Now)
	return found, err
}
