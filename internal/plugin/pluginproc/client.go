package pluginproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// errDisconnected means that a call failed because there was no working connection to the plugin.
var errDisconnected = errors.New("the connection to the plugin failed")

// Withdrawn reports whether an attempt's context has ended because its task was cancelled or has
// expired. The context's cause is then [sdk.ErrCancelled] or [sdk.ErrExpired].
func Withdrawn(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), sdk.ErrCancelled) || errors.Is(context.Cause(ctx), sdk.ErrExpired)
}

// A Client calls a plugin over gRPC, and converts between the protocol's types and those of package sdk.
// The text of its errors is limited in length and safe to show on a terminal.
type Client struct {
	RPC pluginrpc.HandlerClient
	// Service answers the calls that the plugin makes to the daemon.
	Service *Service
	// Grace is how long a call may keep running after its timeout, or after its task has ended. The
	// default is 3 s.
	Grace time.Duration
	// Overdue, if set, is called when a Handle call has not been seen to return within Grace of the end
	// of its task. The Client abandons the call when Overdue returns.
	//
	// running is false if the plugin does not implement Cancel. The Client then cannot see the call
	// return, so the call may already have finished. returned is closed if the call is seen to return
	// late.
	Overdue func(running bool, returned <-chan struct{})
}

// A Role is what a plugin declares about itself in its response to Configure.
type Role struct {
	// Worker is true if the plugin answers tasks.
	Worker bool
	// Rounds lists the kinds of Update that start a new round.
	Rounds []sdk.UpdateKind
}

// Takes reports whether an Update of the given kind starts a new round.
func (r Role) Takes(kind sdk.UpdateKind) bool { return slices.Contains(r.Rounds, kind) }

// Configure sends the plugin its config and its log level, and returns the Role that the plugin
// declares.
func (c Client) Configure(ctx context.Context, config sdk.Config, level hclog.Level) (role Role, _ error) {
	table := string(config.JSON)
	if table == "" || table == "null" {
		table = "{}"
	}
	resp, err := c.RPC.Configure(ctx, &pluginrpc.ConfigureRequest{
		Handler: config.Handler, Dir: config.Dir, Inbox: config.Inbox, ConfigJson: table, LogLevel: level.String(),
		StateDir: config.StateDir, DaemonSocket: c.Service.socket, CheckOnly: config.CheckOnly,
	})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return role, config.Decode(&struct{}{})
	case err != nil:
		return role, callError(ctx, err)
	case resp.GetError() != "":
		return role, errors.New(foreign(resp.GetError()))
	}
	for _, kind := range resp.GetRounds() {
		role.Rounds = append(role.Rounds, sdk.UpdateKind(kind))
	}
	role.Worker = resp.GetWorker()
	return role, nil
}

// WithLimit returns the context for a call of Handle, and a timer that calls expire if the call runs for
// longer than timeout plus Grace. The caller must stop the timer afterwards, by pausing it.
func (c Client) WithLimit(ctx context.Context, timeout time.Duration, expire func()) (context.Context, *pluginrpc.Timer) {
	if timeout <= 0 {
		return ctx, nil
	}
	timer := pluginrpc.NewTimer(timeout+cmp.Or(c.Grace, defaultGrace), expire)
	return context.WithValue(ctx, timerKey{}, timer), timer
}

// Handle makes one attempt at h. It tells the plugin the timeout, where 0 means none, but does not
// enforce it; use [Client.WithLimit] for that. The plugin can call back to the daemon only if ctx comes
// from [WithActions].
func (c Client) Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
	token, end := c.Service.begin(ctx, h.Round)
	defer end()
	call, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	supervised := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(supervised)
		defer hangUp()
		if Withdrawn(ctx) {
			c.cancel(call, hangUp, &pluginrpc.CancelRequest{Token: token, Expired: errors.Is(context.Cause(ctx), sdk.ErrExpired)})
		}
	})
	resp, err := c.RPC.Handle(call, &pluginrpc.HandleRequest{Handoff: encode(&h), TimeoutMs: pluginrpc.Millis(timeout), Token: token})
	if hangUp(); !stop() {
		<-supervised
	}
	if err != nil || ctx.Err() != nil {
		return sdk.Result{}, callError(ctx, err)
	}
	if failure := resp.GetFailure(); failure != nil {
		err := errors.New(cmp.Or(foreign(failure.GetMessage()), "the plugin failed and did not say why"))
		if failure.GetPermanent() {
			return sdk.Result{}, sdk.Permanent(err)
		}
		if failure.GetNotReady() {
			err = sdk.NotReady(err)
		}
		millis := min(max(failure.GetRetryAfterMs(), 0), math.MaxInt64/int64(time.Millisecond))
		return sdk.Result{}, sdk.RetryAfter(err, time.Duration(millis)*time.Millisecond)
	}
	if err := resp.Check(); err != nil {
		return sdk.Result{}, sdk.Permanent(err)
	}
	return sdk.Result{Disposition: sdk.Disposition(resp.GetDisposition()), Reply: decodeReply(resp.GetReply())}, nil
}

