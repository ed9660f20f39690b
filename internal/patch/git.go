// Package patch takes the changes out of one git checkout, and merges them into
// another, with the system's git.
//
// A file travels as the bytes on its disk, so no config or attribute can alter
// it. The user's repository is only read: every object that we make goes into a
// scratch repository, which borrows the user's objects and has none of their config.
package patch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A git runs commands in one folder.
type git struct {
	dir string
	env []string
}

// truthful overrides the settings with which git would overlook a change, or
// refuse to look at a file.
var truthful = []string{"-c", "core.fsmonitor=", "-c", "core.trustctime=true", "-c", "core.checkStat=default", "-c", "core.safecrlf=false"}

// userGit returns git as the user has set it up. The variables that name a
// repository are dropped, since a git hook has them set for its own.
func userGit(dir string) git {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !slices.ContainsFunc([]string{"GIT_CONFIG_", "GIT_EXEC_PATH=", "GIT_CEILING_", "GIT_SSH"},
			func(kept string) bool { return strings.HasPrefix(v, kept) })
	})
	return git{dir: dir, env: append(env, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1")}
}

// run returns what a command printed, even if it failed.
func (g git) run(stdin []byte, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", slices.Concat(truthful, args)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = g.dir, g.env, bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("patches need git, which is not on the PATH; install it")
	}
	if err != nil {
		return out, fmt.Errorf("git: %s: %w", inert.Short(strings.TrimSpace(stderr.String()), 500), err)
	}
	return out, nil
}

// line is run, for a command that prints one line.
func (g git) line(stdin []byte, args ...string) (string, error) {
	out, err := g.run(stdin, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// fields is run, for a command that ends each field with a NUL.
func (g git) fields(args ...string) ([]string, error) {
	out, err := g.run(nil, args...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}

// A Checkout is the working tree of a repository. It must be closed.
type Checkout struct {
	// Root is the top folder, with no symbolic link in its path.
	Root string

	git       git
	files     *os.Root
	gitDir    string
	commonDir string // that of all worktrees, which holds the objects
	head      string // "" before the first commit
	objects   *scratch
}

// Open returns the checkout that holds dir.
func Open(dir string) (*Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	out, err := userGit(dir).line(nil, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
	facts := strings.Split(out, "\n")
	switch {
	case err != nil && (strings.Contains(err.Error(), "not a git repository") || strings.Contains(err.Error(), "work tree")):
		return nil, fmt.Errorf("%s is not in a git checkout; run this from inside one", dir)
	case err != nil:
		return nil, err
	case len(facts) != 4:
		return nil, fmt.Errorf("the path of the checkout at %q has a line break; move it", dir)
	}
	c := &Checkout{Root: facts[0], git: userGit(facts[0]), gitDir: facts[1], commonDir: facts[2]}
	if !filepath.IsAbs(c.commonDir) {
		c.commonDir = filepath.Join(dir, c.commonDir)
	}
	c.head = c.commit("HEAD")
	if c.files, err = os.OpenRoot(c.Root); err != nil {
		return nil, err
	}
	if c.objects, err = newScratch(filepath.Join(c.commonDir, "objects"), facts[3]); err != nil {
		c.files.Close()
		return nil, err
	}
	return c, nil
}

// Close removes the scratch repository.
func (c *Checkout) Close() {
	c.files.Close()
	c.objects.folder.Remove()
}

// commit returns the id of a commit, or "" if the repository lacks it.
func (c *Checkout) commit(name string) string {
	id, _ := c.git.line(nil, "rev-parse", "--quiet", "--verify", name+"^{commit}")
	return id
}

// treeOf returns what git takes for the files of a commit, which may be "".
func (c *Checkout) treeOf(commit string) string { return cmp.Or(commit, c.objects.id("tree", nil)) }

// need returns an error unless the repository has the commit base.
func (c *Checkout) need(base string) error {
	if base == "" || c.commit(base) != "" {
		return nil
	}
	return fmt.Errorf("the patch is made on commit %s, which is missing from %s; have its sender push that commit, run git fetch there, and try again", base, c.Root)
}
