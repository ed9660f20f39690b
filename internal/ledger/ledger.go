// Package ledger keeps the state of every task in a directory, and all mail that is held for later, in one SQLite
// file. It is the only package that contains SQL.
//
// To learn how a task changes state, read schema.sql and then lifecycle.go.
//
// No daemon owns the ledger: every command and daemon opens it. The Inboxes are not part of it, so storing a
// Handoff never waits for the database. Instead, [Ledger.Sync] later reads the Inboxes' new records into the
// ledger. The queries in query.go never change a task.
package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

const (
	formatVersion = 3
	databaseFile  = "ledger.db"
	// patience is how long to wait for another process's transaction.
	patience = 8 * time.Second
	// idleTime is how long an unused connection stays open.
	idleTime = time.Second
)

// A Ledger gives access to the tasks and held mail of one directory. It is safe for concurrent use by any number of
// goroutines and processes. It opens the database when needed, and does not have to be closed.
type Ledger struct {
	Dir registry.Dir
	// Importer fills a new database from the files of earlier releases.
	Importer Importer
	// Wake, if set, is called after the ledger itself has added mail to a queue, so that the mail gets delivered.
	Wake func(Queue)
	// Planner prepares the mail of tasks that waited for other tasks. If it is nil, this process leaves
	// that work to other processes.
	Planner Planner

	// Tests replace these three. VFS is the name of a registered SQLite file system.
	Now func() time.Time
	FS  durable.FS
	VFS string

	mu   sync.Mutex
	conn *conn
	idle *time.Timer
}

// Open returns the ledger of dir. It does not touch the disk.
func Open(dir registry.Dir, importer Importer) *Ledger {
	return &Ledger{Dir: dir, Importer: importer, Now: time.Now}
}

// Path returns the path of the database.
func (l *Ledger) Path() string { return l.Dir.Ledger(databaseFile) }

func (l *Ledger) inbox(name string) *store.Inbox { return store.OpenOn(l.Dir.Inbox(name), l.FS) }

// read runs a transaction that may not write. If the directory does not exist, there
// is nothing to read, and it does not call body.
func (l *Ledger) read(body func(*tx)) error {
	if !durable.Exists(string(l.Dir)) {
		return nil
	}
	return l.transact(body, errors.New("a query tried to write"))
}

// write runs a transaction, and returns once its changes are on the disk. body must
// be quick, because every other user of the ledger waits for it.
func (l *Ledger) write(body func(*tx)) error { return l.transact(body, nil) }

func (l *Ledger) transact(body func(*tx), noWrites error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.ensure(); err != nil {
		return err
	}
	// SQLite's own locks cannot say which process holds them, so every transaction first takes this lock, which
	// can. Readers take it too, because a suspended reader blocks every writer.
	lock, err := durable.LockSigned(l.Dir.Ledger("lock"), patience)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if err = l.connect(); err == nil {
		err = l.conn.run(l, body, noWrites)
	}
	if noWrites != nil && errors.Is(err, sqlite3.READONLY_ROLLBACK) {
		err = l.readCopy(body, noWrites)
	}
	if err != nil {
		l.disconnect()
	}
	return l.explain(err)
}

// connect opens the database, unless l.conn is already open on the same file.
func (l *Ledger) connect() error {
	file, err := os.Stat(l.Path())
	if err != nil {
		return err
	}
	if l.conn == nil || !os.SameFile(file, l.conn.file) {
		l.disconnect()
		if l.conn, err = openConn(l.Path(), l.VFS); err != nil {
			return err
		}
		l.conn.file = file
		l.idle = time.AfterFunc(idleTime, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.disconnect()
			releaseCode()
		})
	}
	l.idle.Reset(idleTime)
	return nil
}

func (l *Ledger) disconnect() {
	if l.conn != nil {
		l.idle.Stop()
		l.conn.close()
		l.conn = nil
	}
}

