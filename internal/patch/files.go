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

// checkPath returns an error for a path that leads out of the checkout or into a .git folder. It allows for file
// systems that ignore letter case, invisible characters and trailing dots.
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

// convert checks out the files that p writes into a temporary folder, so that git applies the user's line endings
// and filters. If a filter fails, none of the user's files has changed yet.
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

// write moves a converted file into place with an atomic rename. If it replaces a file, it
// keeps that file's permissions.
func (c *Checkout) write(v handoff.Version) error {
	if parent := c.obstacle(v.Path); parent != "" {
		return fmt.Errorf("%s is not a folder", handoff.ShowPath(parent))
	}
	if err := c.files.MkdirAll(path.Dir(v.Path), 0o777); err != nil {
		return err
	}
	old := c.stat(v.Path)
	if old != nil && old.IsDir() { // guard has checked that the folder holds no file that must be kept.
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
