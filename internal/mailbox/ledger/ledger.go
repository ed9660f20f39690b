// Package ledger keeps the state of every task in a directory.
//
// Each task has one log of events, which its asker and its receiver share, so
// the two cannot disagree. No daemon owns the ledger. Whoever reads a task first
// brings it up to date: with the replies in its asker's Inbox, its deadline, and
// whatever a process that was killed left undone. docs/formats.md has the files.
package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// The folders of a ledger.
const (
	logs   = "log"   // a file for each short id, with the events of its tasks
	index  = "open"  // a link to that file for each task that is not finished
	locks  = "locks" // see asker.go
	keys   = "keys"
	copies = "sent"
)

// ShortID is how many of an id's last characters can stand for it.
const ShortID = 6

// A Ledger is the tasks of one directory. It holds nothing open, and is safe for
// concurrent use by any number of processes.
type Ledger struct {
	Dir registry.Dir
	FS  durable.FS
	Now func() time.Time
	// Deposit stores a notice in the Inbox of its To.
	Deposit func(*store.Record) error
}

func (l *Ledger) path(elem ...string) string {
	return filepath.Join(string(l.Dir), "tasks", filepath.Join(elem...))
}

func (l *Ledger) inbox(name string) *store.Inbox { return store.OpenOn(l.Dir.Inbox(name), l.FS) }

// Log returns the file that changes whenever the task id does.
func (l *Ledger) Log(id string) string { return l.path(logs, fileFor(id)) }

// fileFor names a log by the end of the id, so that a short id finds it at once.
func fileFor(id string) string {
	short := id[max(0, len(id)-ShortID):]
	if short == "" || strings.Trim(short, "0123456789abcdefghijklmnopqrstuvwxyz") != "" {
		return "+" + hex.EncodeToString([]byte(short))
	}
	return short
}

func hash(fields ...string) string {
	sum := sha256.Sum256(handoff.Netstrings(fields...))
	return hex.EncodeToString(sum[:12])
}

func hashOf(a handoff.Address) string { return hash(a.Name, string(a.Route), fmt.Sprint(a.Group)) }

// entryFor names t in the index, so that one name's tasks are found without reading others'.
func entryFor(t task.Task) string {
	return strings.Join([]string{fileFor(t.ID), hashOf(t.From), hashOf(t.To), hash(t.ID)}, ".")
}

// replay returns the tasks in a log. A line that a crash tore is skipped.
func replay(log []byte) []task.Task {
	var tasks []task.Task
	for line := range bytes.Lines(log) {
		var e task.Event
		if json.Unmarshal(line, &e) != nil {
			continue
		}
		if i := slices.IndexFunc(tasks, func(t task.Task) bool { return t.Key == e.Key }); i >= 0 {
			tasks[i] = tasks[i].After(e)
		} else {
			tasks = append(tasks, task.Task{}.After(e))
		}
	}
	return slices.DeleteFunc(tasks, func(t task.Task) bool { return !t.Exists() })
}

func (l *Ledger) read(file string) ([]task.Task, error) {
	log, err := os.ReadFile(l.path(logs, file))
	return replay(log), ignoreMissing(err)
}

func pick(tasks []task.Task, key task.Key) task.Task {
	if i := slices.IndexFunc(tasks, func(t task.Task) bool { return t.Key == key }); i >= 0 {
		return tasks[i]
	}
	return task.Task{}
}

// Peek returns a task as it was last written, or the zero Task. [Ledger.Refresh]
// brings it up to date.
func (l *Ledger) Peek(key task.Key) (task.Task, error) {
	tasks, err := l.read(fileFor(key.ID))
	return pick(tasks, key), err
}

// Find is like Peek, for the tasks whose id is id, or else ends in it.
func (l *Ledger) Find(id string) ([]task.Task, error) {
	tasks, err := l.read(fileFor(id))
	exact := slices.ContainsFunc(tasks, func(t task.Task) bool { return t.ID == id })
	return slices.DeleteFunc(tasks, func(t task.Task) bool {
		return t.Manner == task.Unlisted || t.ID != id && (exact || len(id) < ShortID || !strings.HasSuffix(t.ID, id))
	}), err
}

// Unfinished is like Peek, for the tasks that party asked or owes and that are
// not finished, oldest first. The zero Address means everybody.
func (l *Ledger) Unfinished(party handoff.Address) ([]task.Task, error) {
	entries, err := os.ReadDir(l.path(index))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	var all []task.Task
	wanted := hashOf(party)
	for _, entry := range entries {
		if party != (handoff.Address{}) && !strings.Contains(entry.Name(), wanted) {
			continue
		}
		file, _, _ := strings.Cut(entry.Name(), ".")
		tasks, err := l.read(file)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(tasks, func(t task.Task) bool { return entryFor(t) == entry.Name() && !t.Finished }); i >= 0 {
			all = append(all, tasks[i])
		} else {
			l.unindexStale(file, entry.Name())
		}
	}
	return byAge(all), nil
}

// unindexStale removes an entry that a killed process left, unless a live one is
// just now writing its task.
func (l *Ledger) unindexStale(file, entry string) {
	lock, err := durable.TryLock(l.path(logs, file))
	if err != nil {
		return
	}
	defer lock.Unlock()
	if tasks, err := l.read(file); err == nil && !slices.ContainsFunc(tasks, func(t task.Task) bool { return entryFor(t) == entry && !t.Finished }) {
		os.Remove(l.path(index, entry))
	}
}

// Finished returns the other tasks. It reads all of history.
func (l *Ledger) Finished() ([]task.Task, error) {
	entries, err := os.ReadDir(l.path(logs))
	var all []task.Task
	for _, entry := range entries {
		tasks, err := l.read(entry.Name())
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(tasks, func(t task.Task) bool { return !t.Finished })...)
	}
	return byAge(all), ignoreMissing(err)
}

func byAge(tasks []task.Task) []task.Task {
	slices.SortStableFunc(tasks, func(a, b task.Task) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tasks
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
