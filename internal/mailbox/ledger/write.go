package ledger

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"reflect"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Add appends events to the task key, and returns the task as it then stands,
// once that is on the disk. Events that change nothing are left out, so a step
// may be repeated. An event with no time gets the present one.
func (l *Ledger) Add(key task.Key, events ...task.Event) (task.Task, error) {
	return l.add(key, true, events)
}

// Observe is like Add, but does not sync. It is for what can be seen again in an
// Inbox, should a power cut lose it.
func (l *Ledger) Observe(key task.Key, events ...task.Event) (task.Task, error) {
	return l.add(key, false, events)
}

func (l *Ledger) add(key task.Key, sync bool, events []task.Event) (task.Task, error) {
	for i := range events {
		if events[i].Key = key; events[i].At.IsZero() {
			events[i].At = l.Now()
		}
		events[i].At = events[i].At.Round(0).UTC()
	}
	// Most repeats, and all events of unknown tasks, end here with no lock or file.
	before, err := l.Peek(key)
	after, lines := apply(before, events)
	if err != nil || lines == nil {
		return after, err
	}
	if err := errors.Join(l.FS.MkdirAll(l.path(logs)), l.FS.MkdirAll(l.path(index))); err != nil {
		return after, err
	}
	path := l.Log(key.ID)
	lock, err := durable.LockFile(path)
	if err != nil {
		return after, err
	}
	defer lock.Unlock()
	log, err := os.ReadFile(path)
	if err != nil {
		return after, err
	}
	before = pick(replay(log), key)
	if after, lines = apply(before, events); lines == nil {
		return after, nil
	}
	if len(log) > 0 && log[len(log)-1] != '\n' {
		lines = append([]byte("\n"), lines...)
	}
	defer l.announce(path, len(log), len(log)+len(lines))
	return after, l.write(before, after, lines, sync)
}

// apply returns t after events, and the lines of those that changed it.
func apply(t task.Task, events []task.Event) (_ task.Task, lines []byte) {
	for _, e := range events {
		next := t.After(e)
		if !reflect.DeepEqual(t, next) {
			line, _ := wire.Encode(e) // cannot fail: its times are our own
			lines = append(lines, line...)
		}
		t = next
	}
	return t, lines
}

// write appends to a locked log. A task is in the index from before it is open
// until after it is finished, so a crash can leave an entry too many, never too few.
func (l *Ledger) write(before, after task.Task, lines []byte, sync bool) error {
	path := l.Log(cmp.Or(after.ID, before.ID))
	listed := after.Exists() && !after.Finished
	if listed {
		if err := os.Link(path, l.path(index, entryFor(after))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := l.indexHeld(before, after); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := l.FS.Write(f, lines); err != nil {
		return err
	}
	if sync {
		if err := l.sync(f); err != nil {
			return err
		}
	}
	if err := l.unindexHeld(before, after); err != nil {
		return err
	}
	if before.Exists() && (!listed || entryFor(before) != entryFor(after)) {
		return ignoreMissing(os.Remove(l.path(index, entryFor(before))))
	}
	return nil
}

// Sync returns once all that is logged of a task is on the disk.
func (l *Ledger) Sync(key task.Key) error {
	f, err := os.Open(l.Log(key.ID))
	if err != nil {
		return err
	}
	defer f.Close()
	return l.sync(f)
}

func (l *Ledger) sync(log *os.File) error {
	return errors.Join(l.FS.Sync(log), l.FS.SyncDir(l.path(logs)), l.FS.SyncDir(l.path(index)))
}

// Moved returns the event of a task that has come to a state.
func Moved(state task.State, note string) task.Event {
	return task.Event{Op: task.OpMoved, State: state, Note: note}
}

// Said returns the event of a Message.
func Said(m task.Message) task.Event {
	m.At = m.At.Round(0).UTC()
	return task.Event{Op: task.OpSaid, At: m.At, Message: &m}
}
