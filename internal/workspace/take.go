package workspace

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Changes are the changes in a checkout, packed as a patch for a Handoff to carry.
type Changes struct {
	*handoff.Patch
	// Notes are warnings for the sender.
	Notes []string

	root    string
	answers *store.Record
	// start is the state that a reply was compared with. It is set only if that state still has to be saved.
	start *handoff.Patch
	// follows is true if the asker is sending its own state with a follow-up in a thread.
	follows bool
	// carried is set if a follow-up includes the thread's work, and merging that work caused conflicts.
	carried *savedPatch
	// included has the ids of the pieces of earlier work that the patch has.
	included []string
}

// A Purpose describes the Handoff that will carry a patch.
type Purpose struct {
	Kind handoff.Kind
	// DocumentSize is the length of the Handoff's document, which shares the size limit with the patch.
	DocumentSize int
	// Answers is the Handoff that this one replies to, if any. Follows is the task that this one follows up, if any.
	Answers *store.Record
	Follows task.Task
	// After has the tasks that the Handoff will wait for.
	After []task.Task
}

// room returns the size limit for the patch. The limit is never below the document's size: if the document is the
// larger part, the error should come from the send and not blame the patch.
func (p Purpose) room() int {
	const stamps = 8 << 10
	return max(handoff.MaxDocument-stamps-p.DocumentSize, p.DocumentSize)
}

// Take returns the changes in the checkout that contains dir. For a reply, those are the changes since the task
// began. For a follow-up, they also include the thread's work that the checkout lacks. Take changes no file in the
// checkout. It refuses a checkout that contains the home folder.
func (w Workspace) Take(dir string, purpose Purpose) (changes *Changes, err error) {
	c, err := patch.Open(dir)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if HoldsHome(c.Root) {
		return nil, fmt.Errorf("the checkout at %s holds your home folder, which is no project; send from inside a project's own checkout", c.Root)
	}
	if purpose.Answers != nil {
		changes, err = w.takeReply(c, purpose)
	} else {
		changes, err = w.takeAll(c, purpose)
	}
	if err != nil {
		return nil, err
	}
	if changes.Root = c.RootOf(c.Head()); len(changes.Changes)+len(changes.Commits)+len(changes.Notes) == 0 && purpose.Kind != handoff.Task {
		changes.Notes = []string{"the patch is empty: nothing has changed in " + c.Root}
	}
	return changes, nil
}

// takeAll returns everything in c that has not been pushed: the uncommitted changes, and the
// commits that are on no remote.
func (w Workspace) takeAll(c *patch.Checkout, purpose Purpose) (*Changes, error) {
	found, err := c.ChangesSince(patch.State{Base: c.Head()}, nil)
	if err != nil {
		return nil, err
	}
	changes, state := &Changes{root: c.Root, Notes: found.Notes}, found.Sent.Result()
	if changes.follows = purpose.Follows.From == (handoff.Address{Name: w.Name}); changes.follows {
		if state, err = w.addWork(c, purpose.Follows, state, changes); err != nil {
			return nil, err
		}
	}
	if err := w.noteIncluded(c, purpose.After, changes); err != nil {
		return nil, err
	}
	return changes, changes.sealState(c, state, purpose.room())
}

// noteIncluded adds to changes.included the work of tasks that c has already applied, so that the receiver does
// not merge that work again.
func (w Workspace) noteIncluded(c *patch.Checkout, tasks []task.Task, changes *Changes) error {
	var latest []task.Task // A task's follow-ups count as part of its work.
	for _, t := range tasks {
		thread, err := w.WorkOf(t)
		if err != nil {
			return err
		}
		latest = append(latest, thread.Latest())
	}
	work, err := w.lineage(latest, nil)
	if err != nil {
		return err
	}
	work.Tasks, work.pieces = nil, slices.DeleteFunc(work.pieces, func(p piece) bool { return !w.wasApplied(p.task.Key, c.Root, p.reply().ID) })
	if !work.Exists() {
		return nil
	}
	rest, err := work.NotApplied(c)
	if err == nil && len(rest.pieces) == 0 {
		changes.included = append(changes.included, idsOf(work.pieces)...)
	}
	return err
}

