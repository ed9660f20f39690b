package workspace

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file is the work that a task builds on: that of the tasks before it in its thread,
// and of the tasks that they waited for. The asker's side gathers it, and the receiver's merges it.

// piecesUpTo returns the pieces of some tasks and of all that they build on, each after
// those that it builds on. A piece is inherited unless its thread has the given Root.
func (w Workspace) piecesUpTo(tasks []task.Task, root int64) (pieces []piece, err error) {
	seen, threads := map[int64]bool{}, map[int64]*Work{}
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
				threads[other.Number] = thread
			}
		}
		var before []task.Task
		if !t.Blocked { // Otherwise it has used none of their work.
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
		if i := slices.IndexFunc(thread.pieces, func(p piece) bool { return p.task.Number == t.Number }); i >= 0 {
			pieces = append(pieces, thread.pieces[i])
			pieces[len(pieces)-1].inherited = t.Root != root
		}
		return err
	}
	for _, t := range tasks {
		if err := visit(t); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// WithEarlier returns k together with the work that its thread builds on.
func (k *Work) WithEarlier() (_ *Work, err error) {
	all := &Work{Tasks: k.Tasks, w: k.w}
	all.pieces, err = k.w.piecesUpTo([]task.Task{k.Latest()}, k.Latest().Root)
	all.withEarlier = slices.ContainsFunc(all.pieces, func(p piece) bool { return p.inherited })
	if err == nil && all.withEarlier && k.CheckVerified() == nil {
		err = all.CheckVerified()
	}
	return all, err
}

// Join returns the work of several threads as one. The last thread may build on the others.
func Join(threads []*Work) (_ *Work, err error) {
	last := threads[len(threads)-1]
	if len(threads) == 1 {
		return last, nil
	}
	all, roots := &Work{w: last.w, withEarlier: true}, map[int64]bool{}
	var latest []task.Task
	for _, k := range threads {
		all.Tasks, latest, roots[k.Latest().Root] = append(all.Tasks, k.Tasks...), append(latest, k.Latest()), true
	}
	all.pieces, err = last.w.piecesUpTo(latest, 0)
	all.pieces = slices.DeleteFunc(all.pieces, func(p piece) bool { return !roots[p.task.Root] })
	return all, err
}

// Settles reports whether k's tasks have resolved conflicts in all of the files.
func (k *Work) Settles(files []string) bool {
	return !slices.ContainsFunc(files, func(name string) bool {
		return !slices.ContainsFunc(k.pieces, func(p piece) bool { return slices.Contains(p.last.Settled, name) })
	})
}

// NeedsLanding reports whether k has finished work for c's project that is not in landed.
func (k *Work) NeedsLanding(c *patch.Checkout, landed map[string]string) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool {
		return p.task.State == task.Done && landed[p.task.ID] == "" && !c.IsForeign(p.last)
	})
}

// Carry fills in the work that the task t takes to its receiver, and returns the block of
// the patch that it starts from. own is its own patch, or "". thread has the tasks before
// it whose work goes too, and may be nil.
func (w Workspace) Carry(b *handoff.Background, t task.Task, own string, thread *Work) (block string, err error) {
	// The work is merged into the last patch that the asker has sent in the thread.
	base, block := t, own
	if b.HasThread = thread != nil; b.HasThread && own == "" {
		if base, block, b.Continues, err = thread.lastPatchBefore(t); err != nil {
			return "", err
		}
	}
	tasks, err := w.Ledger.PrerequisitesWithWork(t)
	if err != nil {
		return "", err
	}
	if b.HasThread {
		tasks = append(thread.Before(t), tasks...)
	}
	work := &Work{w: w}
	if work.pieces, err = w.piecesUpTo(tasks, t.Root); err == nil {
		err = work.CheckVerified()
	}
	if !t.To.Here() {
		work.dropOtherProjects(tasks)
	}
	if block == "" && err == nil {
		base, b.Work, err = work.lastPatchFor(t)
	}
	included := w.loadList(base.Key, includedFile)
	b.Work = append(b.Work, flatten(slices.DeleteFunc(work.pieces, func(p piece) bool { return slices.Contains(included, p.id()) }))...)
	return block, err
}

