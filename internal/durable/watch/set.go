package watch

import (
	"context"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A Set watches directories that come and go, and says which of their entries
// changed. It is for a reader of many files; [Until] suits a reader of few.
type Set struct {
	waiter
	// partial is true if some directory could not be watched, as when the system has run out of watches.
	partial bool
}

// NewSet returns an empty Set, which the caller closes.
func NewSet() *Set {
	s := new(Set)
	s.watcher, _ = fsnotify.NewBufferedWatcher(1024) // without it, Next polls
	s.partial = s.watcher == nil
	return s
}

// Add watches the entries of dir, which must be absolute, until dir is removed. If dir is missing, Add watches the
// nearest ancestor that exists. The caller should then call Add again whenever a directory on the path to dir
// changes.
func (s *Set) Add(dir string) {
	if s.watcher == nil {
		return
	}
	_, err := s.addNearest(filepath.Clean(dir))
	s.partial = s.partial || err != nil && !missing(err)
}

// Changes are what a [Set] has seen.
type Changes struct {
	Paths map[string]bool
	// Also is true if a value was received from the channel that was given to Next.
	Also bool
	// Unknown is true if events may have been missed, so that anything may have changed.
	Unknown bool
}

// Next blocks until a path changes for which matters is true, a value arrives on also, the time until is reached
// (unless it is zero), or ctx ends. Unless ctx ends, it collects changes for at least pause, so that a busy
// directory cannot keep the caller busy too.
func (s *Set) Next(ctx context.Context, pause time.Duration, until time.Time, also <-chan struct{}, matters func(path string) bool) Changes {
	c, rest := Changes{Paths: map[string]bool{}, Unknown: s.partial}, time.Now().Add(pause)
	var events <-chan fsnotify.Event
	var failures <-chan error
	if s.watcher != nil {
		events, failures = s.watcher.Events, s.watcher.Errors
	}
	if s.partial {
		until = Earliest(until, time.Now().Add(time.Second))
	}
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		if alarm.Stop(); !until.IsZero() {
			alarm.Reset(max(time.Until(until), time.Until(rest)))
		}
		select {
		case event := <-events:
			if !matters(event.Name) {
				continue
			}
			c.Paths[event.Name] = true
		case <-also:
			c.Also = true
		case <-failures: // events were dropped
			c.Unknown = true
		case <-alarm.C:
			return c
		case <-ctx.Done():
			return c
		}
		until = rest
	}
}

// Close releases s.
func (s *Set) Close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
}
