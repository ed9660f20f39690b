package mailbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// takePatch sets d's patch to the changes in the checkout d.Git.
func (m *Mailbox) takePatch(d *Draft) (notes []string, err error) {
	if holder := m.dir.Metadata(d.To.Name); d.To.Here() && holder.Name != "" && !holder.Can(registry.CanReplyTo) && m.Running(d.To) {
		return nil, fmt.Errorf("%q is not an xfer-adapterd, so it cannot apply a patch; send git diff as the document", d.To)
	}
	c, err := patch.Open(d.Git)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if HoldsHome(c.Root) {
		return nil, fmt.Errorf("the checkout at %s holds your home folder, which is no project; send from inside a project's own checkout", c.Root)
	}
	var asked, start *handoff.Patch
	if d.answers != nil {
		asked, _ = d.answers.Patch() // a damaged one gives no state to start from
		if s := m.readPatch(startOf, ledger.KeyOf(d.answers)); s.root == c.Root {
			start = s.Patch
		}
	}
	p, notes, err := c.Take(asked, start)
	if err != nil {
		return nil, err
	}
	// The asker needs to hear only of files that are part of the work that it asked for.
	p.LeftOut = slices.DeleteFunc(p.LeftOut, func(name string) bool {
		return d.answers == nil || (start == nil && !c.ModifiedAfter(name, d.answers.ReceivedAt.Time))
	})
	const stamps = 8 << 10
	if d.patch = p.String(); len(p.Changes) > 0 && len(d.patch) > len(d.Document) && len(d.patch)+len(d.Document)+stamps > handoff.MaxDocument {
		return nil, fmt.Errorf("the changes are too large: %d bytes packed, and the limit is %d with the document; the largest file is %s: commit and push it, or list it in .gitignore",
			len(d.patch), handoff.MaxDocument, handoff.ShowPath(c.Largest(p)))
	}
	if len(p.Changes) == 0 && len(notes) == 0 && d.Kind != handoff.Task {
		notes = append(notes, "the patch is empty: nothing has changed in "+c.Root)
	}
	if followed, _ := m.ledger.Peek(task.Key{ID: d.ReplyTo, From: m.address()}); d.answers == nil && followed.Exists() {
		notes = append(notes, m.noteUndone(c, followed)...)
	}
	if d.answers != nil && d.afterwards != nil {
		// Once the asker has it, a second round may overwrite these files. If it cannot be saved, that round may conflict.
		*d.afterwards = func() { _ = m.writePatch(replyTo, ledger.KeyOf(d.answers), kept{c.Root, p}) }
	}
	return notes, nil
}

// noteUndone warns the asker of t, who is sending its checkout again, if that lacks
// changes of the last reply.
func (m *Mailbox) noteUndone(c *patch.Checkout, t task.Task) []string {
	_, reply, _ := m.findPatch(t.ID)
	lacks := c.Lacks(cmp.Or(reply, new(handoff.Patch)))
	if len(lacks) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("this checkout lacks the last reply's changes to %d of its files, such as %s, so this patch undoes them at %q; to keep them, send it again after: %s",
		len(lacks), handoff.ShowPath(lacks[0]), t.To, m.dir.Command("apply", t.ID))}
}

// passOn makes d carry e's document and patch.
func (d *Draft) passOn(e *store.Entry) {
	d.Document = e.Body()
	_, d.patch = handoff.CutPatch(e.ID, e.Text())
}

// ErrUnverified is wrapped by the error for a patch whose sender is not verified.
var ErrUnverified = errors.New("anybody may have sent it")

// Applied is what came of [Mailbox.Apply].
type Applied struct {
	// ID is that of the Handoff whose patch it was.
	ID       string
	Root     string
	Outcomes []patch.Outcome
	// LeftOut names the files of the work that its sender did not send.
	LeftOut []string
	Notes   []string
}

