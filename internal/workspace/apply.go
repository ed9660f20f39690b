package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
)

// A Source has changes to apply. It is a thread's [Work], or a [Received] Handoff.
type Source interface {
	// CheckVerified returns an error unless the sender is verified.
	CheckVerified() error
	// Apply merges the changes into c.
	Apply(c *patch.Checkout) (Applied, error)
	// Deltas returns all of the changes, even those that c already has.
	Deltas(c *patch.Checkout) ([]patch.Delta, error)
}

// Applied is the result of applying a [Source].
type Applied struct {
	Outcomes []patch.Outcome
	// LeftOut names the changed files that the sender did not send.
	LeftOut []string
	Notes   []string
}

func (a Applied) count() (conflicts, refused int) {
	for _, o := range a.Outcomes {
		if o.Conflict != "" {
			conflicts++
		} else if o.Refusal != "" {
			refused++
		}
	}
	return conflicts, refused
}

// Err returns an error that tells the user what is left to do, or nil if all the work is applied.
func (a Applied) Err() error {
	conflicts, refused := a.count()
	var errs []error
	if conflicts > 0 {
		errs = append(errs, fmt.Errorf("the patch is applied, with conflicts in %d of its %d files; settle them as after a git merge, and git add each", conflicts, len(a.Outcomes)))
	}
	if refused > 0 {
		errs = append(errs, fmt.Errorf("the changes to %d of the patch's %d files were skipped; see them with --print, and make those that you want by hand", refused, len(a.Outcomes)))
	}
	return errors.Join(append(errs, ErrLeftOut(a.LeftOut))...)
}

// String describes the outcome for each file, one per line.
func (a Applied) String() string {
	var b strings.Builder
	for _, o := range a.Outcomes {
		switch {
		case o.Conflict != "":
			fmt.Fprintf(&b, "conflict %s: %s\n", handoff.ShowPath(o.Path()), o.Conflict)
		case o.Refusal != "":
			fmt.Fprintf(&b, "skipped %s: %s\n", handoff.ShowPath(o.Path()), o.Refusal)
		case o.Present:
			fmt.Fprintf(&b, "%v (already so)\n", o.Change)
		default:
			fmt.Fprintln(&b, o.Change)
		}
	}
	return b.String()
}

// Deltas implements [Source].
func (k *Work) Deltas(c *patch.Checkout) ([]patch.Delta, error) {
	all, err := k.NotLanded(c, nil)
	if err != nil {
		return nil, err
	}
	return all.Deltas, nil
}

// Apply merges into c the work that c does not have yet, including the work of the thread's prerequisites. If c has
// already applied all of the work, Apply redoes the changes to any files that have since been reverted.
func (k *Work) Apply(c *patch.Checkout) (a Applied, err error) {
	if k, err = k.WithEarlier(); err != nil {
		return a, err
	}
	k.pieces = slices.DeleteFunc(k.pieces, func(p piece) bool { return p.inherited && c.IsForeign(p.last) })
	rest, err := k.NotApplied(c)
	if err != nil {
		return a, err
	}
	if applied := sum(rest.applied); len(rest.pieces) == 0 && !applied.Empty() {
		undone, err := c.Lacks(applied)
		if err != nil {
			return a, err
		}
		if rest.Deltas = []patch.Delta{undone}; undone.Empty() {
			a.Notes = append(a.Notes, "this checkout has applied all of the thread's work already")
		}
	}
	if a.Outcomes, err = c.Apply(rest.Deltas, rest.delivered); err != nil {
		return a, err
	}
	if slices.ContainsFunc(rest.pieces, func(p piece) bool { return p.inherited }) {
		a.Notes = append(a.Notes, "this includes the work of the tasks that it waited for")
	}
	if a.LeftOut = k.LeftOut(); k.Latest().State != task.Done {
		a.Notes = append(a.Notes, fmt.Sprintf("the changes are applied, though the task is %s", describeState(k.Latest())))
	}
	var keys []task.Key
	for _, p := range k.pieces {
		keys, err = append(keys, p.task.Key), cmp.Or(err, k.w.noteApplied(p.task.Key, c.Root, p.reply().ID))
	}
	if err != nil {
		a.Notes = append(a.Notes, fmt.Sprintf("that the work is applied could not be recorded, so the next apply merges it again: %v", err))
	}
	if a.Err() == nil && slices.ContainsFunc(k.pieces, func(p piece) bool { return p.task.Unapplied }) {
		_ = k.w.Ledger.NoteApplied(keys, "") // If this fails, the replies are only kept for longer.
	}
	return a, nil
}

func describeState(t task.Task) string {
	if t.Closed() {
		return "closed as " + string(t.State)
	}
	return "still " + string(t.State)
}
