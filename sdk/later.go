package sdk

import (
	"context"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A Daemon lets a plugin call the daemon outside Handle. The plugin receives it in [Config]. It is safe
// for concurrent use.
type Daemon struct {
	client pluginrpc.DaemonClient
}

// Reply answers and closes a task for which Handle has returned [Later], or is about to return it.
// ticket is the task's [Handoff.Ticket], and attach lists the paths of files to attach. r.Status must
// not be [NeedsInput].
//
// Reply may be called at any time, and ctx need not come from Handle. It returns once the reply is in
// the daemon's outbox. Calling it again with the same ticket sends nothing. If the task has already
// ended in another way, for example by being cancelled, Reply returns a [Permanent] error.
func (d Daemon) Reply(ctx context.Context, ticket string, r Reply, attach ...string) (err error) {
	if d.client == nil {
		return Permanent(errors.New("this Daemon is not connected; use the one in the Config that Configure gets"))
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
