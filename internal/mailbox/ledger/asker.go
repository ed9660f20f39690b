package ledger

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// What an asker keeps beside the log: that it is still there, what it has asked
// under which key, and what it has sent where we cannot read it back.

// Begin logs a task that is about to be sent. Until leave is called, or the
// process ends, readers trust the asker to say how the send went. The asker calls
// [Ledger.Sync] before it tells anybody of the task.
func (l *Ledger) Begin(key task.Key, request task.Request) (leave func(), err error) {
	if err := l.ensureCursor(key.From.Name); err != nil {
		return nil, err
	}
	lock, err := l.lock(presence(key))
	if err != nil {
		return nil, err
	}
	begun := false
	defer func() {
		if !begun {
			lock.Remove()
		}
	}()
	_, err = l.Observe(key, task.Event{Op: task.OpAsked, Request: &request})
	begun = err == nil
	return lock.Remove, err
}

func presence(key task.Key) string { return hash("asker", key.ID, key.From.String()) }

// askerPresent reports whether the process that called Begin has yet to leave.
func (l *Ledger) askerPresent(key task.Key) bool {
	path := l.path(locks, presence(key))
	if _, err := os.Lstat(path); err != nil {
		return false
	}
	lock, err := durable.TryLock(path)
	if err == nil {
		lock.Remove()
	}
	return err != nil
}

func (l *Ledger) lock(name string) (*durable.Lock, error) {
	if err := l.FS.MkdirAll(l.path(locks)); err != nil {
		return nil, err
	}
	return durable.LockFile(l.path(locks, name))
}

// InTurn keeps from's other commands from asking to, until leave is called. So
// tasks reach their receiver in the order of the ledger, and a key is used once.
func (l *Ledger) InTurn(from, to handoff.Address) (leave func(), err error) {
	lock, err := l.lock(hash("turn", from.String(), to.String()))
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}

func (l *Ledger) keyFile(from, to handoff.Address, key string) string {
	return l.path(keys, hash(from.String(), to.String(), key))
}

// Keyed returns the task that from has sent to under key, or the zero Task.
func (l *Ledger) Keyed(from, to handoff.Address, key string) (task.Task, error) {
	id, err := os.ReadFile(l.keyFile(from, to, key))
	if err != nil {
		return task.Task{}, ignoreMissing(err)
	}
	t, err := l.Get(task.Key{ID: string(id), From: from})
	if t.Unsent() {
		return task.Task{}, err
	}
	return t, err
}

// SetKey makes id the task that Keyed returns.
func (l *Ledger) SetKey(from, to handoff.Address, key, id string) error {
	return l.writeFile(l.keyFile(from, to, key), id)
}

func (l *Ledger) writeFile(path, content string) error {
	if err := l.FS.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return l.FS.WriteFrom(path, strings.NewReader(content), 0o600)
}

func (l *Ledger) copyFile(id string, from handoff.Address) string {
	return l.path(copies, hash(id, from.String()))
}

// KeepCopy saves the document of a Handoff that goes into no Inbox of this directory.
func (l *Ledger) KeepCopy(h *handoff.Handoff) error {
	return l.writeFile(l.copyFile(h.ID, handoff.Address{Name: h.From}), h.Document)
}

// Copy returns what KeepCopy saved.
func (l *Ledger) Copy(id string, from handoff.Address) (document string, ok bool) {
	data, err := os.ReadFile(l.copyFile(id, from))
	return string(data), err == nil
}
