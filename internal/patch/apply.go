package patch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// An Outcome is what became of one of a patch's changes.
type Outcome struct {
	handoff.Change
	// Present says that the checkout already had the change.
	Present bool
	// Conflict says what is left for the user to settle, if anything.
	Conflict string
	// Refusal says why the change was not made, if it was not.
	Refusal string
}

// A plan is what the files are to become. The zero Version deletes one.
type plan map[string]handoff.Version

// Apply merges p into the files of the checkout, three-way. It writes nothing
// until it has checked every change. It touches no ignored file, and deletes none
// that is in no commit, unless an earlier patch carried those very bytes.
//
// If p holds all of its sender's changes, earlier are the patches that the two
// sides have exchanged so far. A file that is as one of those left it becomes what
// the sender has now, even if p does not list it.
func (c *Checkout) Apply(p *handoff.Patch, earlier ...*handoff.Patch) ([]Outcome, error) {
	s := seenIn(earlier)
	return c.apply(p, s, &guard{delivered: s})
}

// ApplyReply is like [Checkout.Apply], for a patch that holds only the changes that
// its sender made for one task. earlier are that sender's other patches in the thread.
func (c *Checkout) ApplyReply(p *handoff.Patch, earlier ...*handoff.Patch) ([]Outcome, error) {
	return c.apply(p, nil, &guard{delivered: seenIn(earlier)})
}

// apply merges p. The versions in s give way to it. With a nil guard, it refuses no change.
func (c *Checkout) apply(p *handoff.Patch, s seen, g *guard) ([]Outcome, error) {
	outcomes, files, err := c.plan(p, s, g)
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if !files[name].Exists() {
			err = errors.Join(err, c.remove(name))
		}
	}
	for _, name := range names {
		if files[name].Exists() {
			err = errors.Join(err, c.write(files[name]))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("only part of the patch was applied; mend this, and apply it again: %w", err)
	}
	return outcomes, nil
}

// Start returns the checkout as it stands after [Checkout.Apply], for
// [Checkout.Take] to start from.
func (c *Checkout) Start(outcomes []Outcome) (*handoff.Patch, error) {
	found, err := c.changesSince(state{commit: c.head})
	if err != nil {
		return nil, err
	}
	committed, err := c.committed(c.head)
	if err != nil {
		return nil, err
	}
	byPath := map[string]handoff.Change{}
	for _, change := range found.changes {
		byPath[change.Path()] = change
	}
	// The sender has never seen our conflict markers, and git does not list a
	// file of the patch that is ignored here.
	for _, o := range outcomes {
		_, listed := byPath[o.Path()]
		change := handoff.Change{Before: committed[o.Path()], After: o.After}
		if o.Refusal == "" && (o.Conflict != "" || (!listed && !change.Before.Exists())) {
			byPath[o.Path()] = change
		}
	}
	maps.DeleteFunc(byPath, func(_ string, change handoff.Change) bool { return change.Before == change.After })
	return c.seal(c.head, slices.Collect(maps.Values(byPath)))
}

// Diff returns p as git diff would print it.
func (c *Checkout) Diff(p *handoff.Patch) ([]byte, error) {
	if err := c.open(p); err != nil {
		return nil, err
	}
	return c.objects.diff(p.Changes, "--patch", "--binary")
}

// open checks p, and makes its contents available.
func (c *Checkout) open(p *handoff.Patch) error {
	for _, v := range versionsOf(p.Changes) {
		if err := c.checkPath(v.Path); err != nil {
			return err
		}
	}
	if err := c.need(p.Base); err != nil {
		return err
	}
	return c.objects.unpack(p)
}

func (c *Checkout) plan(p *handoff.Patch, s seen, g *guard) (outcomes []Outcome, files plan, err error) {
	if err := c.open(p); err != nil {
		return nil, nil, err
	}
	dropped, err := c.dropped(p, s)
	if err != nil {
		return nil, nil, err
	}
	changes := slices.Concat(p.Changes, dropped)
	if err := c.objects.load(versionsOf(changes)); err != nil {
		return nil, nil, err
	}
	if err := g.inspect(c, p.Base, changes); err != nil {
		return nil, nil, err
	}
	files = plan{}
	for _, change := range changes {
		writes := plan{}
		o, err := c.planChange(change, s, writes)
		if err != nil {
			return nil, nil, err
		}
		if why := g.refusal(change, writes); why != "" {
			o = Outcome{Change: change, Refusal: why}
		} else {
			maps.Copy(files, writes)
		}
		outcomes = append(outcomes, o)
	}
	for name, v := range files {
		if !v.Exists() {
			continue
		}
		if other := c.inTheWay(name, files); other != "" {
			return nil, nil, fmt.Errorf("%s is in the way of %s; move it, and try again", handoff.ShowPath(other), handoff.ShowPath(name))
		}
	}
	return outcomes, files, nil
}

