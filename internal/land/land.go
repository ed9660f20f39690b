// Package land turns finished tasks into tested commits on the user's branch. Start reading at [Lander.Land] in
// order.go, and then attempt.go.
//
// Each thread is merged, checked and committed in a clone that we own. The user's checkout changes only in the last
// step, which is a fast-forward. Git's history is the record of what has landed: each commit names its tasks in
// trailers, so landing the same task twice makes only one commit.
package land

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// maxFixes is how many times one run may send a thread back to its worker.
const maxFixes = 2

// Options configure a [Lander].
type Options struct {
	// Setup and Check default to the git settings xfer.setup and xfer.check.
	Setup, Check argv.Command
	// Fix sends a conflict or a failed check back to the worker, and waits for the answer.
	Fix bool
	// Wait is the total time to wait for open tasks. If it is 0, the Lander waits only for
	// the fixes that it asks for.
	Wait time.Duration
	// Say is called with a line of progress for each step. Show is called with each line that a command prints.
	Say, Show func(line string)
}

// An Outcome says whether a thread landed, and if not, why.
type Outcome string

// The outcomes.
const (
	Landed      Outcome = "landed"
	Already     Outcome = "already-landed"
	NoChanges   Outcome = "no-changes" // The branch already has all of the thread's changes.
	Conflict    Outcome = "conflict"
	CheckFailed Outcome = "check-failed" // This includes the setup and the user's commit hooks.
	NotDone     Outcome = "not-done"
	Refused     Outcome = "refused"
)

// A Result reports the outcome of landing one task's thread.
type Result struct {
	ID      string  `json:"id"`
	Summary string  `json:"summary"`
	Outcome Outcome `json:"outcome"`
	Commit  string  `json:"commit,omitempty"`
	// Error says why the thread did not land.
	Error     string   `json:"error,omitempty"`
	Conflicts []string `json:"conflicts,omitempty"`
	// Fixes are the ids of the follow-up tasks that were sent because of Options.Fix.
	Fixes []string `json:"fixes,omitempty"`
}

// A Lander lands tasks on one branch.
type Lander struct {
	Options
	m        *mailbox.Mailbox
	repo     *patch.Repository
	branch   string
	deadline time.Time // of all waits, or zero
}

// New returns a Lander for the branch that is checked out at dir.
func New(m *mailbox.Mailbox, dir string, o Options) (l *Lander, err error) {
	l = &Lander{Options: o, m: m}
	if l.repo, err = patch.Locate(dir); err != nil {
		return nil, err
	}
	if l.repo.Root == "" {
		return nil, errors.New("this repository has no files checked out; run land from inside a checkout")
	}
	if l.branch, _, err = l.repo.Branch(); err != nil {
		return nil, err
	}
	for key, command := range map[string]*argv.Command{"xfer.setup": &l.Setup, "xfer.check": &l.Check} {
		if line := l.repo.Setting(key); *command == nil && line != "" {
			if *command, err = argv.Parse(line); err != nil {
				return nil, fmt.Errorf("git config %s: %w", key, err)
			}
		}
	}
	if o.Wait > 0 {
		l.deadline = time.Now().Add(o.Wait)
	}
	return l, l.repo.CheckIdentity()
}

// landTogether lands the threads of tasks as one commit. If fix is true, a conflict or a failed check is sent back
// to the worker of the last thread. If settle is not nil, it is called first for a conflict, and reports whether it
// has dealt with the conflict.
func (l *Lander) landTogether(ctx context.Context, tasks []task.Task, fix bool, settle func(conflicts []string) bool) (r Result) {
	for waits := l.Wait > 0; ; waits = waits || fix {
		r.Outcome, r.Error, r.Conflicts = "", "", nil
		var err error
		for i := 0; i < len(tasks) && err == nil; i++ {
			var work *workspace.Work
			if work, err = l.finished(ctx, tasks[i], waits); err != nil {
				r.Outcome = outcomeOf(work)
			}
		}
		again := false
		if err == nil {
			// A conflict goes back to its worker only after settle has been tried.
			again, err = l.try(ctx, tasks, &r, func() bool { return fix && (settle == nil || r.Outcome != Conflict) })
		}
		if r.Outcome == Conflict && settle != nil {
			again, settle = !settle(r.Conflicts) && fix, nil
		}
		if again {
			continue
		}
		if err != nil {
			r.Outcome, r.Error = cmp.Or(r.Outcome, Refused), err.Error()
		}
		return r
	}
}

