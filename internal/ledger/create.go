package ledger

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

//go:embed schema.sql
var schema string

// An Importer reads the task state of earlier releases. Package upgrade has the real one.
type Importer interface {
	// Import adds the old task state to a new database. It changes none of the old files.
	Import(*Builder) error
	// Commit makes the import final. It moves the old files that are in the way into the folder old, and then calls
	// [registry.Dir.MarkLedger].
	Commit(old string) error
	// Retire deletes the remaining old files.
	Retire() error
}

// importFolder exists from the start of an import until its old files are deleted.
const importFolder = "import"

// Ready creates the database if it does not exist yet.
func (l *Ledger) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ensure()
}

// ensure creates the database if it does not exist. There are three steps: build the database, commit the import,
// and delete the old files. If the process is killed before the commit, the old files are still authoritative, and
// the next process builds again. If it is killed after the commit, the next clean-up deletes the old files.
func (l *Ledger) ensure() error {
	if l.Dir.HasLedger() && durable.Exists(l.Path()) {
		return nil
	}
	unlock, err := l.lockForBuild()
	if err != nil {
		return fmt.Errorf("the ledger cannot be created: %w", err)
	}
	defer unlock()
	old := l.Dir.Ledger(importFolder)
	switch built := durable.Exists(l.Path()); {
	case l.Dir.HasLedger() && built:
		return nil
	case l.Dir.HasLedger():
		return l.damaged(fs.ErrNotExist)
	case built && !durable.Exists(old): // Someone has deleted the mark that MarkLedger made.
		return l.Dir.MarkLedger(l.FS)
	}
	if err := l.FS.MkdirAll(old); err != nil {
		return err
	}
	if err := l.build(l.Importer.Import); err != nil {
		return err
	}
	if err := l.Importer.Commit(old); err != nil {
		return err
	}
	_ = l.retireOldFiles() // The ledger works. CleanUp repeats this, and reports an error.
	return nil
}

func (l *Ledger) retireOldFiles() error {
	if old := l.Dir.Ledger(importFolder); l.Dir.HasLedger() && durable.Exists(old) {
		if err := l.Importer.Retire(); err != nil {
			return err
		}
		return os.RemoveAll(old)
	}
	return nil
}

func (l *Ledger) lockForBuild() (unlock func(), err error) {
	for _, folder := range []string{heldFolder, undeliveredFolder, locksFolder} {
		if err := l.FS.MkdirAll(l.Dir.Ledger(folder)); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(l.Dir.Ledger(cleanedFile), nil, 0o600); err != nil {
		return nil, err
	}
	return durable.LockForLongWork(l.Dir.Ledger("build.lock"))
}

// build fills a new database in one transaction, and then renames it into place.
func (l *Ledger) build(fill func(*Builder) error) error {
	draft := l.Path() + ".new"
	defer os.Remove(draft)
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	c, err := openDatabase(draft, l.VFS)
	if err != nil {
		return l.explain(err)
	}
	// The journal need not be on disk, because an incomplete draft is thrown away.
	if err = c.db.Exec(`PRAGMA journal_mode = MEMORY`); err == nil {
		err = c.run(l, func(tx *tx) {
			if tx.fail(c.db.Exec(schema)); tx.err == nil {
				tx.fail(fill(&Builder{tx}))
			}
		}, nil)
	}
	if c.close(); err != nil {
		return l.explain(err)
	}
	lock, err := durable.LockSigned(l.Dir.Ledger("lock"), patience)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	os.Remove(l.Path() + "-journal") // Any journal belongs to an earlier database.
	return l.FS.Rename(draft, l.Path())
}

// A Builder adds rows to a new database, exactly as they are given.
type Builder struct{ tx *tx }

// A Step is one event of an imported task.
type Step struct {
	At time.Time
	// State, To and Note are the task's values after the event.
	State task.State
	To    handoff.Address
	Note  string
	// News is true if the log command should show the event.
	News bool
	// Message is the Handoff that caused the event, if any.
	Message *task.Message
	// Place is set if the event is the task's arrival in an Inbox.
	Place task.Place
}

// AddTask adds a task that has no events yet. It sets t.Number and t.Root.
func (b *Builder) AddTask(t *task.Task) {
	b.tx.joinThread(t)
	b.tx.insertTask(t)
}

// AddStep adds an event of t. Events are numbered across all tasks, in the order of the calls.
func (b *Builder) AddStep(t *task.Task, s Step) {
	then, e := *t, event{at: s.At, news: s.News, message: s.Message, cause: t.ID, place: s.Place}
	then.State, then.To, then.Note = s.State, s.To, s.Note
	if s.Message != nil {
		e.cause, e.place = s.Message.ID, s.Message.Place
	}
	t.Version = b.tx.insertEvent(&then, e)
}

// Finish stores t's final state, after its last step.
func (b *Builder) Finish(t *task.Task) {
	b.tx.update(t)
	// Assume that an imported task has a patch, since it may have had one that was applied. The negative sequence
	// puts it before every task that joins its thread later.
	b.tx.exec(`UPDATE tasks SET has_work = 1, sequence = n - (1 << 60) WHERE n = ?`, t.Number)
}

// AddMail adds held mail with the result of its last attempt. ended is when the mail left its
// queue, or zero if it still waits.
func (b *Builder) AddMail(mail Mail, last Attempt, ended time.Time) {
	tx, h := b.tx, Held{Attempt: last}
	size, err := len(mail.Document), error(nil)
	if h.State == Waiting {
		size, err = tx.l.writeJSON(tx.l.heldPath(mail.ID), &mail)
	} else if h.Lost() {
		size, err = tx.l.writeJSON(tx.l.undeliveredPath(mail.ID), &mail)
	}
	tx.fail(err)
	tx.insertHeld(&heldFile{mail, size}, tx.task(mail.Task))
	tx.exec(`UPDATE held SET state = ?, attempt = ?, ended_at = ? WHERE file = ?`, string(last.State), asJSON(last), ended, hash(mail.ID))
}

// SetCursor records how much of name's Inbox the imported tasks account for.
func (b *Builder) SetCursor(name string, c Cursor) { b.tx.setCursor(name, c) }

// AddRun adds a run of name's daemon.
func (b *Builder) AddRun(name string, run Run) { b.tx.noteRun(name, run) }

// Old returns the folder that [Importer.Commit] moves old files into. It has files only if an earlier import was
// killed during its commit.
func (b *Builder) Old() string { return b.tx.l.Dir.Ledger(importFolder) }

// Files returns the ledger that is being built. Call only its methods that do not use the
// database: SaveCopy and WriteFile.
func (b *Builder) Files() *Ledger { return b.tx.l }
