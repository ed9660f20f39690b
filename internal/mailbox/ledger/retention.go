package ledger

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Spare returns the records in name's Inbox that belong to open tasks, which
// retention must keep.
func (l *Ledger) Spare(name string) ([]store.Pos, error) {
	me := handoff.Address{Name: name}
	tasks, err := l.Unfinished(me)
	if err != nil {
		return nil, err
	}
	// A notice that cannot be stored, for lack of room, must not keep retention from making room.
	tasks, _ = l.Refresh(tasks...)
	var spared []store.Pos
	for _, t := range tasks {
		if t.To == me && t.Place != nil && t.State.Open() {
			spared = append(spared, store.Pos(*t.Place))
		}
		for _, m := range t.Said {
			if m.To != me || !t.State.Open() {
				continue
			}
			e, err := l.Record(m.ID, m.From, name)
			if err != nil {
				return nil, err
			}
			if e != nil {
				spared = append(spared, e.Pos)
			}
		}
	}
	return spared, nil
}

// Prune deletes what is left of tasks that were finished longer ago than both
// their sides' retention. It looks at nothing younger than retention, and does
// nothing if any process has done so in the last hour, or within retention.
func (l *Ledger) Prune(retention time.Duration) error {
	if _, err := os.Stat(l.path(logs)); err != nil || !l.older(l.path("pruned"), min(retention, time.Hour)) {
		return nil
	}
	if err := os.WriteFile(l.path("pruned"), []byte(l.Now().String()), 0o600); err != nil {
		return err
	}
	var errs []error
	l.eachOlder(logs, retention, func(path string) { errs = append(errs, l.pruneLog(path)) })
	l.eachOlder(keys, retention, func(path string) {
		if id, err := os.ReadFile(path); err == nil && l.older(l.Log(string(id)), math.MaxInt64) {
			errs = append(errs, os.Remove(path))
		}
	})
	l.eachOlder(journal, max(retention, store.DefaultRetention), func(path string) { errs = append(errs, os.Remove(path)) })
	errs = append(errs, l.pruneCopies(max(retention, store.DefaultRetention)))
	l.eachOlder(locks, time.Hour, func(path string) { // of askers that were killed
		if lock, err := durable.TryLock(path); err == nil {
			lock.Remove()
		}
	})
	return errors.Join(errs...)
}

// older reports whether path is missing, or was last changed more than age ago.
func (l *Ledger) older(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err != nil || l.Now().Sub(info.ModTime()) > age
}

func (l *Ledger) eachOlder(folder string, age time.Duration, visit func(path string)) {
	entries, _ := os.ReadDir(l.path(folder)) // most directories have no keys
	for _, entry := range entries {
		if path := l.path(folder, entry.Name()); l.older(path, age) {
			visit(path)
		}
	}
}

func (l *Ledger) pruneLog(path string) error {
	lock, err := durable.TryLock(path)
	if err != nil {
		return nil //nolint:nilerr // it is in use
	}
	defer lock.Unlock()
	tasks, err := l.read(filepath.Base(path))
	if err != nil || slices.ContainsFunc(tasks, func(t task.Task) bool { return !t.Finished || !l.older(path, l.longestRetention(t)) }) {
		return err
	}
	return os.Remove(path)
}

func (l *Ledger) pruneCopies(age time.Duration) error {
	var old []string
	if l.eachOlder(copies, age, func(path string) { old = append(old, path) }); old == nil {
		return nil
	}
	open, err := l.Unfinished(handoff.Address{})
	spared := map[string]bool{}
	for _, t := range open {
		spared[l.copyFile(t.ID, t.From)] = true
		for _, m := range t.Said {
			spared[l.copyFile(m.ID, m.From)] = true
		}
	}
	for _, path := range old {
		if err == nil && !spared[path] {
			err = os.Remove(path)
		}
	}
	return err
}

func (l *Ledger) longestRetention(t task.Task) (longest time.Duration) {
	for _, side := range []handoff.Address{t.From, t.To} {
		if side.Here() {
			longest = max(longest, cmp.Or(l.Dir.Settings(side.Name).Retention, store.DefaultRetention))
		}
	}
	return longest
}
