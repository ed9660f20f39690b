package sdk

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A Message is a new Handoff, for [Send] or [Ask].
type Message struct {
	// To is an address, as on the command line. A task for "@group" goes to one
	// member, and a notification to each, under ids that Send does not return.
	To string
	// Kind is [Notification] if empty. The reply to a [Task] comes to the
	// daemon's Inbox, with ReplyTo set to the id that Send returned. To wait for
	// the reply, use Ask.
	Kind Kind
	// Summary is required, and at most 64 KiB.
	Summary string
	// Document is at most 16 MiB.
	Document string
	// Key tells this Message from others that the same Handoff causes. Set it
	// only if attempts can differ in what they send to one address, or in what
	// order: by default, the nth Message to an address repeats an earlier
	// attempt's nth.
	Key string
	// Re is the id of an earlier task that this follows up, as with "xfer ask --re".
	Re string
	// Deadline is when a task expires. For [Ask], the default is the deadline of the
	// task that is being handled, if that has one.
	Deadline time.Time
}

// Send sends m as the daemon's name, and returns its id once it is in the
// daemon's outbox. ctx must come from [Handler.Handle], which must not
// have returned. An error can be returned from Handle as it is.
//
// attach has the paths of files to attach, of at most 12 MiB together.
//
// A repeated attempt does not send twice: Send returns the first id again.
//
// m arrives verified, whoever sent the Handoff that is being handled. To pass on
// a sender's text, use [Forward].
func Send(ctx context.Context, m Message, attach ...string) (id string, err error) {
	a, err := attemptOf(ctx)
	if err != nil {
		return "", err
	}
	return a.send(ctx, m, attach, false)
}

func (a attempt) send(ctx context.Context, m Message, attach []string, awaited bool) (id string, err error) {
	req := &pluginrpc.SendRequest{
		Token: a.token, To: pluginrpc.Text(m.To), Kind: string(m.Kind), Summary: m.Summary, Document: m.Document, Key: pluginrpc.Text(m.Key),
		Re: pluginrpc.Text(m.Re), DeadlineUnixMs: pluginrpc.UnixMilli(m.Deadline), Awaited: awaited,
	}
	if req.Attach, err = absolute(attach); err != nil {
		return "", err
	}
	if err := req.Check(); err != nil {
		return "", Permanent(err)
	}
	resp, err := a.daemon.Send(ctx, req)
	return resp.GetId(), outcome(ctx, resp.GetFailure(), err)
}

func absolute(paths []string) (all []string, err error) {
	for _, path := range paths {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		all = append(all, path)
	}
	return all, nil
}

// Forward sends a copy of the Handoff that is being handled to an address, once
// over all attempts, and is otherwise like [Send]. The copy has the same kind,
// body, attachments and deadline, and its summary begins by saying whose Handoff it was.
//
// The copy of an unverified Handoff arrives unverified, unless the handler has
// vouch = true.
//
// If Handle then returns no Reply, a forwarded task stays open, and the daemon
// passes the copy's answer back to the asker.
func Forward(ctx context.Context, to string) (id string, err error) {
	a, err := attemptOf(ctx)
	if err != nil {
		return "", err
	}
	resp, err := a.daemon.Forward(ctx, &pluginrpc.ForwardRequest{Token: a.token, To: pluginrpc.Text(to)})
	return resp.GetId(), outcome(ctx, resp.GetFailure(), err)
}

// Progress marks the task that is being handled as working, with a note of up to
// 200 characters that its asker sees in "xfer tasks". It wakes nobody, and does
// nothing for a notification. ctx must come from [Handler.Handle]. Of notes less
// than half a second apart the last is shown, and one that cannot be delivered is
// dropped.
func Progress(ctx context.Context, note string) {
	if a, err := attemptOf(ctx); err == nil {
		note = pluginrpc.Text(note[:min(len(note), pluginrpc.MaxSummary)])
		_, _ = a.daemon.Progress(ctx, &pluginrpc.ProgressRequest{Token: a.token, Note: note})
	}
}

// An attempt is what the context of a Handle call needs to reach the daemon.
type attempt struct {
	daemon pluginrpc.DaemonClient
	token  string
	timer  *pluginrpc.Timer
	// name is the daemon's, and deadline is that of the task.
	name     string
	deadline time.Time
}

type attemptKey struct{}

// wait stops the attempt's timer until done is called, and returns the context for a call
// that may take any time. That ends with ctx, but gRPC sees no deadline in it.
func (a attempt) wait(ctx context.Context) (call context.Context, done func()) {
	resume := a.timer.Pause()
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	return call, func() {
		stop()
		cancel()
		resume()
	}
}

func attemptOf(ctx context.Context) (attempt, error) {
	a, ok := ctx.Value(attemptKey{}).(attempt)
	if !ok {
		return a, Permanent(errors.New("this context does not come from Handle; in a test, call the handler through sdktest.Start"))
	}
	return a, nil
}

// outcome is the error of a call to the daemon, if it had one.
func outcome(ctx context.Context, failure *pluginrpc.Failure, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("call the daemon: %w", err)
	case failure.GetPermanent():
		return Permanent(errors.New(failure.GetMessage()))
	case failure != nil:
		return errors.New(failure.GetMessage())
	}
	return nil
}
