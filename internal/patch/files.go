package patch

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// This file reads and writes the files of a checkout, and never follows a symbolic link.

// checkPath refuses a path that leads out of the checkout, or into a repository's
// own files. File systems may ignore letter case, invisible characters and final dots.
func (c *Checkout) checkPath(name string) error {
	bad := strings.ContainsRune(name, 0) || strings.HasPrefix(filepath.Join(c.Root, name)+"/", c.gitDir+"/")
	for part := range strings.SplitSeq(name, "/") {
		plain := strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) {
				return -1
			}
			return unicode.ToLower(r)
		}, strings.TrimRight(part, ". "))
		bad = bad || part == "" || part == "." || part == ".." || plain == ".git" || plain == "git~1"
	}
	if bad {
		return fmt.Errorf("the patch names %q, which is outside the checkout's own files", name)
	}
	return nil
}

// obstacle returns the first of name's parents that exists and is not a folder.
// A link to a folder counts, so nothing is ever read or written through one.
func (c *Checkout) obstacle(name string) string {
	for i := range len(name) {
		if name[i] != '/' {
			continue
		}
		if info, err := c.files.Lstat(name[:i]); err == nil && !info.IsDir() {
			return name[:i]
		}
	}
	return ""
}

// stat describes what is at name, or returns nil if nothing is.
func (c *Checkout) stat(name string) fs.FileInfo {
	if info, err := c.files.Lstat(name); err == nil && c.obstacle(name) == "" {
		return info
	}
	return nil
}

// convertedDir is the temporary folder in which git checks out the files to write.
const convertedDir = "files"

// convert has git apply the user's line ends and filters to the files that p writes. So
// a filter that fails does so before any file of the user's has changed.
func (c *Checkout) convert(p *plan) error {
	names := p.writes.Only(func(name string) bool { return p.writes.After[name].Exists() }).After.Paths()
	if len(names) == 0 {
		return nil
	}
	if err := c.work.do(nil, "-c", "core.sparseCheckout=false", "read-tree", p.merged.Base); err != nil {
		return err
	}
	return c.work.forEach(names, "checkout-index", "--force", "--prefix="+c.temporary(convertedDir)+"/")
}

// write puts a converted file in its place in one step. A file that was there keeps its permissions.
func (c *Checkout) write(v handoff.Version) error {
	if parent := c.obstacle(v.Path); parent != "" {
		return fmt.Errorf("%s is not a folder", handoff.ShowPath(parent))
	}
	if err := c.files.MkdirAll(path.Dir(v.Path), 0o777); err != nil {
		return err
	}
	old := c.stat(v.Path)
	if old != nil && old.IsDir() { // The guard found no file in it that stays.
		if err := c.files.RemoveAll(v.Path); err != nil {
			return err
		}
	}
	converted, temp := filepath.Join(c.temporary(convertedDir), v.Path), path.Join(path.Dir(v.Path), ".xfer-"+handoff.NewID())
	if err := c.folder.Track(filepath.Join(c.Root, temp)); err != nil {
		return err
	}
	defer c.files.Remove(temp) //nolint:errcheck // It is gone unless a step failed.
	if target, err := os.Readlink(converted); err == nil {
		return cmp.Or(c.files.Symlink(target, temp), c.files.Rename(temp, v.Path))
	}
	content, err := os.ReadFile(converted)
	if err == nil {
		err = c.files.WriteFile(temp, content, withMode(0o666, v.Mode))
	}
	if err == nil && old != nil && old.Mode().IsRegular() {
		err = c.files.Chmod(temp, withMode(old.Mode().Perm(), v.Mode))
	}
	if err != nil {
		return err
	}
	return c.files.Rename(temp, v.Path)
}

func withMode(perm fs.FileMode, mode handoff.FileMode) fs.FileMode {
	if perm &^= 0o111; mode == handoff.Executable {
		perm |= perm & 0o444 >> 2
	}
	return perm
}

// remove deletes a file, and the folders that this leaves empty, as git does.
func (c *Checkout) remove(name string) error {
	if err := c.files.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "." && c.files.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}
