package ledger

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file deletes old data, by one rule. Data is deleted when it is past its retention, and no open task, pending
// mail or unapplied work refers to it.

const (
	// cleanedFile is an empty file whose modification time is the time of the last clean-up.
	cleanedFile = "cleaned"
	// endedLifetime is how long the row of held mail is kept after the mail has left its queue.
	endedLifetime = 7 * 24 * time.Hour
)

// needed selects the first task of each thread that must be kept whole. A thread is kept if it has an open task, or
// a task with unapplied work that was updated after ?1. So is every thread that a kept thread builds on.
const needed = `WITH RECURSIVE threads (first) AS (
		SELECT ifnull(root, n) FROM tasks WHERE open = 1 UNION SELECT ifnull(root, n) FROM tasks WHERE unapplied AND updated_at > ?1
		UNION SELECT ifnull(earlier.root, earlier.n) FROM threads
			CROSS JOIN tasks later ON later.n = first OR later.root = first
			CROSS JOIN prerequisites ON task = later.n CROSS JOIN tasks earlier ON earlier.n = prerequisite)
	SELECT first FROM threads`

// SegmentsToKeep returns the segments of name's Inbox that retention must keep.
func (l *Ledger) SegmentsToKeep(name string) (segments []int, err error) {
	// A full disk must not stop retention, because retention is about to free some space.
	if err := l.readRecords(name); err != nil && !errors.Is(err, sqlite3.FULL) && !errors.Is(err, syscall.ENOSPC) {
		return nil, err
	}
	err = l.read(func(tx *tx) {
		for r := range tx.query(`WITH roots AS (`+needed+`), kept AS (SELECT * FROM roots UNION SELECT n FROM tasks WHERE root IN roots)
			SELECT segment FROM tasks WHERE n IN kept AND receiver = ?2
			UNION SELECT stored FROM events WHERE task IN kept AND stored AND message ->> '$.to.name' = ?3`,
			tx.now.Add(-WorkLifetime), handoff.Address{Name: name}, name) {
			segments = append(segments, int(r.int()))
		}
	})
	return segments, err
}

// CleanUp applies retention to the ledger, and to the Inboxes of the names that are down. It does nothing if any
// process has run a clean-up within the last hour, or within the retention of name if that is shorter.
func (l *Ledger) CleanUp(name string) error {
	marker := l.Dir.Ledger(cleanedFile)
	interval := min(time.Hour, cmp.Or(l.Dir.Settings(name).Retention, time.Hour))
	if info, err := os.Stat(marker); err == nil && l.Now().Sub(info.ModTime()).Abs() < interval {
		return nil
	}
	if err := cmp.Or(l.FS.MkdirAll(l.Dir.Ledger()), os.WriteFile(marker, nil, 0o600), os.Chtimes(marker, l.Now(), l.Now())); err != nil {
		return err
	}
	durable.RemoveAbandoned()
	errs := []error{l.SyncAll(), l.retireOldFiles()}
	for _, name := range l.Dir.KnownNames() {
		errs = append(errs, l.inbox(name).Sweep(store.WriterOptions{
			Retention: cmp.Or(l.Dir.Settings(name).Retention, store.DefaultRetention),
			Spare:     func() ([]int, error) { return l.SegmentsToKeep(name) },
			Owned: func() bool {
				return !registry.IsDead(l.Dir.Probe(name)) && !l.Dir.Metadata(name).Can(registry.Borrowed)
			},
		}))
	}
	return errors.Join(append(errs, l.cleanHeld(), l.cleanTasks(), l.cleanFiles(), l.cleanCheckouts())...)
}

// cleanHeld ends held mail whose file is lost, or that expired while no process was delivering it. It also deletes
// the rows of mail that ended long ago.
func (l *Ledger) cleanHeld() error {
	return cmp.Or(l.write(func(tx *tx) {
		for _, h := range tx.held(`WHERE state = 'waiting'`) {
			if a := h.Attempt; !durable.Exists(l.heldPath(h.ID)) {
				tx.endHeld(h, Attempt{State: Refused, Error: ErrMailLost.Error()})
			} else if h.Queue.WaitsFor != "tasks" && !h.Until.IsZero() && tx.now.After(h.Until.Add(time.Hour)) { // The hour is for an attempt in progress.
				a.State = Expired
				tx.endHeld(h, a)
			}
		}
		tx.exec(`DELETE FROM held WHERE ended_at < ?`, tx.now.Add(-endedLifetime))
	}), l.announce())
}

