package workspace

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// This file runs on the asker's side. It chooses the earlier work that is sent with a held task.

// Carry fills in b with the earlier work that the task t takes to its receiver, and returns the encoded patch
// that t starts from. own is t's own encoded patch, or "". thread has the earlier tasks of t's thread whose work
// is sent too, and may be nil.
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
	work, err := w.lineage(tasks, thread)
	if err != nil {
		return "", err
	}
	if t.To.Route != handoff.Local {
		work.dropOtherProjects(tasks)
	}
	if block == "" {
		base, b.Work, err = work.lastPatchFor(t)
	}
	needed := stillNeeded(work.pieces, w.loadList(base.Key, includedFile))
	for _, p := range work.pieces {
		if !slices.ContainsFunc(needed, func(other piece) bool { return other.task.Number == p.task.Number }) {
			b.Covers = append(b.Covers, p.task.ID)
		}
	}
	b.Work = append(b.Work, patchesOf(needed)...)
	return block, cmp.Or(err, work.CheckVerified())
}

// Before returns the tasks of k that come before t. For the zero Task it returns all.
func (k *Work) Before(t task.Task) []task.Task {
	return slices.DeleteFunc(slices.Clone(k.Tasks), func(other task.Task) bool { return t.Exists() && other.Sequence >= t.Sequence })
}

// SharedWith returns the part of the thread k that may be sent to the receiver of its task t. A local receiver
// gets the whole thread. Another machine gets only the tasks that were sent to it, and the tasks before a retry
// that the asker handed over to it.
func (k *Work) SharedWith(t task.Task) *Work {
	if t.To.Route == handoff.Local {
		return k
	}
	shared, handedOver := &Work{w: k.w, pieces: k.pieces}, false
	for _, other := range slices.Backward(append(k.Before(t), t)) {
		if other.To.SameMachine(t.To) {
			handedOver = handedOver || slices.ContainsFunc(k.Tasks, func(old task.Task) bool { return old.RetriedAs == other.Number && old.To != other.To })
		}
		if handedOver || other.To.SameMachine(t.To) {
			shared.Tasks = slices.Insert(shared.Tasks, 0, other)
		}
	}
	return shared
}

// lastPatchBefore returns the last task before t that was asked with a patch, and that encoded patch. continues
// lists the tasks from that one on whose saved work t's receiver may continue from.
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

// lastPatchFor returns the newest patch that the asker sent with one of k's tasks that has not landed, and that
// task. If t goes to another machine, only the patches that the asker already sent to that machine are considered.
func (k *Work) lastPatchFor(t task.Task) (with task.Task, start []handoff.Piece, _ error) {
	newestFirst := slices.SortedFunc(slices.Values(k.Tasks), func(a, b task.Task) int { return cmp.Compare(b.Number, a.Number) })
	for _, other := range newestFirst {
		if other.Landed != "" || (t.To.Route != handoff.Local && !t.To.SameMachine(other.To)) {
			continue
		}
		if block, err := k.w.patchOf(other); block != "" || err != nil {
			return other, []handoff.Piece{{Task: other.ID, Patch: block, Start: true}}, err
		}
	}
	return t, nil, nil
}

// patchOf returns the encoded patch with which t was asked, or "".
func (w Workspace) patchOf(t task.Task) (string, error) {
	mail, err := w.Ledger.AsAsked(t)
	if mail == nil {
		return "", err
	}
	return handoff.Split(mail.ID, mail.Document).Patch, nil
}

// dropOtherProjects removes the pieces of every project in which the threads of tasks did no work. Those pieces were
// of no use to the tasks, and must not leave the machine with them. Nothing is removed if the tasks did no work, or
// if the project of their work is unknown.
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

// stillNeeded returns the pieces that must be merged into a patch that already has the pieces in included. A piece
// keeps its carried work only if that work replaces other pieces in the result.
func stillNeeded(pieces []piece, included []string) (needed []piece) {
	for _, p := range slices.Backward(pieces) {
		if slices.Contains(included, p.id()) {
			included = append(included, strings.Fields(p.carried.root)...)
		}
	}
	for _, p := range pieces {
		// A conflict fix that has landed only adapted the work to the branch. A receiver that still needs the work
		// does not have that branch, so the fix is left out.
		if slices.Contains(included, p.id()) || (p.carried.Patch != nil && p.task.Landed != "") {
			continue
		}
		replaced := func(other piece) bool { return slices.Contains(strings.Fields(p.carried.root), other.id()) }
		if slices.ContainsFunc(needed, replaced) {
			needed = slices.DeleteFunc(needed, replaced)
		} else {
			p.carried = savedPatch{}
		}
		needed = append(needed, p)
	}
	return needed
}

func patchesOf(pieces []piece) (all []handoff.Piece) {
	for _, p := range pieces {
		if p.carried.Patch != nil {
			p.carried.Whole = true // The receiver then needs none of the asker's commits.
			all = append(all, handoff.Piece{Task: p.task.ID, Patch: p.carried.String()})
		}
		if len(p.last.Changes)+len(p.last.Commits)+len(p.last.Settled) > 0 {
			all = append(all, handoff.Piece{Task: p.task.ID, Patch: p.reply().Parts().Patch})
		}
	}
	return all
}
