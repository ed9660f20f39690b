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
	// To is an address, written as on the command line. A task for "@group" goes to one member of the
	// group. A notification for "@group" goes to every member, and Send does not return the ids of those
	// copies.
	To string
	// Kind defaults to [Notification]. The reply to a [Task] arrives in the daemon's Inbox, with ReplyTo
	// set to the id that Send returned. To wait for the reply, use Ask.
	Kind Kind
	// Summary is required, and at most 64 KiB.
	Summary string
	// Document is at most 16 MiB.
	Document string
	// Key identifies this Message among those sent for the same Handoff, so that a repeated attempt does
	// not send it twice. Without a Key, the nth Message to an address counts as a repeat of the nth
	// Message that an earlier attempt sent to that address. Set Key only if attempts can send different
	// messages to one address, or send them in a different order.
	Key string
	// Re is the id of an earlier task that this Message follows up, as with "xfer ask --re".
	Re string
	// Deadline is when the task expires. For [Ask], it defaults to the deadline of the current task, if
	// that task has one.
	Deadline time.Time
}

// Send sends m under the daemon's name. It returns the message's id once the message is in the daemon's
// outbox, and does not wait for delivery. ctx must come from a call of [Handler.Handle] that has not yet
// returned. Handle can return an error from Send unchanged, because the error is already marked
// [Permanent] if a retry cannot help.
//
// attach lists the paths of files to attach. Their total size must be at most 12 MiB.
//
// If an earlier attempt at the same Handoff has already sent m, Send sends nothing and returns the same
// id. See [Message.Key].
//
// The receiver sees m as verified and from the daemon's name, even if the current Handoff came from an
// unverified sender. To pass on a sender's text, use [Forward] instead.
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

// Forward sends a copy of the current Handoff to the address to. Each address gets one copy, however
// many attempts are made. The copy has the same kind, body, attachments and deadline, and its summary
// starts by naming the original sender. In other respects Forward is like [Send].
//
// The copy of an unverified Handoff arrives unverified, unless the handler has
// vouch = true.
//
// If Handle forwards a task and returns no Reply, the task stays open, and the daemon passes the answer
// to the copy back to the original asker.
func Forward(ctx context.Context, to string) (id string, err error) {
	a, err := attemptOf(ctx)
	if err != nil {
		return "", err
	}
	resp, err := a.daemon.Forward(ctx, &pluginrpc.ForwardRequest{Token: a.token, To: pluginrpc.Text(to)})
	return resp.GetId(), outcome(ctx, resp.GetFailure(), err)
}

// Progress marks the current task as working, and sets a note of up to 200 characters that the asker
// sees in "xfer tasks". It does not wake the asker, and does nothing if the Handoff is a notification.
// ctx must come from [Handler.Handle].
//
// Progress is best effort. If notes come less than half a second apart, only the last is shown. A note
// that cannot be delivered is dropped.
func Progress(ctx context.Context, note string) {
	if a, err := attemptOf(ctx); err == nil {
		note = pluginrpc.Text(note[:min(len(note), pluginrpc.MaxSummary)])
		_, _ = a.daemon.Progress(ctx, &pluginrpc.ProgressRequest{Token: a.token, Note: note})
	}
}

// An attempt is stored in the context of a Handle call. It holds what functions such as Send need to
// call the daemon.
type attempt struct {
	daemon pluginrpc.DaemonClient
	token  string
	timer  *pluginrpc.Timer
	// name is the daemon's name, and deadline is the task's deadline.
	name     string
	deadline time.Time
}

type attemptKey struct{}

// wait pauses the attempt's timer until done is called, and returns the context for an RPC that may
// block indefinitely. That context is cancelled when ctx ends, but has no deadline for gRPC to enforce.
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

// outcome turns the result of an RPC to the daemon into one error, or nil. err is the RPC's own error,
// and failure is the one in the daemon's response.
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