// planChange works out what one change does to the checkout, and adds the files
// to write to the plan.
func (c *Checkout) planChange(change handoff.Change, s seen, files plan) (o Outcome, err error) {
	o.Change = change
	base, name := change.Before, change.Path()
	there, err := c.read(name, cmp.Or(base, change.After))
	if err != nil {
		return o, err
	}
	ours := there
	if change.Renamed() {
		old, err := c.read(base.Path, base)
		switch {
		case err != nil:
			return o, err
		case !old.Exists():
		case !there.Exists():
			ours, files[base.Path] = old, handoff.Version{}
		case c.isCheckoutOf(old, base):
			base, files[base.Path] = handoff.Version{}, handoff.Version{}
		default:
			base, o.Conflict = handoff.Version{}, handoff.ShowPath(base.Path)+" has changes of yours, so it is kept too"
		}
	}
	if s.has(name, ours) {
		base = ours
	}
	merged, conflict, err := c.merge(ours, base, change.After)
	if err != nil {
		return o, err
	}
	if conflict == cannotMerge {
		aside := change.After
		if aside.Path, err = c.pathAside(aside); err != nil {
			return o, err
		}
		files[aside.Path], conflict = aside, fmt.Sprintf("%s; theirs is in %s", conflict, handoff.ShowPath(aside.Path))
	}
	if merged.Exists() {
		merged.Path = name
	}
	// Where letter case is ignored, removing a renamed file's old path may remove the new one.
	_, moves := files[change.Before.Path]
	if moves = moves && change.Renamed(); merged != there || moves {
		files[name] = merged
	}
	o.Conflict = cmp.Or(conflict, o.Conflict)
	o.Present = merged == there && !moves && o.Conflict == ""
	return o, nil
}

const cannotMerge = "both sides changed it, and it is not text"

// merge returns what a file becomes, given our version, theirs, and the one that
// they started from.
func (c *Checkout) merge(ours, base, theirs handoff.Version) (merged handoff.Version, conflict string, err error) {
	merged = theirs
	if isPlain(ours) && isPlain(theirs) && base.Mode == theirs.Mode {
		merged.Mode = ours.Mode
	}
	mine, start, other := c.objects.blobs[ours.Object], c.objects.blobs[base.Object], c.objects.blobs[theirs.Object]
	switch {
	case ours.Object == theirs.Object || c.isCheckoutOf(ours, base):
		return merged, "", nil
	case !theirs.Exists():
		return ours, "the patch deletes it, and yours differs, so it is kept", nil
	case !ours.Exists():
		return theirs, "the patch changes it, and you had no such file, so theirs is written", nil
	case base.Object == theirs.Object && isPlain(ours) == isPlain(theirs):
		merged.Object = ours.Object
		return merged, "", nil
	case !isPlain(ours) || !isPlain(theirs) || slices.ContainsFunc([][]byte{mine, start, other}, isBinary):
		return ours, cannotMerge, nil
	case hasMarkers(mine) && !hasMarkers(start):
		return ours, "it still has conflict markers, so it is left as it is; if they are from another patch, settle them and apply this one again", nil
	}
	// git stores LF where both checkouts have CRLF, which is no change by either.
	if crlf := []byte("\r\n"); bytes.Contains(mine, crlf) && bytes.Contains(other, crlf) && !bytes.Contains(start, crlf) {
		start = bytes.ReplaceAll(start, []byte("\n"), crlf)
	}
	text, clean, err := c.objects.merge(mine, start, other)
	if merged.Object = c.objects.hold(text); !clean {
		conflict = "both sides changed the same lines, which are marked"
	}
	return merged, conflict, err
}

// hasMarkers reports whether content has a conflict that a merge of ours has marked.
func hasMarkers(content []byte) bool {
	return bytes.Contains(content, []byte("<<<<<<< ours")) && bytes.Contains(content, []byte("\n>>>>>>> theirs"))
}

// isBinary is git's own test.
func isBinary(content []byte) bool { return bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0 }

// inTheWay returns a file that stays where name needs a folder, or inside a folder
// that name replaces.
func (c *Checkout) inTheWay(name string, files plan) (other string) {
	goes := func(name string) bool {
		v, planned := files[name]
		return planned && !v.Exists()
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if files[dir].Exists() {
			return dir
		}
	}
	if parent := c.obstacle(name); parent != "" {
		if goes(parent) {
			return ""
		}
		return parent
	}
	if info, err := c.files.Lstat(name); err != nil || !info.IsDir() {
		return ""
	}
	_ = filepath.WalkDir(filepath.Join(c.Root, name), func(inner string, entry fs.DirEntry, err error) error {
		if inner, _ = filepath.Rel(c.Root, inner); err != nil || !entry.IsDir() && !goes(inner) {
			other = inner
			return fs.SkipAll
		}
		return nil
	})
	return other
}

// pathAside returns where their version of a file goes when it cannot be merged.
// It passes over a file of that name with other content, which may be the user's work.
func (c *Checkout) pathAside(theirs handoff.Version) (string, error) {
	for path := theirs.Path + "~theirs"; ; path += "~" {
		if there, err := c.read(path, theirs); err != nil || !there.Exists() || there.Object == theirs.Object {
			return path, err
		}
	}
}
