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
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/toolconfig"
)

// Checkouts are the clones in which one handler works. Each running task has its own.
type Checkouts struct {
	Workspace
	// Repository is the user's. StateDir is the handler's state folder, which holds the clones.
	Repository, StateDir string
	// WorkDir is the folder inside a clone in which the handler runs.
	WorkDir string
}

// path returns where the nth clone is, from 1.
func (p Checkouts) path(n int) string {
	if n == 1 {
		return filepath.Join(p.StateDir, "checkout")
	}
	return filepath.Join(p.StateDir, fmt.Sprint("checkout-", n))
}

// A Job is one attempt's use of a clone. It must be released.
type Job struct {
	Checkouts
	slot *Slot
	e    *store.Entry
	// owner says whose work the clone holds. Its Task is zero if that work is not saved.
	owner owner
	// saved is the state of the clone at the last Save, and named has those of its files that git may ignore.
	saved patch.State
	named patch.Files
}

// Take returns a clone for e. If saves is set, e is a task, and its work is saved.
//
// An agent's session remembers paths, so a thread returns to the clone that it had. If
// that one is in use, Take calls waiting, and waits.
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

// Prepare puts the clone in the state in which the work begins, or goes on. That is the
// task's own saved work; else the state in its patch; else the work of the task that it
// follows up; else the repository's HEAD. setup may be nil, and what it writes is not work.
func (j *Job) Prepare(setup func() error) error {
	asked, err := j.e.Patch()
	if _, verified := j.e.Sender.Proven(); asked != nil && !verified {
		err = fmt.Errorf("it has a patch, and its sender is %v", j.e.Sender)
	}
	if err != nil {
		return err
	}
	last, err := j.settle(j.slot)
	if err != nil {
		return err
	}
	key, from := j.owner.Task, j.owner.Task
	resumes := key != task.Key{} && j.load(key, startFile).Patch != nil
	if !resumes && key != (task.Key{}) {
		from = j.earlierTask(key, startFile)
	}
	o := origin{start: asked}
	if from != (task.Key{}) {
		if o.withheld = j.load(from, withheldFile).Patch; resumes || asked == nil {
			o.start, o.reply = j.load(from, startFile).Patch, j.load(from, replyFile).Patch
			o.inPlace = j.bringBack(from) || (resumes && last.Task == key && j.slot.Works())
		}
	}
	if resumes && o.inPlace {
		j.slot.RemoveLocks()
		return j.save(key, startFile, savedPatch{j.Root(), o.start})
	}
	if !o.inPlace && last != (owner{}) {
		if err := writeOwner(j.Root(), owner{}); err != nil {
			return err
		}
	}
	start, err := j.checkOut(o, setup)
	if err != nil || key == (task.Key{}) {
		return err
	}
	if resumes {
		start = o.start
	}
	return j.save(key, startFile, savedPatch{j.Root(), start})
}

// An origin is the patches that lead to the state in which a job begins. Any may be nil.
type origin struct {
	start, reply, withheld *handoff.Patch
	// inPlace says that the clone is in that state already.
	inPlace bool
}

// bringBack moves a checkout that was kept for a task into the slot. It reports whether there was one.
func (j *Job) bringBack(key task.Key) bool {
	kept := j.Ledger.TaskPath(key, keptFolder)
	return durable.Exists(kept) && j.slot.Remove() == nil && writeOwner(j.Root(), owner{Task: key, Keep: true}) == nil && os.Rename(kept, j.Root()) == nil
}

// checkOut returns the state from which the job's work is counted. The files that were
// withheld are on the disk and not in that state, so the next reply deals with them again.
func (j *Job) checkOut(o origin, setup func() error) (*handoff.Patch, error) {
	first := cmp.Or(o.start, new(handoff.Patch))
	start := patch.State{Base: cmp.Or(first.Base, j.slot.SourceHead()), Files: patch.DeltaOf(o.start).After}.With(patch.DeltaOf(o.reply).After)
	var disk patch.Merged
	fill := func(c *patch.Checkout) (err error) {
		if disk, err = c.Merge(start, []patch.Delta{patch.DeltaOf(o.withheld)}); err != nil {
			return patch.Final(err)
		}
		return j.slot.CheckOut(c, start.Base, disk.State)
	}
	var c *patch.Checkout
	var err error
	if o.inPlace {
		c, err = j.slot.Open()
	} else {
		c, err = j.slot.Rebuild([]*handoff.Patch{o.start, o.reply, o.withheld}, fill)
	}
	if err != nil {
		return nil, fmt.Errorf("make a checkout of %s: %w", j.Repository, err)
	}
	defer c.Close()
	inner := first.LeftOut
	if !o.inPlace {
		if start, inner, err = j.setUp(c, start, disk.State, setup); err != nil {
			return nil, err
		}
	}
	d, err := c.Compare(patch.State{Base: start.Base}, start)
	if err != nil {
		return nil, err
	}
	p, err := c.Seal(d, first.Commits)
	if err != nil {
		return nil, err
	}
	p.LeftOut = inner
	return p, nil
}

// setUp removes the agent settings that another task may have left, and runs setup. It
// returns start with what setup has changed, and the repositories that it has made.
func (j *Job) setUp(c *patch.Checkout, start, disk patch.State, setup func() error) (_ patch.State, inner []string, err error) {
	var settings []string
	for _, name := range slices.Concat(toolconfig.Settings, toolconfig.Instructions) {
		for dir := filepath.Clean(j.WorkDir); ; dir = filepath.Dir(dir) {
			if settings = append(settings, filepath.Join(dir, name)); dir == "." {
				break
			}
		}
	}
	if err := j.slot.RemoveIgnored(c, settings, disk); err != nil || setup == nil {
		return start, nil, err
	}
	if err := setup(); err != nil {
		return start, nil, err
	}
	now, err := c.Snapshot(start.Files)
	if err != nil {
		return start, nil, err
	}
	made, err := c.Compare(disk, now.State)
	return start.With(made.WithoutSubmodules().After), now.Inner, err
}

// Begin must be called before the handler may change the clone. If the daemon is killed
// before the next Save, the next user of the clone saves the work.
func (j *Job) Begin() error {
	if j.owner.Task == (task.Key{}) {
		return nil
	}
	j.owner.Unsaved = true
	return writeOwner(j.Root(), j.owner)
}

// Save saves the task's work. After an error the work is not sent, and is kept here.
func (j *Job) Save() (err error) {
	if j.owner.Task == (task.Key{}) {
		return nil
	}
	j.saved, j.named, err = j.saveWork(j.slot, &j.owner)
	return err
}

// Restore undoes what has been written since the last Save, as by a check.
func (j *Job) Restore() error {
	if j.saved.Base == "" {
		return nil
	}
	c, err := j.slot.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Restore(j.saved, j.named)
}

// Release frees the clone.
func (j *Job) Release() {
	if !j.owner.Unsaved { // Otherwise the daemon is stopping, and the handler may still be writing.
		_, _ = j.settle(j.slot) // The next user tries again, and reports the error.
	}
	j.slot.Unlock()
}
