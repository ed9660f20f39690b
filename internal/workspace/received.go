package workspace

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Received is an incoming task or message whose patch describes the state of its sender's checkout.
type Received struct {
	w     Workspace
	e     *store.Entry
	patch *handoff.Patch
	// earlier is the work of earlier tasks that the Handoff carries.
	earlier []handoff.Piece
}

// Received returns e as a [Source]. It fails if e carries no patch and no earlier work, or if either is damaged.
func (w Workspace) Received(e *store.Entry) (*Received, error) {
	p, err := e.Patch()
	background, backgroundErr := e.Background()
	if err = cmp.Or(err, backgroundErr); p == nil && background.Work == nil && err == nil {
		err = fmt.Errorf("%q has no patch; its sender must add --git", e.ID)
	}
	return &Received{w, e, cmp.Or(p, new(handoff.Patch)), background.Work}, err
}

// CheckVerified implements [Source].
func (r *Received) CheckVerified() error { return checkVerified(r.e) }

// Deltas implements [Source].
func (r *Received) Deltas(c *patch.Checkout) ([]patch.Delta, error) {
	if err := c.Unpack(r.patch); err != nil {
		return nil, err
	}
	d, err := c.Incoming(r.patch)
	if err != nil {
		d = patch.DeltaOf(r.patch) // The patch can be shown even if it cannot be applied here.
	}
	earlier, err := unpackPieces(c, r.earlier)
	return append([]patch.Delta{d}, earlier...), err
}

// Apply implements [Source]. For a task, it also saves the resulting state, so that the reply can carry only the
// changes that were made afterwards.
func (r *Received) Apply(c *patch.Checkout) (a Applied, err error) {
	t, err := r.task()
	if err = cmp.Or(err, c.Unpack(r.patch)); err != nil {
		return a, err
	}
	d, exchanged, err := r.sinceLastExchange(c, t)
	if err != nil {
		return a, err
	}
	earlier, err := unpackPieces(c, r.earlier)
	if err != nil {
		return a, err
	}
	deltas := append([]patch.Delta{d}, earlier...)
	if a.Outcomes, err = c.Apply(deltas, append(exchanged, earlier...)); err != nil {
		return a, err
	}
	if a.LeftOut = r.patch.LeftOut; t.Closed() && t.State != task.Done {
		a.Notes = append(a.Notes, "the changes are applied, though the task is "+describeState(t))
	}
	if len(r.patch.Commits) > 0 {
		err = c.Receive(r.patch)
	}
	if t.Exists() {
		err = cmp.Or(err, r.w.noteApplied(t.Key, c.Root, r.e.ID))
	}
	if r.e.Kind == handoff.Task && r.w.AppliedIn(r.e) != c.Root { // Applying a task again must not hide the work done since.
		err = cmp.Or(err, r.saveStart(c, sum(deltas), a.Outcomes))
	}
	if err != nil {
		a.Notes = append(a.Notes, fmt.Sprintf("this state of the checkout could not be saved, so a reply may carry more than your changes: %v", err))
	}
	return a, nil
}

// task returns r's own task if r is a task, or else the task that r replies to, or else the zero Task.
func (r *Received) task() (t task.Task, err error) {
	for _, key := range []task.Key{ledger.KeyOf(&r.e.Record), {ID: r.e.ReplyTo, From: r.e.Origin()}} {
		if !t.Exists() && err == nil {
			t, err = r.w.Ledger.Get(key)
		}
	}
	return t, err
}

// sinceLastExchange returns what the sender has changed since the last state that both sides had. That state is the
// sender's last patch in the thread that c applied, plus the replies sent from c since then. exchanged has every
// patch of those two kinds in the thread.
func (r *Received) sinceLastExchange(c *patch.Checkout, t task.Task) (d patch.Delta, exchanged []patch.Delta, err error) {
	posts, _ := r.w.Ledger.Thread(t) // A patch that is missed here shows up as a conflict.
	var common *patch.State
	for _, post := range posts {
		if post.ID == r.e.ID && post.From == r.e.Origin() {
			break
		}
		if post.From == r.e.Origin() && r.w.wasApplied(post.Task, c.Root, post.ID) {
			if e, _ := r.w.Ledger.Stored(post.Message); e != nil {
				if p, _ := e.Patch(); usable(c, p) != nil {
					common, exchanged = new(patch.DeltaOf(p).Result()), append(exchanged, patch.DeltaOf(p))
				}
			}
		} else if post.To == r.e.Origin() && post.Status != "" && post.Status != task.Working {
			if p := usable(c, r.w.loadFor(c.Root, post.Task, replyFile)); p != nil {
				common = new(cmp.Or(common, &patch.State{Base: p.Base}).With(patch.DeltaOf(p).After))
				exchanged = append(exchanged, patch.DeltaOf(p))
			}
		}
	}
	if common == nil || !c.Has(r.patch.Base) || r.e.Parts().Patch == "" {
		d, err = c.Incoming(r.patch)
	} else {
		d, err = c.Compare(*common, patch.DeltaOf(r.patch).Result())
	}
	return d.WithoutSubmodules(), exchanged, err
}

// saveStart saves the state of c, just after d was applied, as the task's starting state.
func (r *Received) saveStart(c *patch.Checkout, d patch.Delta, outcomes []patch.Outcome) error {
	key, theirs := ledger.KeyOf(&r.e.Record), patch.Files{}
	for _, o := range outcomes {
		if o.Conflict != "" { // The sender has never seen our conflict markers.
			theirs[o.Path()] = d.After[o.Path()]
		}
	}
	now, err := c.Snapshot(nil)
	if err != nil {
		return err
	}
	start, err := c.Compare(patch.State{Base: c.Head()}, now.With(theirs))
	if err != nil {
		return err
	}
	// Files that an earlier reply left out are still work that the asker lacks, so they are not
	// part of the starting state.
	owed := cmp.Or(r.w.loadFor(c.Root, r.w.earlierTask(key, replyFile), replyFile), new(handoff.Patch)).LeftOut
	isOwed := func(name string) bool { return slices.Contains(owed, name) }
	p, err := c.Seal(start.WithoutSubmodules().Only(func(name string) bool { return !isOwed(name) }), nil)
	if err != nil {
		return err
	}
	p.LeftOut = slices.DeleteFunc(now.Inner, isOwed)
	return r.w.save(key, startFile, savedPatch{c.Root, p})
}