func decodeReply(r *pluginrpc.Reply) *sdk.Reply {
	if r == nil {
		return nil
	}
	return &sdk.Reply{Summary: r.GetSummary(), Document: r.GetDocument(), Status: sdk.Status(r.GetStatus())}
}

// cancel asks the plugin to end a Handle call, and waits up to Grace for the call to return before it
// calls Overdue. The context call ends when the Handle call has returned.
func (c Client) cancel(call context.Context, hangUp func(), req *pluginrpc.CancelRequest) {
	grace, stop := context.WithTimeout(context.WithoutCancel(call), cmp.Or(c.Grace, defaultGrace))
	defer stop()
	returned, running := call.Done(), true
	unlink := context.AfterFunc(call, stop)
	// A Cancel request fails if it reaches the plugin before the Handle call does, so retry it.
	for _, err := c.RPC.Cancel(grace, req); err != nil && grace.Err() == nil; _, err = c.RPC.Cancel(grace, req) {
		if status.Code(err) == codes.Unimplemented && unlink() {
			returned, running = nil, false
			hangUp()
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if <-grace.Done(); errors.Is(grace.Err(), context.DeadlineExceeded) && c.Overdue != nil {
		c.Overdue(running, returned)
	}
}

func encode(h *sdk.Handoff) *pluginrpc.Handoff {
	text := pluginrpc.Text
	return &pluginrpc.Handoff{
		Id:               text(h.ID),
		To:               text(h.To),
		Kind:             text(string(h.Kind)),
		Summary:          text(h.Summary),
		Document:         text(h.Document),
		DocumentError:    text(h.DocumentError),
		ReplyTo:          text(h.ReplyTo),
		Transport:        text(h.Transport),
		ReceivedAtUnixMs: h.ReceivedAt.UnixMilli(),
		Sender:           &pluginrpc.Sender{Claimed: text(h.Sender.Claimed), Method: text(h.Sender.Method), Reason: text(h.Sender.Reason)},
		Attempt:          int32(h.Attempt),
		Record:           h.Record,
		Stamps:           text(strings.TrimSuffix(h.Document, h.Body)),
		Thread:           text(h.Thread),
		DeadlineUnixMs:   pluginrpc.UnixMilli(h.Deadline),
		Status:           text(string(h.Status)),
		Hops:             int32(h.Hops),
		Dir:              text(h.Dir),
		Round:            int32(h.Round),
		Updates:          encodeUpdates(h.Updates),
		Earlier:          encodeUpdates(h.Earlier),
		Attachments:      encodeAttachments(h.Attachments),
		OutDir:           text(h.OutDir),
		Ticket:           text(h.Ticket),
		Urgent:           h.Urgent,
		After:            encodePosts(h.After),
		History:          encodePosts(h.History),
	}
}

func encodePosts(all []sdk.Post) (posts []*pluginrpc.Post) {
	text := pluginrpc.Text
	for _, p := range all {
		posts = append(posts, &pluginrpc.Post{
			Task: text(p.Task), Subject: text(p.Subject), From: text(p.From), Unverified: p.Unverified, Status: text(string(p.Status)), Text: text(p.Text),
		})
	}
	return posts
}

func encodeUpdates(all []sdk.Update) (updates []*pluginrpc.Update) {
	for _, u := range all {
		updates = append(updates, &pluginrpc.Update{
			Kind: string(u.Kind), Summary: pluginrpc.Text(u.Summary), Body: pluginrpc.Text(u.Body), Attachments: encodeAttachments(u.Attachments), Record: u.Record,
		})
	}
	return updates
}

func encodeAttachments(all []sdk.Attachment) (files []*pluginrpc.Attachment) {
	for _, a := range all {
		files = append(files, &pluginrpc.Attachment{Name: pluginrpc.Text(a.Name), Path: pluginrpc.Text(a.Path), Size: a.Size})
	}
	return files
}

func callError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s := status.Convert(err)
	switch detail := foreign(s.Message()); s.Code() {
	case codes.Unavailable, codes.Canceled:
		return fmt.Errorf("%w: %s", errDisconnected, detail)
	case codes.ResourceExhausted:
		return fmt.Errorf("%s; a plugin must accept requests of 160 MiB, and keep a reply within 16 MiB", detail)
	default:
		return fmt.Errorf("the plugin answered with gRPC status %v: %s", s.Code(), detail)
	}
}

// foreign truncates and escapes text from a plugin, so that it can go in an error message.
func foreign(text string) string {
	const limit = 2000
	return inert.Short(text[:min(len(text), 4*limit)], limit)
}
