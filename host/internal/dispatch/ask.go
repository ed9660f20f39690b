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

// This file lets a plugin ask a task of another name, and wait for the answer. None of that state is kept in memory.
// A repeated attempt sends the same ids, and finds the outcome of each in the ledger.

// errStoppedWaiting ends an attempt that was only waiting for an answer when the daemon stopped. Such an attempt
// does not count towards the limit.
var errStoppedWaiting = errors.New("the daemon stopped while it waited for an answer")

// ask sends d on behalf of the Handoff e. If the task d.Re is waiting for input, d is sent as the answer to its
// question. Otherwise d is sent as a new task.
func (w *worker) ask(ctx context.Context, e *store.Entry, d mailbox.Draft, o mailbox.AskOptions) error {
	if t, _, err := w.d.awaited(d.ID, d.Re); t.Exists() || err != nil { // An earlier attempt has already sent d.
		return err
	}
	earlier, err := w.d.ledger.Get(w.d.own(d.Re))
	if err != nil {
		return err
	}
	if earlier.State == task.NeedsInput && (earlier.To == d.To || (d.To.Group && earlier.Group == d.To.Name)) {
		return w.d.sendFor(ctx, e, handoff.Notification, d, o)
	}
	if d.To.OverLink() { // Fail early on an unknown name, or the link would hold the task for a day.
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

// own returns the key of the task with this id that the daemon's own name asked.
func (d *Dispatcher) own(id string) task.Key {
	return task.Key{ID: id, From: handoff.Address{Name: d.name}}
}

// awaited returns the task that the message id opened. If that message is instead an answer in the task re,
// it returns that task. It also returns the task's messages that came after id. If the ledger has neither,
// it returns the zero Task.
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

// Wait blocks until the receiver asks a question after the message id, or the task closes. It returns that
// question or the task's outcome.
func (a *actions) Wait(ctx context.Context, id, re string) (sdk.Outcome, error) {
	d := a.w.d
	defer func() { a.stoppedWaiting.CompareAndSwap(false, ctx.Err() != nil && d.abort.Err() != nil) }()
	for waits := 0; ; waits++ {
		t, since, err := d.awaited(id, re)
		if err == nil && !t.Exists() { // Our answer has not reached the task yet.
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

// outcome fills in o from reply, which may be nil, and marks the reply as taken in the Inbox.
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

// isAwaited reports whether e answers a task that w's plugin asked. The plugin gets such an answer from Wait,
// and not as a new Handoff. For a guard, the answers to every plugin count. Otherwise two guards could ask about
// each other's answers forever.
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
	for _, g := range w.guards { // A guard may have asked a task while it judged a correction.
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
