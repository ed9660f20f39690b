package sdktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// ErrSkipped is returned for a Handoff that the daemon would not give to the plugin. Test for it with
// [errors.Is].
var ErrSkipped = errors.New("the daemon would skip this")

// Handle makes one attempt at h, and returns what the daemon would see. An error from the plugin keeps
// its text and its marks, such as [sdk.Permanent], but loses its type. If h has no Record, Handle first
// fills h in with [Handoff].
//
// Handle follows the daemon's rules. A [sdk.Worker] receives only tasks from verified senders; for any
// other Handoff, Handle returns [ErrSkipped] unless AllMail is set. A task from a verified sender gets
// an OutDir and a Ticket, and a task expires at its Deadline. Cancelling ctx cancels the task. Where the
// daemon would kill the plugin for not returning in time, Handle returns an error.
func (p *Plugin) Handle(ctx context.Context, h sdk.Handoff) (result sdk.Result, err error) {
	if h.Record == nil {
		h = Handoff(h)
	}
	t := p.open(&h)
	if t == nil && p.role.Worker && !p.AllMail {
		return result, fmt.Errorf("%w: a Worker gets only tasks from verified senders; set Kind and Sender, or Plugin.AllMail", ErrSkipped)
	}
	call, withdraw := context.WithCancelCause(context.WithoutCancel(ctx))
	defer withdraw(nil)
	defer context.AfterFunc(ctx, func() { withdraw(sdk.ErrCancelled) })()
	if h.Kind == sdk.Task && !h.Deadline.IsZero() {
		defer time.AfterFunc(time.Until(h.Deadline), func() { withdraw(sdk.ErrExpired) }).Stop()
	}
	if h.OutDir != "" {
		if err := os.MkdirAll(h.OutDir, 0o700); err != nil {
			return result, err
		}
	}
	result, err = p.handle(pluginproc.WithActions(call, fakeActions{p, h}), h, p.Timeout)
	if t != nil && err == nil {
		err = p.endRound(t, result.Reply)
	}
	return result, err
}

// Continue runs the next round of the task with the given id, with u as the new Update. The previous
// round's reply is removed from [Plugin.Replies], unless it was a question. Continue returns
// [ErrSkipped] if the plugin has not had that task, or is not a [sdk.Conversation] whose Rounds include
// u.Kind.
func (p *Plugin) Continue(ctx context.Context, id string, u sdk.Update) (sdk.Result, error) {
	p.mu.Lock()
	var h sdk.Handoff
	for _, t := range p.tasks {
		if t.last.ID != id || !p.role.Takes(u.Kind) {
			continue
		}
		h, t.closed = t.last, false
		h.Round, h.Earlier, h.Updates = h.Round+1, slices.Concat(h.Earlier, h.Updates, t.question), []sdk.Update{u}
		p.replies = slices.DeleteFunc(p.replies, func(r Reply) bool { return r.Task == id && r.Status != sdk.NeedsInput })
	}
	p.mu.Unlock()
	if h.ID == "" {
		return sdk.Result{}, fmt.Errorf("%w: the plugin has had no task %q from a verified sender, or takes no round for a %s", ErrSkipped, id, u.Kind)
	}
	return p.Handle(ctx, h)
}

// handleInProcess calls a plugin that runs in the test's process. Where the daemon would kill the
// plugin, it abandons the call and returns an error.
func handleInProcess(ctx context.Context, client pluginproc.Client, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
	call, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	var ignored error
	client.Overdue = func(bool, <-chan struct{}) {
		ignored = errors.New("the plugin went on after its task had ended, and would be killed")
	}
	errTimeout := fmt.Errorf("timed out after %v: the plugin did not answer, and would be killed", timeout)
	call, timer := client.WithLimit(call, timeout, func() { kill(errTimeout) })
	defer timer.Pause()
	result, err := client.Handle(call, h, timeout)
	if errors.Is(context.Cause(call), errTimeout) {
		err = errTimeout
	}
	return result, cmp.Or(ignored, err)
}
