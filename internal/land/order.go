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

// A thread is one that a run has come across.
type thread struct {
	// task is the one by which it was found. named is true if the user gave its id.
	task  task.Task
	named bool
	// needs has the threads of its prerequisites, once loaded is set.
	needs  []*thread
	loaded bool
	// result is set once it has had its turn. missing is then true if the branch lacks its work.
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

// Land lands the threads of tasks, which must come from [mailbox.Mailbox.Asked], with their
// prerequisites. report gets a Result for each of those threads, and for each prerequisite that had work to land.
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
	if work, err := r.m.Workspace().WorkOf(t); err == nil { // Landing it reports any error.
		first = firstOf(work.Tasks).Number
	}
	if r.threads[first] == nil {
		r.threads[first] = &thread{task: t}
	}
	return r.threads[first]
}

// before returns the threads that th builds on, directly or not, each after those that it
// builds on. It has th itself only if they need each other.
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
		if t.Blocked && t.Closed() { // It has used none of their work.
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
	all, _ := r.before(later) // Landing later reports any error.
	return slices.Contains(all, earlier)
}

// land gives th its turn, after those of the threads that it builds on.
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
		th.loaded = false // It may have had a follow-up meanwhile.
		// Threads that need each other can only land as one commit.
		together, err = r.landBefore(ctx, th, th)
	}
	switch {
	case th.result != nil: // It has landed with one of those.
	case err != nil:
		r.conclude(together, Result{Outcome: Refused, Error: err.Error()})
	default:
		r.landOrSettle(ctx, together)
	}
}

// landBefore lands the threads that th builds on, except for pivot and those that build on
// pivot. It returns those, and then th.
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

// landOrSettle lands some threads as one commit. If they conflict, and a later task has
// resolved those very conflicts, they land together with that task.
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
		all, _ := r.before(named) // Landing it reports any error.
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

// lacks reports whether th has finished work that the branch lacks, or may have.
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

// conclude gives each of some threads a result, and reports it.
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
