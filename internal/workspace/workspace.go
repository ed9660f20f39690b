// Package workspace connects tasks to git checkouts. It takes the patch that a Handoff
// carries, applies one that has arrived, and prepares a handler's checkout. Package patch
// does the work with git. This one knows which earlier patches of a thread matter.
package workspace

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Workspace acts for one name.
type Workspace struct {
	Ledger *ledger.Ledger
	Name   string
}

// The ledger keeps these two files with a task that was applied here.
const (
	startFile = "start" // the checkout just after the task was applied
	replyFile = "reply" // the patch of the last reply
)

// A savedPatch is a patch, and the root of the checkout that it describes.
type savedPatch struct {
	root string
	*handoff.Patch
}

// load returns the zero savedPatch if there is none.
func (w Workspace) load(key task.Key, file string) savedPatch {
	data, _ := w.Ledger.ReadFile(key, file)
	root, block, _ := strings.Cut(string(data), "\x00")
	if p, err := handoff.ParsePatch(block); err == nil {
		return savedPatch{root, p}
	}
	return savedPatch{}
}

func (w Workspace) save(key task.Key, file string, s savedPatch) error {
	return w.Ledger.WriteFile(key, file, []byte(s.root+"\x00"+s.String()))
}

func (w Workspace) saveStart(e *store.Entry, c *patch.Checkout, outcomes []patch.Outcome) error {
	start, err := c.Start(outcomes)
	if err != nil {
		return err
	}
	return w.save(ledger.KeyOf(&e.Record), startFile, savedPatch{c.Root, start})
}

// AppliedIn returns the checkout in which the task e was last applied, or "" if there
// is none or it is gone.
func (w Workspace) AppliedIn(e *store.Entry) string {
	root := w.load(ledger.KeyOf(&e.Record), startFile).root
	if _, err := os.Stat(root); err != nil {
		return ""
	}
	return root
}

// CheckOut makes dir, which a handler owns, a checkout of repository in the state that
// e's sender had. If e has no patch, that is the state in which the task that e follows
// up was left, or else the repository's HEAD.
func (w Workspace) CheckOut(e *store.Entry, repository, dir string) error {
	p, err := e.Patch()
	if err != nil {
		return err
	}
	_, verified := e.Sender.Proven()
	patches, parent := []*handoff.Patch{p}, task.Key{ID: e.ReplyTo, From: e.Origin()}
	switch {
	case p != nil && !verified:
		return fmt.Errorf("it has a patch, and its sender is %v", e.Sender)
	case p == nil && verified:
		patches = []*handoff.Patch{w.load(parent, startFile).Patch, w.load(parent, replyFile).Patch}
	}
	if err := patch.Mirror(repository, dir, patches...); err != nil || !ledger.IsTask(&e.Record) {
		return err
	}
	c, err := patch.Open(dir)
	if err != nil {
		return err
	}
	defer c.Close()
	var outcomes []patch.Outcome
	for _, change := range cmp.Or(p, new(handoff.Patch)).Changes {
		outcomes = append(outcomes, patch.Outcome{Change: change})
	}
	return w.saveStart(e, c, outcomes)
}

// LastReply returns the last reply to t that has a patch, or nil.
func (w Workspace) LastReply(t task.Task) (*store.Entry, error) {
	messages, err := w.Ledger.Messages(t, false)
	for _, m := range slices.Backward(messages) {
		if e, _ := w.Ledger.Stored(m); e != nil && m.From == t.To && m.To == t.From {
			if terms, _ := e.Terms(); terms.PatchSize > 0 {
				return e, nil
			}
		}
	}
	return nil, err
}
