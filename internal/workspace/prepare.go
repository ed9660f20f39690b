package workspace

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/toolconfig"
)

// This file prepares a job's clone, so that the work can begin or continue in it.

// An origin holds the patches that produce the clone's starting state. Any of them may be nil.
type origin struct {
	start, reply, withheld *handoff.Patch
	// earlier is the work of other tasks that must be merged in. merged has the ids of all the tasks whose work the
	// state has after that merge.
	earlier []handoff.Piece
	merged  []string
	// resumes is true if start and reply are from an earlier attempt at this same task. inPlace is true if
	// the clone already has them.
	resumes, inPlace bool
}

// Prepare checks out the state from which the job starts, runs setup, and saves that state. setup may be nil. The
// files that setup writes do not count as the task's work.
func (j *Job) Prepare(setup func() error) error {
	last, err := j.settle(j.slot)
	if err != nil {
		return err
	}
	o, err := j.findOrigin(last)
	if err != nil {
		return err
	}
	key, start := j.owner.Task, o.start
	j.knowsOfOtherWork = o.inPlace && !o.resumes // The checkout was kept, and an earlier reply said so.
	j.Continues = o.reply != nil || j.e.ReplyTo != ""
	if !o.inPlace && last != (owner{}) {
		if err := writeOwner(j.Root(), owner{}); err != nil {
			return err
		}
	}
	if o.resumes && o.inPlace {
		j.slot.RemoveLocks()
	} else if start, err = j.checkOut(o, setup); err != nil {
		return err
	}
	if o.resumes {
		start = o.start
	}
	if j.Conflicts = start.Settled; key == (task.Key{}) {
		return nil
	}
	return cmp.Or(j.saveList(key, mergedFile, o.merged), j.save(key, startFile, savedPatch{j.Root(), start}))
}

// findOrigin chooses the state from which the job starts. In order of preference, that is the task's own saved work;
// the saved work of the previous task, unless this task has a newer patch; the state in this task's patch; and the
// repository's HEAD. last records whose work the clone holds.
func (j *Job) findOrigin(last owner) (o origin, err error) {
	asked, err := j.e.Patch()
	background, backgroundErr := j.e.Background()
	if _, verified := j.e.Sender.Proven(); (asked != nil || background.Work != nil) && !verified {
		err = fmt.Errorf("it has a patch, and its sender is %v", j.e.Sender)
	}
	if err = cmp.Or(err, backgroundErr); err != nil {
		return o, err
	}
	o.start, o.earlier = asked, background.Work
	key := j.owner.Task
	if key == (task.Key{}) {
		return o, nil
	}
	from := key
	if o.resumes = j.load(key, startFile).Patch != nil; o.resumes {
		j.settleElsewhere(key)
		o.earlier = nil
	} else {
		from = j.earlierTask(key, startFile)
	}
	if from != (task.Key{}) {
		o.withheld = j.load(from, withheldFile).Patch
		reply := j.load(from, replyFile).Patch
		continues := reply != nil && slices.Contains(background.Continues, from.ID)
		if o.resumes || continues || (asked == nil && !background.HasThread) {
			o.start, o.reply = j.load(from, startFile).Patch, reply
			o.merged = append(j.loadList(from, mergedFile), from.ID)
			o.earlier = slices.DeleteFunc(o.earlier, func(p handoff.Piece) bool { return slices.Contains(o.merged, p.Task) })
			o.inPlace = len(o.earlier) == 0 && (j.bringBack(from) || (o.resumes && last.Task == key && j.slot.Works()))
		}
	}
	o.merged = append(o.merged, background.Covers...)
	for _, p := range o.earlier {
		o.merged = append(o.merged, p.Task)
	}
	if o.resumes {
		o.merged = nil // The earlier attempt has already saved this list.
	}
	return o, nil
}

