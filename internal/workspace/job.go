package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Checkouts are the clones in which one handler works. Each running task has its own.
type Checkouts struct {
	Workspace
	// Repository is the path of the user's repository. StateDir is the handler's state
	// folder, which holds the clones.
	Repository, StateDir string
	// WorkDir is the folder inside a clone in which the handler runs.
	WorkDir string
}

// path returns the folder of the nth clone, counting from 1.
func (p Checkouts) path(n int) string {
	if n == 1 {
		return filepath.Join(p.StateDir, "checkout")
	}
	return filepath.Join(p.StateDir, fmt.Sprint("checkout-", n))
}

// A Job is one attempt's use of a clone. The caller must call [Job.Release].
type Job struct {
	Checkouts
	slot *Slot
	e    *store.Entry
	// owner records which task's work the clone holds. Its Task is zero if this job's work will not be saved.
	owner owner
	// saved is what the last Save found. It is the zero value if there has been none, or if it failed.
	saved findings
	// Continues is true if the job starts from earlier work of its thread, which may have broken the project's setup.
	Continues bool
	// knowsOfOtherWork is true once the worker or the asker has been told of work that is not in the files.
	knowsOfOtherWork bool
	// Conflicts names the files in which the work of earlier tasks could not be merged.
	Conflicts []string
}

// Take locks a clone for e. If saves is true, e must be a task, and the job saves its work.
//
// An agent's session remembers paths, so a thread gets the same clone as before. If that clone is in use, Take calls
// waiting and blocks until the clone is free.
func (p Checkouts) Take(ctx context.Context, e *store.Entry, saves bool, waiting func()) (*Job, error) {
	source, err := patch.Locate(p.Repository)
	if err != nil {
		return nil, err
	}
	j := &Job{Checkouts: p, e: e}
	var last string
	if saves {
		j.owner.Task = ledger.KeyOf(&e.Record)
		last = cmp.Or(p.load(j.owner.Task, startFile).root, p.load(p.earlierTask(j.owner.Task, startFile), startFile).root)
	}
	if last != "" && sameFile(filepath.Dir(last), p.StateDir) {
		j.slot, err = AwaitSlot(ctx, source, last, waiting)
	}
	for n := 1; j.slot == nil && (err == nil || errors.Is(err, durable.ErrLocked)); n++ {
		if !durable.IsLocked(p.path(n) + wantedSuffix) {
			j.slot, err = trySlot(source, p.path(n))
		}
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return first != nil && second != nil && os.SameFile(first, second)
}

// Root returns the top folder of the clone.
func (j *Job) Root() string { return j.slot.Root }

// Begin must be called before the handler may change the clone. It undoes what a check has written. If the daemon is killed
// before the next Save, the next user of the clone saves the work.
func (j *Job) Begin() error {
	if j.owner.Task == (task.Key{}) {
		return nil
	}
	if err := j.undoCheck(j.slot, j.owner.Task); err != nil {
		return err
	}
	j.owner.Unsaved = true
	return writeOwner(j.Root(), j.owner)
}

// Save writes the task's work to its files in the ledger. If Save fails, the work is not sent,
// but is kept on this machine.
func (j *Job) Save() (err error) {
	if j.owner.Task == (task.Key{}) {
		return nil
	}
	j.saved, err = j.saveWork(j.slot, &j.owner)
	return err
}

// Unsettled returns the files in j.Conflicts that still had conflict markers at the last Save.
func (j *Job) Unsettled() ([]string, error) {
	if len(j.Conflicts) == 0 || j.saved.now.Base == "" {
		return nil, nil
	}
	c, err := j.slot.Open()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	marked, err := c.MarkedSince(j.load(j.owner.Task, startFile).Base, j.saved.now)
	return slices.DeleteFunc(marked, func(name string) bool { return !slices.Contains(j.Conflicts, name) }), err
}

// Misplaced says why the patch of the last Save does not stand for the worker's work, and what the worker can do about
// that. Both are "" if it does.
func (j *Job) Misplaced() (reason, advice string) {
	switch {
	case j.saved.leftBase:
		base := j.load(j.owner.Task, startFile).Base
		return "the checkout has left the commit at which the task began",
			"The reply's patch is the difference from commit " + base + ", so it would now undo or bring in other commits.\n" +
				"Move your own changes onto that commit. If every difference from it is intended, run: git reset --soft " + base + "\n"
	case j.saved.otherWork && !j.saved.hasOwnChanges && !j.knowsOfOtherWork:
		j.knowsOfOtherWork = !j.saved.changed // A worker that leaves the files unchanged after this has decided so.
		return "none of the work is in the files of the checkout",
			"Only the files are sent, and they have no change of yours. Your work is in a stash, a worktree, another branch or a commit that HEAD has left (see git reflog).\n" +
				"Bring it into the files, unless it is not wanted.\n"
	}
	return "", ""
}

// BeginCheck must be called before a check runs. What the check writes will then not count as the worker's work.
func (j *Job) BeginCheck() error { return j.slot.BeginCheck(j.saved.now) }

func (p Checkouts) undoCheck(s *Slot, key task.Key) error {
	return s.UndoCheck(patch.DeltaOf(p.load(key, startFile).Patch).After)
}

// Release unlocks the clone. If the clone has work that no patch can hold, Release first moves the
// clone to its task's folder.
func (j *Job) Release() {
	if !j.owner.Unsaved { // Otherwise the daemon is stopping, and the handler may still be writing.
		_, _ = j.settle(j.slot) // The next user tries again, and reports the error.
	}
	j.slot.Unlock()
}
