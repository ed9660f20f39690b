package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A conversation passes to a plugin the updates of a task: the corrections and answers that the asker sends
// after the task itself. internal/ledger/rounds.go explains why no correction is lost. The methods of a nil
// conversation find no updates.
type conversation struct {
	w     *worker
	e     *store.Entry
	ctx   context.Context
	files *scratch
	// Rounds is the state to store in the ledger when the current round ends.
	task.Rounds
	// hops is the highest hop count of the task and of its updates so far. It keeps questions and
	// answers from looping forever.
	hops int
	// earlierSize is the total size of the earlier updates' bodies, in bytes.
	earlierSize int
	// task is the task as last read from the ledger. answering is the follow-up task that answered its question,
	// if any, also as last read.
	task, answering task.Task
	// answeredBefore is the Number that answering had when this attempt began.
	answeredBefore int64
}

const (
	// maxNews limits the size of the updates in one round, in bytes. The last update may go over the limit.
	maxNews = 8 << 20
	// keptEarlier is the size to which each earlier update is cut, once the earlier updates exceed maxNews in total.
	keptEarlier = 16 << 10
)

// converse returns the conversation of e. It returns nil if e is not a task for this name, or if the plugin accepts
// neither corrections nor answers.
func (w *worker) converse(ctx context.Context, e *store.Entry, files *scratch) *conversation {
	if !w.d.isOwnTask(e) || (!w.takes(sdk.Correction) && !w.takes(sdk.Answer)) {
		return nil
	}
	return &conversation{w: w, e: e, ctx: ctx, files: files, hops: e.Hops}
}

// begin prepares h for the attempt's first round. It sets the round number, and adds the updates that the
// handler has not yet heard.
func (c *conversation) begin(h *sdk.Handoff) error {
	if c == nil {
		return nil
	}
	if err := c.refresh(); err != nil {
		return err
	}
	c.Round, c.Heard, h.Round, c.answeredBefore = c.task.Round, c.task.Heard, c.task.Round+1, c.answering.Number
	if c.task.Stage != "" {
		if err := c.save(); err != nil {
			return err
		}
	}
	return c.read(h, false)
}

// listen replaces the updates of a round that has ended with those for the next one.
func (c *conversation) listen(h *sdk.Handoff) error {
	if h.Updates = nil; c == nil {
		return nil
	}
	c.Round = h.Round
	if err := c.refresh(); err != nil || c.task.Said <= c.Heard {
		return err
	}
	// Save before reading the new updates. They must not be recorded as heard until the plugin has had them,
	// or a crash would lose them.
	if err := c.save(); err != nil {
		return err
	}
	return c.read(h, true)
}

// endRound adds to h any updates that arrived during the check. If there are none and isLast is true, it also
// records that the handler will read no more updates.
func (c *conversation) endRound(h *sdk.Handoff, isLast bool) error {
	for c != nil && len(h.Updates) == 0 && c.w.takes(sdk.Correction) {
		if c.Stage = ""; isLast && !c.commandAsked() {
			c.Stage = task.Closing
		}
		if err := c.save(); err != nil || c.task.Said <= c.Heard {
			return err
		}
		c.Stage = ""
		if err := c.read(h, true); err != nil {
			return err
		}
	}
	return nil
}

// commandAsked reports whether the task waits for the answer to a question that the handler's command asked
// directly, by running "xfer reply".
func (c *conversation) commandAsked() bool {
	if c != nil && c.answering.Exists() && c.answering.Number != c.answeredBefore {
		return true
	}
	if c == nil || c.task.State != task.NeedsInput || c.task.Answer == nil {
		return false
	}
	for round := 1; round <= c.Round; round++ { // A correction can start a round before our own question has arrived.
		if c.task.Answer.ID == c.w.questionID(c.e, round) {
			return false
		}
	}
	return true
}

// refresh reads the task from the ledger, and retries until that works. Continuing without it could close a task
// that has an unread correction.
func (c *conversation) refresh() error {
	return c.persist(func() (err error) {
		if err := c.w.d.ledger.Sync(c.w.d.name); err != nil && c.w.takes(sdk.Correction) {
			return err
		}
		if c.task, err = c.w.d.ledger.TaskOf(c.e); err == nil && c.task.State == task.Working {
			c.answering, err = c.w.d.ledger.AnsweringTask(c.task)
		}
		return err
	})
}

