package ledger

import (
	"encoding/json"
	"os"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	cursorFile = "tasks.json"
	cursorLock = "tasks.lock"
)

// A cursor says how much of a name's Inbox the ledger has read.
type cursor struct {
	Read store.Cursor `json:"read"`
	// Backlog means that the pending records before Read have yet to be read. They
	// were there before the ledger knew the Inbox.
	Backlog bool `json:"backlog,omitempty"`
	// Guess is the task that the next record answers, if it names none. It is saved
	// first, so that after a crash the same record cannot close a second task.
	Guess *guess `json:"guess,omitempty"`
}

func (l *Ledger) loadCursor(name string) (c cursor, found bool) {
	data, err := os.ReadFile(l.Dir.State(name, cursorFile))
	return c, err == nil && json.Unmarshal(data, &c) == nil
}

// saveCursor saves c, with its Read at pos.
func (l *Ledger) saveCursor(name string, pos store.Pos, c *cursor) (err error) {
	if c.Read, err = l.inbox(name).CursorAt(pos); err != nil {
		return err
	}
	data, err := wire.Encode(c)
	if err != nil {
		return err
	}
	return l.FS.WriteFile(l.Dir.State(name, cursorFile), data, 0o600)
}

// withCursor calls use with name's cursor, which is locked meanwhile. A name that
// has none first gets one at the end of its Inbox.
func (l *Ledger) withCursor(name string, use func(cursor) error) error {
	if err := l.FS.MkdirAll(l.Dir.State(name)); err != nil {
		return err
	}
	unlock, err := durable.LockForLongWork(l.Dir.State(name, cursorLock))
	if err != nil {
		return err
	}
	defer unlock()
	c, found := l.loadCursor(name)
	if !found {
		end, err := l.inbox(name).End()
		if err != nil {
			return err
		}
		c = cursor{Backlog: true}
		if err := l.saveCursor(name, end, &c); err != nil {
			return err
		}
	}
	return use(c)
}

// ensureCursor sees to it that every reply to name from now on is read, even one
// that is taken at once. It reads no records.
func (l *Ledger) ensureCursor(name string) error {
	if _, found := l.loadCursor(name); found {
		return nil
	}
	return l.withCursor(name, func(cursor) error { return nil })
}
