package registry

import (
	"errors"
	"io/fs"
	"os"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

const pausedFile = "paused"

// PauseFile returns the file that exists while name is paused.
func (d Dir) PauseFile(name string) string { return d.State(name, pausedFile) }

// Paused reports whether name's mail is to wake nobody and run no handler.
func (d Dir) Paused(name string) bool {
	_, err := os.Lstat(d.PauseFile(name))
	return err == nil
}

// SetPaused pauses or resumes name, and returns once that is on the disk.
func (d Dir) SetPaused(name string, paused bool) error {
	if paused {
		return d.WriteState(name, pausedFile, nil)
	}
	if err := os.Remove(d.PauseFile(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return durable.FS{}.SyncDir(d.State(name))
}
