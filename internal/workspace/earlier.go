package workspace

import (
	"fmt"
	"maps"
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
		before, err := w.Ledger.PrerequisitesWithWork(t)
		if i := slices.IndexFunc(thread.Tasks, func(other task.Task) bool { return other.Number == t.Number }); i > 0 {
			before = slices.Insert(before, 0, thread.Tasks[i-1])
		}
		for _, other := range before {
			if err == nil && (other.Root == t.Root || other.State == task.Done) {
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
	included := w.loadList(base.Key, includedFile)
	var pieces []piece
	for _, p := range work.pieces {
		if !slices.Contains(included, p.id()) {
			pieces = append(pieces, p)
		}
	}
	b.Work = flatten(pieces)
	return block, err
}

// Before returns the tasks of k that are older than t.
func (k *Work) Before(t task.Task) []task.Task {
	return slices.DeleteFunc(slices.Clone(k.Tasks), func(other task.Task) bool { return other.Number >= t.Number })
}

// lastPatchBefore returns the last task before t that has a patch, and that patch. continues
// has the tasks since then whose saved work leads to t.
func (k *Work) lastPatchBefore(t task.Task) (base task.Task, block string, continues []string, err error) {
	handedOver := false
	for _, other := range slices.Backward(k.Before(t)) {
		if handedOver = handedOver || k.handedOver(other); !handedOver {
			continues = append(continues, other.ID)
		}
		mail, err := k.w.Ledger.AsAsked(other)
		if err != nil {
			return base, "", nil, err
		}
		if mail != nil && handoff.Split(mail.ID, mail.Document).Patch != "" {
			return other, handoff.Split(mail.ID, mail.Document).Patch, continues, nil
		}
	}
	return t, "", continues, nil
}

// flatten returns the patches to merge for some pieces.
func flatten(pieces []piece) (all []handoff.Piece) {
	var kept []piece
	for _, p := range pieces {
		replaced := func(other piece) bool { return slices.Contains(strings.Fields(p.carried.root), other.id()) }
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
			deltas = append(deltas, patch.Delta{})
			deltas[len(deltas)-1], err = unpackDelta(c, p)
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
