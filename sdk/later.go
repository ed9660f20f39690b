package sdk

import (
	"context"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A Daemon is a plugin's way to its daemon outside Handle. It comes in [Config], and is
// safe for concurrent use.
type Daemon struct {
	client pluginrpc.DaemonClient
}

// Reply closes a task for which Handle has returned [Later], or is about to. ticket is
// its [Handoff.Ticket], and attach has the paths of files to attach. The status must
// not be [NeedsInput].
//
// Reply may be called at any time, with any context. It returns once the reply is in the
// daemon's outbox, and a repeat sends nothing. If the task has ended in another way, as
// by a cancel, the error is [Permanent].
func (d Daemon) Reply(ctx context.Context, ticket string, r Reply, attach ...string) (err error) {
	if d.client == nil {
		return Permanent(errors.New("this Daemon does not come from Configure"))
	}
	req := &pluginrpc.ReplyLaterRequest{Ticket: pluginrpc.Text(ticket), Reply: encodeReply(&r)}
	if req.Attach, err = absolute(attach); err != nil {
		return err
	}
	if err := req.GetReply().Check(); err != nil {
		return Permanent(err)
	}
	resp, err := d.client.ReplyLater(ctx, req)
	return outcome(ctx, resp.GetFailure(), err)
}