// save syncs the ledger with the Inbox, and then stores c.Rounds.
func (c *conversation) save() error {
	return c.persist(func() (err error) {
		if err = c.w.d.ledger.Sync(c.w.d.name); err == nil {
			c.task, err = c.w.d.ledger.NoteRounds(c.e, c.Rounds)
		}
		return err
	})
}

func (c *conversation) persist(step func() error) error {
	if !c.w.persist(c.ctx, "follow a task's conversation", step) {
		return c.ctx.Err()
	}
	return nil
}

// read fills in h.Updates and h.Earlier, and counts the updates as heard. midAttempt is true if the plugin has
// already run a round in this attempt.
func (c *conversation) read(h *sdk.Handoff, midAttempt bool) error {
	if c.task.Said == 0 {
		return nil
	}
	var messages []task.Message
	if err := c.persist(func() (err error) {
		messages, err = c.w.d.ledger.Messages(c.task, false)
		return err
	}); err != nil {
		return err
	}
	heard, counted, size, asked := c.Heard, 0, 0, 0
	h.Earlier, c.earlierSize = nil, 0
	for _, m := range messages {
		kind := sdk.UpdateKind(m.Update)
		if m.Update != "" {
			counted++
		}
		var err error
		switch {
		case m.Status == task.NeedsInput:
			// A question always ends a round, even if a crash prevented the ledger from recording that round.
			if m.From == (handoff.Address{Name: c.w.d.name}) && !midAttempt {
				asked++
				h.Round = max(h.Round, asked+1)
			}
			err = c.addEarlier(h, sdk.Question, m)
		case m.Update == "" || !c.w.takes(kind):
		case counted <= heard:
			err = c.addEarlier(h, kind, m)
		case size > maxNews:
			c.Heard = counted - 1
			return nil
		default:
			var u *sdk.Update
			if u, err = c.news(kind, m, midAttempt); u != nil {
				h.Updates, h.Hops, size = append(h.Updates, *u), c.hops, size+len(u.Record)
			}
		}
		if err != nil {
			return err
		}
	}
	c.Heard = max(counted, c.task.Said)
	return nil
}

// record returns the stored record of the message m. If the Inbox no longer has it, record builds one from the
// ledger's copy, or else from its summary.
func (c *conversation) record(m task.Message) *store.Entry {
	l := c.w.d.ledger
	if e, _ := l.Stored(m); e != nil {
		return e
	}
	mail := cmp.Or(l.Copy(c.task.Key, m), &ledger.Mail{Handoff: handoff.Handoff{ID: m.ID, From: m.From.String(), Kind: m.Kind, Summary: m.Summary}})
	e := &store.Entry{Record: *mail.RecordFor(c.w.d.name)}
	e.Line, _ = json.Marshal(e.Record)
	return e
}

func (c *conversation) addEarlier(h *sdk.Handoff, kind sdk.UpdateKind, m task.Message) (err error) {
	e := c.record(m)
	u := sdk.Update{Kind: kind, Summary: m.Summary, Body: e.Body()}
	if c.earlierSize += len(u.Body); c.earlierSize > maxNews && len(u.Body) > keptEarlier {
		u.Body = u.Body[:keptEarlier] + "\n(The rest of this message is left out, since the conversation is too long.)\n"
	}
	if len(c.w.guards) > 0 && c.e.Turn > 1 && c.earlierSize <= maxNews { // The guards will see it.
		u.Record = e.ShownLine()
	}
	if u.Body = strings.Clone(u.Body); kind != sdk.Question {
		u.Attachments, err = c.files.save(&e.Record)
	}
	h.Earlier = append(h.Earlier, u)
	return err
}

