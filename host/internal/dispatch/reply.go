package dispatch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// keepTime is how long the outbox keeps trying to deliver a message that a handler has sent.
const keepTime = 24 * time.Hour

// repliedNote is the prefix of the note on an attempt that ended with a reply.
const repliedNote = "replied with "

// finish acts on the result of a successful attempt.
//
// It replies only to tasks, so that two daemons cannot loop, and only to verified
// senders, so that a forger cannot aim replies at a third party.
func (w *worker) finish(job store.Job, e *store.Entry, result sdk.Result) (err error) {
	_, verified := e.Sender.Proven()
	replies := result.Reply != nil && e.Kind == handoff.Task && verified
	consume := result.Disposition == sdk.Consume || (result.Disposition == "" && (w.Consume || replies))
	var note string
	switch {
	case replies:
		id := w.idFor(e, "")
		note, err = repliedNote+id, w.sendReply(e, mailbox.Draft{ID: id}, result.Reply)
	case result.Reply != nil && e.Kind != handoff.Task:
		note = "no reply was sent, since this is not a task"
	case result.Reply != nil:
		note = "no reply was sent, since the sender is unverified"
	case !consume:
		w.noteLeft(e, result.Disposition)
	case (w.role().Answers || result.Disposition == sdk.Consume) && !w.d.forwarded(w.Name, e):
		err = w.conclude(e, task.Done, mailbox.Draft{Summary: "The handler " + w.Name + " did it, and sent no reply"})
	}
	if err != nil || (consume && !w.consume(e)) {
		return err
	}
	if w.IsGuard {
		note = cmp.Or(note, passedNote)
	}
	w.succeed(job, e, note)
	return nil
}

// sendReply completes d, which has its id, with a plugin's reply, and sends it.
func (w *worker) sendReply(e *store.Entry, d mailbox.Draft, reply *sdk.Reply) error {
	summary := handoff.DefaultReplyPrefix + e.Summary
	summary = strings.ToValidUTF8(summary[:min(len(summary), handoff.MaxSummary)], "")
	d.Summary, d.Document, d.Keep, d.Verbatim = cmp.Or(strings.TrimSpace(reply.Summary), summary), reply.Document, keepTime, true
	w.addWork(e, &d, true)
	var status task.State
	// Done is the default. Leaving it out avoids a stamp for an asker that does not know about states.
	if reply.Status != sdk.Done {
		status = task.State(reply.Status)
	}
	if err := w.attachOut(e, &d); err != nil {
		return err
	}
	err := w.store(func() error {
		_, err := w.d.mailbox.ReplyClaiming(w.d.abort, e, status, d)
		return err
	})
	w.clearOut(e, err == nil)
	return err
}

// addWork adds to d the patch with the work that was done for e, and reports whether the handler's own checkout has
// any changes. A handler with no checkout of its own has work only if its command replied with --git, or applied the
// task in some other checkout. That checkout may be unreadable, so it is read only if the handler succeeded.
func (w *worker) addWork(e *store.Entry, d *mailbox.Draft, succeeded bool) (changed bool) {
	saved := w.d.mailbox.Workspace().Saved(e)
	if w.Git == "" && saved == (workspace.Saved{}) { // Saved work means that the handler had git when the task began.
		if succeeded {
			d.Git = w.d.mailbox.Workspace().AppliedIn(e)
		}
		if d.Git == "" {
			d.Patch = w.d.mailbox.HeldPatch(e)
		}
		return false
	}
	if d.Patch = saved.Block; saved.Kept != "" {
		d.Summary = inert.Short(d.Summary, 2*maxNote) + " (some work cannot be sent as a patch, and is kept in " + saved.Kept + ")"
	}
	return saved.Changed
}

