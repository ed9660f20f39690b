package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// progressPause is the least time between two notes on a task. Each is a commit
// to the ledger, so of those that come sooner only the last is kept.
const progressPause = 500 * time.Millisecond

// actions are what a plugin may do during one attempt at e.
type actions struct {
	w         *worker
	e         *store.Entry
	note      func(string)
	notes     chan string // the latest that is not yet reported
	reporting sync.WaitGroup
}

// handle makes an attempt. No progress is reported after it returns.
func (w *worker) handle(ctx context.Context, job store.Job, e *store.Entry) (sdk.Result, error) {
	answers := w.d.isOwnTask(e) && w.role().Answers
	r := &run{Handler: w.Handler, e: e, saves: answers, stopping: func() bool { return w.d.abort.Err() != nil }}
	r.note = func(text string) {
		if err := w.progress(ctx, e, text); err != nil {
			w.log.Debug("a note of progress was dropped", "id", inert.Line(e.ID), "error", inert.Line(err.Error()))
		}
	}
	r.call = func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		a := &actions{w: w, e: e, note: r.note}
		defer a.reporting.Wait()
		if !answers || (w.Git == "" && w.Check == nil) {
			return w.Runner.Handle(pluginproc.WithActions(ctx, a), h, w.Timeout)
		}
		release, err := w.d.mailbox.HoldReplies(e)
		if err != nil {
			return sdk.Result{}, err
		}
		result, err := w.Runner.Handle(pluginproc.WithActions(ctx, a), h, w.Timeout)
		if held := release(); held != nil && err == nil {
			result.Reply = &sdk.Reply{Status: sdk.Status(held.Status), Summary: held.Summary, Document: held.Document}
		}
		return result, err
	}
	return r.do(ctx, w.d.mailbox.Workspace(), Handoff(e, int(job.Attempts)))
}

// progress sets the note that the asker of e sees, if that asker follows the task's state.
func (w *worker) progress(ctx context.Context, e *store.Entry, note string) (err error) {
	if w.d.isFollowed(e) {
		_, err = w.d.mailbox.ReplyClaiming(ctx, e, task.Working, mailbox.Draft{Summary: note})
	}
	return err
}

// draft has the id that every attempt at e gives to what it sends there under key.
func (w *worker) draft(e *store.Entry, to handoff.Address, key string) mailbox.Draft {
	return mailbox.Draft{ID: w.idFor(e, string(handoff.Netstrings(to.String(), key))), To: to, Keep: keepTime, Verbatim: true}
}

func (a *actions) Send(ctx context.Context, m sdk.Message) (string, error) {
	d := a.w.draft(a.e, a.w.d.mailbox.Address(m.To), m.Key)
	d.Summary, d.Document = m.Summary, m.Document
	return sent(d, a.w.d.sendFor(ctx, a.e, handoff.Kind(m.Kind), d, mailbox.AskOptions{}))
}

func (a *actions) Forward(ctx context.Context, to string) (string, error) {
	d := a.w.draft(a.e, a.w.d.mailbox.Address(to), "forward")
	return sent(d, a.w.forward(ctx, a.e, d))
}

func sent(d mailbox.Draft, err error) (id string, _ error) {
	if transport.IsPermanent(err) {
		err = sdk.Permanent(err)
	}
	if err != nil {
		return "", err
	}
	return d.ID, nil
}

// Progress does not make the plugin wait for the disk, or for another machine.
func (a *actions) Progress(ctx context.Context, note string) error {
	if !a.w.d.isFollowed(a.e) {
		return nil
	}
	if a.notes == nil {
		a.notes = make(chan string, 1)
		a.reporting.Go(func() { a.report(ctx) })
	}
	select {
	case <-a.notes:
	default:
	}
	a.notes <- note
	return nil
}

func (a *actions) report(ctx context.Context) {
	for {
		select {
		case note := <-a.notes:
			a.note(note)
		case <-ctx.Done():
			return
		}
		if !retry.Sleep(ctx, progressPause) {
			return
		}
	}
}

// relays reports whether e is about a task that this handler forwarded. If so it
// has gone to the other side, and neither the plugin nor an agent gets it.
func (w *worker) relays(job store.Job, e *store.Entry) bool {
	if e.ReplyTo == "" {
		return false
	}
	var did string
	err := w.store(func() (err error) {
		did, err = w.relay(e)
		return err
	})
	switch {
	case sdk.IsPermanent(err):
		w.bury(job, e, err.Error())
	case err == nil && did != "" && w.consume(e):
		w.succeed(job, e, did)
	}
	return err != nil || did != ""
}
