package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Documents stay out of the database, in these folders beside it.
const (
	heldFolder        = "held"        // mail that is waiting
	undeliveredFolder = "undelivered" // mail that we gave up on
	tasksFolder       = "tasks"       // a folder for each task that has files of its own
	locksFolder       = "locks"       // see Send
	landingFolder     = "landing"     // a folder for each checkout in which land has run
	wakeFolder        = "wake"        // see Topic
)

func hash(fields ...string) string {
	sum := sha256.Sum256(handoff.Netstrings(fields...))
	return hex.EncodeToString(sum[:12])
}

func (l *Ledger) heldPath(id string) string { return l.Dir.Ledger(heldFolder, hash(id)) }

func (l *Ledger) undeliveredPath(id string) string { return l.Dir.Ledger(undeliveredFolder, hash(id)) }

// writeMail saves mail in the folder of waiting mail.
func (l *Ledger) writeMail(mail Mail) (*heldFile, error) {
	if err := l.Ready(); err != nil {
		return nil, err
	}
	mail.QueuedAt = cmp.Or(mail.QueuedAt, l.Now())
	size, err := l.writeJSON(l.heldPath(mail.ID), &mail)
	if err != nil {
		return nil, err
	}
	return &heldFile{mail, size}, nil
}

func (l *Ledger) writeJSON(path string, mail *Mail) (size int, err error) {
	data, err := wire.Encode(mail)
	if err != nil {
		return 0, err
	}
	return len(data), l.writeFile(path, data)
}

func (l *Ledger) writeFile(path string, data []byte) error {
	if err := l.FS.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return l.FS.WriteFile(path, data, 0o600)
}

// ErrMailLost is wrapped by the error for held mail whose file is missing or damaged.
var ErrMailLost = errors.New("its file was deleted or damaged")

// Load returns the waiting mail that has an id.
func (l *Ledger) Load(id string) (*Mail, error) { return readMail(l.heldPath(id)) }

func readMail(path string) (*Mail, error) {
	mail := new(Mail)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && json.Unmarshal(data, mail) != nil) {
		err = fmt.Errorf("%w: %s", ErrMailLost, path)
	}
	return mail, err
}

// retireFile deletes the file of mail that has ended, or keeps it if we gave up on the
// mail. If that fails, CleanUp deletes the file later.
func (l *Ledger) retireFile(h Held) {
	if h.Lost() {
		_ = os.Rename(l.heldPath(h.ID), l.undeliveredPath(h.ID))
	} else {
		os.Remove(l.heldPath(h.ID))
	}
}

// taskFolder returns the name of a task's folder. It begins with the short id, by which
// CleanUp finds the task.
func taskFolder(key task.Key) string {
	return hex.EncodeToString([]byte(shortID(key.ID))) + "-" + hash(key.ID, key.From.String())
}

// TaskPath returns the path of a file that belongs to a task. It is kept for as long as the task is.
func (l *Ledger) TaskPath(key task.Key, name string) string {
	return l.Dir.Ledger(tasksFolder, taskFolder(key), name)
}

// WriteFile saves a file at its [Ledger.TaskPath].
func (l *Ledger) WriteFile(key task.Key, name string, data []byte) error {
	return l.writeFile(l.TaskPath(key, name), data)
}

// ReadFile returns what [Ledger.WriteFile] saved.
func (l *Ledger) ReadFile(key task.Key, name string) ([]byte, error) {
	if err := l.read(func(*tx) {}); err != nil { // The file may have yet to be imported.
		return nil, err
	}
	return os.ReadFile(l.TaskPath(key, name))
}

// A checkout of ours has these two files beside it. The lock's time is that of its last use.
const (
	CheckoutLockSuffix  = ".lock"
	CheckoutOwnerSuffix = ".owner"
)

// LandingPath returns where land keeps its own checkout of the one at root.
func (l *Ledger) LandingPath(root string) string {
	return l.Dir.Ledger(landingFolder, hash(root), "checkout")
}

const copyPrefix = "sent-"

func (l *Ledger) copyPath(key task.Key, id string) string {
	return l.TaskPath(key, copyPrefix+hash(id))
}

// SaveCopy keeps mail about a task that goes to no Inbox in this directory, so that
// thread can show it, and a rebuild can find it.
func (l *Ledger) SaveCopy(mail Mail) error {
	mail.QueuedAt = cmp.Or(mail.QueuedAt, l.Now())
	_, err := l.writeJSON(l.copyPath(mail.Task, mail.ID), &mail)
	return err
}

// Copy returns a message that was sent from here about a task, if it is still held or
// [Ledger.SaveCopy] has kept it. Otherwise it returns nil.
func (l *Ledger) Copy(key task.Key, m task.Message) *Mail {
	for _, path := range []string{l.copyPath(key, m.ID), l.heldPath(m.ID)} {
		if mail, err := readMail(path); err == nil && m.From == (handoff.Address{Name: mail.From}) {
			return mail
		}
	}
	return nil
}

// AsAsked returns a task that was asked here, without anything that was added when it went
// out. It returns nil if the task is no longer stored.
func (l *Ledger) AsAsked(t task.Task) (*Mail, error) {
	if mail := l.Copy(t.Key, task.Message{ID: t.ID, From: t.From}); mail != nil {
		return mail, nil
	}
	e, err := l.Stored(task.Message{ID: t.ID, From: t.From, To: t.To, Place: t.Place})
	if e == nil {
		return nil, err
	}
	return &Mail{Handoff: e.Handoff(), Label: e.Sender}, nil
}

// HeldUpdates returns the corrections that were sent while t waited in its pool, as they
// would be in the Inbox of the member that has it now.
func (l *Ledger) HeldUpdates(t task.Task) (records []*store.Record, err error) {
	messages, err := l.Messages(t, false)
	for _, m := range messages {
		if m.Update == "" || m.To.Name != t.Group {
			continue
		}
		if mail := l.Copy(t.Key, m); mail != nil {
			records = append(records, mail.RecordFor(t.To.Name))
		}
	}
	return records, err
}
