// Package watch waits for changes to files, by using the system's file notifications. It polls only if the system
// has run out of watches. Start with [Until].
package watch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A Spec describes the changes after which [Until] calls its check function again.
type Spec struct {
	// Dirs are the directories whose entries matter. They may be missing, and
	// may be removed and made again.
	Dirs []string
	// Match, if set, gets the absolute path of such an entry, and reports whether the entry matters.
	Match func(path string) bool
	// Files are watched while they exist. Their creation is not noticed.
	Files []string
	// Also causes a check for each value that is received from it, and one more when it is closed.
	Also <-chan struct{}
	// Alone turns off the watching of the parents of Dirs while Dirs exist. Set it if a parent is so busy that its
	// changes must not wake this process.
	Alone bool
	// Poll is the time between checks if the system has run out of watches. Zero means 200 ms.
	Poll time.Duration
}

// With returns a Spec for the changes of both s and t. For Also and Poll, it uses the value of s unless that is
// zero.
func (s Spec) With(t Spec) Spec {
	return Spec{
		Dirs: slices.Concat(s.Dirs, t.Dirs), Files: slices.Concat(s.Files, t.Files),
		Match: func(path string) bool { return s.covers(path) || t.covers(path) },
		Also:  cmp.Or(s.Also, t.Also), Alone: s.Alone && t.Alone, Poll: cmp.Or(s.Poll, t.Poll),
	}
}

// covers reports whether path is an entry of one of s.Dirs that s.Match chooses.
func (s Spec) covers(path string) bool {
	return slices.Contains(absolute(s.Dirs), filepath.Dir(path)) && (s.Match == nil || s.Match(path))
}

// Until calls check at once, and again after each change, until check reports done or fails, or ctx ends. If check
// returns a non-zero time, it is also called again at that time. check may be called when nothing has changed.
func Until(ctx context.Context, spec Spec, check func() (done bool, again time.Time, err error)) error {
	if done, _, err := check(); done || err != nil {
		return err
	}
	spec.Dirs, spec.Files = absolute(spec.Dirs), absolute(spec.Files)
	w := &waiter{Spec: spec}
	defer func() {
		if w.watcher != nil {
			go w.watcher.Close() // the kernel can take over 10 ms for this
		}
	}()
	for ctx.Err() == nil {
		watching := w.arm()
		done, again, err := check()
		if done || err != nil {
			return err
		}
		if !watching {
			again = Earliest(again, time.Now().Add(cmp.Or(w.Poll, 200*time.Millisecond)))
		}
		w.sleep(ctx, again)
	}
	return ctx.Err()
}

type waiter struct {
	Spec
	watcher *fsnotify.Watcher // nil while the system has run out of watchers
	recheck time.Time         // when to see whether a directory has been removed
}

// arm watches what exists now, and reports whether that covers every change.
func (w *waiter) arm() bool {
	if w.watcher == nil {
		var err error
		if w.watcher, err = fsnotify.NewBufferedWatcher(64); err != nil {
			return false
		}
	}
	complete, wanted := true, slices.Clone(w.Files)
	for _, dir := range w.Dirs {
		nearest, err := w.addNearest(dir)
		complete, wanted = complete && err == nil, append(wanted, nearest)
		// A directory reports its own removal only once nothing in it is open.
		// Its parent reports it at once.
		if parent := filepath.Dir(nearest); !w.Alone && w.watcher.Add(parent) == nil {
			wanted = append(wanted, parent)
		}
	}
	for _, file := range w.Files {
		if err := w.watcher.Add(file); err != nil && !missing(err) {
			complete = false
		}
	}
	for _, path := range w.watcher.WatchList() {
		if !slices.Contains(wanted, path) {
			_ = w.watcher.Remove(path) // it may be gone already
		}
	}
	return complete
}

// addNearest watches dir, or else its nearest ancestor that exists.
func (w *waiter) addNearest(dir string) (string, error) {
	err := w.add(dir)
	if !missing(err) || dir == filepath.Dir(dir) {
		return dir, err
	}
	ancestor, err := w.addNearest(filepath.Dir(dir))
	if again := w.add(dir); !missing(again) { // it was made meanwhile
		return dir, again
	}
	return ancestor, err
}

// addWatch is a variable so that a test can make it fail as kqueue does.
var addWatch = (*fsnotify.Watcher).Add

// add watches dir. kqueue reports "no such file" if an entry disappears while it lists a directory. add returns a
// different error then, so that the directory itself is not mistaken for missing.
func (w *waiter) add(dir string) error {
	err := addWatch(w.watcher, dir)
	if missing(err) {
		if info, statErr := os.Stat(dir); statErr == nil && info.IsDir() {
			return errors.New("the directory changed while its watch was set")
		}
	}
	return err
}

// sleep returns at the next change that matters, or at until unless that is zero.
func (w *waiter) sleep(ctx context.Context, until time.Time) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if w.watcher != nil {
		events, failures = w.watcher.Events, w.watcher.Errors
	}
	for changed := false; !changed || len(events) > 0; {
		var alarm <-chan time.Time
		if at := Earliest(until, w.recheck); !at.IsZero() {
			alarm = time.After(time.Until(at))
		}
		select {
		case event := <-events:
			changed = w.matters(event.Name) || changed
			if w.Alone && event.Has(fsnotify.Remove) { // its directory may be removed next, without an event
				w.recheck = time.Now().Add(100 * time.Millisecond)
			}
			continue
		case _, open := <-w.Also:
			if !open {
				w.Also = nil
			}
		case <-alarm:
			if !time.Now().Before(w.recheck) {
				w.recheck = time.Time{}
			}
		case <-failures: // events were dropped
		case <-ctx.Done():
		}
		return
	}
}

func (w *waiter) matters(path string) bool {
	leadsTo := func(dir string) bool { return strings.HasPrefix(dir+"/", path+"/") }
	return slices.Contains(w.Files, path) || slices.ContainsFunc(w.Dirs, leadsTo) || w.covers(path)
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Earliest returns the earlier of two times. The zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func absolute(paths []string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		if abs, err := filepath.Abs(path); err == nil {
			paths[i] = abs
		}
	}
	return paths
}
