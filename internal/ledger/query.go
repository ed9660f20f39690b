package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// The queries in this file only read. A caller that needs the latest state must call Sync first.

const (
	openOfParty = `SELECT n FROM tasks WHERE open = 1 AND asker = ?1 UNION ALL SELECT n FROM tasks WHERE open = 1 AND receiver = ?1`
	inThread    = `SELECT ?1 UNION ALL SELECT n FROM tasks WHERE root = ?1`
)

func (l *Ledger) list(clauses string, args ...any) (tasks []task.Task, err error) {
	err = l.read(func(tx *tx) { tasks = tx.tasks(clauses, args...) })
	return tasks, err
}

// Get returns a task, or the zero Task if there is none.
func (l *Ledger) Get(key task.Key) (t task.Task, err error) {
	err = l.read(func(tx *tx) { t = *tx.task(key) })
	return t, err
}

// Numbered is like [Ledger.Get], given the task's Number.
func (l *Ledger) Numbered(n int64) (t task.Task, err error) {
	err = l.read(func(tx *tx) { t = *tx.numbered(n) })
	return t, err
}

// TaskOf returns the task in the record e, as its receiver sees it. It returns the zero Task if
// the ledger does not track e.
//
// TaskOf also checks the mark that the ledger leaves in the Inbox when a task closes. So a closed task stays closed
// for its handlers even if the database is restored from an old backup.
func (l *Ledger) TaskOf(e *store.Entry) (task.Task, error) {
	if !IsTask(&e.Record) {
		return task.Task{}, nil
	}
	t, err := l.Get(KeyOf(&e.Record))
	if t = asReceived(t, e); err != nil || t.Closed() {
		return t, err
	}
	takenAs, err := l.takenAs(e.To, e.Pos)
	if takenAs != "" {
		t.Key, t.State = KeyOf(&e.Record), stateOfMark[takenAs]
	}
	return t, err
}

var stateOfMark = map[string]task.State{withdrawnNote: task.Cancelled, closedNote: task.Done}

// asReceived returns t as the reader of the record e sees it, or the zero Task if e is not a copy of t.
func asReceived(t task.Task, e *store.Entry) task.Task {
	if t = t.Copy(e.To, e.Turn); t.To != (handoff.Address{Name: e.To}) { // The sender has used the id twice.
		return task.Task{}
	}
	return t
}

// Find returns the tasks with exactly the given id. If there are none, it returns the tasks whose id ends in id,
// which must then be at least [ShortID] characters long.
func (l *Ledger) Find(id string) ([]task.Task, error) {
	tasks, err := l.list(`WHERE short_id = ? AND verb != 'wait' ORDER BY n`, shortID(id))
	exact := slices.ContainsFunc(tasks, func(t task.Task) bool { return t.ID == id })
	return slices.DeleteFunc(tasks, func(t task.Task) bool { return t.ID != id && (exact || !strings.HasSuffix(t.ID, id)) }), err
}

// A Query selects tasks for [Ledger.List].
type Query struct {
	// Name selects the tasks that this name asked or received. "" selects the tasks of every name.
	Name string
	// Closed selects the closed tasks as well as the open ones.
	Closed bool
	// Since, if set, adds the tasks that have ended since that time.
	Since time.Time
	// Unfinished adds the tasks that are ready to land, and those that have failed within
	// the last day, whoever asked them.
	Unfinished bool
}

// later is the FROM and WHERE of a subquery. It selects the retries and follow-ups that have replaced the
// task with the alias work.
const later = `FROM tasks later WHERE (later.root = ifnull(work.root, work.n) OR later.n = work.root) AND (later.sequence > work.sequence OR later.sequence = 0)
	AND NOT (later.blocked AND later.state = 'cancelled')
	AND (later.asker = work.asker OR later.receiver = work.receiver OR later.n IN (SELECT retried_as FROM tasks WHERE n = later.root OR root = later.root))`

// withWork looks at the threads that were asked here and have work that was neither applied nor landed. It selects
// the last task of each, if that task is done or cancelled.
const withWork = `SELECT n FROM tasks WHERE state IN ('done', 'cancelled') AND asker LIKE '%@' AND n IN (
	SELECT ifnull((SELECT later.n ` + later + ` ORDER BY later.sequence = 0 DESC, later.sequence DESC LIMIT 1), work.n)
	FROM tasks work INDEXED BY tasks_by_work WHERE unapplied AND (forward_of IS NULL OR forwarded_by LIKE '%` + task.AskedSuffix + `'))`

// A Row is the part of a task that a listing shows.
type Row struct {
	ID                             string
	From, To                       handoff.Address
	Summary, Note, Group           string
	State                          task.State
	CreatedAt, UpdatedAt, Deadline time.Time
	// Landed is the commit that contains the task's work, once that work has landed.
	Landed string
	Usage  handoff.Usage
	// These two are set only if the Query has Unfinished or Since. HasWork is true for the last task
	// of a thread whose work was neither applied nor landed. Superseded is true for a task
	// that has not succeeded, and that has a retry or a follow-up.
	HasWork, Superseded bool
	Urgent, Blocked     bool
	// After has the ids of the task's prerequisites. FailedBy is the id of the prerequisite that made it fail, and
	// RetriedAs is the id of its retry.
	After               []string
	FailedBy, RetriedAs string
}

