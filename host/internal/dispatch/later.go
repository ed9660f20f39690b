package dispatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file lets a plugin leave a task open, and answer it after its attempt has ended.

// laterNote is the note of an attempt that has left its task for a later reply.
const laterNote = "it will answer later"

// ticket returns the token that identifies e in a later reply, or "" if e gets no reply. The token holds the
// record's position, and a hash of the record and the handler's name.
func (w *worker) ticket(e *store.Entry) string {
	if !w.d.isOwnTask(e) {
		return ""
	}
	return fmt.Sprintf("%d.%d.%s", e.Pos.Segment, e.Pos.Offset, w.idFor(e, "ticket"))
}

// checkLater returns an error if the handler must answer within its attempt.
func (h Handler) checkLater() error {
	switch {
	case h.IsGuard:
		return sdk.Permanent(errors.New("a guard must decide before it returns, so it can neither answer later nor ask a question"))
	case h.Git != "" || h.Check != nil:
		return sdk.Permanent(errors.New("a handler with git or check cannot answer later, since its work would be neither saved nor checked"))
	}
	return nil
}

// leaveForLater ends an attempt whose plugin will answer later.
func (w *worker) leaveForLater(ctx context.Context, job store.Job, e *store.Entry) error {
	if err := w.checkLater(); err != nil {
		return err
	}
	// If the plugin has set a note, keep it, since it is more specific.
	if t, _ := w.d.ledger.TaskOf(e); t.Note == "" && t.State.Open() {
		w.noter(ctx, e)("the handler " + w.Name + " will answer it later")
	}
	w.succeed(job, e, laterNote)
	return nil
}

// ReplyLater sends a handler's reply to the task that ticket identifies, and attaches the files at paths. It does
// nothing if that reply has already been recorded. It returns a permanent error if the ticket is unknown, or if the
// task was closed in another way.
func (d *Dispatcher) ReplyLater(handler, ticket string, reply sdk.Reply, paths []string) error {
	d.mu.Lock()
	w := d.workers[handler]
	d.mu.Unlock()
	if err := w.checkLater(); err != nil {
		return err
	}
	var pos store.Pos
	_, _ = fmt.Sscanf(ticket, "%d.%d.", &pos.Segment, &pos.Offset) // The whole ticket is compared below.
	e, err := d.inbox.At(pos)
	if err != nil {
		return err
	}
	if e == nil || ticket == "" || w.ticket(e) != ticket {
		return sdk.Permanent(fmt.Errorf("no task of this handler has the ticket %.80q; it may have been closed and deleted", ticket))
	}
	if err := d.ledger.Sync(d.name); err != nil {
		return err
	}
	id := w.idFor(e, "")
	switch t, err := d.ledger.TaskOf(e); {
	case err != nil, t.Answer != nil && t.Answer.ID == id:
		return err
	case t.Closed():
		return sdk.Permanent(errors.New(t.Ending()))
	}
	draft := mailbox.Draft{ID: id}
	if draft.Attachments, err = attach.Read(paths...); err != nil {
		return sdk.Permanent(err)
	}
	if secrets := w.Commands.Secrets; reply.Status != "" && reply.Status != sdk.Done {
		reply.Summary, reply.Document = secrets.Text(reply.Summary), secrets.Text(reply.Document)
	}
	return w.sendReply(e, draft, &reply)
}
