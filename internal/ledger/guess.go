package ledger

import (
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// pi-xfer's peers cannot say which task a reply is for, so the ledger guesses.

// namesTasks reports whether r's sender sets reply_to on its replies.
func (l *Ledger) namesTasks(r *store.Record) bool {
	_, stamped := r.Terms()
	_, verified := r.Sender.Proven()
	switch {
	case stamped:
		return true
	case verified:
		return r.Sender.Kind != registry.KindPi
	case !r.Origin().Here():
		return r.Sender.Reason != handoff.Unsigned // Only xfer-adapterd signs Mesh messages.
	}
	holder := l.Dir.Metadata(r.From)
	return holder.Can(registry.CanReplyTo) || holder.Name == "" // A daemon that has stopped leaves no metadata.
}

// guess lets the record e close one task, if e's sender cannot name the task that it replies to. It prefers a task
// whose id e quotes, then the oldest task that send --wait-reply is waiting for, then the oldest task.
func (tx *tx) guess(e *store.Entry) {
	tasks := tx.tasks(`WHERE open = 1 AND asker = ? AND receiver = ? ORDER BY n`, handoff.Address{Name: e.To}, e.Origin())
	awaited := func(t task.Task) bool { return t.Awaited && tx.l.senderRuns(t.Key) }
	tasks = slices.DeleteFunc(tasks, func(t task.Task) bool {
		stillHeld := t.State == task.Queued && !t.Sending
		onlyIfAwaited := e.Kind == handoff.Task || t.Verb == task.Await
		return !fromReceiver(&t, &e.Record) || t.Overdue(e.ReceivedAt.Time) || stillHeld || (onlyIfAwaited && !awaited(t))
	})
	if len(tasks) == 0 || tx.l.namesTasks(&e.Record) || tx.number(`SELECT 1 FROM events WHERE cause = ? AND at = ? AND task NOT IN (SELECT n FROM tasks WHERE short_id = ?)`,
		e.ID, e.ReceivedAt.Time, shortID(e.ID)) == 1 { // If e is read again, it must not close a second task.
		return
	}
	m := messageOf(e)
	chosen := slices.IndexFunc(tasks, func(t task.Task) bool { return strings.Contains(e.Summary+"\n"+e.Text(), shortID(t.ID)) })
	if m.Status, m.Guess = task.Done, chosen < 0; m.Guess {
		chosen = max(0, slices.IndexFunc(tasks, awaited))
	}
	tx.applyMessage(&tasks[chosen], m)
}
