package workspace

import (
	"errors"
	"fmt"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// ErrUnverified is wrapped by the error for a patch whose sender is not verified.
var ErrUnverified = errors.New("anybody may have sent it")

// Applied is what came of [Workspace.Apply].
type Applied struct {
	// ID is that of the Handoff whose patch it was.
	ID       string
	Root     string
	Outcomes []patch.Outcome
	// LeftOut names the files of the work that its sender did not send.
	LeftOut []string
	Notes   []string
}

// Err says what is left for the user to do, or returns nil if all the work is applied.
func (a Applied) Err() error {
	var conflicts, refused int
	for _, o := range a.Outcomes {
		if o.Conflict != "" {
			conflicts++
		} else if o.Refusal != "" {
			refused++
		}
	}
	var errs []error
	if conflicts > 0 {
		errs = append(errs, fmt.Errorf("the patch is applied, with conflicts in %d of its %d files; edit those to settle them", conflicts, len(a.Outcomes)))
	}
	if refused > 0 {
		errs = append(errs, fmt.Errorf("the changes to %d of the patch's %d files were skipped; see them with --print, and make those that you want by hand", refused, len(a.Outcomes)))
	}
	for _, name := range a.LeftOut {
		errs = append(errs, fmt.Errorf("its sender also changed %s, which was not sent, since it may be a secret; if you need it, have the sender git add it", handoff.ShowPath(name)))
	}
	return errors.Join(errs...)
}

// String gives a line for each file.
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

// Apply merges the patch of e into the checkout that holds dir.
func (w Workspace) Apply(e *store.Entry, dir string, anySender bool) (Applied, error) {
	p, err := patchOf(e)
	if err != nil {
		return Applied{}, err
	}
	if _, verified := e.Sender.Proven(); !verified && !anySender {
		return Applied{}, fmt.Errorf("the sender of %q is %v, so %w", e.ID, e.Sender, ErrUnverified)
	}
	c, err := patch.Open(dir)
	if err != nil {
		return Applied{}, err
	}
	defer c.Close()
	a := Applied{ID: e.ID, Root: c.Root, LeftOut: p.LeftOut}
	if err := c.CheckBase(p); err != nil {
		return a, err
	}
	t, err := w.taskOf(e)
	if err != nil {
		return a, err
	}
	apply := c.Apply
	if e.Kind != handoff.Task && t.From != e.Origin() {
		apply = c.ApplyReply
	}
	if a.Outcomes, err = apply(p, w.exchangedBefore(e, t, c.Root)...); err != nil {
		return a, err
	}
	if t.Closed() && t.State != task.Done {
		a.Notes = append(a.Notes, fmt.Sprintf("the changes are applied, though the task is closed as %s", t.State))
	}
	switch {
	case t.Unapplied && t.To == e.Origin() && a.Err() == nil:
		_ = w.Ledger.NoteApplied(t.Key) // If this fails, the reply is only kept for longer.
	case e.Kind == handoff.Task && w.AppliedIn(e) != c.Root: // Applying a task again must not hide the work done since.
		if err := w.saveStart(e, c, a.Outcomes); err != nil {
			a.Notes = append(a.Notes, fmt.Sprintf("this state of the checkout could not be saved, so a reply may carry more than your changes: %v", err))
		}
	}
	return a, nil
}

// Diff is like [Workspace.Apply], but returns the patch as text, and changes nothing.
func Diff(e *store.Entry, dir string) ([]byte, error) {
	p, err := patchOf(e)
	if err != nil {
		return nil, err
	}
	c, err := patch.Open(dir)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.Diff(p)
}

func patchOf(e *store.Entry) (*handoff.Patch, error) {
	p, err := e.Patch()
	if p == nil && err == nil {
		err = fmt.Errorf("%q has no patch; its sender must add --git", e.ID)
	}
	return p, err
}

// taskOf returns the task that e is, or that it is about, or the zero Task.
func (w Workspace) taskOf(e *store.Entry) (t task.Task, err error) {
	for _, key := range []task.Key{ledger.KeyOf(&e.Record), {ID: e.ReplyTo, From: e.Origin()}, {ID: e.ReplyTo, From: handoff.Address{Name: w.Name}}} {
		if !t.Exists() && err == nil {
			t, err = w.Ledger.Get(key)
		}
	}
	return t, err
}

// exchangedBefore returns the patches that e's sender has sent earlier in t's thread,
// and those that it got in reply from the checkout at root.
func (w Workspace) exchangedBefore(e *store.Entry, t task.Task, root string) (patches []*handoff.Patch) {
	posts, _ := w.Ledger.Thread(t) // A patch that is missed here shows up as a conflict.
	for _, post := range posts {
		if post.ID == e.ID {
			return patches
		}
		if post.From != e.Origin() {
			continue
		}
		if earlier, _ := w.Ledger.Stored(post.Message); earlier != nil && earlier.To == w.Name {
			if p, _ := earlier.Patch(); p != nil {
				patches = append(patches, p)
			}
		}
		if reply := w.load(task.Key{ID: post.ID, From: post.From}, replyFile); reply.root == root {
			patches = append(patches, reply.Patch)
		}
	}
	return nil
}
