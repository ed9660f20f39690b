package land

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
)

// This file decides the order in which threads land: each after the threads that it builds on.

// A thread holds a run's state for one thread of tasks.
type thread struct {
	// task is the task through which the run found the thread. named is true if the user gave that task's id.
	task  task.Task
	named bool
	// needs has the threads of this thread's prerequisites. It is valid once loaded is true.
	needs  []*thread
	loaded bool
	// result is set once the run has dealt with the thread. missing is then true if the branch still lacks its work.
	result  *Result
	missing bool
}

// A run is one call of [Lander.Land].
type run struct {
	*Lander
	report  func(Result)
	named   []*thread
	threads map[int64]*thread // by the Number of the first task
}

// Land lands the threads of tasks, each after its prerequisites. tasks must come from [mailbox.Mailbox.Asked]. Land
// calls report with a Result for each of those threads, and for each prerequisite that had work to land.
func (l *Lander) Land(ctx context.Context, tasks []task.Task, report func(Result)) {
	r := &run{Lander: l, report: report, threads: map[int64]*thread{}}
	for _, t := range tasks {
		if th := r.threadOf(t); !th.named {
			th.task, th.named, r.named = t, true, append(r.named, th)
		}
	}
	for _, th := range r.named {
		r.land(ctx, th)
	}
}

func (r *run) threadOf(t task.Task) *thread {
	first := t.Number
	if work, err := r.m.Workspace().WorkOf(t); err == nil { // An error is reported later, when the thread is landed.
		first = firstOf(work.Tasks).Number
	}
	if r.threads[first] == nil {
		r.threads[first] = &thread{task: t}
	}
	return r.threads[first]
}

// before returns the threads that th builds on, directly or indirectly, in dependency order. The result includes th
// itself only if th is part of a cycle.
func (r *run) before(th *thread) (all []*thread, err error) {
	seen := map[*thread]bool{}
	var visit func(*thread)
	visit = func(later *thread) {
		err = cmp.Or(err, r.load(later))
		for _, earlier := range later.needs {
			if !seen[earlier] {
				seen[earlier] = true
				visit(earlier)
				all = append(all, earlier)
			}
		}
	}
	visit(th)
	return all, err
}

func (r *run) load(th *thread) error {
	if th.loaded {
		return nil
	}
	work, err := r.m.Workspace().WorkOf(th.task)
	if err != nil {
		return err
	}
	for _, t := range work.Tasks {
		if t.Blocked && t.Closed() { // This task ended while blocked, so it used none of its prerequisites' work.
			continue
		}
		prerequisites, err := r.m.Ledger().Prerequisites(t)
		if err != nil {
			return err
		}
		for _, p := range prerequisites {
			if other := r.threadOf(p); other != th && !slices.Contains(th.needs, other) {
				th.needs = append(th.needs, other)
			}
		}
	}
	th.loaded = true
	return nil
}

func (r *run) buildsOn(later, earlier *thread) bool {
	all, _ := r.before(later) // An error is reported when that thread is landed.
	return slices.Contains(all, earlier)
}

// land lands th, after landing the threads that th builds on.
func (r *run) land(ctx context.Context, th *thread) {
	if th.result != nil {
		return
	}
	if !th.named && !r.lacks(th) {
		th.result = new(Result)
		return
	}
	work, err := r.finished(ctx, th.task, r.Wait > 0)
	if err != nil {
		r.conclude([]*thread{th}, Result{Outcome: outcomeOf(work), Error: err.Error()})
		return
	}
	together := []*thread{th}
	if work.Latest().State == task.Done {
		th.loaded = false // The thread may have gained a follow-up in the meantime.
		// Threads that need each other can only land as one commit.
		together, err = r.landBefore(ctx, th, th)
	}
	switch {
	case th.result != nil: // th has already landed together with one of the earlier threads.
	case err != nil:
		r.conclude(together, Result{Outcome: Refused, Error: err.Error()})
	default:
		r.landOrSettle(ctx, together)
	}
}

// landBefore lands the threads that th builds on, except for pivot and the threads that build on pivot. It returns
// those skipped threads that still have work to land, followed by th.
func (r *run) landBefore(ctx context.Context, th, pivot *thread) (rest []*thread, err error) {
	all, err := r.before(th)
	hasCycle := slices.Contains(all, th)
	for _, earlier := range all {
		switch {
		case earlier == th:
		case earlier.result == nil && (earlier == pivot || ((hasCycle || pivot != th) && r.buildsOn(earlier, pivot))):
			if r.lacks(earlier) {
				rest = append(rest, earlier)
			}
		default:
			if r.land(ctx, earlier); earlier.missing && err == nil {
				err = fmt.Errorf("it builds on %s, which has not landed", earlier.task.ID)
			}
		}
	}
	return append(rest, th), err
}

// landOrSettle lands the threads in together as one commit. If they conflict with the branch, and a later task has
// resolved conflicts in the same files, they land in one commit with that task.
func (r *run) landOrSettle(ctx context.Context, together []*thread) {
	th := together[len(together)-1]
	result := r.landTogether(ctx, tasksOf(together), r.Fix, func(conflicts []string) (settled bool) {
		settler := r.settlerOf(ctx, th, conflicts)
		if settler == nil {
			return false
		}
		all, err := r.landBefore(ctx, settler, th)
		if err != nil || th.result != nil {
			return th.result != nil
		}
		r.say(th.task, "%s has resolved its conflicts, so they land together", settler.task.ID)
		result := r.landTogether(ctx, tasksOf(all), false, nil)
		if result.Error == "" {
			r.conclude(all, result)
		}
		return result.Error == ""
	})
	if th.result == nil {
		r.conclude(together, result)
	}
}

// settlerOf returns a thread of this run that builds on th and has resolved its conflicts, or nil.
func (r *run) settlerOf(ctx context.Context, th *thread, conflicts []string) *thread {
	for _, named := range r.named {
		all, _ := r.before(named) // An error is reported when that thread is landed.
		for _, later := range append(all, named) {
			if later == th || later.result != nil || len(later.needs) == 0 || !r.buildsOn(later, th) {
				continue
			}
			if work, err := r.finished(ctx, later.task, r.Wait > 0 && !r.Fix); err == nil && work.Settles(conflicts) {
				return later
			}
		}
	}
	return nil
}

// lacks reports whether th has finished work that is not on the branch. It also returns true if
// that cannot be determined.
func (r *run) lacks(th *thread) bool {
	work, err := r.m.Workspace().WorkOf(th.task)
	if err != nil || !work.Exists() {
		return err != nil
	}
	c, err := patch.Open(r.repo.Root)
	if err != nil {
		return true
	}
	defer c.Close()
	landed, err := work.Landed(c)
	return err != nil || work.NeedsLanding(c, landed)
}

// conclude records result for each of the threads, and reports it. A thread that the user did not name is reported
// only if it had work to land.
func (r *run) conclude(threads []*thread, result Result) {
	for _, th := range threads {
		own := result
		own.ID, own.Summary = th.task.ID, th.task.Summary
		th.result, th.missing = &own, own.Error != "" && r.lacks(th)
		if th.named || (own.Outcome != Already && own.Outcome != NoChanges) {
			r.report(own)
		}
	}
}

// firstOf returns the task that was asked first.
func firstOf(tasks []task.Task) task.Task {
	return slices.MinFunc(tasks, func(a, b task.Task) int { return cmp.Compare(a.Number, b.Number) })
}

func tasksOf(threads []*thread) (tasks []task.Task) {
	for _, th := range threads {
		tasks = append(tasks, th.task)
	}
	return tasks
}