// readCopy runs body on a temporary copy of the database. That is needed if a writer was killed in the middle of a
// commit, and this process has no permission to roll the commit back in the real file.
func (l *Ledger) readCopy(body func(*tx), noWrites error) error {
	scratch, err := durable.NewScratch()
	if err != nil {
		return err
	}
	defer scratch.Remove()
	path := filepath.Join(scratch.Path, databaseFile)
	for _, suffix := range []string{"", "-journal"} {
		data, err := os.ReadFile(l.Path() + suffix)
		if err := cmp.Or(err, os.WriteFile(path+suffix, data, 0o600)); err != nil {
			return err
		}
	}
	c, err := openConn(path, "")
	if err != nil {
		return err
	}
	defer c.close()
	return c.run(l, body, noWrites)
}

// ErrDamaged is wrapped by the error for a database that is damaged or missing.
var ErrDamaged = errors.New("damaged or missing")

// explain adds the cause and the fix to an error from SQLite.
func (l *Ledger) explain(err error) error {
	if _, ok := errors.AsType[sqlite3.ErrorCode](err); !ok && !errors.Is(err, errNoSchema) {
		return err
	}
	switch {
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB), errors.Is(err, errNoSchema):
		return l.damaged(err)
	case errors.Is(err, sqlite3.BUSY):
		return fmt.Errorf("%s is %w, such as an sqlite3 shell; find it with lsof, and resume or end it", l.Path(), durable.ErrLocked)
	}
	return fmt.Errorf("%s: %w", l.Path(), err)
}

func (l *Ledger) damaged(cause error) error {
	return fmt.Errorf("the ledger %s is %w (%v); restore it from a backup, or rebuild it from the Inboxes with: %s",
		l.Path(), ErrDamaged, cause.Error(), l.Dir.Command("doctor", "--rebuild"))
}

// Check returns an error if the ledger cannot be opened, or is damaged anywhere.
func (l *Ledger) Check() error {
	verdict := "ok"
	err := l.read(func(tx *tx) {
		for row := range tx.query(`PRAGMA quick_check(1)`) {
			verdict = row.text()
		}
	})
	if err == nil && verdict != "ok" {
		return l.damaged(errors.New(verdict))
	}
	return err
}

// A conn is an open database.
type conn struct {
	db         *sqlite3.Conn
	file       fs.FileInfo
	statements map[string]*sqlite3.Stmt
	// readOnly is the error that prevented opening the file for writing, if there was one.
	readOnly error
}

var errNoSchema = errors.New("it has no tables")

// openDatabase opens the SQLite file, read-only if it cannot be opened for writing. It uses a rollback journal,
// because a process without write access cannot read a database in WAL mode. The journal file is kept between
// commits, which saves time.
func openDatabase(path, vfs string) (*conn, error) {
	uri := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"modeof": {path}, "vfs": {cmp.Or(vfs, "os")}}.Encode()}
	uri.RawQuery = strings.ReplaceAll(uri.RawQuery, "+", "%20") // SQLite does not read + as a space.
	c := &conn{statements: map[string]*sqlite3.Stmt{}}
	var err error
	if c.db, err = sqlite3.OpenFlags(uri.String(), sqlite3.OPEN_URI|sqlite3.OPEN_READWRITE); err != nil {
		c.readOnly = err
		if c.db, err = sqlite3.OpenFlags(uri.String(), sqlite3.OPEN_URI|sqlite3.OPEN_READONLY); err != nil {
			return nil, err
		}
	}
	err = cmp.Or(c.db.BusyTimeout(patience), c.db.Exec(`PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1048576;
		PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY`))
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// openConn is like openDatabase, and also checks the format's version.
func openConn(path, vfs string) (*conn, error) {
	c, err := openDatabase(path, vfs)
	if err != nil {
		return nil, err
	}
	probe := &tx{conn: c}
	switch version := probe.number(`PRAGMA user_version`); {
	case probe.err != nil:
		err = probe.err
	case version > formatVersion:
		err = fmt.Errorf("%s was written by a later release, in format %d; upgrade xfer-adapterd", path, version)
	case version < formatVersion:
		err = errNoSchema
	default:
		return c, nil
	}
	c.close()
	return nil, err
}

// close closes the database, which rolls back any open transaction.
func (c *conn) close() {
	for _, statement := range c.statements {
		statement.Close()
	}
	c.db.Close()
}
