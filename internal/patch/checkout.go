package patch

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A Checkout gives access to a repository's working files. It has a temporary folder for the objects, the index and
// the refs that its operations need. The caller must close it.
type Checkout struct {
	*Repository
	head   string // "" before the first commit
	files  *os.Root
	folder *durable.Scratch
	// work runs git in the repository, but with the temporary index and objects.
	work git
	// scratch runs git in a temporary repository inside folder, which has the same objects as work but its own refs.
	scratch git
	// trees caches the tree id of each commit or tree that was looked up.
	trees map[string]string
}

// Open returns the checkout that contains dir. It fails for a bare repository.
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

// open returns a Checkout that writes new git objects to the folder objects, or to a
// temporary folder if objects is "".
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

// Has reports whether a commit is in the repository, or in a patch that was unpacked. The commit "" means the
// empty tree, and always exists.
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

// CommonBase returns the merge base of HEAD and commit, or HEAD if there is none.
func (c *Checkout) CommonBase(commit string) string {
	if commit != "" && c.head != "" && commit != c.head {
		if common, err := c.work.line(nil, "merge-base", commit, c.head); err == nil {
			return common
		}
	}
	return c.head
}

// RootOf returns the first commit in the history of commit, or "" if that is unknown.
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