// sendLateWork sends the asker of a withdrawn task the work that was done before the withdrawal, or a note that
// there is none. A retry of the task waits for one of the two.
func (w *worker) sendLateWork(e *store.Entry) {
	d := mailbox.Draft{ID: w.idFor(e, "late work"), Summary: "The work so far on: " + inert.Short(e.Summary, 200), Keep: keepTime}
	if t, _ := w.d.ledger.Get(ledger.KeyOf(&e.Record)); t.Turn != e.Turn || !w.role().Answers {
		return
	}
	changed := w.addWork(e, &d, false)
	if _ = w.attachOut(e, &d); !changed && d.Attachments == nil { // Files that do not fit stay with the task.
		_ = w.progress(w.d.abort, e, task.NoWork) // If this note is lost, a retry only waits longer.
		return
	}
	if err := w.store(func() error { return w.d.mailbox.TellAsker(w.d.abort, e, d) }); err != nil {
		w.log.Warn("the work of a withdrawn task could not be sent", "id", inert.Line(e.ID), "error", inert.Line(err.Error()))
	}
}

// giveUp tells a task's asker that this handler will not do the task. It returns false if the daemon stopped first.
func (w *worker) giveUp(e *store.Entry, cause string) bool {
	summary := fmt.Sprintf("The handler %s gave up: %s", w.Name, inert.Short(cause, maxNote))
	if !w.role().Answers && (!w.IsGuard || !w.stillGuards()) { // Another handler or an agent may still do the task.
		w.d.remark(e, "%s", summary)
		return true
	}
	err := w.conclude(e, task.Failed, mailbox.Draft{Summary: summary + w.unreadNote(e), Document: inert.Text(cause) + "\n"})
	return err == nil || sdk.IsPermanent(err)
}

func (w *worker) conclude(e *store.Entry, status task.State, d mailbox.Draft) error {
	replies := func(other *worker) bool {
		return other.role().Worker && other.excludes(&e.Record) == ""
	}
	if refuses := w.IsGuard && status == task.Failed; !refuses && !w.role().Worker && slices.ContainsFunc(w.d.current(), replies) {
		// The handler that replies will close the task.
		return nil
	}
	d.ID, d.Keep = w.idFor(e, string(status)), keepTime
	w.addWork(e, &d, status == task.Done)
	if err := w.attachOut(e, &d); err != nil && status == task.Done {
		return err
	} else if err != nil && !strings.Contains(d.Document, err.Error()) {
		d.Document += err.Error() + "\n"
	}
	err := w.store(func() error { return w.d.closeTask(e, status, d) })
	w.clearOut(e, err == nil && d.Attachments != nil)
	return err
}

// noteLeft adds a note for the asker that w has left the task e unanswered. It does so only if no agent, other
// handler or forwarded copy will close the task either.
func (w *worker) noteLeft(e *store.Entry, disposition sdk.Disposition) {
	answers := func(other *worker) bool {
		return other.Name != w.Name && other.role().Answers && other.excludes(&e.Record) == ""
	}
	if e.Kind != handoff.Task || w.IsGuard || slices.ContainsFunc(w.d.current(), answers) || w.d.hasAgent() || w.d.forwarded(w.Name, e) {
		return
	}
	why := "ran, but has neither reply = true nor consume = true"
	if disposition == sdk.Leave || w.role().Answers {
		why = "left it unanswered"
	}
	w.d.remark(e, "the handler %s %s, so the task waits for inbox take", w.Name, why)
}

// idFor returns the id for a message that this handler sends for e. The id is the same if a crash repeats the
// attempt, so the message is delivered only once. key tells the messages apart, and is "" for the reply.
func (w *worker) idFor(e *store.Entry, key string) string {
	sum := sha256.Sum256(slices.Concat(handoff.Netstrings(w.Name), e.Line, []byte(key)))
	return handoff.DeriveID(e.ReceivedAt.Time, binary.BigEndian.Uint64(sum[:]))
}

// store calls put, which leaves a reply in the outbox, until it succeeds, fails permanently or the daemon stops. So
// neither an absent sender nor a full disk makes the handler run again.
func (w *worker) store(put func() error) error {
	err := w.d.abort.Err()
	defer w.stuck.Store(nil)
	w.persist(w.d.abort, "store the reply", func() error {
		err = put()
		if transport.IsPermanent(err) {
			err = sdk.Permanent(fmt.Errorf("the reply cannot be sent: %w", err))
		}
		if err == nil || sdk.IsPermanent(err) {
			return nil
		}
		w.stuck.Store(new(fmt.Errorf("its reply cannot be stored: %w", err)))
		return err
	})
	return err
}
