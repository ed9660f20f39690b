package patch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A Clone is a checkout that we own. It shares the objects and the config of one of the user's repositories, which
// is called its source, and has a copy of the source's refs. Unlike in a worktree, no git command in a Clone changes
// the source's branches, stash or config.
type Clone struct {
	source *Repository
	// Repository is the clone itself. Its git commands always run with GIT_DIR set to the clone's .git.
	*Repository
}

// CloneAt returns the clone of r in dir, which need not exist yet. The clone's git commands inherit the open
// file lock, which may be nil.
func (r *Repository) CloneAt(dir string, lock *os.File) Clone {
	gitDir := filepath.Join(dir, ".git")
	own := &Repository{Root: dir, gitDir: gitDir, commonDir: gitDir, format: r.format, settings: r.settings, configFiles: r.configFiles}
	own.git = userGit(dir).with("GIT_DIR="+gitDir, "GIT_WORK_TREE="+dir)
	own.git.lock = lock
	return Clone{r, own}
}

// Open opens the clone without changing it. New git objects are written to the clone itself.
func (k Clone) Open() (*Checkout, error) { return k.open(filepath.Join(k.gitDir, "objects")) }

// SourceHead returns the commit that the user's repository has checked out, or "".
func (k Clone) SourceHead() string { return k.source.Head() }

// Works reports whether the clone's .git is intact: it still points to the source's objects,
// and git can read its index.
func (k Clone) Works() bool {
	alternates, _ := os.ReadFile(filepath.Join(k.gitDir, "objects", "info", "alternates"))
	return string(alternates) == filepath.Join(k.source.commonDir, "objects")+"\n" && k.git.do(nil, "ls-files", "--unmerged") == nil
}

// Rebuild gives the clone a new .git, unpacks patches into it, and calls fill, which should check out some files.
// Afterwards the clone has no lock, hook, setting, stash or unfinished merge from its last use.
//
// If fill fails, the last use may have broken the clone's files. Rebuild then deletes the clone and tries once more,
// unless the error is marked with [Final].
func (k Clone) Rebuild(patches []*handoff.Patch, fill func(*Checkout) error) (*Checkout, error) {
	for retried := false; ; retried = true {
		c, err := k.openRenewed()
		if err == nil {
			for _, p := range patches {
				err = cmp.Or(err, Final(c.Unpack(p)))
			}
			if err == nil {
				err = fill(c)
			}
			if err == nil {
				return c, nil
			}
			c.Close()
		}
		if _, isFinal := errors.AsType[finalError](err); isFinal || retried || k.Remove() != nil {
			return nil, err
		}
	}
}

type finalError struct{ error }

// Final marks an error that a new clone would not fix, so that [Clone.Rebuild] does not retry
// after it. Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

func (k Clone) openRenewed() (*Checkout, error) {
	if err := k.renew(); err != nil {
		return nil, err
	}
	return k.Open()
}

