package handoff

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Patch is a set of changes to a git checkout. It travels as a block at the end of a document, so digests and
// signatures cover it. The document's terms give the length of the block.
type Patch struct {
	// Base is the commit on which the changes were made. It is "" for a repository
	// with no commit.
	Base string
	// Commits are Base and those of its ancestors that are on no remote, newest first.
	Commits []Commit
	Changes []Change
	// Whole is true if Changes has all the work that was done for a task, including work that was committed.
	// Otherwise some of the sender's work may be in Base itself.
	Whole bool
	// LeftOut names the files that were changed for a task but were not sent.
	LeftOut []string
	// Settled names the files that had conflicts when the task began, and that the task's work has resolved.
	Settled []string
	// Root is the first commit of the repository, if known. It identifies the project.
	Root string
	// LFS lists the objects in Pack that are the contents of Git LFS files.
	LFS []string
	// Pack is a git pack of the objects that the receiver lacks, in base64.
	Pack string
}

// A Commit is a git commit that a Patch carries.
type Commit struct{ ID, Subject string }

// String returns c's short id and subject on one line.
func (c Commit) String() string { return "commit " + c.ID[:12] + " " + ShowPath(c.Subject) }

// A Change describes one file before and after a Patch. If the file was renamed, the two paths differ.
type Change struct {
	Before, After Version
}

// A Version is a file as git records it. The zero Version means that the file does not exist.
type Version struct {
	Path string
	Mode FileMode
	// Object is the git object id of the file's content.
	Object string
}

// A FileMode is a file's type, as git writes it.
type FileMode string

// The modes.
const (
	Regular    FileMode = "100644"
	Executable FileMode = "100755"
	Symlink    FileMode = "120000"
)

// Exists reports whether v is a file.
func (v Version) Exists() bool { return v.Mode != "" }

// Path returns the file's path after the change, or its old path if it was deleted.
func (c Change) Path() string { return cmp.Or(c.After.Path, c.Before.Path) }

// Renamed reports whether the file has moved.
func (c Change) Renamed() bool { return c.Before.Exists() && c.Before.Path != c.Path() }

// Status returns "added", "deleted", "renamed" or "modified".
func (c Change) Status() string {
	switch {
	case !c.Before.Exists():
		return "added"
	case !c.After.Exists():
		return "deleted"
	case c.Renamed():
		return "renamed"
	}
	return "modified"
}

// String returns c's status and path on one line.
func (c Change) String() string {
	if c.Renamed() {
		return fmt.Sprintf("renamed %s -> %s", ShowPath(c.Before.Path), ShowPath(c.After.Path))
	}
	return c.Status() + " " + ShowPath(c.Path())
}

// ShowPath returns path as it is, or quoted if it has a character that does not print.
func ShowPath(path string) string {
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

// MaxListed is the maximum number of a Patch's files that are listed when its Handoff is shown.
const MaxListed = 100

// Describe lists p's files, for a reader who is not given the Patch itself.
func (p *Patch) Describe() string {
	on := "no commit"
	if p.Base != "" {
		on = "commit " + p.Base[:12]
	}
	if len(p.Changes)+len(p.Commits) == 0 {
		return "Attached: a patch on " + on + ", with no changes.\n"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Attached: a patch on %s, which \"xfer apply ID\" merges into a checkout:\n", on)
	describeEach(&b, p.Commits)
	describeEach(&b, p.Changes)
	return b.String()
}

func describeEach[T Commit | Change | Attachment | string](b *strings.Builder, items []T) {
	for _, item := range items[:min(len(items), MaxListed)] {
		fmt.Fprintf(b, "  %v\n", item)
	}
	if more := len(items) - MaxListed; more > 0 {
		fmt.Fprintf(b, "  and %d more\n", more)
	}
}

const patchTag, patchOpen = "\n<!-- xfer:patch ", patchTag + "2\n"

// firstPatchOpen begins a patch of the first format, which may still be in an Inbox.
// It has no commits and no LFS files.
const firstPatchOpen = patchTag + "1\n"

// These words may follow the base commit on a patch's first line.
const wholeWord, leftOutWord = " whole", " left-out "

// SetPack encodes a git pack and stores it in p.Pack.
func (p *Patch) SetPack(pack []byte) {
	const perLine = 768 // bytes, which make 1024 characters
	var lines []byte
	for part := range slices.Chunk(pack, perLine) {
		lines = append(base64.StdEncoding.AppendEncode(lines, part), '\n')
	}
	p.Pack = string(lines)
}

// String encodes p as a block of a document.
func (p *Patch) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%sbase %q", patchOpen, p.Base)
	if p.Whole {
		b.WriteString(wholeWord)
	}
	for _, name := range p.LeftOut {
		b.WriteString(leftOutWord + strconv.Quote(name))
	}
	b.WriteString("\n")
	for _, c := range p.Commits {
		fmt.Fprintf(&b, "commit %s %q\n", c.ID, c.Subject)
	}
	if p.Root != "" {
		fmt.Fprintf(&b, "root %s\n", p.Root)
	}
	for _, name := range p.Settled {
		fmt.Fprintf(&b, "settled %q\n", name)
	}
	for _, id := range p.LFS {
		fmt.Fprintf(&b, "lfs %s\n", id)
	}
	for _, c := range p.Changes {
		fmt.Fprintf(&b, "%q %q %q %q %q %q\n", c.Before.Path, c.Before.Mode, c.Before.Object, c.After.Path, c.After.Mode, c.After.Object)
	}
	return b.String() + "\n" + p.Pack + blockClose
}

