// Package durable changes files so that the change survives a power cut, and provides locks between processes.
// Every write, sync and rename of stored data goes through this package, which lets a test make any one of them
// fail. Start with [FS] and [Lock].
package durable

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Disk is the set of system calls that stored data depends on.
type Disk interface {
	Write(f *os.File, data []byte) (int, error)
	// Sync flushes a file's content, or a directory's entries.
	Sync(f *os.File) error
	Rename(from, to string) error
}

// FS performs durable operations. Its zero value uses the real disk.
type FS struct {
	Disk Disk
}

// Write writes data to f without syncing it.
func (s FS) Write(f *os.File, data []byte) (int, error) {
	if s.Disk != nil {
		return s.Disk.Write(f, data)
	}
	return f.Write(data)
}

// Sync returns once what was written to f is on the disk.
func (s FS) Sync(f *os.File) error {
	if s.Disk != nil {
		return s.Disk.Sync(f)
	}
	return f.Sync()
}

// SyncDir returns once the entries of dir are on the disk.
func (s FS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.Sync(f)
}

// Rename moves a file and syncs the directories that changed.
func (s FS) Rename(from, to string) error {
	rename := os.Rename
	if s.Disk != nil {
		rename = s.Disk.Rename
	}
	if err := rename(from, to); err != nil {
		return err
	}
	if err := s.SyncDir(filepath.Dir(to)); err != nil || filepath.Dir(from) == filepath.Dir(to) {
		return err
	}
	return s.SyncDir(filepath.Dir(from))
}

// WriteFile replaces path with data. A reader, or a restart after a crash,
// finds the old content or the new, never a mixture.
func (s FS) WriteFile(path string, data []byte, perm fs.FileMode) error {
	return s.WriteFrom(path, bytes.NewReader(data), perm)
}

// StagedPrefix begins the name of a temporary file that is about to be renamed into place. A process that is
// killed can leave such a file behind.
const StagedPrefix = ".tmp-"

// WriteFrom is like [FS.WriteFile], for content that need not fit in memory.
func (s FS) WriteFrom(path string, content io.Reader, perm fs.FileMode) error {
	return s.replace(path, content, perm, s.Sync, s.Rename)
}

// Replace is like [WriteFile], but syncs nothing: a power cut can leave the old content, or an empty file. Use it
// for data that can be rebuilt, or that means nothing after a restart.
func Replace(path string, data []byte, perm fs.FileMode) error {
	return FS{}.replace(path, bytes.NewReader(data), perm, func(*os.File) error { return nil }, os.Rename)
}

func (s FS) replace(path string, content io.Reader, perm fs.FileMode, sync func(*os.File) error, rename func(from, to string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), StagedPrefix+"*")
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = io.Copy(fileWriter{s, f}, content); err == nil {
		err = errors.Join(f.Chmod(perm), sync(f))
	}
	if err == nil {
		err = rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

type fileWriter struct {
	fs   FS
	file *os.File
}

func (w fileWriter) Write(data []byte) (int, error) { return w.fs.Write(w.file, data) }

// MkdirAll creates dir and its missing parents with mode 0700, and syncs the
// entry of each one that it creates.
func (s FS) MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := s.MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return s.SyncDir(parent)
}

// WriteFile is [FS.WriteFile] on the real disk.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return FS{}.WriteFile(path, data, perm)
}

// MkdirAll is [FS.MkdirAll] on the real disk.
func MkdirAll(dir string) error {
	return FS{}.MkdirAll(dir)
}

// Exists reports whether there is an entry at path. It does not follow a link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IgnoreMissing returns nil if err means that a file does not exist, and otherwise err.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
