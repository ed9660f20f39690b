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

// Changes are what a checkout has for a Handoff to carry.
type Changes struct {
	*handoff.Patch
	// Block is the text that goes at the end of the document.
	Block string
	// Notes are warnings for the sender.
	Notes []string

	root    string
	answers *store.Record
}

// A Purpose describes the Handoff that will carry a patch.
type Purpose struct {
	Kind handoff.Kind
	// DocumentSize is the length of its document, which shares the size limit.
	DocumentSize int
	// Answers is the Handoff that it replies to, if any. Follows is the sender's own
	// task that it follows up, if any.
	Answers *store.Record
	Follows task.Task
}

// Take returns the changes in the checkout that holds dir. For a reply, those are the
// changes since the task was applied.
func (w Workspace) Take(dir string, purpose Purpose) (*Changes, error) {
	c, err := patch.Open(dir)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if HoldsHome(c.Root) {
		return nil, fmt.Errorf("the checkout at %s holds your home folder, which is no project; send from inside a project's own checkout", c.Root)
	}
	var asked, start *handoff.Patch
	answers := purpose.Answers
	if answers != nil {
		asked, _ = answers.Patch() // A damaged patch gives no state to start from.
		if s := w.load(ledger.KeyOf(answers), startFile); s.root == c.Root {
			start = s.Patch
		}
	}
	p, notes, err := c.Take(asked, start)
	if err != nil {
		return nil, err
	}
	// The asker needs to hear only of files that are part of the work that it asked for.
	p.LeftOut = slices.DeleteFunc(p.LeftOut, func(name string) bool {
		return answers == nil || (start == nil && !c.ModifiedAfter(name, answers.ReceivedAt.Time))
	})
	const stamps = 8 << 10
	block := p.String()
	if len(p.Changes) > 0 && len(block) > purpose.DocumentSize && len(block)+purpose.DocumentSize+stamps > handoff.MaxDocument {
		return nil, fmt.Errorf("the changes are too large: %d bytes packed, and the limit is %d with the document; the largest file is %s: commit and push it, or list it in .gitignore",
			len(block), handoff.MaxDocument, handoff.ShowPath(c.Largest(p)))
	}
	if len(p.Changes) == 0 && len(notes) == 0 && purpose.Kind != handoff.Task {
		notes = append(notes, "the patch is empty: nothing has changed in "+c.Root)
	}
	return &Changes{Patch: p, Block: block, Notes: append(notes, w.warnOfUndoing(c, purpose.Follows)...), root: c.Root, answers: answers}, nil
}

// NoteSent records that the changes have been sent. If they were a reply, the asker's
// next patch may then overwrite these files without a conflict.
func (w Workspace) NoteSent(c *Changes) error {
	if c == nil || c.answers == nil {
		return nil
	}
	return w.save(ledger.KeyOf(c.answers), replyFile, savedPatch{c.root, c.Patch})
}

// warnOfUndoing warns the asker of t, who is sending its checkout again, if that
// checkout lacks changes of the last reply.
func (w Workspace) warnOfUndoing(c *patch.Checkout, t task.Task) []string {
	if t.From != (handoff.Address{Name: w.Name}) {
		return nil
	}
	var lacks []string
	if e, _ := w.LastReply(t); e != nil {
		reply, _ := e.Patch()
		lacks = c.Lacks(cmp.Or(reply, new(handoff.Patch)))
	}
	if len(lacks) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("this checkout lacks the last reply's changes to %d of its files, such as %s, so this patch undoes them at %q; to keep them, send it again after: %s",
		len(lacks), handoff.ShowPath(lacks[0]), t.To, w.Ledger.Dir.Command("apply", t.ID))}
}