// Reopen opens a clone that began in the state start. If its .git has been broken since,
// it gets a new one, and keeps its files.
func (k Clone) Reopen(start *handoff.Patch) (c *Checkout, err error) {
	if !durable.Exists(k.Root) {
		return nil, fmt.Errorf("the checkout at %s was deleted", k.Root)
	}
	works := k.Works() || k.reconnect()
	if works {
		c, err = k.Open()
	} else {
		os.Remove(filepath.Join(k.gitDir, "index"))
		c, err = k.openRenewed()
	}
	if err != nil {
		return nil, err
	}
	// No ref holds the objects of start, so the worker's "git gc" may have deleted them.
	if err = c.Unpack(start); err == nil && !works {
		c.head = start.Base
		err = cmp.Or(k.setHead(start.Base), k.git.do(nil, "read-tree", start.Base))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// reconnect points the clone at its source again, after the source has moved. It reports whether the clone then works.
func (k Clone) reconnect() bool {
	head, err := os.ReadFile(k.note("HEAD"))
	return err == nil && k.source.share(k.gitDir) == nil && os.WriteFile(k.note("HEAD"), head, 0o600) == nil && k.Works() && k.Head() != ""
}

// filterState names the folders in which git-crypt and transcrypt keep their keys and scripts.
var filterState = []string{"git-crypt", "crypt"}

func (k Clone) renew() error {
	if err := k.clearGitDir(); err != nil {
		return err
	}
	refs, err := k.source.git.run(nil, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes", "refs/notes")
	if err = cmp.Or(err, k.source.share(k.gitDir)); err != nil {
		return err
	}
	for _, name := range filterState {
		if from := filepath.Join(k.source.commonDir, name); durable.Exists(from) {
			err = cmp.Or(err, os.CopyFS(filepath.Join(k.gitDir, name), os.DirFS(from)))
		}
	}
	return cmp.Or(err, os.WriteFile(filepath.Join(k.gitDir, "packed-refs"), refs, 0o600), os.WriteFile(k.note(copiedRefs), refs, 0o600))
}

// clearGitDir empties .git but keeps the index, which lets git skip the files that have not changed. It deletes the
// index too if the settings that convert files, such as filters, have changed.
func (k Clone) clearGitDir() error {
	attributes, _ := os.ReadFile(filepath.Join(k.source.commonDir, "info", "attributes")) // Most repositories have none.
	for _, key := range slices.Sorted(maps.Keys(k.settings)) {
		if strings.HasPrefix(key, "filter.") || strings.HasPrefix(key, "core.") {
			attributes = fmt.Appendln(attributes, key, k.settings[key])
		}
	}
	marker := fmt.Sprintf("xfer-%x", sha256.Sum256(attributes))
	if info, err := os.Lstat(k.gitDir); err != nil || !info.IsDir() || !durable.Exists(filepath.Join(k.gitDir, marker)) {
		return cmp.Or(durable.RemoveTree(k.gitDir), os.MkdirAll(filepath.Join(k.gitDir, marker), 0o700))
	}
	entries, err := os.ReadDir(k.gitDir)
	for _, entry := range entries {
		if entry.Name() != "index" && entry.Name() != marker {
			err = cmp.Or(err, durable.RemoveTree(filepath.Join(k.gitDir, entry.Name())))
		}
	}
	return err
}

func (k Clone) setHead(commit string) error {
	return os.WriteFile(filepath.Join(k.gitDir, "HEAD"), []byte(commit+"\n"), 0o600)
}

// Remove deletes the clone.
func (k Clone) Remove() error { return durable.RemoveTree(k.Root) }

// Detach detaches the HEAD of the rebuilt clone c at commit. It changes no working file.
func (k Clone) Detach(c *Checkout, commit string) error {
	if commit == "" {
		return Final(errors.New("it has no commit yet; make one"))
	}
	c.head = commit
	return cmp.Or(Final(c.need(commit)), k.setHead(commit))
}

// CheckOut writes the files of s to the detached clone c, and leaves the changes unstaged. It deletes all other
// files, except for ignored ones.
func (k Clone) CheckOut(c *Checkout, s State) error {
	head := c.head
	tree, err := c.tree(s)
	if err != nil {
		return err
	}
	if err := k.Fill(tree); err != nil {
		return err
	}
	if headTree, _ := c.treeOf(head); headTree == tree {
		return nil
	}
	return k.git.do(nil, "read-tree", "--reset", head)
}

// Fill resets the index and the working files to tree, including those of submodules.
func (k Clone) Fill(tree string) error {
	entries, err := k.git.fields("ls-files", "-z", "-v")
	if err != nil || slices.ContainsFunc(entries, func(entry string) bool { return entry[0] != 'H' }) {
		os.Remove(filepath.Join(k.gitDir, "index")) // The index is damaged, or has flags that hide changes.
	}
	if err := k.git.do(nil, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree); err != nil {
		return err
	}
	if err := k.git.do(nil, "clean", "--quiet", "-ffd"); err != nil || !durable.Exists(filepath.Join(k.Root, ".gitmodules")) {
		return err
	}
	entries, err = k.git.fields("ls-files", "-z", "--stage")
	for _, entry := range entries {
		if facts, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, string(gitlink)) && err == nil {
			err = k.fillSubmodule(name, strings.Fields(facts)[1])
		}
	}
	return err
}

// fillSubmodule fills a submodule with a clone of the same submodule in the source. If the source has not checked it
// out, the folder is left empty.
func (k Clone) fillSubmodule(name, commit string) error {
	dir, from := filepath.Join(k.Root, name), filepath.Join(k.source.Root, name)
	if k.source.Root == "" || !durable.Exists(filepath.Join(from, ".git")) {
		return cmp.Or(durable.RemoveTree(dir), os.Mkdir(dir, 0o777))
	}
	source, err := Locate(from)
	if err != nil {
		return err
	}
	if source.git.commit(commit) == "" {
		return Final(fmt.Errorf("the submodule %s needs commit %s, which is missing from %s; run git fetch there", handoff.ShowPath(name), commit, from))
	}
	sub := source.CloneAt(dir, k.git.lock)
	if err := cmp.Or(sub.renew(), sub.setHead(commit)); err != nil {
		return err
	}
	return sub.Fill(commit)
}

// RemoveIgnored deletes the ignored files at or below paths, except for those that are part of keep.
func (k Clone) RemoveIgnored(c *Checkout, paths []string, keep State) error {
	paths = slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return c.stat(name) == nil })
	if len(paths) == 0 {
		return nil
	}
	found, err := k.git.fields(append([]string{"--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"}, paths...)...)
	if err != nil || len(found) == 0 {
		return err
	}
	added, err := c.Compare(State{Base: c.head}, keep)
	for _, name := range found {
		if !added.After[name].Exists() && err == nil {
			err = durable.RemoveTree(filepath.Join(k.Root, name))
		}
	}
	return err
}

// RemoveLocks removes the locks that a killed git leaves.
func (k Clone) RemoveLocks() {
	for _, name := range []string{"index.lock", "HEAD.lock"} {
		os.Remove(filepath.Join(k.gitDir, name))
	}
}
