package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/check"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A run is one attempt, from its checkout to its check. It calls the plugin once for each round. A correction, an
// answer or a failed check starts another round.
type run struct {
	Handler
	e *store.Entry
	// call runs the plugin for one round. note tells the asker what is happening.
	call func(context.Context, sdk.Handoff) (sdk.Result, error)
	note func(text string)
	// vet, if set, shows a round's updates to the handler's guards.
	vet func(ctx context.Context, e *store.Entry, h sdk.Handoff, isFirstRound bool) (refusal *sdk.Reply, err error)
	// refused is true if the result is a guard's refusal.
	refused bool
	// saves is true if the work in the checkout is saved for the asker.
	saves bool
	// stopping reports whether the daemon is stopping.
	stopping func() bool
	files    *scratch
	talk     *conversation // nil unless the plugin takes corrections or answers

	job *workspace.Job // nil for a handler with no checkout
	// setUpAgain is true if the setup must run again before the check.
	setUpAgain bool
}

// Try makes an attempt at e outside any daemon. Nothing is saved or sent.
func (h Handler) Try(ctx context.Context, e *store.Entry) (sdk.Result, error) {
	r := &run{Handler: h, e: e, note: func(string) {}, stopping: func() bool { return false }, files: &scratch{stateDir: h.StateDir}}
	r.call = func(ctx context.Context, round sdk.Handoff) (sdk.Result, error) {
		return h.Runner.Handle(ctx, round, h.Timeout)
	}
	first := Handoff(e, 1)
	first.OutDir, first.Ticket = filepath.Join(h.StateDir, "out"), "sample"
	return r.do(ctx, workspace.Workspace{}, first)
}

func (h Handler) checkouts(w workspace.Workspace) workspace.Checkouts {
	return workspace.Checkouts{Workspace: w, Repository: h.Git, StateDir: h.StateDir, WorkDir: h.WorkDir}
}

func (r *run) do(ctx context.Context, w workspace.Workspace, h sdk.Handoff) (result sdk.Result, err error) {
	defer r.files.remove()
	if _, err := r.e.Background(); err != nil {
		return result, sdk.Permanent(err)
	}
	if h.Attachments, err = r.files.save(&r.e.Record); err != nil {
		return result, err
	}
	if h.OutDir != "" {
		if err := os.MkdirAll(h.OutDir, 0o700); err != nil {
			return result, err
		}
	}
	var setup func() error
	if r.Setup != nil {
		setup = func() error { return r.setUp(ctx) }
	}
	if r.Git != "" {
		if _, err := patch.Locate(r.Git); err != nil {
			// No task can run without the repository, so this task waits and does not fail.
			return result, sdk.NotReady(err)
		}
		waiting := func() { r.note("it waits for its thread's checkout, which another task is using") }
		if r.job, err = r.checkouts(w).Take(ctx, r.e, r.saves, waiting); err != nil {
			return result, permanent(err)
		}
		defer r.job.Release()
		h.Dir = filepath.Join(r.job.Root(), r.WorkDir)
		r.Commands.Dir = h.Dir
		if err = r.job.Prepare(setup); err == nil {
			err = os.MkdirAll(h.Dir, 0o777)
		}
	} else if r.saves && w.BeganInCheckout(r.e) { // It would go on in the user's own files.
		return result, sdk.NotReady(fmt.Errorf("the task %s began in a checkout; start the worker with --git again, or cancel that task", inert.Line(r.e.ID)))
	} else if setup != nil {
		err = setup()
	}
	if err == nil && len(r.conflicts()) > 0 && !r.takes(sdk.Conflict) {
		err = fmt.Errorf("the changes of the earlier tasks conflict in %s; land those tasks and retry this one, retry it with an agent, or ask it again with --git from a checkout that has their work", strings.Join(showPaths(r.conflicts()), ", "))
	}
	if err != nil {
		return result, permanent(err)
	}
	return r.rounds(ctx, h)
}

// setUp runs the setup before the work. If earlier work or its conflicts may have broken the setup, only the worker can
// fix that. So the work then begins anyway, and the setup must pass before the check.
func (r *run) setUp(ctx context.Context) error {
	r.note("running the setup")
	err := r.Commands.Run(ctx, "setup", r.Setup)
	if len(r.conflicts()) > 0 {
		return nil
	}
	if check.AsFailure(err) == nil || r.job == nil || !r.job.Continues {
		return err
	}
	// A second run tells a broken setup from a passing fault, such as a registry that did not answer.
	if err = r.Commands.Run(ctx, "setup", r.Setup); check.AsFailure(err) == nil {
		return err
	}
	r.setUpAgain = true
	return nil
}

// conflicts names the files in which the work that the task starts from could not be merged.
func (r *run) conflicts() []string {
	if r.job == nil {
		return nil
	}
	return r.job.Conflicts
}

func showPaths(paths []string) (shown []string) {
	for _, name := range paths[:min(len(paths), handoff.MaxListed)] {
		shown = append(shown, handoff.ShowPath(name))
	}
	return shown
}

