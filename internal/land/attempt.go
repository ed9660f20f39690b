package land

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/check"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// An attempt is one try at landing a thread, or several threads that belong together, as one commit on the branch.
type attempt struct {
	*Lander
	task   task.Task
	result *Result
	slot   *workspace.Slot
	// work is the combined work of all the threads.
	threads []*workspace.Work
	work    *workspace.Work

	tip string
	// tasks are the tasks whose work the commit will contain.
	tasks  []task.Task
	c      *patch.Checkout
	rest   *workspace.Rest
	merged patch.State
	// forWorker describes a failure that the worker can fix, if there was one.
	forWorker string
}

func (a *attempt) close() {
	if a.c != nil {
		a.c.Close()
	}
}

func (a *attempt) land(ctx context.Context) (err error) {
	var branch string
	if branch, a.tip, err = a.repo.Branch(); err == nil && branch != a.branch {
		err = fmt.Errorf("the checkout has been switched from %s to %s; run land again on the branch that you want", a.branch, branch)
	}
	for _, work := range a.threads {
		if err == nil {
			err = a.checkLandable(work)
		}
	}
	if err != nil {
		return err
	}
	var tree string
	a.c, err = a.slot.Rebuild(nil, func(c *patch.Checkout) (err error) {
		tree, err = a.stage(c)
		return err
	})
	switch {
	case err != nil:
		return err
	case a.result.Outcome == Conflict:
		return a.conflict()
	case a.result.Outcome != "":
		a.record()
		return nil
	}
	commit, err := a.commit(ctx, tree)
	if failure := check.AsFailure(err); failure != nil {
		a.result.Outcome = CheckFailed
		a.forWorker = "Your work has been merged with the branch, and your checkout has the result. On that, " + failure.Report()
	}
	if err == nil {
		err = a.slot.FastForward(a.c, a.branch, a.tip, commit)
	}
	if err != nil {
		return err
	}
	a.result.Outcome, a.result.Commit = Landed, commit
	a.record()
	a.tellAsker(ctx)
	return nil
}

func (a *attempt) checkLandable(work *workspace.Work) error {
	switch latest := work.Latest(); {
	case latest.State != task.Done:
		a.result.Outcome = NotDone
		if work.Exists() {
			return fmt.Errorf("%s; to go on from its work: %s; to get that work as it is: %s",
				latest.Ending(), a.m.Dir().Command("retry", latest.ID), a.m.Dir().Command("apply", latest.ID))
		}
		return errors.New(latest.Ending())
	case !a.work.Exists():
		return fmt.Errorf("no reply to it has a patch; %q must work with --git", latest.To)
	}
	return work.CheckVerified()
}

// stage merges the work onto the branch, checks out the result, and returns its tree. If there is a conflict or
// nothing to commit, it sets the outcome instead.
func (a *attempt) stage(c *patch.Checkout) (tree string, err error) {
	if err := a.slot.Attach(c, a.branch, a.tip); err != nil {
		return "", err
	}
	landed, err := a.work.Landed(c)
	if err != nil {
		return "", patch.Final(err)
	}
	if commit := landed[a.work.Latest().ID]; commit != "" {
		a.tasks = slices.DeleteFunc(slices.Clone(a.work.Tasks), func(t task.Task) bool { return landed[t.ID] != commit })
		a.result.Outcome, a.result.Commit = Already, commit
		return "", nil
	}
	a.tasks = slices.DeleteFunc(slices.Clone(a.work.Tasks), func(t task.Task) bool { return landed[t.ID] != "" || t.Blocked })
	if err := a.merge(c, landed); err != nil || a.result.Outcome != "" {
		return "", patch.Final(err)
	}
	tree, changed, err := a.slot.Stage(c, a.merged)
	if err == nil && !changed {
		a.result.Outcome = NoChanges
	}
	return tree, err
}