// List returns the tasks that q selects, oldest first. It shows a task whose deadline has passed as expired, even
// if no process has recorded that yet.
func (l *Ledger) List(q Query) (rows []Row, err error) {
	const wanted = `open IN (1, ?2) AND (open OR updated_at >= ifnull(?4, 0))`
	chosen := `SELECT n FROM tasks WHERE ` + wanted + ` AND asker = ?1 UNION ALL SELECT n FROM tasks WHERE ` + wanted + ` AND receiver = ?1`
	if q.Name == "" {
		chosen = `SELECT n FROM tasks WHERE ` + wanted
	}
	ready, superseded, sorts := `SELECT 0 WHERE 0`, `0`, q.Unfinished || !q.Since.IsZero()
	if sorts {
		ready, superseded = withWork, `NOT open AND state != 'done' AND EXISTS (SELECT 1 `+later+`)`
	}
	if q.Unfinished {
		chosen += ` UNION ALL SELECT n FROM tasks WHERE n IN ready AND state = 'done' UNION ALL SELECT n FROM tasks INDEXED BY tasks_by_failure
			WHERE state IN ('failed', 'declined', 'expired') AND updated_at > ?3 - 86400000`
	}
	onlyOpen := !q.Closed && q.Since.IsZero()
	err = l.read(func(tx *tx) {
		for r := range tx.query(`WITH ready AS (`+ready+`)
			SELECT id, asker, receiver, summary,
				iif(state = 'delivered' AND note = '', (SELECT note FROM delays WHERE delays.receiver = work.receiver AND until > ?3), note),
				pool, state, created_at, updated_at, deadline, landed, input_tokens, output_tokens, cost_usd, n IN ready, `+superseded+`, urgent, blocked,
				(SELECT group_concat(p.id, char(10)) FROM prerequisites CROSS JOIN tasks p ON p.n = prerequisite WHERE task = work.n),
				(SELECT id FROM tasks WHERE n = work.failed_by), (SELECT id FROM tasks WHERE n = work.retried_as)
			FROM tasks work WHERE n IN (`+chosen+`) AND verb != 'wait' ORDER BY n`, handoff.Address{Name: q.Name}, onlyOpen, tx.now, q.Since) {
			row := Row{
				r.text(), r.address(), r.address(), r.text(), r.text(), r.text(), task.State(r.text()), r.time(), r.time(), r.time(), r.text(), r.usage(),
				r.bool(), r.bool(), r.bool(), r.bool(), strings.Fields(r.text()), r.text(), r.text(),
			}
			if row.State.Open() && !row.Deadline.IsZero() && tx.now.After(row.Deadline) {
				row.State = task.Expired
			}
			if !onlyOpen || row.State.Open() || (q.Unfinished && !row.Superseded) {
				rows = append(rows, row)
			}
		}
	})
	return rows, err
}

// Owed counts the tasks that name has begun and still owes a reply to: those that are taken or working. latest
// increases whenever a task joins that set, so that a caller can tell that there is a new one.
func (l *Ledger) Owed(name string) (count int, latest int64, err error) {
	if !durable.Exists(l.Path()) { // A hook must not wait for an import.
		return 0, 0, nil
	}
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT count(*), max(owed_since) FROM tasks
			WHERE open = 1 AND receiver = ? AND state IN ('taken', 'working') AND (deadline IS NULL OR deadline >= ?)`, handoff.Address{Name: name}, tx.now) {
			count, latest = int(r.int()), r.int()
		}
	})
	return count, latest, err
}

// CountOpen counts the open tasks whose receiver is name, whether or not name has begun them.
func (l *Ledger) CountOpen(name string) (count int, err error) {
	err = l.read(func(tx *tx) {
		count = int(tx.number(`SELECT count(*) FROM tasks WHERE open = 1 AND receiver = ?`, handoff.Address{Name: name}))
	})
	return count, err
}

// OwesAnAsk reports whether one of the tasks that [Ledger.Owed] counts came from ask.
func (l *Ledger) OwesAnAsk(name string) (bool, error) {
	tasks, err := l.list(`WHERE open = 1 AND receiver = ? AND state IN ('taken', 'working') AND verb = 'ask' LIMIT 1`, handoff.Address{Name: name})
	return len(tasks) > 0, err
}

// NextDue returns when Sync next has something to do for name, such as expiring a task or ending a lease. It
// ignores times before after, and returns the zero time if there is nothing to do. The name "" means every name.
func (l *Ledger) NextDue(name string, after time.Time) (next time.Time, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT due + 1 FROM tasks INDEXED BY tasks_by_due
			WHERE due >= ?2 AND (?1 IN ('@', asker, receiver)) ORDER BY due LIMIT 1`, handoff.Address{Name: name}, after) {
			next = r.time()
		}
		// The process that is advancing a plan may fail or be killed, so check again soon.
		if tx.plansWait() || tx.number(`SELECT 1 FROM tasks WHERE due = 1 AND blocked AND sending`) == 1 {
			next = watch.Earliest(next, tx.now.Add(time.Second))
		}
	})
	return next, err
}