// news converts m to an update, and takes m from the Inbox unless an agent reads that too. It returns nil for an
// answer that the handler's command has already taken from the Inbox while it ran.
func (c *conversation) news(kind sdk.UpdateKind, m task.Message, midAttempt bool) (_ *sdk.Update, err error) {
	e, d := c.record(m), c.w.d
	c.hops = max(c.hops, e.Hops)
	u := &sdk.Update{Kind: kind, Summary: m.Summary, Body: e.Body(), Record: e.ShownLine()}
	if m.To == (handoff.Address{Name: d.name}) && e.Pos != (store.Pos{}) {
		if pending, _ := d.inbox.Pending(e.Pos); !pending && midAttempt && !c.w.takes(sdk.Correction) {
			return nil, nil
		} else if pending && !d.hasAgent() {
			c.w.consume(e)
		}
	}
	u.Attachments, err = c.files.save(&e.Record)
	return u, err
}

// An update is a message from the asker of a task that this handler works on. The zero value means no update.
type update struct {
	task.Message
	about task.Task
	// asked is the task's record.
	asked *store.Entry
	heard bool
}

// updateIn returns e as an update, or the zero update if e is not one.
func (w *worker) updateIn(e *store.Entry) (u update) {
	if _, verified := e.Sender.Proven(); !verified || e.ReplyTo == "" || e.Kind != handoff.Notification || !w.role().Answers {
		return update{}
	}
	l := w.d.ledger
	_ = l.Sync(w.d.name) // If this fails, the handler's rules decide.
	if u.about, _ = l.Get(task.Key{ID: e.ReplyTo, From: e.Origin()}); u.about.To != (handoff.Address{Name: w.d.name}) {
		return update{}
	}
	if u.asked, _ = l.Record(u.about.ID, u.about.From, w.d.name); u.asked == nil || w.excludes(&u.asked.Record) != "" {
		return update{}
	}
	u.Message, u.heard, _ = l.UpdateOf(u.about, e.ID)
	return u
}

// readsInRound reports whether e is a correction or an answer that the plugin gets in a round of its task, and so
// not as a separate Handoff.
//
// If the handler will never read e, readsInRound also notifies a sender that could not have known this when it sent
// e: a sender on another machine, or one whose task was still held.
func (w *worker) readsInRound(e *store.Entry) bool {
	u := w.updateIn(e)
	if u.asked == nil {
		return false
	}
	// wasHeld is true if the ledger knew of e before e reached the Inbox.
	t, wasHeld := u.about, u.ID != "" && u.Place == task.Place{}
	if w.takes(sdk.UpdateKind(u.Update)) && (u.heard || (t.State.Open() && t.Stage != task.Closing)) {
		if wasHeld && !w.d.hasAgent() { // A round reads the copy that was held with the task.
			w.consume(e)
		}
		return true
	}
	if (wasHeld || !t.From.Here()) && t.State != task.Cancelled && w.excludes(&e.Record) != "" && !w.d.hasAgent() && !w.d.forwarded(w.Name, u.asked) {
		w.sayUnread(u.asked, e)
	}
	return false
}

// sayUnread tells the asker of a task that nobody will read the message e.
func (w *worker) sayUnread(asked, e *store.Entry) {
	d := mailbox.Draft{ID: w.idFor(e, "unread"), Keep: keepTime, Summary: fmt.Sprintf(
		"Nobody will read your message %q, since the task had ended or its handler takes no corrections. To have it done, follow the task up with ask --re %s",
		inert.Short(e.Summary, 100), inert.Short(asked.ID, 40))}
	if err := w.store(func() error { return w.d.mailbox.TellAsker(w.d.abort, asked, d) }); err != nil {
		w.log.Warn("a sender could not be told that its message was not read", "id", inert.Line(e.ID), "error", inert.Line(err.Error()))
	}
}

// unreadNote returns the text to add to a failure of the task e if the asker has sent updates that the plugin did
// not hear, and otherwise "". It first records that the handler will read no more updates.
func (w *worker) unreadNote(e *store.Entry) string {
	if !w.takes(sdk.Correction) || !w.d.isOwnTask(e) {
		return ""
	}
	_ = w.d.ledger.Sync(w.d.name) // The failure must be sent in any case.
	if t, _ := w.d.ledger.StopReading(e); t.Said > t.Heard {
		return fmt.Sprintf(" (it did not finish with your last %s)", inert.Count(t.Said-t.Heard, "message"))
	}
	return ""
}
