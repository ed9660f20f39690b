package registry

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// usedFile is empty. Its modification time is when a command last borrowed the name, or when the name's daemon
// last started or stopped.
const usedFile = "used"

// LastUsed returns when name last ran, sent a message, or had mail stored or taken. A daemon that was killed
// counts as having last run when it started.
func (d Dir) LastUsed(name string) (last time.Time) {
	paths := []string{d.Inbox(name), d.State(name, settingsFile), d.State(name, cwdFile), d.State(name, usedFile)}
	folder := d.Inbox(name) + ".d"
	entries, _ := os.ReadDir(folder) // missing if it never had mail
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".jsonl" || ext == ".taken" {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// NoteUse sets the time that [Dir.LastUsed] returns to the current time. It does nothing if name has no state
// folder.
func (d Dir) NoteUse(name string) {
	_ = os.WriteFile(d.State(name, usedFile), nil, 0o600) // at worst it looks idle sooner
}

// Forget removes every file of a name that is down. If the name has a holder, the error wraps [ErrInUse]. Forget
// holds the name's lock, so no holder can start meanwhile. Before it removes anything it calls prepare, and then
// check. No mail can be stored from the call of check on. If either function fails, Forget returns that error.
func (d Dir) Forget(name string, prepare, check func() error) error {
	held, err := durable.TryLock(d.join(stem(name) + lockSuffix))
	if errors.Is(err, durable.ErrLocked) {
		return fmt.Errorf("the name %q is %w", name, ErrInUse)
	} else if err != nil {
		return err
	}
	defer held.Remove()
	if !IsDead(probeLocked(d.Socket(name))) { // pi takes no lock
		return fmt.Errorf("the name %q is %w", name, ErrInUse)
	}
	if err := prepare(); err != nil {
		return err
	}
	folder := d.Inbox(name) + ".d"
	if err := durable.MkdirAll(folder); err != nil { // A name that has had no mail has no folder to lock.
		return err
	}
	appends, err := durable.LockDir(folder)
	if err != nil {
		return err
	}
	defer appends.Unlock()
	if err := check(); err != nil {
		return err
	}
	// The state folder is what makes the name known. It goes last, so that a
	// Forget that is cut short can be repeated.
	for _, path := range []string{d.Socket(name), metadataPath(d.Socket(name)), d.Inbox(name), folder, d.State(name)} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return durable.FS{}.SyncDir(string(d))
}