// NextUrgent returns the place of the first urgent task in name's Inbox at or after from, or the zero Place. It
// skips a task if an earlier task of the same thread is in the Inbox and has not begun.
func (l *Ledger) NextUrgent(name string, from task.Place) (next task.Place, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT segment, position FROM tasks INDEXED BY tasks_by_urgency
			WHERE open AND urgent AND receiver = ?1 AND (segment, position) >= (?2, ?3) AND segment != 0
			AND NOT EXISTS (SELECT 1 FROM tasks earlier WHERE (earlier.n = tasks.root OR earlier.root = tasks.root)
				AND earlier.sequence < tasks.sequence AND +earlier.receiver = ?1 AND +earlier.state = 'delivered')
			ORDER BY segment, position LIMIT 1`, handoff.Address{Name: name}, from.Segment, from.Offset) {
			next = task.Place{Segment: int(r.int()), Offset: r.int()}
		}
	})
	return next, err
}

// ChangedSince returns the tasks of an asker that have changed since the event with the given number.
func (l *Ledger) ChangedSince(asker string, event int64) ([]task.Task, error) {
	return l.list(`WHERE n IN (SELECT task FROM events WHERE events.n > ?) AND +asker = ?`, event, handoff.Address{Name: asker})
}

// Messages returns the messages about t, oldest first, without the task itself. It includes progress notes
// only if progress is true.
func (l *Ledger) Messages(t task.Task, progress bool) (all []task.Message, err error) {
	err = l.read(func(tx *tx) {
		all = tx.messages(`WHERE task = ? AND message IS NOT NULL AND cause != ? AND (? OR message ->> 'status' IS NOT 'working') ORDER BY n`, t.Number, t.ID, progress)
	})
	return all, err
}

// ThreadTasks returns the tasks of t's thread, in the order of their Sequence.
func (l *Ledger) ThreadTasks(t task.Task) ([]task.Task, error) {
	return l.list(`WHERE n IN (`+inThread+`) AND verb != 'wait' ORDER BY `+sequence, t.Root)
}

// A Post is one entry of a thread: a Handoff, or the end of a task that no reply closed.
type Post struct {
	task.Message
	// Task is the task that the Handoff opens or is about.
	Task task.Key
}

// Thread returns the whole conversation that t is part of, in order.
func (l *Ledger) Thread(t task.Task) (posts []Post, err error) {
	err = l.read(func(tx *tx) {
		tasks, opens := map[int64]task.Task{}, map[task.Key]bool{}
		for t := range tx.eachTask(`WHERE n IN (`+inThread+`)`, t.Root) {
			tasks[t.Number], opens[t.Key] = t, true
		}
		for r := range tx.query(`SELECT task, state, news, message FROM events WHERE task IN (`+inThread+`) ORDER BY n`, t.Root) {
			t, state, news, m := tasks[r.int()], task.State(r.text()), r.bool(), fromJSON[*task.Message](r)
			switch {
			case m != nil && m.ID == t.ID && m.From == t.From:
				m.To, m.Place = t.To, t.Place
				posts = append(posts, Post{*m, t.Key})
			case m != nil && !opens[task.Key{ID: m.ID, From: m.From}]: // A follow-up task is also a message about its parent.
				posts = append(posts, Post{*m, t.Key})
			case m == nil && news && state == t.State && t.Closed() && t.Answer == nil:
				end := task.Message{From: handoff.Address{Name: handoff.NoticeSender}, To: t.From, Kind: handoff.Notification, Summary: t.Note, At: t.UpdatedAt, Status: state}
				posts = append(posts, Post{end, t.Key})
			}
		}
	})
	return posts, err
}

// Forwards returns the tasks that a handler has created in order to forward the task original, oldest first.
func (l *Ledger) Forwards(original task.Task, handler string) ([]task.Task, error) {
	if !original.Exists() {
		return nil, nil
	}
	return l.list(`WHERE forward_of = ? AND forwarded_by = ? ORDER BY n`, original.Number, handler)
}

// CountWork returns how many of the tasks that name asked have work that is still kept, and was neither applied nor landed.
func (l *Ledger) CountWork(name string) (count int, err error) {
	err = l.read(func(tx *tx) {
		for r := range tx.query(`SELECT count(*) FROM tasks INDEXED BY tasks_by_work WHERE unapplied AND updated_at > ? AND asker = ?`,
			tx.now.Add(-WorkLifetime), handoff.Address{Name: name}) {
			count = int(r.int())
		}
	})
	return count, err
}