func (a *attempt) merge(c *patch.Checkout, landed map[string]string) (err error) {
	if err := workspace.ErrLeftOut(a.work.LeftOut()); err != nil {
		return err
	}
	if a.work.IsForeign(c) {
		return fmt.Errorf("its work was done in another repository, which shares no history with %s; run land in a checkout of that one", a.repo.Root)
	}
	if a.rest, err = a.work.NotLanded(c, landed); err != nil {
		return err
	}
	a.say(a.task, "merging onto %s: %s", a.branch, inert.Short(a.tasks[0].Summary, 100))
	merged, err := c.Merge(patch.State{Base: a.tip}, a.rest.Deltas)
	conflicts := merged.Conflicts()
	if err == nil && len(conflicts) == 0 && a.rest.HadConflicts {
		conflicts, err = c.Marked(merged.State)
	}
	for _, name := range conflicts {
		a.result.Outcome, a.result.Conflicts = Conflict, append(a.result.Conflicts, handoff.ShowPath(name))
	}
	a.merged = merged.State
	return err
}

func (a *attempt) conflict() error {
	names := a.result.Conflicts[:min(len(a.result.Conflicts), handoff.MaxListed)]
	a.forWorker = "The branch has changed since you began. Your work has been merged with it, and your checkout has the result. These files conflict:\n\n  " +
		strings.Join(names, "\n  ") + "\n\nEdit them so that both sides' changes are kept, and remove every conflict marker. " +
		"The part marked ours is the branch, and the part marked theirs is your work. A file with no markers is binary, or one side has deleted it.\n"
	if a.Fix {
		return fmt.Errorf("it conflicts with %s in %s", a.branch, strings.Join(names, ", "))
	}
	return fmt.Errorf("it conflicts with %s in %s; add --fix to have its worker settle that, or settle it yourself after: %s",
		a.branch, strings.Join(names, ", "), a.m.Dir().Command("apply", a.task.ID))
}

// commit checks the staged tree and commits it. If a hook changes the files, it checks again.
func (a *attempt) commit(ctx context.Context, tree string) (commit string, err error) {
	runner := check.Runner{Dir: a.slot.Root, Env: patch.Environ(), Secrets: secretsIn(patch.Environ()), Show: a.Show}
	if err := a.test(ctx, runner); err != nil {
		return "", err
	}
	if changed, _ := a.slot.ChangedFiles(); len(changed) > 0 {
		a.say(a.task, "the setup or the check changed %s; the commit does not have those changes", inert.Short(strings.Join(changed, ", "), 500))
	}
	var committed string
	var commitErr error
	err = runner.Record(ctx, "the commit", func(read func(io.Reader)) error {
		commit, committed, commitErr = a.slot.Commit(a.branch, a.tip, tree, a.message(), read)
		return commitErr
	})
	if commitErr != nil && !errors.Is(commitErr, patch.ErrHook) { // The worker cannot fix this.
		return "", commitErr
	}
	if err != nil || committed == tree {
		return commit, err
	}
	a.say(a.task, "a git hook has changed the files")
	if err := a.slot.Fill(committed); err != nil {
		return "", err
	}
	return commit, a.test(ctx, runner)
}

func (a *attempt) test(ctx context.Context, runner check.Runner) error {
	run := func(role string, command argv.Command) error {
		if command == nil {
			return nil
		}
		a.say(a.task, "running the %s: %s", role, argv.Join(command...))
		return runner.Run(ctx, role, command)
	}
	if err := run("setup", a.Setup); err != nil {
		return err
	}
	return run("check", a.Check)
}

var secretName = regexp.MustCompile(`(?i)TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(^|_)((API_?)?KEY|PASS|PAT)($|_)`)

var urlPassword = regexp.MustCompile(`://[^/@:]*:([^@]+)@`)

// secretsIn masks the variables whose names suggest a secret, and the passwords in URLs, since a check's output may go to a worker.
func secretsIn(env []string) secret.Mask {
	var values []string
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if secretName.MatchString(name) {
			values = append(values, value)
		} else if found := urlPassword.FindStringSubmatch(value); found != nil {
			password := found[1]
			if strings.Count(value, password) > 1 { // It is an ordinary word, as in postgres://postgres:postgres@db.
				password = ":" + password + "@"
			}
			values = append(values, password)
		}
	}
	return secret.NewMask(values...)
}

