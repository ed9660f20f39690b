package patch

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A Checkout is a repository's files, with a temporary place for the objects, the index
// and the refs that our work on them needs. It must be closed.
type Checkout struct {
	*Repository
	head   string // "" before the first commit
	files  *os.Root
	folder *durable.Scratch
	// work is the repository's git, but with the temporary index and objects.
	work git
	// scratch is a repository in folder that has the same objects as work, and refs of our own.
	scratch git
	// trees has the tree of each commit or tree that was looked up.
	trees map[string]string
}

// Open returns the checkout that holds dir.
func Open(dir string) (*Checkout, error) {
	r, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if r.Root == "" {
		return nil, fmt.Errorf("%s %w", r.gitDir, errNoCheckout)
	}
	return r.open("")
}

// open writes new objects into the folder objects, or with "" into a temporary one.
func (r *Repository) open(objects string) (_ *Checkout, err error) {
	c := &Checkout{Repository: r, head: r.Head(), trees: map[string]string{}}
	if c.files, err = os.OpenRoot(r.Root); err != nil {
		return nil, err
	}
	if c.folder, err = durable.NewScratch(); err != nil {
		c.files.Close()
		return nil, err
	}
	if objects == "" {
		objects = c.temporary("objects")
	}
	c.work = r.git.with("GIT_OBJECT_DIRECTORY="+objects, "GIT_INDEX_FILE="+c.temporary("index"))
	c.scratch = r.git.with("GIT_OBJECT_DIRECTORY="+objects, "GIT_DIR="+c.folder.Path, "GIT_WORK_TREE="+r.Root)
	if err := r.share(c.folder.Path); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Checkout) temporary(name string) string { return filepath.Join(c.folder.Path, name) }

// Close removes the temporary files.
func (c *Checkout) Close() {
	c.files.Close()
	c.folder.Remove()
}

// Head returns the commit that was checked out when c was opened, or "" if there was none.
func (c *Checkout) Head() string { return c.head }

// Has reports whether a commit is in the repository, or in a patch that was unpacked.
// The commit "" stands for no files, and is always there.
func (c *Checkout) Has(commit string) bool {
	_, err := c.treeOf(commit)
	return err == nil
}

// need returns an error unless c has the commit on which a patch was made.
func (c *Checkout) need(base string) error {
	if c.Has(base) {
		return nil
	}
	return fmt.Errorf("the patch is made on commit %s, which is missing; have its sender push that commit, run git fetch in the repository, and try again", base)
}

// CommonBase returns the last commit that HEAD has in common with another, or else HEAD.
func (c *Checkout) CommonBase(commit string) string {
	if commit != "" && c.head != "" && commit != c.head {
		if common, err := c.work.line(nil, "merge-base", commit, c.head); err == nil {
			return common
		}
	}
	return c.head
}

// RootOf returns the first commit in the history of another, or "" if that is not known.
func (c *Checkout) RootOf(commit string) string {
	if commit == "" || c.isShallow() {
		return ""
	}
	root, _ := c.work.line(nil, "rev-list", "--first-parent", "--max-parents=0", commit) // It fails if c lacks the commit.
	return root
}

func (c *Checkout) isShallow() bool { return durable.Exists(filepath.Join(c.commonDir, "shallow")) }

// IsForeign reports whether p was made in another project, which shares no history with this one.
func (c *Checkout) IsForeign(p *handoff.Patch) bool {
	return p.Root != "" && !c.Has(p.Root) && !c.Has(p.Base) && !c.isShallow()
}
