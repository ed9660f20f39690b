package workspace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file finds the work that a task builds on: the work of the earlier tasks in its thread, and of their
// prerequisites. carry.go chooses which of that work is sent with a task.

// lineage returns tasks and every task that they build on, in dependency order, together with their pieces. own is
// the thread for which the lineage is wanted, and may be nil. The pieces of other threads are marked as inherited.
func (w Workspace) lineage(tasks []task.Task, own *Work) (_ *Work, err error) {
	all, seen, threads, root := &Work{w: w}, map[int64]bool{}, map[int64]*Work{}, int64(0)
	if own != nil {
		for _, t := range own.Tasks {
			threads[t.Number], root = own, t.Root
		}
	}
	var visit func(t task.Task) error
	visit = func(t task.Task) (err error) {
		if seen[t.Number] {
			return nil
		}
		seen[t.Number] = true
		thread := threads[t.Number]
		if thread == nil {
			if thread, err = w.WorkOf(t); err != nil {
				return err
			}
			for _, other := range thread.Tasks {
				threads[other.Number] = cmp.Or(threads[other.Number], thread)
			}
		}
		var before []task.Task
		if !t.Blocked { // A task that is still blocked has used none of its prerequisites' work.
			before, err = w.Ledger.PrerequisitesWithWork(t)
		}
		if i := slices.IndexFunc(thread.Tasks, func(other task.Task) bool { return other.Number == t.Number }); i > 0 {
			before = slices.Insert(before, 0, thread.Tasks[i-1])
		}
		for _, other := range before {
			if err == nil {
				err = visit(other)
			}
		}
		all.Tasks = append(all.Tasks, t)
		if i := slices.IndexFunc(thread.pieces, func(p piece) bool { return p.task.Number == t.Number }); i >= 0 {
			p := thread.pieces[i]
			p.inherited = t.Root != root
			all.pieces = append(all.pieces, p)
		}
		return err
	}
	for _, t := range tasks {
		if err := visit(t); err != nil {
			return nil, err
		}
	}
	all.withEarlier = slices.ContainsFunc(all.pieces, func(p piece) bool { return p.inherited })
	return all, nil
}

// WithEarlier returns k together with the work that its thread builds on.
func (k *Work) WithEarlier() (*Work, error) {
	all, err := k.w.lineage([]task.Task{k.Latest()}, k)
	if err != nil {
		return nil, err
	}
	if all.Tasks = k.Tasks; all.withEarlier && k.CheckVerified() == nil {
		err = all.CheckVerified()
	}
	return all, err
}

// Join combines the work of several threads into one Work. The last thread may build on the others.
func Join(threads []*Work) (*Work, error) {
	if len(threads) == 1 {
		return threads[0], nil
	}
	var tasks, latest []task.Task
	roots := map[int64]bool{}
	for _, k := range threads {
		tasks, latest, roots[k.Latest().Root] = append(tasks, k.Tasks...), append(latest, k.Latest()), true
	}
	all, err := threads[0].w.lineage(latest, nil)
	if err != nil {
		return nil, err
	}
	all.Tasks, all.pieces = tasks, slices.DeleteFunc(all.pieces, func(p piece) bool { return !roots[p.task.Root] })
	for i := range all.pieces {
		all.pieces[i].inherited = false
	}
	return all, nil
}

// Settles reports whether k's tasks have resolved conflicts in all of the files.
func (k *Work) Settles(files []string) bool {
	return !slices.ContainsFunc(files, func(name string) bool {
		return !slices.ContainsFunc(k.pieces, func(p piece) bool { return slices.Contains(p.last.Settled, name) })
	})
}

// NeedsLanding reports whether k has a done task with work for c's project that has not landed. landed is
// the result of [Work.Landed].
func (k *Work) NeedsLanding(c *patch.Checkout, landed map[string]string) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool {
		return p.task.State == task.Done && landed[p.task.ID] == "" && !c.IsForeign(p.last)
	})
}

// unpackPieces unpacks the pieces that belong to c's project and have not landed in c, and returns their changes.
func unpackPieces(c *patch.Checkout, pieces []handoff.Piece) (deltas []patch.Delta, _ error) {
	if len(pieces) == 0 {
		return nil, nil
	}
	landed, err := c.Trailers(TaskTrailer, "")
	if err != nil {
		return nil, err
	}
	for _, piece := range pieces {
		p, err := handoff.ParsePatch(piece.Patch)
		if err == nil && landed[piece.Task] == "" && !c.IsForeign(p) {
			var d patch.Delta
			d, err = unpackPiece(c, p, piece.Start)
			deltas = append(deltas, d)
		}
		if err != nil {
			return nil, fmt.Errorf("the work of %s: %w", handoff.ShowPath(piece.Task), err)
		}
	}
	return deltas, nil
}

// unpackPiece unpacks p and returns its change. onlySent is true if p is not a worker's work, but the patch that a
// task was asked with. In that case the files that conflict with c's HEAD are dropped, so that later commits win.
func unpackPiece(c *patch.Checkout, p *handoff.Patch, onlySent bool) (patch.Delta, error) {
	if err := c.Unpack(p); err != nil {
		return patch.Delta{}, err
	}
	d, lacksCommits := c.Incoming(p)
	if lacksCommits != nil { // p's own changes are merged without the missing commits.
		d = patch.DeltaOf(p)
	}
	if !onlySent {
		return d, nil
	}
	merged, err := c.Merge(patch.State{Base: c.Head()}, []patch.Delta{d})
	conflicts := merged.Conflicts()
	return d.Only(func(name string) bool { return !slices.Contains(conflicts, name) }), err
}

// filesIn returns the files that came with the task r, in its own patch or in the earlier work that it carries.
func filesIn(r *store.Record, own *handoff.Patch) patch.Files {
	files := patch.DeltaOf(own).After
	background, _ := r.Background() // A damaged background adds no files.
	for _, piece := range background.Work {
		if p, err := handoff.ParsePatch(piece.Patch); err == nil {
			maps.Copy(files, patch.DeltaOf(p).After)
		}
	}
	return files
}
