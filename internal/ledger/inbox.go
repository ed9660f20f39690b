package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file keeps the ledger consistent with the Inboxes. Other programs append to an Inbox and take from it
// without telling the ledger, and pi-xfer even deletes Inboxes.

// A Cursor says how much of an Inbox the ledger has read.
type Cursor struct {
	Read store.Cursor `json:"read"`
	// OldBefore is where the Inbox ended when the ledger first saw it. A record before that position is entered in
	// the ledger only if it is still pending.
	OldBefore store.Pos `json:"old_before,omitzero"`
}

const (
	// One transaction reads at most this many records or bytes.
	batchRecords, batchBytes = 500, 8 << 20
	// rereadBytes is how much mail that concerns no task may be skipped before the cursor is saved. Reading that
	// mail again costs less than saving the cursor after every message.
	rereadBytes = 64 << 10
)

var errBatchFull = errors.New("the batch is full")

func (tx *tx) cursor(name string) (c Cursor) {
	for r := range tx.query(`SELECT cursor FROM inboxes WHERE name = ?`, name) {
		c = fromJSON[Cursor](r)
	}
	return c
}

func (tx *tx) setCursor(name string, c Cursor) {
	tx.exec(`REPLACE INTO inboxes VALUES (?, ?)`, name, asJSON(c))
}

// readRecords enters in the ledger the records that name's Inbox has received since the saved cursor.
func (l *Ledger) readRecords(name string) (err error) {
	for more := true; more && err == nil; {
		more, err = l.readBatch(name)
	}
	return err
}

// readBatch reads a batch of records from the Inbox, outside any transaction. It then enters the records and moves
// the cursor in one transaction, unless another process has moved the cursor in the meantime.
func (l *Ledger) readBatch(name string) (more bool, err error) {
	var c Cursor
	if err := l.read(func(tx *tx) { c = tx.cursor(name) }); err != nil {
		return false, err
	}
	inbox := l.inbox(name)
	from, replaced, err := inbox.Resume(c.Read)
	if err != nil {
		return false, err
	}
	if replaced {
		return true, l.startOver(name, c)
	}
	batch, end, far, err := l.collect(name, from, c.OldBefore)
	if more = errors.Is(err, errBatchFull); (err != nil && !more) || (len(batch) == 0 && !far) {
		return false, err
	}
	if batch, err = l.withTheirTasks(batch); err != nil {
		return false, err
	}
	next := Cursor{OldBefore: c.OldBefore}
	if next.Read, err = inbox.CursorAt(end); err != nil {
		return false, err
	}
	err = l.write(func(tx *tx) {
		if tx.cursor(name) != c {
			more = true
			return
		}
		for _, e := range batch {
			tx.enter(e)
		}
		tx.setCursor(name, next)
	})
	return more, err
}

// collect returns the next records that may concern a task, and the position where it stopped reading. far is true
// if it skipped so much other mail that the cursor is worth saving.
func (l *Ledger) collect(name string, from, oldBefore store.Pos) (batch []*store.Entry, end store.Pos, far bool, err error) {
	inbox := l.inbox(name)
	var pending store.Ranges
	if from.Compare(oldBefore) < 0 {
		if pending, _, err = inbox.PendingRanges(); err != nil {
			return nil, from, false, err
		}
	}
	kept, passed, segments := 0, 0, map[int]bool{}
	end, err = inbox.Walk(from, func(e *store.Entry) error {
		segments[e.Pos.Segment] = true
		old := e.Pos.Compare(oldBefore) < 0 && !pending.Has(e.Pos)
		if old || e.To != name || !l.Concerns(&e.Record) {
			passed += len(e.Line)
			return nil
		}
		if batch, kept = append(batch, e), kept+len(e.Line); len(batch) == batchRecords || kept > batchBytes {
			return errBatchFull
		}
		return nil
	})
	if errors.Is(err, errBatchFull) {
		end = batch[len(batch)-1].Next()
	}
	return batch, end, passed > rereadBytes || len(segments) > 4, err
}

// Concerns reports whether r may open or change a task, so that [Ledger.Sync] has
// work to do once r is stored.
func (l *Ledger) Concerns(r *store.Record) bool {
	return r.Sender.Method != handoff.ByLedger && (IsTask(r) || r.ReplyTo != "" || !l.namesTasks(r))
}

// IsTask reports whether r is a task that the ledger tracks. The ledger tracks only tasks from verified senders.
func IsTask(r *store.Record) bool {
	_, verified := r.Sender.Proven()
	return verified && r.Kind == handoff.Task
}

// KeyOf returns the key of the task in the record r.
func KeyOf(r *store.Record) task.Key { return task.Key{ID: r.ID, From: r.Origin()} }