// addWork merges into state the work of t's thread that c has not applied, so that a
// follow-up does not undo that work.
func (w Workspace) addWork(c *patch.Checkout, t task.Task, state patch.State, changes *Changes) (patch.State, error) {
	work, err := w.WorkOf(t)
	if err == nil {
		work, err = work.WithEarlier()
	}
	if err != nil || work.CheckVerified() != nil {
		return state, err
	}
	changes.included = idsOf(work.pieces)
	rest, err := work.NotApplied(c)
	if err != nil || len(rest.Deltas) == 0 {
		return state, err
	}
	merged, err := c.Merge(state, rest.Deltas)
	if err != nil {
		return state, err
	}
	changes.Notes = append(changes.Notes, "the patch also has the thread's work, which this checkout has not applied")
	for _, name := range merged.Conflicts() {
		changes.Notes = append(changes.Notes, handoff.ShowPath(name)+" conflicts with that work, and is sent with conflict markers for the worker to settle")
	}
	if len(merged.Conflicts()) > 0 {
		changes.carried, err = rest.carry(c, state, merged.State)
	}
	return merged.State, err
}

// sealState sets changes.Patch to the patch that turns what c has pushed to its remotes into state.
func (changes *Changes) sealState(c *patch.Checkout, state patch.State, room int) (err error) {
	d := patch.Delta{Base: c.Head(), Before: patch.Files{}, After: patch.Files{}}
	if state.Base != c.Head() || len(state.Files) > 0 {
		if d, err = c.Compare(patch.State{Base: c.Head()}, state); err != nil {
			return err
		}
	}
	commits, tooLarge, err := c.Unpushed()
	if err == nil && !tooLarge {
		changes.Patch, err = c.Seal(d, commits)
		tooLarge = err == nil && len(commits) > 0 && len(changes.String()) > room
	}
	if tooLarge && err == nil {
		changes.Notes = append(changes.Notes, "the commits that are on no remote are too large to send, so the receiver must have them already; push them if it does not")
		changes.Patch, err = c.Seal(d, nil)
	}
	if err != nil {
		return err
	}
	return checkSize(c, changes.Patch, room)
}

func checkSize(c *patch.Checkout, p *handoff.Patch, room int) error {
	if size := len(p.String()); size > room && len(p.Changes) > 0 {
		return fmt.Errorf("the changes are too large: %d bytes packed, and the limit is %d with the document; the largest file is %s: commit and push it, or list it in .gitignore",
			size, handoff.MaxDocument, handoff.ShowPath(c.Largest(patch.DeltaOf(p))))
	}
	return nil
}

// takeReply returns the work that was done in c for a task.
func (w Workspace) takeReply(c *patch.Checkout, purpose Purpose) (*Changes, error) {
	key := ledger.KeyOf(purpose.Answers)
	asked, _ := purpose.Answers.Patch() // A damaged patch gives no state to start from.
	asked, start := usable(c, asked), usable(c, w.loadFor(c.Root, key, startFile))
	earlier := w.earlierTask(key, replyFile)
	changes, since := &Changes{root: c.Root, answers: purpose.Answers}, patch.State{Base: c.Head()}
	if start == nil && asked == nil {
		var err error
		if start, err = w.stateAtReply(c, earlier); err != nil {
			return nil, err
		}
		changes.start = start
	}
	if start != nil {
		since = patch.DeltaOf(start).Result()
	} else if asked != nil {
		since.Base = c.CommonBase(asked.Base)
	}
	received := patch.DeltaOf(asked).After
	found, err := c.ChangesSince(since, filesIn(purpose.Answers, asked))
	if err != nil {
		return nil, err
	}
	changes.Notes = found.Notes
	if start == nil { // The task was not applied here, but this may be the asker's own checkout.
		found.Sent = found.Sent.Only(func(name string) bool {
			theirs, listed := received[name]
			return !listed || theirs != found.Sent.After[name]
		})
	}
	if start == nil && asked == nil {
		err = changes.sealState(c, found.Sent.Result(), purpose.room())
	} else if changes.Patch, err = sealWork(c, found.Sent, asked, purpose.room()); err == nil {
		err = checkSize(c, changes.Patch, purpose.room())
	}
	if err != nil {
		return nil, err
	}
	// Report a left-out file to the asker only if the file is part of the work on this task.
	reported := cmp.Or(w.loadFor(c.Root, earlier, replyFile), new(handoff.Patch)).LeftOut
	applied := start != nil && changes.start == nil
	changes.LeftOut = slices.DeleteFunc(append(found.Withheld.After.Paths(), found.Inner...), func(name string) bool {
		if applied {
			return slices.Contains(start.LeftOut, name)
		}
		return !slices.Contains(reported, name) && !c.ModifiedAfter(name, purpose.Answers.ReceivedAt.Time)
	})
	return changes, nil
}

