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
	// partial says that the system had no watch to spare for some directory.
	partial bool
}

// NewSet returns an empty Set, which the caller closes.
func NewSet() *Set {
	s := new(Set)
	s.watcher, _ = fsnotify.NewBufferedWatcher(1024) // without it, Next polls
	s.partial = s.watcher == nil
	return s
}

// Add watches the entries of dir, which must be absolute, until it is removed. If
// dir is missing, it watches the nearest ancestor, and should be called again
// when a change is on the way to dir.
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
	// Also says that the channel given to Next had a value.
	Also bool
	// Unknown says that anything may have changed.
	Unknown bool
}

// Next returns when a path that matters has changed, when also yields, at until
// unless that is zero, or when ctx ends. It gathers changes for pause at least,
// so that a busy directory cannot keep its reader busy too.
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
