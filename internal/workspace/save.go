package workspace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file makes sure that no clone is used again before the work in it is safe.

// An owner is the content of a file beside a clone.
type owner struct {
	Task task.Key `json:"task,omitzero"`
	// Unsaved says that the clone may have work that is not in the task's files.
	Unsaved bool `json:"unsaved,omitempty"`
	// Keep says that it has work that those files cannot hold.
	Keep bool `json:"keep,omitempty"`
}

func readOwner(root string) (o owner) {
	data, _ := os.ReadFile(root + ledger.CheckoutOwnerSuffix)
	_ = json.Unmarshal(data, &o) // A new clone has none.
	return o
}

func writeOwner(root string, o owner) error {
	data, _ := json.Marshal(o)
	return durable.WriteFile(root+ledger.CheckoutOwnerSuffix, data, 0o600)
}

// settle saves any work in a slot, and moves the clone to its task's folder if that is
// the only way to keep the work. It returns the owner that the slot then has.
func (p Checkouts) settle(s *Slot) (o owner, err error) {
	if !durable.Exists(s.Root) {
		return owner{}, nil
	}
	if o = readOwner(s.Root); o.Unsaved {
		_, _, _ = p.saveWork(s, &o) // If it fails, the clone is kept.
	}
	if !o.Keep {
		return o, nil
	}
	kept := p.Ledger.TaskPath(o.Task, keptFolder)
	if durable.Exists(kept) { // Another member of a pool has had the task too.
		kept += "-" + handoff.NewID()
	}
	if err := cmp.Or(durable.MkdirAll(filepath.Dir(kept)), os.Rename(s.Root, kept)); err != nil {
		return o, fmt.Errorf("keep the work of %s: %w", o.Task.ID, err)
	}
	return owner{}, writeOwner(s.Root, owner{})
}

// settleElsewhere saves the work for a task that is still in the clone of another member
// of its pool, which has been killed.
func (j *Job) settleElsewhere(key task.Key) {
	root := j.load(key, startFile).root
	source, err := patch.Locate(j.Repository)
	if root == "" || root == j.Root() || err != nil || !durable.Exists(root) {
		return
	}
	if s, err := trySlot(source, root); err == nil {
		defer s.Unlock()
		if readOwner(root).Task == key && s.Works() {
			_, _ = j.settle(s) // If this fails, its own member keeps the clone.
		}
	}
}

// Recover saves the work that a stopped or killed daemon left in the clones.
func (p Checkouts) Recover() {
	entries, _ := os.ReadDir(p.StateDir)
	source, err := patch.Locate(p.Repository)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ledger.CheckoutOwnerSuffix); ok && err == nil {
			// A git that the last daemon started may have a moment's work left.
			if lock, err := durable.LockFile(filepath.Join(p.StateDir, name+ledger.CheckoutLockSuffix)); err == nil {
				lock.Unlock()
			}
			if s, err := trySlot(source, filepath.Join(p.StateDir, name)); err == nil {
				_, _ = p.settle(s) // The next user tries again, and reports the error.
				s.Unlock()
			}
		}
	}
}

// saveWork writes the work in a slot to the files of its owner's task, and updates the owner.
func (p Checkouts) saveWork(s *Slot, o *owner) (now patch.State, named patch.Files, err error) {
	start := p.load(o.Task, startFile)
	var found *patch.Changes
	if start.root != s.Root {
		err = errors.New("the task has since been begun in another checkout")
	} else {
		found, err = p.writeWork(s, o.Task, start.Patch)
	}
	o.Unsaved, o.Keep = false, found == nil || len(found.Inner) > 0 || s.HasOtherWork()
	if found != nil {
		now, named = found.Now, patch.DeltaOf(start.Patch).After
	}
	if !o.Task.From.Here() && (o.Keep || !found.Sent.Empty() || !found.Withheld.Empty()) {
		_ = p.Ledger.NoteWork(o.Task) // If this fails, the work is kept only for the usual retention.
	}
	return now, named, cmp.Or(err, writeOwner(s.Root, *o))
}

// replyRoom leaves a MiB of a reply for its document.
const replyRoom = handoff.MaxDocument - 1<<20

// writeWork returns nil changes if they could not be written. If they are too large to
// send, it withholds them all, and returns both them and an error.
func (p Checkouts) writeWork(s *Slot, key task.Key, start *handoff.Patch) (*patch.Changes, error) {
	c, err := s.Reopen(start)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	var asked *handoff.Patch
	var received patch.Files
	if e, _ := p.Ledger.Record(key.ID, key.From, p.Name); e != nil {
		asked, _ = e.Patch()
		received = filesIn(&e.Record, asked)
	}
	found, err := c.ChangesSince(patch.DeltaOf(start).Result(), received)
	if err != nil {
		return nil, err
	}
	found.Inner = slices.DeleteFunc(found.Inner, func(name string) bool { return slices.Contains(start.LeftOut, name) })
	reply, err := sealWork(c, found.Sent, asked, replyRoom)
	if err != nil {
		return nil, err
	}
	tooLarge := checkSize(c, reply, replyRoom)
	if tooLarge != nil {
		found.Withheld, _ = found.Withheld.Then(found.Sent)
		reply = &handoff.Patch{Base: reply.Base, Whole: true}
	}
	if reply.Root = c.RootOf(start.Base); tooLarge == nil {
		reply.Settled = start.Settled
	}
	leftOut := append(found.Withheld.After.Paths(), found.Inner...)
	reply.LeftOut = leftOut[:min(len(leftOut), handoff.MaxListed)]
	if !found.Withheld.Empty() || p.load(key, withheldFile).Patch != nil {
		withheld, err := c.SealAlone(found.Withheld)
		if err == nil {
			err = p.save(key, withheldFile, savedPatch{s.Root, withheld})
		}
		if err != nil {
			return nil, err
		}
	}
	if err := p.save(key, replyFile, savedPatch{s.Root, reply}); err != nil {
		return nil, err
	}
	return found, tooLarge
}

// Saved is the work that a handler has done for a task.
type Saved struct {
	// Block is the patch to send, or "" if the work never began. Changed says whether it has any changes.
	Block   string
	Changed bool
	// Kept is the folder of a checkout that has work which the patch cannot hold, or "".
	Kept string
}

// Saved returns the saved work of the task e.
func (w Workspace) Saved(e *store.Entry) (s Saved) {
	key := ledger.KeyOf(&e.Record)
	if p := w.load(key, replyFile).Patch; p != nil {
		s.Block, s.Changed = p.String(), len(p.Changes)+len(p.LeftOut) > 0
	}
	if kept := w.Ledger.TaskPath(key, keptFolder); durable.Exists(kept) {
		s.Kept, s.Changed = kept, true
	}
	return s
}