// withTheirTasks returns batch with a task's record inserted before each reply whose task the ledger does not know
// yet. That happens if the receiver's Inbox has not been read since the task arrived.
func (l *Ledger) withTheirTasks(batch []*store.Entry) (all []*store.Entry, err error) {
	unknown := map[*store.Entry]bool{}
	err = l.read(func(tx *tx) {
		for _, e := range batch {
			unknown[e] = e.ReplyTo != "" && e.Origin().Here() && !tx.task(task.Key{ID: e.ReplyTo, From: handoff.Address{Name: e.To}}).Exists()
		}
	})
	for _, e := range batch {
		if _, verified := e.Sender.Proven(); verified && unknown[e] {
			if asked, _ := l.Record(e.ReplyTo, handoff.Address{Name: e.To}, e.From); asked != nil && IsTask(&asked.Record) {
				all = append(all, asked)
			}
		}
		all = append(all, e)
	}
	return all, err
}

// enter applies one record to the tasks. The record may be a new task, a message from a task's receiver, or a
// message from a task's asker. A follow-up task is both a new task and a message about its parent.
func (tx *tx) enter(e *store.Entry) {
	if IsTask(&e.Record) {
		tx.enterTask(e)
	}
	if e.ReplyTo == "" {
		tx.guess(e)
		return
	}
	tx.enterReply(e)
	tx.enterFollowUp(e)
}

// enterReply applies e if it is in the Inbox of a task's asker, and comes from the task's receiver.
func (tx *tx) enterReply(e *store.Entry) {
	t := tx.task(task.Key{ID: e.ReplyTo, From: handoff.Address{Name: e.To}})
	if !fromReceiver(t, &e.Record) || e.ID == noticeID(t, e.To) {
		return
	}
	terms, stamped := e.Terms()
	reply := messageOf(e)
	reply.Status = statusOf(terms, stamped)
	t.Unapplied = t.Unapplied || hasWork(e)
	tx.takeUsage(t, terms.Usage)
	tx.applyMessage(t, reply)
}

// hasWork reports whether e has a patch with any change. A patch that cannot be read counts, so that it is kept.
func hasWork(e *store.Entry) bool {
	p, err := e.Patch()
	return err != nil || (p != nil && len(p.Changes)+len(p.Commits)+len(p.LeftOut) > 0)
}

// statusOf returns the state that a message from a task's receiver gives the task, or "".
func statusOf(terms handoff.Terms, stamped bool) task.State {
	switch status := task.State(terms.Status); {
	case !stamped: // Its sender does not know about states.
		return task.Done
	case slices.Contains(task.Statuses, status):
		return status
	}
	return ""
}

// enterFollowUp applies e if it is in the Inbox of a task's receiver, and comes from the task's asker.
func (tx *tx) enterFollowUp(e *store.Entry) {
	t := tx.task(task.Key{ID: e.ReplyTo, From: e.Origin()})
	if t.To != (handoff.Address{Name: e.To}) || !sentBy(t, t.From, &e.Record) || e.ID == noticeID(t, e.To) {
		return
	}
	tx.applyMessage(t, messageOf(e))
	if e.Status == string(task.Cancelled) {
		tx.cancel(t, e.Sender, withdrawnByAsker)
	}
}

// enterTask records that a task is in its receiver's Inbox.
func (tx *tx) enterTask(e *store.Entry) {
	t, place := tx.task(KeyOf(&e.Record)), task.Place(e.Pos)
	if !t.Exists() && e.Turn == 0 {
		*t = taskOf(&e.Record)
		tx.add(t, cmp.Or(e.ReceivedAt.Time, tx.now))
	}
	switch {
	case e.Turn > 0 && e.Turn <= len(t.Lost): // The member stored its copy after it had lost the lease.
		if lost := &t.Lost[e.Turn-1]; lost.Member == e.To && lost.Place != place {
			lost.Place, t.Unannounced = place, true
			tx.save(t, event{})
		}
	case t.To == handoff.Address{Name: e.To} && t.Turn == e.Turn: // Otherwise the sender has used the id twice.
		tx.markDelivered(t, place, e.ReceivedAt.Time)
	}
}

// taskOf returns the task that r asks for.
func taskOf(r *store.Record) task.Task {
	t := task.Task{Key: KeyOf(r), Request: task.Request{
		To: handoff.Address{Name: r.To}, Verb: task.Send, Summary: r.Summary, Parent: r.ReplyTo, Thread: r.Thread, Deadline: r.Deadline.Time, Urgent: r.Urgent, Peer: r.LinkID,
	}}
	if _, stamped := r.Terms(); stamped {
		t.Verb = task.Ask
	}
	return t
}

func messageOf(e *store.Entry) task.Message {
	return task.Message{
		ID: e.ID, From: e.Origin(), To: handoff.Address{Name: e.To}, Kind: e.Kind, Summary: e.Summary, At: e.ReceivedAt.Time, Place: task.Place(e.Pos),
	}
}

// fromReceiver reports whether r counts as coming from t's receiver.
func fromReceiver(t *task.Task, r *store.Record) bool { return t.AnySender || sentBy(t, t.To, r) }

// sentBy reports whether r is verified as coming from one of t's parties.
func sentBy(t *task.Task, party handoff.Address, r *store.Record) bool {
	_, verified := r.Sender.Proven()
	return t.Exists() && verified && r.Origin() == party && samePeer(t, r.LinkID)
}

