package registry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
)

const pausedFile = "paused"

// PauseFile returns the file that exists while name is paused.
func (d Dir) PauseFile(name string) string { return d.State(name, pausedFile) }

// Paused reports whether name is paused. Mail for a paused name wakes no agent and runs no handler.
func (d Dir) Paused(name string) bool { return durable.Exists(d.PauseFile(name)) }

// SetPaused pauses or resumes a known name, and returns once that is on the disk.
func (d Dir) SetPaused(name string, paused bool) error {
	switch {
	case paused && d.Metadata(name).Foreign() && !IsDead(d.Probe(name)):
		return fmt.Errorf("%q is held by pi or by pi-xfer's daemon, which cannot be paused; stop it instead", name)
	case !d.Known(name):
		return d.ErrUnknown(name)
	case paused:
		return d.WriteState(name, pausedFile, nil)
	}
	return durable.IgnoreMissing(cmp.Or(os.Remove(d.PauseFile(name)), durable.FS{}.SyncDir(d.State(name))))
}

// AwaitResume blocks until name is not paused, or returns ctx's error. Code that wakes an agent or runs a handler
// calls it before reading the mail.
func (d Dir) AwaitResume(ctx context.Context, name string) error {
	spec := watch.Spec{Files: []string{d.PauseFile(name)}, Poll: time.Second}
	return watch.Until(ctx, spec, func() (bool, time.Time, error) { return name == "" || !d.Paused(name), time.Time{}, nil })
}
