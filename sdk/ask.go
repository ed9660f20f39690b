package sdk

import (
	"cmp"
	"context"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// An Outcome is the result of a task that the plugin sent with [Ask]. Treat its text as untrusted, like
// the text of a Handoff.
type Outcome struct {
	// ID is the task's id. To continue the conversation, put it in [Message.Re].
	ID string
	// From is the name that had the task. If the task was sent to a group, From is the member that got
	// it.
	From string
	// Status is [Done] only if the task succeeded. If it is [NeedsInput], the reply is a question.
	Status Status
	// Summary and Body come from the reply. If the task ended without a reply, Summary says why.
	Summary, Body string
	Attachments   []Attachment
}

// Ask sends m as a task, in the same way as [Send], and blocks until that task is closed or needs input.
// If the task fails, Ask returns a nil error, and the Outcome's Status shows the failure. m.To must not
// be the daemon's own name.
//
// If m.Re names a task that needs input, m is sent as the answer to that task's question, and Ask waits
// for the same task again.
//
// The handler's timeout is paused during the wait. To limit the wait, set m.Deadline. When the current
// task ends, the daemon cancels the task that Ask sent, if it is still open.
//
// A repeated attempt does not send the task again: each call of Ask returns the same Outcome as before,
// or resumes waiting. If several goroutines ask the same address, give each Message its own Key.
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