// Err says what is left for the user to do, or returns nil if all the work is applied.
func (a Applied) Err() error {
	var conflicts, refused int
	for _, o := range a.Outcomes {
		if o.Conflict != "" {
			conflicts++
		} else if o.Refusal != "" {
			refused++
		}
	}
	var errs []error
	if conflicts > 0 {
		errs = append(errs, fmt.Errorf("the patch is applied, with conflicts in %d of its %d files; edit those to settle them", conflicts, len(a.Outcomes)))
	}
	if refused > 0 {
		errs = append(errs, fmt.Errorf("the changes to %d of the patch's %d files were skipped; see them with --print, and make those that you want by hand", refused, len(a.Outcomes)))
	}
	for _, name := range a.LeftOut {
		errs = append(errs, fmt.Errorf("its sender also changed %s, which was not sent, since it may be a secret; if you need it, have the sender git add it", handoff.ShowPath(name)))
	}
	return errors.Join(errs...)
}

// String gives a line for each file.
func (a Applied) String() string {
	var b strings.Builder
	for _, o := range a.Outcomes {
		switch {
		case o.Conflict != "":
			fmt.Fprintf(&b, "conflict %s: %s\n", handoff.ShowPath(o.Path()), o.Conflict)
		case o.Refusal != "":
			fmt.Fprintf(&b, "skipped %s: %s\n", handoff.ShowPath(o.Path()), o.Refusal)
		case o.Present:
			fmt.Fprintf(&b, "%v (already so)\n", o.Change)
		default:
			fmt.Fprintln(&b, o.Change)
		}
	}
	return b.String()
}

// Apply merges the patch of the Handoff id into the checkout that holds dir. If id
// is a task that m asked, that is the patch of its last reply that has one.
func (m *Mailbox) Apply(id, dir string, anySender bool) (Applied, error) {
	e, p, err := m.findPatch(id)
	if err != nil {
		return Applied{}, err
	}
	if _, verified := e.Sender.Proven(); !verified && !anySender {
		return Applied{}, fmt.Errorf("the sender of %q is %v, so %w", e.ID, e.Sender, ErrUnverified)
	}
	c, err := patch.Open(dir)
	if err != nil {
		return Applied{}, err
	}
	defer c.Close()
	a := Applied{ID: e.ID, Root: c.Root, LeftOut: p.LeftOut}
	if err := c.CheckBase(p); err != nil {
		return a, err
	}
	apply := c.Apply
	if followed, _ := m.ledger.Peek(task.Key{ID: e.ReplyTo, From: e.Origin()}); e.Kind != handoff.Task && !followed.Exists() {
		apply = c.ApplyReply
	}
	if a.Outcomes, err = apply(p, m.exchangedBefore(e, c.Root)...); err != nil {
		return a, err
	}
	if t, _ := m.Task(id); t.Exists() && !t.State.Open() && t.State != task.Done {
		a.Notes = append(a.Notes, fmt.Sprintf("the changes are applied, though the task is closed as %s", t.State))
	}
	// Applying a task again must not hide the work done since the first time.
	if e.Kind != handoff.Task || m.AppliedIn(e) == c.Root {
		return a, nil
	}
	if err := m.saveStart(e, c, a.Outcomes); err != nil {
		a.Notes = append(a.Notes, fmt.Sprintf("this state of the checkout could not be saved, so a reply may carry more than your changes: %v", err))
	}
	return a, nil
}

// exchangedBefore returns the patches that e's sender has sent earlier in the same
// thread, and those that it got from the checkout root in reply.
func (m *Mailbox) exchangedBefore(e *store.Entry, root string) (patches []*handoff.Patch) {
	turns, _ := m.Thread(e.ID) // what is missed here shows as a conflict
	for _, turn := range turns {
		if turn.ID == e.ID {
			return patches
		}
		if turn.From != e.Origin() {
			continue
		}
		if earlier, _ := m.ledger.Record(turn.ID, turn.From, m.name); earlier != nil {
			if p, _ := earlier.Patch(); p != nil {
				patches = append(patches, p)
			}
		}
		if reply := m.readPatch(replyTo, task.Key{ID: turn.ID, From: turn.From}); reply.root == root {
			patches = append(patches, reply.Patch)
		}
	}
	return nil
}

// Diff is like [Mailbox.Apply], but returns the patch as text, and changes nothing.
func (m *Mailbox) Diff(id, dir string) ([]byte, error) {
	_, p, err := m.findPatch(id)
	if err != nil {
		return nil, err
	}
	c, err := patch.Open(dir)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.Diff(p)
}

