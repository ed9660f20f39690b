package hosts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A Plan lists the file changes of an install or an uninstall. Nothing is written until [Plan.Apply].
type Plan struct {
	Changes []Change
	// Notes say what the user must still do, or should know.
	Notes []string
	// ByHand tells the user which edits to make by hand, because the files are read-only. It names each file,
	// followed by any entries to add.
	ByHand string
}

// A Change is what a Plan does to one file.
type Change struct {
	Path string
	What string // such as "hooks"

	before, after []byte // nil: no file
	mode          fs.FileMode
	root          string // see part
}

// Action returns "create", "update", "remove" or "keep".
func (c Change) Action() string {
	switch {
	case same(c.before, c.after):
		return "keep"
	case c.before == nil:
		return "create"
	case c.after == nil:
		return "remove"
	}
	return "update"
}

// Changed reports whether applying the plan changes any file.
func (p *Plan) Changed() bool {
	for _, c := range p.Changes {
		if !same(c.before, c.after) {
			return true
		}
	}
	return false
}

// String returns one line for each change, safe to print on a terminal.
func (p *Plan) String() string {
	var b strings.Builder
	for _, c := range p.Changes {
		fmt.Fprintf(&b, "%-6s  %-10s  %s\n", c.Action(), c.What, inert.Line(c.Path))
	}
	return b.String()
}

// Apply makes the changes, in order. It first checks every file that it must change, and changes nothing if one is
// read-only or was modified after the plan was made. If a write then fails, the earlier changes remain.
func (p *Plan) Apply() error {
	for _, c := range p.Changes {
		if err := c.check(); err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
	}
	for _, c := range p.Changes {
		if err := c.apply(); err != nil {
			return fmt.Errorf("%s %s: %w; run the command again to finish", c.Action(), c.Path, err)
		}
	}
	return nil
}

func (c Change) check() error {
	if same(c.before, c.after) {
		return nil
	}
	now, err := read(c.Path)
	if err != nil {
		return err
	}
	if !same(now, c.before) {
		return fmt.Errorf("another program has just changed %s, so run the command again", c.Path)
	}
	if readOnly(c.Path) {
		return fmt.Errorf("cannot write %s, so make it writable and run the command again", c.Path)
	}
	return nil
}

// readOnly reports whether the file at path cannot be replaced, or has no write permission bits. The second case
// applies even to root.
func readOnly(path string) bool {
	target := resolve(path)
	if info, err := os.Stat(target); err == nil && (info.Mode()&0o222 == 0 || unix.Access(target, unix.W_OK) != nil) {
		return true
	}
	dir := filepath.Dir(target)
	for errors.Is(unix.Access(dir, unix.F_OK), fs.ErrNotExist) {
		dir = filepath.Dir(dir)
	}
	return unix.Access(dir, unix.W_OK) != nil
}

func (c Change) apply() error {
	switch {
	case same(c.before, c.after):
		return nil
	case c.after == nil:
		if err := os.Remove(c.Path); err != nil {
			return err
		}
		// Unlike os.Remove, Rmdir leaves a link to a directory alone.
		for dir := filepath.Dir(c.Path); dir != filepath.Clean(c.root) && syscall.Rmdir(dir) == nil; {
			dir = filepath.Dir(dir)
		}
		return nil
	}
	target, mode := resolve(c.Path), c.mode
	if info, err := os.Stat(target); err == nil {
		if mode = info.Mode().Perm(); entangled(target, info) {
			return os.WriteFile(target, c.after, mode) // This write is not atomic, but the file has a backup.
		}
	}
	if err := durable.MkdirAll(filepath.Dir(target)); err != nil {
		return err
	}
	err := durable.WriteFile(target, c.after, mode)
	if errors.Is(err, syscall.EBUSY) { // The file is a mount point, as in a container, and cannot be replaced.
		return os.WriteFile(target, c.after, mode)
	}
	return err
}

// entangled reports whether replacing a file by a rename would lose something: another hard link, a different
// owner or group, or extended attributes.
func entangled(path string, info fs.FileInfo) bool {
	stat := info.Sys().(*syscall.Stat_t)
	attributes, _ := unix.Listxattr(path, nil)
	return stat.Nlink > 1 || int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid() || attributes > 0
}

// read returns a file's content, or nil if there is no such file.
func read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	if target, err := os.Readlink(path); err == nil {
		return nil, fmt.Errorf("it is a link to %s, which does not exist", target)
	}
	return nil, nil
}

// same is bytes.Equal, except that an empty file differs from a missing one (nil).
func same(a, b []byte) bool {
	return (a == nil) == (b == nil) && bytes.Equal(a, b)
}

// resolve follows the links in path, if it exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
