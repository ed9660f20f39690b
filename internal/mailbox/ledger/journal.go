package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// journal is a folder with a file for each day, and in it a line for each write
// to a task's log: "MILLISECONDS FILE FROM TO". It lets a reader find the latest
// changes without listing every log. No task's state depends on it.
const journal = "journal"

// Journal returns the folder in which a file changes whenever any task does.
func (l *Ledger) Journal() string { return l.path(journal) }

// announce notes that a log has grown from one size to another.
func (l *Ledger) announce(log string, from, to int) {
	now := l.Now()
	path := l.path(journal, now.UTC().Format(time.DateOnly))
	const flags = os.O_WRONLY | os.O_APPEND | os.O_CREATE
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		_ = os.Mkdir(l.Journal(), 0o700) // the next open says whether it is there
		if f, err = os.OpenFile(path, flags, 0o600); err != nil {
			return
		}
	}
	defer f.Close()
	fmt.Fprintln(f, now.UnixMilli(), filepath.Base(log), from, to)
}

// A Change is an event that moved a task, or reported progress.
type Change struct {
	task.Event
	// Task is as the event left it.
	Task task.Task

	offset int // of its line in the log
}

// History returns the changes of the task key, oldest first.
func (l *Ledger) History(key task.Key) []Change {
	return slices.DeleteFunc(l.changesIn(fileFor(key.ID)), func(c Change) bool { return c.Key != key })
}

// changesIn replays a log. One that retention has deleted has no changes.
func (l *Ledger) changesIn(file string) (changes []Change) {
	log, _ := os.ReadFile(l.path(logs, file))
	tasks, end := map[task.Key]task.Task{}, 0
	for line := range bytes.Lines(log) {
		var e task.Event
		if end += len(line); json.Unmarshal(line, &e) != nil {
			continue
		}
		before := tasks[e.Key]
		after := before.After(e)
		tasks[e.Key] = after
		// Every task is queued for the moment of its send, and of its move from a
		// pool to a member. That is no news.
		sending := after.State == task.Queued && (after.Sending || e.Op == task.OpLeased)
		progress := e.Message != nil && e.Message.Status == task.Working && after.State == task.Working
		moved := after.State != before.State || after.To != before.To || before.Sending && after.State == task.Queued
		if after.Exists() && after.Manner != task.Unlisted && !sending && (moved || progress) {
			changes = append(changes, Change{Event: e, Task: after, offset: end - len(line)})
		}
	}
	return changes
}

// entry returns when a line of the journal was written, and a way to read its
// changes. ok is false for a line that is torn.
func (l *Ledger) entry(line []byte) (at time.Time, changes func() []Change, ok bool) {
	var ms int64
	var file string
	var from, to int
	_, err := fmt.Sscanln(string(line), &ms, &file, &from, &to)
	return time.UnixMilli(ms), func() []Change {
		return slices.DeleteFunc(l.changesIn(filepath.Base(file)), func(c Change) bool { return c.offset < from || c.offset >= to })
	}, err == nil
}

// A Bookmark is a place in the journal: the size of each day's file.
type Bookmark map[string]int64

// End returns the Bookmark after every change so far.
func (l *Ledger) End() Bookmark {
	end := Bookmark{}
	days, _ := os.ReadDir(l.Journal()) // missing until there is a task
	for _, day := range days {
		if info, err := day.Info(); err == nil {
			end[day.Name()] = info.Size()
		}
	}
	return end
}

// Since returns the changes after from, oldest first, and where they end.
func (l *Ledger) Since(from Bookmark) (all []Change, end Bookmark, err error) {
	end = l.End()
	for _, day := range slices.Sorted(maps.Keys(end)) {
		start := from[day]
		if start > end[day] { // the file was deleted, and begun again
			start = 0
		}
		var text []byte
		err := l.withDay(day, func(f *os.File) (err error) {
			text, err = io.ReadAll(io.NewSectionReader(f, start, end[day]-start))
			return err
		})
		if err != nil {
			return nil, from, err
		}
		text = text[:bytes.LastIndexByte(text, '\n')+1] // the rest is still being written
		end[day] = start + int64(len(text))
		for line := range bytes.Lines(text) {
			if _, changes, ok := l.entry(line); ok {
				all = append(all, changes()...)
			}
		}
	}
	return all, end, nil
}

// Before calls visit for the changes before end, newest first. It stops at the
// first that was written before floor, which may rise meanwhile.
func (l *Ledger) Before(end Bookmark, floor func() time.Time, visit func(Change)) error {
	more := true
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(end))) {
		err := l.withDay(day, func(f *os.File) error {
			return durable.LinesBack(f, end[day], func(_ int64, line []byte) bool {
				at, changes, ok := l.entry(line)
				if more = !ok || !at.Before(floor()); ok && more {
					for _, c := range slices.Backward(changes()) {
						visit(c)
					}
				}
				return more
			})
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (l *Ledger) withDay(day string, read func(*os.File) error) error {
	f, err := os.Open(l.path(journal, day))
	if err != nil {
		return ignoreMissing(err)
	}
	defer f.Close()
	return read(f)
}