// cleanTasks deletes the closed tasks that are past the retention of both their asker and their receiver.
//
// A task's row is also kept for as long as an Inbox has the task or its answer. So a handler that restarts after
// any length of time still learns that the task is closed.
func (l *Ledger) cleanTasks() error {
	const unneeded = `NOT unannounced AND NOT awaited AND ifnull(root, n) NOT IN (` + needed + `)
		AND NOT EXISTS (SELECT 1 FROM held WHERE held.task = tasks.n AND held.state = 'waiting')
		AND NOT EXISTS (SELECT 1 FROM tasks other WHERE other.open AND (other.forward_of = tasks.n OR other.n = tasks.forward_of))`
	var old []task.Task
	err := l.read(func(tx *tx) {
		for r := range tx.query(`SELECT DISTINCT asker, receiver FROM tasks WHERE open = 0`) {
			t, longest := task.Task{Key: task.Key{From: r.address()}, Request: task.Request{To: r.address()}}, time.Duration(0)
			for _, name := range localParties(&t) {
				longest = max(longest, tx.retention(name))
			}
			old = append(old, tx.tasks(`WHERE open = 0 AND asker = ?2 AND receiver = ?3 AND updated_at < ?4 AND `+unneeded,
				tx.now.Add(-WorkLifetime), t.From, t.To, tx.now.Add(-longest))...)
		}
	})
	for batch := range slices.Chunk(slices.DeleteFunc(old, l.inAnInbox), batchRecords) {
		err = cmp.Or(err, l.write(func(tx *tx) {
			for _, t := range batch {
				tx.exec(`DELETE FROM tasks WHERE n = ? AND version = ?`, t.Number, t.Version)
			}
		}))
	}
	return err
}

// inAnInbox reports whether an Inbox has, or may have, a copy of t or its answer.
func (l *Ledger) inAnInbox(t task.Task) bool {
	for _, c := range append(slices.Clone(t.Lost), task.LostLease{Member: t.To.Name, Place: t.Place}) {
		if e, err := l.recordAt(c.Member, c.Place, t.ID); e != nil || err != nil {
			return true
		}
	}
	answer, err := l.OutcomeRecord(t)
	return answer != nil || err != nil
}

// cleanFiles deletes the files that no row refers to. It keeps recent files, because a file
// is written before its row.
func (l *Ledger) cleanFiles() (err error) {
	clean := func(folder string, age time.Duration, inUse func(tx *tx, name string) bool) {
		entries, _ := os.ReadDir(l.Dir.Ledger(folder))
		entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
			info, err := entry.Info()
			return err != nil || l.Now().Sub(info.ModTime()) < age
		})
		err = cmp.Or(err, l.read(func(tx *tx) {
			entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return inUse(tx, entry.Name()) })
		}))
		for _, entry := range entries {
			if err == nil {
				err = durable.RemoveTree(l.Dir.Ledger(folder, entry.Name()))
			}
		}
	}
	clean(heldFolder, time.Hour, func(tx *tx, file string) bool { return len(tx.held(`WHERE file = ? AND state = 'waiting'`, file)) > 0 })
	clean(undeliveredFolder, 0, func(tx *tx, file string) bool { return len(tx.held(`WHERE file = ?`, file)) > 0 })
	clean(locksFolder, time.Hour, func(_ *tx, file string) bool { return durable.IsLocked(l.Dir.Ledger(locksFolder, file)) })
	clean(tasksFolder, store.DefaultRetention, func(tx *tx, folder string) bool {
		prefix, _, _ := strings.Cut(folder, "-")
		short, _ := hex.DecodeString(prefix)
		return slices.ContainsFunc(tx.tasks(`WHERE short_id = ?`, string(short)), func(t task.Task) bool { return taskFolder(t.Key) == folder })
	})
	return err
}

// cleanCheckouts deletes the checkouts of handlers and of the land command that have not been used within the
// retention. A handler's checkout has its name's retention, and land's has the default.
func (l *Ledger) cleanCheckouts() (err error) {
	clean := func(parent string, retention time.Duration) {
		locks, _ := fs.Glob(os.DirFS(parent), "*/checkout*"+CheckoutLockSuffix)
		for _, lock := range locks {
			err = cmp.Or(err, l.cleanCheckout(filepath.Join(parent, strings.TrimSuffix(lock, CheckoutLockSuffix)), retention))
		}
	}
	clean(l.Dir.Ledger(landingFolder), store.DefaultRetention)
	for _, name := range l.Dir.KnownNames() {
		clean(l.Dir.State(name, "handlers"), cmp.Or(l.Dir.Settings(name).Retention, store.DefaultRetention))
	}
	return err
}

// cleanCheckout deletes one unused checkout, unless its task is open. A checkout with work that is saved nowhere
// else is kept for at least WorkLifetime.
func (l *Ledger) cleanCheckout(path string, retention time.Duration) error {
	lock, err := durable.TryLock(path + CheckoutLockSuffix)
	if err != nil {
		return nil // The checkout is in use.
	}
	defer lock.Unlock()
	var owner struct {
		Task          task.Key
		Unsaved, Keep bool
	}
	data, _ := os.ReadFile(path + CheckoutOwnerSuffix)
	if _ = json.Unmarshal(data, &owner); owner.Unsaved || owner.Keep { // land's checkout has no owner file.
		retention = max(retention, WorkLifetime)
	}
	if info, err := os.Stat(path + CheckoutLockSuffix); err != nil || l.Now().Sub(info.ModTime()) < retention {
		return err
	}
	if t, err := l.Get(owner.Task); err != nil || t.State.Open() {
		return err
	}
	// Delete the owner file first, so that a half-deleted checkout is never mistaken for a task's work.
	return cmp.Or(durable.IgnoreMissing(os.Remove(path+CheckoutOwnerSuffix)), durable.RemoveTree(path), os.Remove(path+CheckoutLockSuffix))
}
