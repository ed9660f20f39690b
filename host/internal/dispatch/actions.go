package dispatch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// progressPause is the minimum time between two progress notes on a task, because each note is a commit to the
// ledger. If several notes arrive within that time, only the last is kept.
const progressPause = 500 * time.Millisecond

// actions implements the calls that a plugin can make to the daemon during one round of an attempt at e.
type actions struct {
	w     *worker
	e     *store.Entry
	note  func(string)
	files *scratch
	// round ends when the plugin has returned.
	round context.Context
	// vets is the round number if a guard is judging a correction or an answer, and otherwise 0. refused is set if
	// the guard then tries something that is not allowed, such as a forward. That counts as refusing the message.
	vets    int
	refused error
	// stoppedWaiting is true if the daemon stopped while the plugin waited for an answer.
	stoppedWaiting atomic.Bool
	// counted is true once the plugin has reported tokens.
	counted bool

	mu        sync.Mutex
	notes     chan string // holds the latest note that is not yet reported
	reporting sync.WaitGroup
	// approvals counts the pending requests for approval. While there are any, Progress does not replace their note.
	approvals int
}

// handle makes an attempt, and acts on its result. No progress is reported after it returns.
func (w *worker) handle(ctx context.Context, job store.Job, e *store.Entry) error {
	r := &run{Handler: w.Handler, e: e, files: &scratch{stateDir: w.StateDir}, stopping: func() bool { return w.d.abort.Err() != nil }}
	r.saves, r.talk = w.d.isOwnTask(e) && w.role().Answers, w.converse(ctx, e, r.files)
	r.note = w.noter(ctx, e)
	r.call = func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		return w.call(ctx, &actions{w: w, e: e, note: r.note, files: r.files}, h, r.saves && (w.Git != "" || w.Check != nil || w.takes(sdk.Correction)))
	}
	if len(w.guards) > 0 {
		r.vet = w.vet
	}
	first := Handoff(e, int(job.Attempts))
	first.OutDir, first.Ticket = w.outDir(e), w.ticket(e)
	defer w.clearOut(e, false)
	switch result, err := r.do(ctx, w.d.mailbox.Workspace(), first); {
	case err != nil:
		return err
	case r.refused:
		return w.finish(job, e, result)
	case w.IsGuard && !w.stillGuards():
		w.mark(e, store.Mark{Op: store.Skipped, Note: "it is no longer a guard, so its verdict is dropped"})
		return nil
	case result.Disposition == sdk.Later && first.Ticket != "":
		return w.leaveForLater(ctx, job, e)
	case w.takes(sdk.Answer) && r.talk.commandAsked():
		return r.talk.ask(nil)
	case w.takes(sdk.Answer) && r.talk != nil && asks(result):
		return r.talk.ask(result.Reply)
	default:
		return w.finish(job, e, result)
	}
}

// noter returns a function that sets the progress note of e.
func (w *worker) noter(ctx context.Context, e *store.Entry) func(string) {
	return func(text string) {
		if err := w.progress(ctx, e, text); err != nil {
			w.log.Debug("a note of progress was dropped", "id", inert.Line(e.ID), "error", inert.Line(err.Error()))
		}
	}
}

