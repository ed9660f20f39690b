package durable

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	scratchPrefix = "xfer-scratch-"
	trackedLink   = ".tracked"
)

// A Scratch is a private temporary folder. Its process keeps it locked, so if that
// process is killed, the next one can tell that the folder is abandoned and delete it.
type Scratch struct {
	// Path is absolute.
	Path string
	lock *Lock
}

// NewScratch makes a Scratch, after deleting any that are abandoned.
func NewScratch() (*Scratch, error) {
	RemoveAbandoned()
	root, err := filepath.Abs(os.TempDir())
	for err == nil {
		s := new(Scratch)
		if s.Path, err = os.MkdirTemp(root, scratchPrefix); err != nil {
			break
		}
		if s.lock, err = LockDir(s.Path); err == nil {
			return s, nil
		}
		err = IgnoreMissing(err) // Another process deleted the new folder as abandoned, so try again.
	}
	return nil, err
}

// Track registers one temporary file outside s, which is deleted too if s is abandoned. A later call replaces the
// registration.
func (s *Scratch) Track(path string) error {
	link := filepath.Join(s.Path, trackedLink)
	os.Remove(link)
	return os.Symlink(path, link)
}

// Remove deletes s. It leaves the tracked file alone.
func (s *Scratch) Remove() {
	os.Remove(filepath.Join(s.Path, trackedLink))
	os.RemoveAll(s.Path)
	s.lock.Unlock()
}

// RemoveAbandoned deletes each of this user's scratch folders whose process was killed.
func RemoveAbandoned() {
	entries, _ := os.ReadDir(os.TempDir()) // NewScratch reports a bad folder.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), scratchPrefix) || !IsOwn(entry) {
			continue
		}
		s := Scratch{Path: filepath.Join(os.TempDir(), entry.Name())}
		if s.lock, _ = acquire(s.Path, os.O_RDONLY|syscall.O_DIRECTORY); s.lock == nil {
			continue
		}
		if tracked, err := os.Readlink(filepath.Join(s.Path, trackedLink)); err == nil {
			os.Remove(tracked)
		}
		s.Remove()
	}
}

// IsOwn reports whether this user owns a file.
func IsOwn(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}

// RemoveTree is like [os.RemoveAll], and also removes folders that are read-only, as
// Go's module cache leaves them.
func RemoveTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(inner string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(inner, 0o700) // The second RemoveAll reports any failure.
		}
		return nil
	})
	return os.RemoveAll(path)
}