// CheckOut is for a handler that owns dir. It makes that a checkout of repository,
// in the state that e's sender had. If e has no patch, that is where the task that
// it follows up was left, or else the repository's HEAD.
func (m *Mailbox) CheckOut(e *store.Entry, repository, dir string) error {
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
		patches = []*handoff.Patch{m.readPatch(startOf, parent).Patch, m.readPatch(replyTo, parent).Patch}
	}
	if err := patch.Mirror(repository, dir, patches...); err != nil || !ledger.IsTask(m.name, &e.Record) {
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
	return m.saveStart(e, c, outcomes)
}

func (m *Mailbox) saveStart(e *store.Entry, c *patch.Checkout, outcomes []patch.Outcome) error {
	start, err := c.Start(outcomes)
	if err != nil {
		return err
	}
	return m.writePatch(startOf, ledger.KeyOf(&e.Record), kept{c.Root, start})
}

// AppliedIn returns the checkout in which the task e was last applied, or "" if
// there is none, or it is gone.
func (m *Mailbox) AppliedIn(e *store.Entry) string {
	root := m.readPatch(startOf, ledger.KeyOf(&e.Record)).root
	if _, err := os.Stat(root); err != nil {
		return ""
	}
	return root
}

func (m *Mailbox) findPatch(id string) (*store.Entry, *handoff.Patch, error) {
	t, _ := m.Task(id) // a reply or a notification is no task
	if t.Exists() && t.From == m.address() {
		for _, said := range slices.Backward(t.Said) {
			if e, _ := m.ledger.Record(said.ID, said.From, m.name); e != nil && said.From == t.To {
				if p, err := e.Patch(); p != nil || err != nil {
					return e, p, err
				}
			}
		}
		if t.To != m.address() {
			return nil, nil, m.errNoReplyPatch(t)
		}
	}
	found, err := m.Find(id)
	if errors.Is(err, ErrNoHandoff) && t.Exists() && !m.isParty(t) {
		err = fmt.Errorf("%s is a task that %q asked of %q, and you are %q; add --name with the one that is yours", id, t.From, t.To, m.name)
	}
	if err != nil {
		return nil, nil, err
	}
	p, err := found[0].Patch()
	if p == nil && err == nil {
		err = fmt.Errorf("%q has no patch; its sender must add --git", found[0].ID)
	}
	return found[0], p, err
}

func (m *Mailbox) errNoReplyPatch(t task.Task) error {
	if t.State.Open() {
		return fmt.Errorf("%s is %s, and no reply to it has a patch yet; run: %s (or if you are %q, add --name)", t.ID, t.State, m.dir.Command("wait", t.ID), t.To)
	}
	return fmt.Errorf("%s is %s, and no reply to it has a patch; %q must add --git", t.ID, t.State, t.To)
}

// What is kept about a task's patches, in the name's state folder.
const (
	startOf = "start" // the checkout just after the task was applied
	replyTo = "reply" // the patch of the last reply
)

// A kept is a patch, and the checkout that it is about.
type kept struct {
	root string
	*handoff.Patch
}

func (m *Mailbox) patchFile(what string, key task.Key) string {
	sum := sha256.Sum256(handoff.Netstrings(key.ID, key.From.Name, string(key.From.Route)))
	return m.dir.State(m.name, "patches", fmt.Sprintf("%x.%s", sum[:16], what))
}

// readPatch returns the zero kept if there is none.
func (m *Mailbox) readPatch(what string, key task.Key) kept {
	data, _ := os.ReadFile(m.patchFile(what, key))
	root, block, _ := strings.Cut(string(data), "\x00")
	if p, err := handoff.ParsePatch(block); err == nil {
		return kept{root, p}
	}
	return kept{}
}

// writePatch also removes those that are past the name's retention.
func (m *Mailbox) writePatch(what string, key task.Key, k kept) error {
	path := m.patchFile(what, key)
	entries, _ := os.ReadDir(filepath.Dir(path))
	retention := max(m.dir.Settings(m.name).Retention, store.DefaultRetention)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > retention {
			os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return durable.WriteFile(path, []byte(k.root+"\x00"+k.String()), 0o600)
}