// call runs the plugin for one round. If holds is true and the plugin's command sends a closing reply by itself,
// that reply is held back and becomes the round's result.
func (w *worker) call(ctx context.Context, a *actions, h sdk.Handoff, holds bool) (result sdk.Result, err error) {
	if w.IsGuard { // Guarded handlers call the guard's plugin too, so its concurrency limit is enforced here.
		select {
		case w.judging <- struct{}{}:
			defer func() { <-w.judging }()
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
	round, end := context.WithCancel(ctx)
	a.round = round
	defer a.reporting.Wait()
	defer end()
	release := func() *mailbox.HeldReply { return nil }
	if holds {
		if release, err = w.d.mailbox.HoldReplies(ctx, a.e); err != nil {
			return result, err
		}
	}
	questions := w.guardQuestions(a.e)
	result, err = w.Runner.Handle(pluginproc.WithActions(ctx, a), h, w.Timeout)
	held := release()
	switch err = cmp.Or(err, a.refused); {
	case err != nil && a.stoppedWaiting.Load():
		return result, errStoppedWaiting
	case err != nil:
		return result, err
	case w.IsGuard && (asks(result) || result.Disposition == sdk.Later || w.guardQuestions(a.e) > questions):
		return result, w.checkLater()
	}
	if w.noteCounted(a.counted); held == nil {
		return result, nil
	}
	result.Reply = &sdk.Reply{Status: sdk.Status(held.Status), Summary: held.Summary, Document: held.Document}
	files, err := handoff.ParseAttachments(held.Attachments)
	for i := 0; i < len(files) && err == nil; i++ {
		_, err = attach.Save(h.OutDir, files[i].Name, files[i])
	}
	return result, err
}

// progress sets the note that the asker of e sees. It does nothing unless the asker follows the task's state.
func (w *worker) progress(ctx context.Context, e *store.Entry, note string) (err error) {
	if w.d.isFollowed(e) {
		_, err = w.d.mailbox.ReplyClaiming(ctx, e, task.Working, mailbox.Draft{Summary: note})
	}
	return err
}

// draft returns a draft of a message that the handler sends for e. Its id depends on the handler, e, to and key, so
// every attempt uses the same id.
func (w *worker) draft(e *store.Entry, to handoff.Address, key string) mailbox.Draft {
	return mailbox.Draft{ID: w.idFor(e, string(handoff.Netstrings(to.String(), key))), To: to, Keep: keepTime, Verbatim: true}
}

func (a *actions) Send(ctx context.Context, m pluginproc.Message) (_ string, err error) {
	if a.vets > 0 { // The guard must get a separate verdict on each message that it judges, even if it reuses a key.
		m.Key += fmt.Sprint(" in vetting ", a.vets)
	}
	d := a.w.draft(a.e, a.w.d.mailbox.Address(m.To), m.Key)
	d.Summary, d.Document, d.Re = m.Summary, m.Document, m.Re
	if d.Attachments, err = attach.Read(m.Attach...); err != nil {
		return "", sdk.Permanent(err)
	}
	o := mailbox.AskOptions{Deadline: m.Deadline}
	if m.Awaited {
		return sent(d, a.w.ask(ctx, a.e, d, o))
	}
	return sent(d, a.w.d.sendFor(ctx, a.e, handoff.Kind(m.Kind), d, o))
}

func (a *actions) Forward(ctx context.Context, to string) (string, error) {
	if a.vets > 0 {
		a.refused = sdk.Permanent(errors.New("a guard cannot forward a task that has begun"))
		return "", a.refused
	}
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

// Progress queues the note and returns at once, so that the plugin does not wait for the disk or another machine.
func (a *actions) Progress(note string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.approvals == 0 {
		a.queueNote(note)
	}
	return nil
}

// queueNote replaces any note that is not yet reported. The caller holds a.mu.
func (a *actions) queueNote(note string) {
	if !a.w.d.isFollowed(a.e) {
		return
	}
	if a.notes == nil {
		a.notes = make(chan string, 1)
		a.reporting.Go(func() { a.report(a.round) })
	}
	select {
	case <-a.notes:
	default:
	}
	a.notes <- a.w.Commands.Secrets.Text(note)
}

func (a *actions) Transcribe(kind sdk.RemarkKind, text string) error {
	if !a.w.d.isOwnTask(a.e) {
		return nil
	}
	remark := ledger.Remark{At: store.Now(), Kind: string(kind), Text: a.w.Commands.Secrets.Text(text)}
	return a.w.d.ledger.Transcribe(ledger.KeyOf(&a.e.Record), remark)
}

func (a *actions) Approve(ctx context.Context, text string) (granted bool, err error) {
	d := a.w.d
	if !d.isOwnTask(a.e) {
		return false, pluginproc.ErrNoApproval
	}
	request := ledger.Approval{ID: strings.ToLower(rand.Text()[:8]), Text: text, Task: ledger.KeyOf(&a.e.Record), Name: d.name}
	masked := request // Only the owner sees the unmasked text.
	masked.Text = a.w.Commands.Secrets.Text(text)
	count := func(change int, note string) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.approvals += change; change > 0 || a.approvals == 0 {
			a.queueNote(note)
		}
	}
	count(1, masked.Note())
	granted, err = d.ledger.AwaitApproval(ctx, request, func() {
		if err := d.ledger.AnnounceApproval(masked); err != nil {
			a.w.log.Warn("the notice of a request for approval could not be stored", "error", inert.Line(err.Error()))
		}
	})
	count(-1, fmt.Sprintf("the request %s was %s", request.ID, map[bool]string{true: "approved", false: "not approved"}[granted]))
	return granted, err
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

// relays handles e if it is about a task that this handler forwarded, and reports whether it is. Such a
// Handoff is passed on to the other side, so neither the plugin nor an agent gets it. relays also returns
// true if the relay failed.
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
