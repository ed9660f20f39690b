package workspace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file makes sure that a clone is not reused until the work in it has been saved.

// An owner records which task's work a clone holds. It is stored in a file next to the clone.
type owner struct {
	Task task.Key `json:"task,omitzero"`
	// Unsaved is true if the clone may have work that is not yet in the task's files.
	Unsaved bool `json:"unsaved,omitempty"`
	// Keep is true if the clone has work that the task's files cannot hold, so that the clone itself must be kept.
	Keep bool `json:"keep,omitempty"`
}

func readOwner(root string) (o owner) {
	data, _ := os.ReadFile(root + ledger.CheckoutOwnerSuffix)
	_ = json.Unmarshal(data, &o) // A new clone has no owner file.
	return o
}

func writeOwner(root string, o owner) error {
	data, _ := json.Marshal(o)
	return durable.WriteFile(root+ledger.CheckoutOwnerSuffix, data, 0o600)
}

// settle saves any unsaved work in a slot. If the work can only be kept as a whole clone, settle moves the clone to
// its task's folder. It returns the slot's owner afterwards.
func (p Checkouts) settle(s *Slot) (o owner, err error) {
	if !durable.Exists(s.Root) {
		return owner{}, nil
	}
	if o = readOwner(s.Root); o.Unsaved {
		_, _ = p.saveWork(s, &o) // If it fails, the clone is kept.
	}
	if !o.Keep {
		return o, nil
	}
	_ = p.undoCheck(s, o.Task) // If this fails, the next job in that clone tries again.
	kept := p.Ledger.TaskPath(o.Task, keptFolder)
	if durable.Exists(kept) { // Another member of a pool has had the task too.
		kept += "-" + handoff.NewID()
	}
	if err := cmp.Or(durable.MkdirAll(filepath.Dir(kept)), os.Rename(s.Root, kept)); err != nil {
		return o, fmt.Errorf("keep the work of %s: %w", o.Task.ID, err)
	}
	return owner{}, writeOwner(s.Root, owner{})
}

// settleElsewhere saves a task's work if that work is still in the clone of another pool member, which was killed.
func (j *Job) settleElsewhere(key task.Key) {
	root := j.load(key, startFile).root
	source, err := patch.Locate(j.Repository)
	if root == "" || root == j.Root() || err != nil || !durable.Exists(root) {
		return
	}
	if s, err := trySlot(source, root); err == nil {
		defer s.Unlock()
		if readOwner(root).Task == key && s.Works() {
			_, _ = j.settle(s) // If this fails, the other member keeps the clone.
		}
	}
}

// Recover saves the work that a stopped or killed daemon left in the clones.
func (p Checkouts) Recover() {
	entries, _ := os.ReadDir(p.StateDir)
	source, err := patch.Locate(p.Repository)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ledger.CheckoutOwnerSuffix); ok && err == nil {
			// A git process that the previous daemon started may still hold the lock, so wait a moment for it.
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
func (p Checkouts) saveWork(s *Slot, o *owner) (found findings, err error) {
	if start := p.load(o.Task, startFile); start.root != s.Root {
		err = errors.New("the task has since been begun in another checkout")
	} else {
		found, err = p.writeWork(s, o.Task, start.Patch)
	}
	o.Unsaved, o.Keep = false, found.now.Base == "" || found.inner || found.leftBase || found.otherWork
	if !o.Task.From.Here() && (o.Keep || found.changed) {
		_ = p.Ledger.NoteWork(o.Task) // If this fails, the work is kept only for the usual retention.
	}
	return found, cmp.Or(err, writeOwner(s.Root, *o))
}

// replyRoom is the size limit of a reply's patch. It leaves one MiB for the reply's document.
const replyRoom = handoff.MaxDocument - 1<<20

// writeWork saves the changes in a slot to the task's files. It returns zero findings if they could not be saved. If
// they are too large to send, it saves them all as withheld, and returns both the findings and an error.
func (p Checkouts) writeWork(s *Slot, key task.Key, start *handoff.Patch) (findings, error) {
	c, err := s.Reopen(start)
	if err != nil {
		return findings{}, err
	}
	defer c.Close()
	var asked *handoff.Patch
	var received patch.Files
	if e, _ := p.Ledger.Record(key.ID, key.From, p.Name); e != nil {
		asked, _ = e.Patch()
		received = filesIn(&e.Record, asked)
	}
	changes, err := c.ChangesSince(patch.DeltaOf(start).Result(), received)
	if err != nil {
		return findings{}, err
	}
	found, err := examine(s, c, start, changes)
	if err != nil {
		return findings{}, err
	}
	tooLarge, err := p.writeReply(c, key, start, asked, changes)
	if err != nil {
		return findings{}, err
	}
	return found, tooLarge
}

// writeReply writes the task's replyFile and withheldFile. asked is the task's own patch, or nil.
func (p Checkouts) writeReply(c *patch.Checkout, key task.Key, start, asked *handoff.Patch, found *patch.Changes) (tooLarge, err error) {
	reply, err := sealWork(c, found.Sent, asked, replyRoom)
	if err != nil {
		return nil, err
	}
	tooLarge = checkSize(c, reply, replyRoom)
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
			err = p.save(key, withheldFile, savedPatch{c.Root, withheld})
		}
		if err != nil {
			return nil, err
		}
	}
	return tooLarge, p.save(key, replyFile, savedPatch{c.Root, reply})
}

// Saved is the work that a handler has done for a task.
type Saved struct {
	// Block is the encoded patch to send, or "" if the work never began. Changed is true if the
	// handler changed anything.
	Block   string
	Changed bool
	// Kept is the folder of a checkout that has work which the patch cannot hold, or "".
	Kept string
}

// BeganInCheckout reports whether a handler has begun the task e in a checkout of its own.
func (w Workspace) BeganInCheckout(e *store.Entry) bool {
	return isClone(w.load(ledger.KeyOf(&e.Record), startFile).root)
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
