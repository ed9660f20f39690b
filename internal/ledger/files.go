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

// Documents are not stored in the database, but in these folders beside it.
const (
	heldFolder        = "held"        // mail that is waiting
	undeliveredFolder = "undelivered" // mail whose delivery failed for good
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

// writeMail saves mail as a file in the folder of waiting mail. It does not add the row.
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

// Load reads the waiting mail with the given id from its file. The error wraps [ErrMailLost] if the
// file is missing or damaged.
func (l *Ledger) Load(id string) (*Mail, error) { return readMail(l.heldPath(id)) }

func readMail(path string) (*Mail, error) {
	mail := new(Mail)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && json.Unmarshal(data, mail) != nil) {
		err = fmt.Errorf("%w: %s", ErrMailLost, path)
	}
	return mail, err
}

// retireFile deletes the file of mail that has left its queue. If delivery failed for good, it moves the file to
// undeliveredFolder instead. If either step fails, CleanUp deletes the file later.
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

// TaskPath returns the path of a file that belongs to a task. The file is kept for as long as the task is.
func (l *Ledger) TaskPath(key task.Key, name string) string {
	return l.Dir.Ledger(tasksFolder, taskFolder(key), name)
}

// WriteFile saves a file at its [Ledger.TaskPath].
func (l *Ledger) WriteFile(key task.Key, name string, data []byte) error {
	return l.writeFile(l.TaskPath(key, name), data)
}

// ReadFile returns what [Ledger.WriteFile] saved.
func (l *Ledger) ReadFile(key task.Key, name string) ([]byte, error) {
	if err := l.read(func(*tx) {}); err != nil { // This runs any pending import, which may create the file.
		return nil, err
	}
	return os.ReadFile(l.TaskPath(key, name))
}

// Each checkout that we create has two files beside it, with these suffixes. The lock file's modification time is
// when the checkout was last used.
const (
	CheckoutLockSuffix  = ".lock"
	CheckoutOwnerSuffix = ".owner"
)

// LandingPath returns the path of the private checkout that the land command uses for the user's checkout at root.
func (l *Ledger) LandingPath(root string) string {
	return l.Dir.Ledger(landingFolder, hash(root), "checkout")
}

const copyPrefix = "sent-"

func (l *Ledger) copyPath(key task.Key, id string) string {
	return l.TaskPath(key, copyPrefix+hash(id))
}

// SaveCopy saves a copy of mail about a task, for mail that goes to no Inbox in this directory. The thread command
// shows the copy, and a rebuild reads it.
func (l *Ledger) SaveCopy(mail Mail) error {
	mail.QueuedAt = cmp.Or(mail.QueuedAt, l.Now())
	_, err := l.writeJSON(l.copyPath(mail.Task, mail.ID), &mail)
	return err
}

// Copy returns the mail of a message about a task that was sent from this directory. It returns nil unless the mail
// is still held, or [Ledger.SaveCopy] has saved it.
func (l *Ledger) Copy(key task.Key, m task.Message) *Mail {
	for _, path := range []string{l.copyPath(key, m.ID), l.heldPath(m.ID)} {
		if mail, err := readMail(path); err == nil && m.From == (handoff.Address{Name: mail.From}) {
			return mail
		}
	}
	return nil
}

// AsAsked returns the mail of a task that was asked in this directory, without anything that was added when the
// task was released. It returns nil if that mail is not stored any more.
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

// HeldUpdates returns the corrections that were sent while t waited in its pool. They are returned as records for
// the Inbox of the member that has leased t.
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
