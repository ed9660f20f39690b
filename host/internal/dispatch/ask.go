package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file lets a plugin ask another name, and wait for the answer. Nothing about that is
// kept in memory. A repeated attempt sends the same ids, and the ledger says what came of each.

// errStoppedWaiting ends an attempt that was only waiting when the daemon stopped. That one does not count.
var errStoppedWaiting = errors.New("the daemon stopped while it waited for an answer")

// ask sends d for the Handoff e: as the answer to a question if d.Re has asked one, and otherwise as a task.
func (w *worker) ask(ctx context.Context, e *store.Entry, d mailbox.Draft, o mailbox.AskOptions) error {
	if t, _, err := w.d.awaited(d.ID, d.Re); t.Exists() || err != nil { // An earlier attempt has sent it.
		return err
	}
	earlier, err := w.d.ledger.Get(w.d.own(d.Re))
	if err != nil {
		return err
	}
	if earlier.State == task.NeedsInput && (earlier.To == d.To || (d.To.Group && earlier.Group == d.To.Name)) {
		return w.d.sendFor(ctx, e, handoff.Notification, d, o)
	}
	if d.To.OverLink() { // The link would keep the task for a day.
		names, up := courier.Names(w.d.ledger.Dir, string(d.To.Route))
		if up && !slices.ContainsFunc(names, func(n link.Name) bool { return n.Name == d.To.Name }) {
			return fmt.Errorf("the link %s reaches no name %q", d.To.Route, d.To.Name)
		}
	}
	parent, err := w.d.ledger.TaskOf(e)
	if err != nil {
		return err
	}
	o.ForwardOf, o.ForwardedBy = parent.Number, w.Name+task.AskedSuffix
	return w.d.sendFor(ctx, e, handoff.Task, d, o)
}

// own returns the key of the task with an id that this name has asked.
func (d *Dispatcher) own(id string) task.Key {
	return task.Key{ID: id, From: handoff.Address{Name: d.name}}
}

// awaited returns the task that the message id has opened, or else the task re if that message
// is an answer in it. It also returns what has been said in the task since.
func (d *Dispatcher) awaited(id, re string) (task.Task, []task.Message, error) {
	t, err := d.ledger.Get(d.own(id))
	isAnswer := err == nil && !t.Exists()
	if isAnswer {
		t, err = d.ledger.Get(d.own(re))
	}
	if err != nil || !t.Exists() {
		return task.Task{}, nil, err
	}
	messages, err := d.ledger.Messages(t, false)
	i := slices.IndexFunc(messages, func(m task.Message) bool { return m.ID == id })
	if isAnswer && i < 0 {
		return task.Task{}, nil, err
	}
	return t, messages[i+1:], err
}

// Wait returns the first question that follows the message id, or else the end of its task.
func (a *actions) Wait(ctx context.Context, id, re string) (sdk.Outcome, error) {
	d := a.w.d
	defer func() { a.stoppedWaiting.CompareAndSwap(false, ctx.Err() != nil && d.abort.Err() != nil) }()
	for waits := 0; ; waits++ {
		t, since, err := d.awaited(id, re)
		if err == nil && !t.Exists() { // The answer is still on its way.
			t, err = d.ledger.Get(d.own(re))
		}
		if err != nil {
			return sdk.Outcome{}, err
		}
		if i := slices.IndexFunc(since, func(m task.Message) bool { return m.Status == task.NeedsInput }); i >= 0 {
			question, err := d.ledger.Stored(since[i])
			return a.outcome(sdk.Outcome{ID: t.ID, From: since[i].From.String(), Status: sdk.NeedsInput, Summary: since[i].Summary}, question, err)
		}
		if t.Closed() {
			reply, err := d.ledger.OutcomeRecord(t)
			return a.outcome(sdk.Outcome{ID: t.ID, From: t.To.String(), Status: sdk.Status(t.State), Summary: t.Ending()}, reply, err)
		}
		if waits == 0 {
			_ = a.Progress(fmt.Sprintf("it waits for %s to answer %s", inert.Short(t.To.String(), 64), t.ID)) // It never fails.
		} else if !retry.Sleep(ctx, 200*time.Millisecond) { // The task still shows the question that was answered.
			return sdk.Outcome{}, ctx.Err()
		}
		if _, err := d.mailbox.Wait(ctx, mailbox.Wait{IDs: []string{cmp.Or(t.ID, id)}, Deliver: func(task.Task, *store.Entry) error { return nil }}); err != nil {
			return sdk.Outcome{}, err
		}
	}
}

// outcome completes o from a reply, which may be nil, and takes that from the Inbox.
func (a *actions) outcome(o sdk.Outcome, reply *store.Entry, err error) (sdk.Outcome, error) {
	if reply == nil || err != nil {
		return o, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	o.Summary, o.Body = reply.Summary, reply.Body()
	if o.Attachments, err = a.files.save(&reply.Record); err == nil {
		_, err = a.w.d.inbox.TakeAt(reply.Pos, "")
	}
	return o, err
}

// isAwaited reports whether e is the answer to something that w's plugin has asked.
// The plugin gets that from its call. For a guard, the answers to other plugins count too, or two
// guards could ask about each other's for ever.
func (w *worker) isAwaited(e *store.Entry) bool {
	if e.ReplyTo == "" || e.Kind == handoff.Task || w.IsPlain() {
		return false
	}
	t, _ := w.d.ledger.Get(w.d.own(e.ReplyTo))
	asker, awaited := strings.CutSuffix(t.ForwardedBy, task.AskedSuffix)
	return awaited && (asker == w.Name || w.IsGuard)
}

// cancelAsked cancels the open tasks that the plugin has asked for e, since nobody will wait for them.
func (w *worker) cancelAsked(e *store.Entry) {
	for _, g := range w.guards { // They may have asked about a correction.
		g.cancelAsked(e)
	}
	if w.IsPlain() || !w.d.isOwnTask(e) {
		return
	}
	parent, _ := w.d.ledger.TaskOf(e)
	asked, _ := w.d.ledger.Forwards(parent, w.Name+task.AskedSuffix)
	for _, t := range asked {
		if t.Closed() {
			continue
		}
		if t, _, err := w.d.mailbox.Cancel(w.d.abort, t.ID, false); err != nil && !t.Closed() {
			w.log.Warn("a task that the plugin asked could not be cancelled", "id", inert.Line(t.ID), "error", inert.Line(err.Error()))
		}
	}
}