// message returns the commit message. Each summary is collapsed to one line, so that it cannot add a trailer.
func (a *attempt) message() string {
	var summaries, tasks, workers []string
	for i, t := range a.tasks {
		if i == 0 || t.Root != a.tasks[i-1].Root {
			thread := slices.DeleteFunc(slices.Clone(a.tasks), func(other task.Task) bool { return other.Root != t.Root })
			summaries = append(summaries, strings.Join(strings.Fields(firstOf(thread).Summary), " "))
		}
		tasks = append(tasks, workspace.TaskTrailer+": "+inert.Line(t.ID)+"\n")
		if worker := "Worker: " + inert.Line(t.To.String()) + "\n"; !slices.Contains(workers, worker) && (t.Begun || t.State == task.Done) {
			workers = append(workers, worker)
		}
	}
	subject := inert.Short(strings.Join(summaries, "; "), 200)
	return subject + "\n\n" + strings.Join(append(tasks, workers...), "")
}

// record notes in the ledger that the branch has the work.
func (a *attempt) record() {
	var keys []task.Key
	for _, t := range a.tasks {
		keys = append(keys, t.Key)
	}
	if err := a.m.Ledger().NoteApplied(keys, a.result.Commit); err != nil {
		a.say(a.task, "the ledger could not record that it has landed, so run land again later: %v", err)
	}
}

// recordFailure notes why the work did not land. The hint in "tasks --since" then repeats this setup and check,
// where a bare "land" would commit the work untested.
func (a *attempt) recordFailure(cause error) {
	f := ledger.FailedLanding{Why: inert.Short(cause.Error(), 200)}
	if a.Setup != nil {
		f.Flags = append(f.Flags, "--setup", argv.Join(a.Setup...))
	}
	if a.Check != nil {
		f.Flags = append(f.Flags, "--check", argv.Join(a.Check...))
	}
	for _, work := range a.threads {
		_ = a.m.Ledger().NoteFailedLanding(work.Latest().Key, f) // Only the hint depends on it.
	}
}

// tellAsker notifies the task's asker that the task has landed, if another name, such as the owner, landed it.
func (a *attempt) tellAsker(ctx context.Context) {
	asker := a.work.Tasks[0].From
	if asker == (handoff.Address{Name: a.m.Name()}) {
		return
	}
	summary := fmt.Sprintf("Your user has landed the task %s on %s, as commit %s", a.task.ID, a.branch, a.result.Commit[:12])
	if _, err := a.m.Tell(ctx, mailbox.Draft{To: asker, Re: a.task.ID, Summary: summary}); err != nil {
		a.say(a.task, "%s could not be told that it has landed: %v", asker, err)
	}
}

// askForFix gives the worker a follow-up task, which starts from the branch with its work merged in.
func (a *attempt) askForFix(ctx context.Context) error {
	latest, what := a.work.Latest(), "Make your work pass its check on "
	if a.result.Outcome == Conflict {
		what = "Settle the conflicts between your work and "
	}
	changes, err := a.rest.FollowUp(a.c, a.merged, a.result.Outcome == Conflict)
	if err != nil {
		return err
	}
	document := a.forWorker + "\nThe task was: " + inert.Short(a.tasks[0].Summary, 2000) + "\n"
	if _, err := a.m.Dir().Group(latest.Group); latest.Group != "" && err == nil { // Its member may be gone by now.
		latest.To = handoff.Address{Name: latest.Group, Group: true}
	} else {
		latest.Lease = 0
	}
	sent, err := a.m.Ask(ctx, mailbox.Draft{To: latest.To, Re: latest.ID, Summary: what + a.branch, Document: document, Changes: changes, Cwd: a.repo.Root}, mailbox.AskOptions{Urgent: true, Lease: latest.Lease})
	if err != nil {
		return err
	}
	a.result.Fixes = append(a.result.Fixes, sent.ID)
	a.say(a.task, "%s, so it goes back to %s as %s", a.result.Outcome, latest.To, sent.ID)
	return nil
}