// finished returns the work of t's thread once the thread's latest task has closed. It waits for that only if waits
// is true. If the task is still open, it returns both the work and an error.
func (l *Lander) finished(ctx context.Context, t task.Task, waits bool) (*workspace.Work, error) {
	for {
		work, err := l.m.Workspace().WorkOf(t)
		if err != nil || work.Latest().Closed() {
			return work, err
		}
		if err := l.await(ctx, work.Latest(), waits); err != nil {
			return work, err
		}
	}
}

// outcomeOf returns the outcome to report when finished has failed, given the work that finished returned.
func outcomeOf(work *workspace.Work) Outcome {
	if work == nil {
		return Refused
	}
	return NotDone
}

// await returns nil if the task t has closed, and otherwise an error for the user. If waits is true, it first waits
// until t closes, t needs input or the deadline passes.
func (l *Lander) await(ctx context.Context, t task.Task, waits bool) error {
	if waits && !t.Settled() {
		l.say(t, "waiting for %s", t.To)
		if !l.deadline.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, l.deadline)
			defer cancel()
		}
		deliver := func(task.Task, *store.Entry) error { return nil }
		tasks, err := l.m.Wait(ctx, mailbox.Wait{IDs: []string{t.ID}, Deliver: deliver, Note: l.Say})
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		t = tasks[0]
	}
	switch {
	case t.Closed():
		return nil
	case t.State == task.NeedsInput:
		return fmt.Errorf("%s needs input: %s; to answer: %s", t.ID, inert.Short(t.Note, 300), l.m.Dir().Command("tell", t.To.String(), "TEXT", "--re", t.ID))
	case waits:
		return fmt.Errorf("%s is still %s after %v", t.ID, t.State, l.Wait)
	}
	return fmt.Errorf("%s is still %s; to wait for it, add --wait 1h", t.ID, t.State)
}

// try makes one attempt at landing. It holds a lock, so that no other land runs in this checkout meanwhile. again is
// true if the caller must try again, because the branch has moved or a thread has a new task.
func (l *Lander) try(ctx context.Context, tasks []task.Task, r *Result, mayFix func() bool) (again bool, err error) {
	t := tasks[len(tasks)-1]
	waiting := func() { l.say(t, "waiting for another land in this checkout") }
	slot, err := workspace.AwaitSlot(ctx, l.repo, l.m.Ledger().LandingPath(l.repo.Root), waiting)
	if err != nil {
		return false, err
	}
	defer slot.Unlock()
	a := &attempt{Lander: l, task: t, result: r, slot: slot}
	defer a.close()
	for _, t := range tasks {
		work, err := l.m.Workspace().WorkOf(t)
		if err != nil || work.Latest().State.Open() {
			return err == nil, err
		}
		a.threads = append(a.threads, work)
	}
	if a.work, err = workspace.Join(a.threads); err != nil {
		return false, err
	}
	err = a.land(ctx)
	if errors.Is(err, patch.ErrMoved) {
		l.say(t, "%s has moved, so the work is merged and checked again", l.branch)
		return true, nil
	}
	if a.forWorker != "" {
		a.recordFailure(err)
	}
	if !mayFix() || len(r.Fixes) == maxFixes || a.forWorker == "" {
		return false, err
	}
	if fixErr := a.askForFix(ctx); fixErr != nil {
		return false, fmt.Errorf("%w; it could not be sent back to its worker: %w", err, fixErr)
	}
	return true, nil
}

func (l *Lander) say(t task.Task, format string, args ...any) {
	l.Say(inert.Line(t.ID + ": " + fmt.Sprintf(format, args...)))
}
