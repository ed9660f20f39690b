package dispatch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// progressPause is the least time between two notes on a task. Each is a synced
// line in the task's log, so of those that come sooner only the last is kept.
const progressPause = 500 * time.Millisecond

// actions are what a plugin may do during one attempt at e.
type actions struct {
	w         *worker
	e         *store.Entry
	notes     chan string // the latest that is not yet reported
	reporting sync.WaitGroup
}

// handle runs the plugin. No progress is reported after it returns.
func (w *worker) handle(ctx context.Context, job store.Job, e *store.Entry) (sdk.Result, error) {
	if w.Git != "" {
		if err := w.checkOut(job, e); err != nil {
			return sdk.Result{}, sdk.Permanent(err)
		}
	}
	a := &actions{w: w, e: e}
	defer a.reporting.Wait()
	return w.Runner.Handle(pluginproc.WithActions(ctx, a), Handoff(e, int(job.Attempts)), w.Timeout)
}

// checkOut prepares the handler's checkout for e. If an earlier attempt at e was cut
// short there, its work stays. A file beside the checkout says whose work it holds.
func (w *worker) checkOut(job store.Job, e *store.Entry) error {
	ownerFile, owner := w.Checkout+".owner", w.idFor(e, "checkout")
	if last, _ := os.ReadFile(ownerFile); job.Resumes > 0 && string(last) == owner {
		os.Remove(filepath.Join(w.Checkout, ".git", "index.lock")) // A git that was killed may have left one.
		return nil
	}
	os.Remove(ownerFile)
	if err := w.d.mailbox.CheckOut(e, w.Git, w.Checkout); err != nil {
		return err
	}
	return durable.WriteFile(ownerFile, []byte(owner), 0o600)
}

// draft has the id that every attempt at e gives to what it sends there under key.
func (w *worker) draft(e *store.Entry, to handoff.Address, key string) mailbox.Draft {
	return mailbox.Draft{ID: w.idFor(e, string(handoff.Netstrings(to.String(), key))), To: to, Keep: keepTime, Verbatim: true}
}

func (a *actions) Send(ctx context.Context, m sdk.Message) (string, error) {
	box := a.w.d.mailbox
	d := a.w.draft(a.e, box.Address(m.To), m.Key)
	d.Kind, d.Summary, d.Document = handoff.Kind(m.Kind), m.Summary, m.Document
	return sent(d, box.SendFor(ctx, a.e, d))
}

func (a *actions) Forward(ctx context.Context, to string) (string, error) {
	box := a.w.d.mailbox
	d := a.w.draft(a.e, box.Address(to), "forward")
	return sent(d, box.Forward(ctx, a.w.Name, a.e, d, a.w.Vouch))
}

func sent(d mailbox.Draft, err error) (id string, _ error) {
	if failed, ok := errors.AsType[*transport.Error](err); ok && failed.Permanent {
		err = sdk.Permanent(err)
	}
	if err != nil {
		return "", err
	}
	return d.ID, nil
}

// Progress does not make the plugin wait for the disk, or for another machine.
func (a *actions) Progress(ctx context.Context, note string) error {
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
			if err := a.w.d.mailbox.Progress(ctx, a.e, note); err != nil {
				a.w.log.Debug("a note of progress was dropped", "id", inert.Line(a.e.ID), "error", inert.Line(err.Error()))
			}
		case <-ctx.Done():
			return
		}
		if !sleep(ctx, progressPause) {
			return
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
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
		did, err = w.d.mailbox.Relay(w.d.abort, w.Name, e, func(to handoff.Address) mailbox.Draft { return w.draft(e, to, "relay") })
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
