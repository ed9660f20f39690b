package ledger

import (
	"cmp"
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
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// Rebuild replaces a damaged or missing database with one that it reconstructs from the Inboxes and the files of
// held mail. It keeps a damaged database beside the new one. It returns an error if the database is not damaged.
//
// A task is reopened only if nothing shows that it was closed, and no task is sent again.
func (l *Ledger) Rebuild() error {
	if err := l.Check(); !errors.Is(err, ErrDamaged) {
		return cmp.Or(err, fmt.Errorf("%s is not damaged, and a rebuild would lose its keys and its history", l.Path()))
	}
	unlock, err := l.lockForBuild()
	if err != nil {
		return err
	}
	defer unlock()
	os.Remove(l.Path() + ".damaged")
	_ = os.Link(l.Path(), l.Path()+".damaged") // The database may be missing.
	if err := l.build(func(b *Builder) error { return b.tx.rebuild() }); err != nil {
		return err
	}
	topics, _ := filepath.Glob(l.Dir.Ledger(wakeFolder, "*"))
	for _, file := range topics {
		_ = os.Chtimes(file, time.Now(), time.Now())
	}
	return l.SyncAll()
}

// A finding is a Handoff that a rebuild has found: a record in an Inbox, or mail in a file.
type finding struct {
	at     time.Time
	record *store.Entry
	mail   *heldFile
	held   bool
	// work is true if the record has a patch with changes.
	work bool
}

func (f finding) isPlannedTask() bool {
	return f.mail != nil && f.mail.Plan != nil && f.mail.Kind == handoff.Task
}

func (tx *tx) rebuild() error {
	findings, err := tx.findRecords()
	if err != nil {
		return err
	}
	findings = append(tx.l.findMail(), findings...)
	// The Inboxes share no sequence, so only the clock can put their records in order.
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(a.at.UnixMilli(), b.at.UnixMilli()) })
	now := tx.now
	for _, f := range findings {
		if tx.now = cmp.Or(f.at, now); f.record != nil {
			tx.recoverRecord(f.record, f.work)
		} else if f.held || f.mail.Route != handoff.Local || f.isPlannedTask() || (f.mail.Plan == nil && !f.mail.Queue.isPool()) {
			tx.recoverMail(f.mail, f.held)
		}
	}
	tx.now = now
	for _, t := range tx.tasks(`WHERE open = 1 AND segment != 0`) {
		takenAs, err := tx.l.takenAs(t.To.Name, store.Pos(t.Place))
		if tx.fail(err); takenAs != "" || (t.Group != "" && tx.heldByID(t.ID).State == "") {
			tx.end(&t, cmp.Or(stateOfMark[takenAs], task.Cancelled), closedBefore)
		}
	}
	// These changes were announced when they first happened, so do not report them again.
	for _, t := range tx.tasks(`WHERE unannounced`) {
		pending, err := tx.l.inbox(t.To.Name).Pending(store.Pos(t.Place))
		t.Unannounced, t.TellPeer = pending, false
		tx.fail(err)
		tx.update(&t)
	}
	tx.recoverPlans(findings)
	return nil
}

// recoverPlans links the tasks to their retries and prerequisites. It closes each blocked task whose mail is gone.
func (tx *tx) recoverPlans(findings []finding) {
	tx.exec(`UPDATE tasks SET has_work = 1`)
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !f.isPlannedTask() })
	for _, f := range findings {
		t := tx.task(f.mail.Task)
		if old := tx.task(f.mail.Plan.RetryOf); old.Exists() {
			old.RetriedAs = t.Number
			tx.update(old)
			tx.end(old, task.Cancelled, retriedNote(t))
		}
		if t.Blocked && !durable.Exists(tx.l.heldPath(t.ID)) {
			tx.end(t, task.Cancelled, closedBefore)
		}
	}
	for _, f := range findings {
		t := tx.task(f.mail.Task)
		if known := tx.addPrerequisites(t, f.mail.Plan.After); !known && t.Blocked {
			tx.end(t, task.Failed, "a task that it waited for was lost with the ledger")
		}
		if tx.checkPrerequisites(t); t.Blocked && t.State == task.Failed {
			t.FailedBy = tx.brokenPrerequisite(t).Number
			tx.update(t)
		}
	}
}

const closedBefore = "it was closed before the ledger was rebuilt"