var errPatch = errors.New("the patch is damaged, or is from a later version of xfer-adapterd")

// ParsePatch parses a block that [Patch.String] encoded. It validates the form of every field except the paths, and
// does not decode the pack.
func ParsePatch(block string) (*Patch, error) {
	block, opened := strings.CutPrefix(block, patchOpen)
	if !opened {
		block, opened = strings.CutPrefix(block, firstPatchOpen)
	}
	block, closed := strings.CutSuffix(block, blockClose)
	list, pack, split := strings.Cut(block, "\n\n")
	first, list, _ := strings.Cut(list, "\n")
	p := &Patch{Pack: pack}
	if _, err := fmt.Sscanf(first, "base %q", &p.Base); err != nil || !opened || !closed || !split || p.Base != "" && !isObject(p.Base) {
		return nil, errPatch
	}
	rest, whole := strings.CutPrefix(strings.TrimPrefix(first, "base "+strconv.Quote(p.Base)), wholeWord)
	for p.Whole = whole; strings.HasPrefix(rest, leftOutWord); {
		quoted, err := strconv.QuotedPrefix(rest[len(leftOutWord):])
		if err != nil {
			return nil, errPatch
		}
		name, _ := strconv.Unquote(quoted)
		p.LeftOut, rest = append(p.LeftOut, name), rest[len(leftOutWord)+len(quoted):]
	}
	for line := range strings.Lines(list) {
		if !p.parseLine(line) {
			return nil, errPatch
		}
	}
	return p, nil
}

// parseLine parses one line of a patch's header into p. It returns false if the line is invalid.
func (p *Patch) parseLine(line string) bool {
	switch word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); word {
	case "commit":
		var c Commit
		_, err := fmt.Sscanf(rest, "%s %q", &c.ID, &c.Subject)
		p.Commits = append(p.Commits, c)
		return err == nil && isObject(c.ID)
	case "root":
		p.Root = rest
		return isObject(rest)
	case "settled":
		name, err := strconv.Unquote(rest)
		p.Settled = append(p.Settled, name)
		return err == nil
	case "lfs":
		p.LFS = append(p.LFS, rest)
		return isObject(rest)
	}
	var c Change
	_, err := fmt.Sscanf(line, "%q %q %q %q %q %q", &c.Before.Path, &c.Before.Mode, &c.Before.Object, &c.After.Path, &c.After.Mode, &c.After.Object)
	p.Changes = append(p.Changes, c)
	return err == nil && c != (Change{}) && c.Before.valid() && c.After.valid()
}

func (v Version) valid() bool {
	return v == Version{} || v.Path != "" && isObject(v.Object) && slices.Contains([]FileMode{Regular, Executable, Symlink}, v.Mode)
}

// isObject reports whether id is a SHA-1 or a SHA-256.
func isObject(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}