// dropOtherProjects keeps only the pieces of the projects in which some tasks have worked, if
// they have. The others were of no use to those tasks, and must not leave the machine with them.
func (k *Work) dropOtherProjects(tasks []task.Task) {
	projects := map[string]bool{}
	for _, p := range k.pieces {
		if slices.ContainsFunc(tasks, func(t task.Task) bool { return t.Root == p.task.Root }) {
			projects[p.last.Root] = true
		}
	}
	if len(projects) > 0 && !projects[""] {
		k.pieces = slices.DeleteFunc(k.pieces, func(p piece) bool { return p.last.Root != "" && !projects[p.last.Root] })
	}
}

// lastPatchFor returns the last patch that the asker has sent with one of k's tasks, on which
// that task's changes were made. It goes to no machine that the asker has not sent it to.
func (k *Work) lastPatchFor(t task.Task) (with task.Task, start []handoff.Piece, _ error) {
	for _, p := range k.pieces {
		if p.task.Landed != "" || p.task.Number < with.Number || (t.To.Route != handoff.Local && t.To.Route != p.task.To.Route) {
			continue
		}
		block, err := k.w.patchOf(p.task)
		if err != nil {
			return t, nil, err
		} else if block != "" {
			with, start = p.task, []handoff.Piece{{Task: p.task.ID, Patch: block}}
		}
	}
	return with, start, nil
}

// patchOf returns the block of the patch with which t was asked, or "".
func (w Workspace) patchOf(t task.Task) (string, error) {
	mail, err := w.Ledger.AsAsked(t)
	if mail == nil {
		return "", err
	}
	return handoff.Split(mail.ID, mail.Document).Patch, nil
}

// Before returns the tasks of k that come before t. For the zero Task it returns all.
func (k *Work) Before(t task.Task) []task.Task {
	return slices.DeleteFunc(slices.Clone(k.Tasks), func(other task.Task) bool { return t.Exists() && other.Sequence >= t.Sequence })
}

// lastPatchBefore returns the last task before t that has a patch, and that patch. continues
// has the tasks since then whose saved work leads to t.
func (k *Work) lastPatchBefore(t task.Task) (base task.Task, block string, continues []string, err error) {
	handedOver := false
	for _, other := range slices.Backward(k.Before(t)) {
		if handedOver = handedOver || k.handedOver(other, math.MaxInt64); !handedOver {
			continues = append(continues, other.ID)
		}
		if block, err := k.w.patchOf(other); block != "" || err != nil {
			return other, block, continues, err
		}
	}
	return t, "", continues, nil
}

// flatten returns the patches to merge for some pieces.
func flatten(pieces []piece) (all []handoff.Piece) {
	var kept []piece
	for _, p := range pieces {
		replaced := func(other piece) bool { return slices.Contains(strings.Fields(p.carried.root), other.id()) }
		if p.carried.Patch != nil && p.task.Landed != "" {
			continue // It only fitted the work to the branch, and a receiver that needs the work lacks that branch.
		}
		if slices.ContainsFunc(kept, replaced) {
			kept = slices.DeleteFunc(kept, replaced)
		} else {
			p.carried = savedPatch{}
		}
		kept = append(kept, p)
	}
	for _, p := range kept {
		if p.carried.Patch != nil {
			p.carried.Whole = true // Its receiver needs no commit of the asker's.
			all = append(all, handoff.Piece{Task: p.task.ID, Patch: p.carried.String()})
		}
		if len(p.last.Changes)+len(p.last.Commits)+len(p.last.Settled) > 0 {
			all = append(all, handoff.Piece{Task: p.task.ID, Patch: p.reply().Parts().Patch})
		}
	}
	return all
}

// unpackPieces returns the changes of the pieces that belong to c's project, and that have not landed in it.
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
			err = c.Unpack(p)
			d, lacksCommits := c.Incoming(p)
			if lacksCommits != nil { // The files that it changes are merged without them.
				d = patch.DeltaOf(p)
			}
			deltas = append(deltas, d)
		}
		if err != nil {
			return nil, fmt.Errorf("the work of %s: %w", handoff.ShowPath(piece.Task), err)
		}
	}
	return deltas, nil
}

// filesIn returns the files that the task r has brought, in its own patch or with earlier work.
func filesIn(r *store.Record, own *handoff.Patch) patch.Files {
	files := patch.DeltaOf(own).After
	background, _ := r.Background() // Damaged work brings no files.
	for _, piece := range background.Work {
		if p, err := handoff.ParsePatch(piece.Patch); err == nil {
			maps.Copy(files, patch.DeltaOf(p).After)
		}
	}
	return files
}