// findRecords reads every Inbox to its end. It keeps only the start of each document, which has the stamps.
func (tx *tx) findRecords() (findings []finding, err error) {
	for _, name := range tx.l.Dir.InboxNames() {
		inbox := tx.l.inbox(name)
		end, err := inbox.Walk(store.Pos{}, func(e *store.Entry) error {
			if e.To == name && (IsTask(&e.Record) || e.ReplyTo != "") {
				work := hasWork(e) // The patch is at the end of the document.
				e.Line, e.Document = nil, new(strings.Clone(e.Text()[:min(len(e.Text()), 8<<10)]))
				findings = append(findings, finding{at: e.ReceivedAt.Time, record: e, work: work})
			}
			return nil
		})
		read, cursorErr := inbox.CursorAt(end)
		if err := cmp.Or(err, cursorErr); err != nil {
			return nil, err
		}
		tx.setCursor(name, Cursor{Read: read})
	}
	return findings, nil
}

// findMail reads the files of held mail, and the copies of what was sent to other machines.
func (l *Ledger) findMail() (findings []finding) {
	_ = filepath.WalkDir(l.Dir.Ledger(), func(path string, entry fs.DirEntry, _ error) error {
		held := filepath.Dir(path) == l.Dir.Ledger(heldFolder) && !strings.HasPrefix(entry.Name(), durable.StagedPrefix)
		if !held && !strings.HasPrefix(entry.Name(), copyPrefix) {
			return nil
		}
		if mail, err := readMail(path); err == nil {
			size := len(mail.Document)
			mail.Document = strings.Clone(mail.Document[:min(size, 8<<10)])
			findings = append(findings, finding{at: mail.QueuedAt, mail: &heldFile{*mail, size}, held: held})
		}
		return nil
	})
	return findings
}

func (tx *tx) recoverRecord(e *store.Entry, work bool) {
	if t := tx.task(KeyOf(&e.Record)); t.Blocked && IsTask(&e.Record) {
		tx.unblock(t)
	}
	if t := tx.task(KeyOf(&e.Record)); e.Turn > 0 && IsTask(&e.Record) { // A member leased it.
		if !t.Exists() {
			*t = taskOf(&e.Record)
			t.Group, t.Lease = e.Group, task.DefaultLease
			tx.add(t, tx.now)
		}
		for len(t.Lost) < e.Turn-1 {
			t.Lost = append(t.Lost, task.LostLease{Member: t.To.Name, Why: "lost it", Place: t.Place})
		}
		t.To, t.Turn = handoff.Address{Name: e.To}, e.Turn
		tx.update(t)
	}
	if state := task.State(e.Status); state == task.Cancelled || e.Sender.Method == handoff.ByLedger { // It is a notice.
		_, verified := e.Sender.Proven()
		for _, t := range tx.tasks(`WHERE short_id = ? AND id = ? AND ? IN (asker, receiver)`, shortID(e.ReplyTo), e.ReplyTo, handoff.Address{Name: e.To}) {
			ownWord := e.Sender.Method == handoff.ByLedger || e.Origin() == t.From
			if recall := t.Group != "" && e.To != t.From.Name; verified && ownWord && state.Closed() && t.State.Open() && !recall {
				t.Answer = new(messageOf(e))
				tx.close(&t, state, e.Summary, event{at: tx.now, news: true})
			}
		}
		return
	}
	tx.enter(e)
	if t := tx.task(task.Key{ID: e.ReplyTo, From: handoff.Address{Name: e.To}}); work && fromReceiver(t, &e.Record) {
		t.Unapplied = true
		tx.update(t)
	}
}

func (tx *tx) recoverMail(f *heldFile, held bool) {
	t := tx.task(f.Task)
	if f.Task.ID == f.ID && !t.Exists() {
		r := store.RecordOf(&f.Handoff, store.Local)
		r.ReadTerms()
		*t = taskOf(r)
		if t.To, t.Peer = f.Recipient(), f.Peer; t.To.Group {
			t.Group, t.Lease = t.To.Name, task.DefaultLease
		}
		t.Blocked = f.Plan != nil && !durable.Exists(tx.l.TaskPath(t.Key, releasedFile))
		tx.add(t, tx.now)
	}
	switch {
	case held:
		tx.insertHeld(f, t)
	case f.Task.ID == f.ID && !t.Blocked && !durable.Exists(tx.l.heldPath(f.ID)):
		tx.markDelivered(t, task.Place{}, tx.now)
	case t.Exists() && f.Task.ID != f.ID && f.verified():
		tx.applyMessage(t, f.Message(t.Key, tx.now))
	}
}