func (r *run) rounds(ctx context.Context, h sdk.Handoff) (result sdk.Result, err error) {
	if err := r.talk.begin(&h); err != nil {
		return result, err
	}
	if len(r.conflicts()) > 0 && h.Round == 1 {
		h.Updates = append(h.Updates, sdk.Update{Kind: sdk.Conflict, Body: strings.Join(showPaths(r.conflicts()), "\n") + "\n"})
	}
	for fixes, first := 0, h.Round; ; h.Round++ {
		if r.vet != nil {
			if refusal, err := r.vet(ctx, r.e, h, h.Round == first); refusal != nil || err != nil {
				r.refused = true
				return sdk.Result{Reply: refusal}, err
			}
		}
		if result, err = r.round(ctx, h); err != nil {
			return result, err
		}
		// There is no point in checking work that the asker has already corrected.
		if err := r.talk.listen(&h); err != nil {
			return result, err
		}
		var failure *check.Failure
		if len(h.Updates) == 0 && r.isDone(result) && !r.talk.commandAsked() {
			if failure, err = r.check(ctx); err != nil {
				return result, err
			}
		}
		mends := failure != nil && fixes < r.FixRounds && r.takes(sdk.FailedCheck)
		if err := r.talk.endRound(&h, !mends && !asks(result)); err != nil {
			return result, err
		}
		switch {
		case len(h.Updates) > 0:
			fixes = 0
		case mends:
			fixes++
			r.note(fmt.Sprintf("the check failed, so the agent tries again (%d of %d)", fixes, r.FixRounds))
		case failure != nil:
			return failed(result, failure)
		default:
			return result, nil
		}
		if failure != nil && r.takes(sdk.FailedCheck) {
			h.Updates = append(h.Updates, sdk.Update{Kind: sdk.FailedCheck, Body: failure.Report()})
		}
	}
}

// check runs the handler's check, if it has one, and returns any failure. Unresolved conflict markers are a failure
// too, and so is work that the reply's patch would misreport. The error is non-nil only if the check could not finish.
func (r *run) check(ctx context.Context) (*check.Failure, error) {
	if r.job != nil {
		if reason, advice := r.job.Misplaced(); reason != "" {
			return &check.Failure{Reason: reason, Output: advice}, nil
		}
		marked, err := r.job.Unsettled()
		if len(marked) > 0 {
			return &check.Failure{Reason: "conflict markers are left in the work", Output: strings.Join(showPaths(marked), "\n") + "\n"}, nil
		}
		if err = cmp.Or(err, r.job.BeginCheck()); err != nil {
			return nil, err
		}
	}
	var err error
	if r.setUpAgain || (len(r.conflicts()) > 0 && r.Setup != nil) {
		r.note("running the setup")
		err = r.Commands.Run(ctx, "setup", r.Setup)
	}
	if err == nil && r.Check != nil {
		r.note("running the check")
		err = r.Commands.Run(ctx, "check", r.Check)
	}
	if failure := check.AsFailure(err); failure != nil {
		return failure, nil
	}
	return nil, err
}

func asks(result sdk.Result) bool {
	return result.Reply != nil && result.Reply.Status == sdk.NeedsInput
}

// round calls the plugin, and saves its work however the call ends.
func (r *run) round(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	if r.job == nil {
		return r.call(ctx, h)
	}
	if err := r.job.Begin(); err != nil {
		return sdk.Result{}, err
	}
	result, err := r.call(ctx, h)
	if err != nil && r.stopping() { // The plugin may still be writing. The next daemon saves the work.
		return result, err
	}
	if saveErr := r.job.Save(); saveErr != nil && err == nil {
		err = sdk.Permanent(fmt.Errorf("its work cannot be sent: %w", saveErr))
	}
	return result, err
}

// isDone reports whether a result says that the work is finished.
func (r *run) isDone(result sdk.Result) bool {
	if result.Reply != nil {
		return result.Reply.Status == "" || result.Reply.Status == sdk.Done
	}
	return result.Disposition != sdk.Leave && result.Disposition != sdk.Later
}

// failed turns the result of the last round into one that reports a failed check.
func failed(result sdk.Result, failure *check.Failure) (sdk.Result, error) {
	if result.Reply == nil {
		return result, permanent(failure)
	}
	document := failure.Report()
	if answer := strings.TrimSpace(result.Reply.Document); answer != "" && len(answer) < maxKeptAnswer {
		document += "\nThe worker's own answer was:\n\n" + answer + "\n"
	}
	result.Reply = &sdk.Reply{Status: sdk.Failed, Summary: failure.Reason, Document: document}
	return result, nil
}

// maxKeptAnswer leaves room in a failed reply for the check's output and the patch.
const maxKeptAnswer = 512 << 10

// permanent marks err as an error that must not be retried. If err is from a failed setup or check, it
// adds the command's output.
func permanent(err error) error {
	if failure := check.AsFailure(err); failure != nil {
		err = fmt.Errorf("%s", strings.TrimSpace(failure.Report()))
	}
	return sdk.Permanent(err)
}