// samePeer returns false if t crosses a link and id belongs to a different machine, which has connected under the
// same link name. Otherwise it returns true.
func samePeer(t *task.Task, id string) bool { return t.Peer == "" || id == "" || t.Peer == id }

// readMarks updates the delivered tasks that have stopped being pending in name's Inbox. Each of them was either
// taken, or lost because a file was deleted.
func (l *Ledger) readMarks(name string) error {
	pending, end, err := l.inbox(name).PendingRanges()
	if err != nil {
		return err
	}
	// One query for each gap between the pending ranges keeps this quick with any backlog.
	var left []task.Task
	err = l.read(func(tx *tx) {
		from := store.Pos{Segment: 1}
		for _, next := range append(pending, store.Range{From: end}) {
			left = append(left, tx.tasks(`WHERE open = 1 AND receiver = ? AND state = 'delivered' AND (segment, position) >= (?, ?) AND (segment, position) < (?, ?)`,
				handoff.Address{Name: name}, from.Segment, from.Offset, next.From.Segment, next.From.Offset)...)
			from = next.To
		}
	})
	for batch := range slices.Chunk(left, batchRecords) {
		err = cmp.Or(err, l.noteTaken(name, batch))
	}
	return err
}

func (l *Ledger) noteTaken(name string, tasks []task.Task) error {
	stored := make([]bool, len(tasks))
	for i, t := range tasks {
		e, err := l.recordAt(name, t.Place, t.ID)
		if stored[i] = e != nil; err != nil {
			return err
		}
	}
	return l.write(func(tx *tx) {
		for i, before := range tasks {
			switch t := tx.numbered(before.Number); {
			case t.Place != before.Place || t.Turn != before.Turn:
			case stored[i]:
				tx.take(t)
			default:
				tx.end(t, task.Failed, fmt.Sprintf("it is no longer in the Inbox of %q", name))
			}
		}
	})
}

// startOver handles an Inbox that was deleted, or replaced by a backup. It looks for each open task again, fails
// the tasks that are gone, and resets the cursor to the start of the Inbox.
func (l *Ledger) startOver(name string, c Cursor) error {
	var tasks []task.Task
	err := l.read(func(tx *tx) {
		tasks = tx.tasks(`WHERE open = 1 AND receiver = ? AND segment != 0`, handoff.Address{Name: name})
	})
	end, endErr := l.inbox(name).End()
	found := make([]*store.Entry, len(tasks))
	for i := 0; i < len(tasks) && err == nil; i++ {
		found[i], err = l.Record(tasks[i].ID, tasks[i].From, name)
	}
	if err := cmp.Or(err, endErr); err != nil {
		return err
	}
	return l.write(func(tx *tx) {
		if tx.cursor(name) != c {
			return
		}
		tx.setCursor(name, Cursor{OldBefore: end})
		for i, before := range tasks {
			if t := tx.numbered(before.Number); found[i] != nil {
				tx.enterTask(found[i])
			} else if t.Turn == before.Turn {
				tx.end(t, task.Failed, fmt.Sprintf("the Inbox of %q was deleted or replaced", name))
			}
		}
	})
}

// Record returns the record in name's Inbox with the given id and sender, or nil. If there are several, it prefers
// a verified one, and the latest copy of a pool's task.
func (l *Ledger) Record(id string, from handoff.Address, name string) (*store.Entry, error) {
	found, err := l.inbox(name).Find(id)
	store.BestFirst(found)
	if i := slices.IndexFunc(found, func(e *store.Entry) bool { return e.Origin() == from && e.To == name }); i >= 0 {
		return found[i], err
	}
	return nil, err
}

// Stored returns the record of m in its recipient's Inbox, or nil if it is not there.
func (l *Ledger) Stored(m task.Message) (*store.Entry, error) {
	if !m.To.Here() {
		return nil, nil
	}
	if e, err := l.recordAt(m.To.Name, m.Place, m.ID); e != nil || err != nil {
		return e, err
	}
	return l.Record(m.ID, m.From, m.To.Name)
}

// recordAt returns the record at place in name's Inbox. It returns nil if there is none, or if the
// record there has another id.
func (l *Ledger) recordAt(name string, place task.Place, id string) (*store.Entry, error) {
	if place == (task.Place{}) {
		return nil, nil
	}
	e, err := l.inbox(name).At(store.Pos(place))
	if e == nil || e.ID != id {
		return nil, err
	}
	return e, nil
}

// Deposit appends r to the Inbox of its recipient, without going through that name's daemon. It sets r.ReceivedAt.
// limit is how many bytes may be pending in the Inbox. duplicate is true if the Inbox already had r.
func (l *Ledger) Deposit(r *store.Record, limit int64) (duplicate bool, err error) {
	r.ReceivedAt = store.Time{Time: l.Now()}
	w, err := l.inbox(r.To).NewWriter(store.WriterOptions{MaxPending: limit})
	if err != nil {
		return false, err
	}
	defer w.Close()
	return w.Append(r)
}