// bringBack moves the checkout that was kept for a task into the slot. It reports whether there was
// one and the move succeeded.
func (j *Job) bringBack(key task.Key) bool {
	kept := j.Ledger.TaskPath(key, keptFolder)
	return durable.Exists(kept) && j.slot.Remove() == nil && writeOwner(j.Root(), owner{Task: key, Keep: true}) == nil && os.Rename(kept, j.Root()) == nil
}

// checkOut fills the clone, and returns the state that the job's work will be compared with. Files
// that were withheld from an earlier reply are written to disk but left out of that state, so the
// next reply considers them again.
func (j *Job) checkOut(o origin, setup func() error) (*handoff.Patch, error) {
	first := cmp.Or(o.start, new(handoff.Patch))
	base := cmp.Or(first.Base, j.slot.SourceHead())
	own := patch.State{Base: base, Files: patch.DeltaOf(o.start).After}.With(patch.DeltaOf(o.reply).After)
	start, disk := patch.Merged{State: own}, patch.Merged{}
	fill := func(c *patch.Checkout) error {
		if err := j.slot.Detach(c, base); err != nil {
			return err
		}
		earlier, err := unpackPieces(c, o.earlier)
		if err == nil {
			start, err = c.Merge(own, earlier)
		}
		if err == nil {
			disk, err = c.Merge(start.State, []patch.Delta{patch.DeltaOf(o.withheld)})
		}
		if err != nil {
			return patch.Final(err)
		}
		return j.slot.CheckOut(c, disk.State)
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
	if o.inPlace { // No ref holds the objects of these patches, so "git gc" may have deleted them.
		if err := cmp.Or(c.Unpack(o.start), c.Unpack(o.reply)); err != nil {
			return nil, err
		}
	}
	conflicts := start.Conflicts()
	if first.Settled != nil { // The previous task may have ended before it resolved its own conflicts.
		marked, err := c.MarkedSince(base, start.State)
		if err != nil {
			return nil, err
		}
		conflicts = slices.Compact(slices.Sorted(slices.Values(append(conflicts, marked...))))
	}
	j.Conflicts = conflicts
	if !o.inPlace {
		if start.State, err = j.setUp(c, o, start.State, disk.State, setup); err != nil {
			return nil, err
		}
	}
	if o.resumes && !o.inPlace {
		// The work is compared with the state that the first setup left, so the files must be as they were saved.
		if err := cmp.Or(c.Restore(disk.State, own.Files), j.slot.TrackIgnored(c, patch.DeltaOf(o.reply).After)); err != nil {
			return nil, err
		}
	}
	d, err := c.Compare(patch.State{Base: base}, start.State)
	if err != nil {
		return nil, err
	}
	p, err := c.Seal(d, first.Commits)
	if err != nil {
		return nil, err
	}
	p.Settled = conflicts
	return p, nil
}

// setUp removes the agent settings that another task may have left, and runs setup. It returns start with setup's
// changes added.
func (j *Job) setUp(c *patch.Checkout, o origin, start, disk patch.State, setup func() error) (patch.State, error) {
	var settings []string
	for _, name := range slices.Concat(toolconfig.Settings, toolconfig.Instructions) {
		for dir := filepath.Clean(j.WorkDir); ; dir = filepath.Dir(dir) {
			if settings = append(settings, filepath.Join(dir, name)); dir == "." {
				break
			}
		}
	}
	if err := j.slot.RemoveIgnored(c, settings, disk); err != nil || setup == nil {
		return start, err
	}
	if err := setup(); err != nil {
		return start, err
	}
	now, err := c.Snapshot(start.Files)
	if err != nil {
		return start, err
	}
	made, err := c.Compare(disk, now.State)
	written := made.WithoutSubmodules().After
	// A file that was withheld may have been written by an earlier task's setup, which this one did not repeat.
	suspects := patch.State{Files: patch.DeltaOf(o.withheld).Before}.With(written).Files
	return start.With(written), cmp.Or(err, j.slot.NoteSetup(now.Inner, suspects))
}
