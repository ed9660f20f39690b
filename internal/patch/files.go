package patch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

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

// read returns the file at name as it is on the disk, and holds its content.
// If the file system has no executable bit, the mode is that of like.
func (c *Checkout) read(name string, like handoff.Version) (v handoff.Version, err error) {
	if c.obstacle(name) != "" {
		return v, nil
	}
	info, err := c.files.Lstat(name)
	var content []byte
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return v, nil
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = c.files.Readlink(name)
		v.Mode, content = handoff.Symlink, []byte(target)
	case !info.Mode().IsRegular():
		return v, nil
	default:
		if v.Mode = handoff.Regular; info.Mode()&0o100 != 0 && (like.Mode == handoff.Executable || c.hasModes()) {
			v.Mode = handoff.Executable
		}
		if err = c.objects.fits(name, info.Size()); err == nil {
			content, err = c.files.ReadFile(name)
		}
	}
	v.Path, v.Object = name, c.objects.hold(content)
	return v, err
}

// hasModes is false on a file system that shows every file as executable.
func (c *Checkout) hasModes() bool {
	info, err := os.Stat(filepath.Join(c.gitDir, "HEAD"))
	return err != nil || info.Mode()&0o100 == 0
}

// isCheckoutOf reports whether the file that read returned is just what git makes
// of the committed version, by the line ends and filters that the user has set.
func (c *Checkout) isCheckoutOf(file, committed handoff.Version) bool {
	if file.Object == committed.Object || !isPlain(file) || !isPlain(committed) {
		return file.Object == committed.Object
	}
	converted, err := c.asCheckedOut(file.Path, committed)
	return err == nil && bytes.Equal(converted, c.objects.blobs[file.Object])
}

// asCheckedOut returns what git would write to name for a committed version.
func (c *Checkout) asCheckedOut(name string, committed handoff.Version) ([]byte, error) {
	return c.git.run(nil, "cat-file", "--filters", "--path="+name, committed.Object)
}

func isPlain(v handoff.Version) bool { return v.Exists() && v.Mode != handoff.Symlink }

// write puts v in its place in one step. A file that was there keeps its permissions.
func (c *Checkout) write(v handoff.Version) error {
	if parent := c.obstacle(v.Path); parent != "" {
		return fmt.Errorf("%s is not a folder", handoff.ShowPath(parent))
	}
	if err := c.files.MkdirAll(path.Dir(v.Path), 0o777); err != nil {
		return err
	}
	old, err := c.files.Lstat(v.Path)
	keep := err == nil && old.Mode().IsRegular()
	if err == nil && old.IsDir() { // the plan found no file in it that stays
		if err := c.files.RemoveAll(v.Path); err != nil {
			return err
		}
	}
	content, temp := c.objects.blobs[v.Object], path.Join(path.Dir(v.Path), ".xfer-"+handoff.NewID())
	if err := c.objects.folder.Track(filepath.Join(c.Root, temp)); err != nil {
		return err
	}
	defer c.files.Remove(temp) //nolint:errcheck // it is gone unless a step failed
	if v.Mode == handoff.Symlink {
		err = c.files.Symlink(string(content), temp)
	} else if err = c.files.WriteFile(temp, content, withMode(0o666, v.Mode)); err == nil && keep {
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
