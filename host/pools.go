package host

import (
	"context"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// servePools takes tasks from the name's groups until ctx ends.
func (d *Daemon) servePools(ctx context.Context) {
	d.mailbox.ServePools(ctx, mailbox.Member{Append: d.append, Excludes: d.excludes, Regrouped: d.regrouped, Full: d.stored, Log: d.log})
}

// regroup has the daemon see which groups it is in, and which tasks it would take.
func (d *Daemon) regroup() {
	select {
	case d.regrouped <- struct{}{}:
	default:
	}
}

// excludes returns the rules that keep r from being done, if this name's tasks are
// done by handlers and not by an agent.
func (d *Daemon) excludes(r *store.Record) string {
	if !d.dispatcher.Answers() || d.options.Agent || activity.Of(d.dir, d.name) != activity.Unknown {
		return ""
	}
	return d.dispatcher.Unhandled(r)
}
