package sdk

import (
	"cmp"
	"context"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// An Outcome is how a task that the plugin asked has ended. Its text is its sender's, like a Handoff's.
type Outcome struct {
	// ID is that of the task. To go on with the conversation, put it in [Message.Re].
	ID string
	// From is who had the task. For a group it is the member.
	From string
	// Status is [Done] only if the task was done. With [NeedsInput], the reply is a question.
	Status Status
	// Summary and Body are those of the reply. If there was none, Summary says why.
	Summary, Body string
	Attachments   []Attachment
}

// Ask sends m as a task, as [Send] does, and waits until that is closed or needs input.
// A task that fails is an Outcome, and not an error. m.To must not be the daemon's own name.
//
// If m.Re is a task that needs input, m is the answer, and Ask waits for that same task again.
//
// The wait does not count towards the handler's timeout. To limit it, set m.Deadline.
// If the task is still open when the one that is being handled ends, it is cancelled.
//
// A repeated attempt does not ask twice: each call gets the Outcome that it got before,
// or goes on waiting. To ask one address from several goroutines, give each Message a Key.
func Ask(ctx context.Context, m Message, attach ...string) (Outcome, error) {
	a, err := attemptOf(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if m.To == a.name {
		return Outcome{}, Permanent(fmt.Errorf("%q would be waiting for itself; ask another name", a.name))
	}
	m.Kind, m.Deadline = Task, cmp.Or(m.Deadline, a.deadline)
	id, err := a.send(ctx, m, attach, true)
	if err != nil {
		return Outcome{}, err
	}
	call, done := a.wait(ctx)
	defer done()
	resp, err := a.daemon.Wait(call, &pluginrpc.WaitRequest{Token: a.token, Id: id, Re: pluginrpc.Text(m.Re)})
	reply := resp.GetReply()
	return Outcome{
		ID: resp.GetTask(), From: resp.GetFrom(), Status: Status(reply.GetStatus()), Summary: reply.GetSummary(), Body: reply.GetDocument(),
		Attachments: decodeAttachments(resp.GetAttachments()),
	}, outcome(ctx, resp.GetFailure(), err)
}