// usable unpacks p into c and returns p. It returns nil if p is nil, or if c lacks something that p needs.
func usable(c *patch.Checkout, p *handoff.Patch) *handoff.Patch {
	if p == nil || c.Unpack(p) != nil || !c.Has(p.Base) {
		return nil
	}
	return p
}

// stateAtReply returns the state of c when it answered the earlier task key. It returns nil if that task was not
// answered from c, or if all of that work has since been undone in c.
func (w Workspace) stateAtReply(c *patch.Checkout, key task.Key) (*handoff.Patch, error) {
	start, reply := usable(c, w.loadFor(c.Root, key, startFile)), usable(c, w.loadFor(c.Root, key, replyFile))
	if reply == nil || (start == nil && reply.Whole) {
		return nil, nil
	}
	sent := patch.DeltaOf(reply)
	if undone, err := c.Lacks(sent); err != nil || (len(undone.After) == len(sent.After) && !sent.Empty()) {
		return nil, err
	}
	base := cmp.Or(start, reply).Base
	d, err := c.Compare(patch.State{Base: base}, patch.State{Base: base, Files: patch.DeltaOf(start).After}.With(sent.After))
	if err != nil {
		return nil, err
	}
	return c.Seal(d, nil)
}

// sealWork returns the patch for a reply that has all of a task's work. asked is the task's
// own patch. If that is nil, the asker may lack the commit on which the work was done.
func sealWork(c *patch.Checkout, d patch.Delta, asked *handoff.Patch, room int) (p *handoff.Patch, err error) {
	if asked != nil {
		d.Base = asked.Base
	} else {
		p, err = c.SealAlone(d)
	}
	if asked != nil || (err == nil && len(p.String()) > room) {
		p, err = c.Seal(d, nil)
	}
	if err != nil {
		return nil, err
	}
	p.Whole = true
	return p, nil
}

// NoteAsked records which earlier work is in c, the changes of the task key. It must be called before the task is
// sent. It does nothing if c is nil.
func (w Workspace) NoteAsked(key task.Key, c *Changes) (err error) {
	if c == nil {
		return nil
	}
	if err = w.saveList(key, includedFile, c.included); c.follows && err == nil {
		err = w.noteApplied(key, c.root, sentMark)
	}
	if c.carried != nil && err == nil {
		err = w.save(key, carriedFile, *c.carried)
	}
	return err
}

// NoteSent records that the changes have been sent. If they were a reply, the next
// patch in the thread builds on them.
func (w Workspace) NoteSent(c *Changes) error {
	if c == nil || c.answers == nil {
		return nil
	}
	key := ledger.KeyOf(c.answers)
	if c.start != nil {
		if err := w.save(key, startFile, savedPatch{c.root, c.start}); err != nil {
			return err
		}
	}
	return w.save(key, replyFile, savedPatch{c.root, c.Patch})
}
