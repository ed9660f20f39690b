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

// errDisconnected means that a call failed for want of a connection.
var errDisconnected = errors.New("the connection to the plugin failed")

// ErrWithdrawn is the cause with which to end an attempt's context when its task is
// cancelled or expires. Handle then gives the plugin time to stop.
var ErrWithdrawn = errors.New("the task was withdrawn")

// A Client makes the protocol's calls in the terms of package sdk. The text of
// its errors is bounded and inert.
type Client struct {
	RPC pluginrpc.HandlerClient
	// Service answers the plugin's own calls.
	Service *Service
}

// A Role is what a plugin says of itself when it is configured.
type Role struct {
	// Worker is true if it answers tasks.
	Worker bool
	// Rounds are the kinds of Update for which it takes a further round.
	Rounds []sdk.UpdateKind
}

// Takes reports whether an Update of a kind starts a round.
func (r Role) Takes(kind sdk.UpdateKind) bool { return slices.Contains(r.Rounds, kind) }

// Configure hands the plugin its config and the level to log at.
func (c Client) Configure(ctx context.Context, config sdk.Config, level hclog.Level) (role Role, _ error) {
	table := string(config.JSON)
	if table == "" || table == "null" {
		table = "{}"
	}
	resp, err := c.RPC.Configure(ctx, &pluginrpc.ConfigureRequest{
		Handler: config.Handler, Dir: config.Dir, Inbox: config.Inbox, ConfigJson: table, LogLevel: level.String(),
		StateDir: config.StateDir, DaemonSocket: c.Service.socket,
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

// Handle makes one attempt. It tells the plugin the timeout, where 0 is none,
// and leaves enforcing it to the caller. See [WithActions] for ctx.
func (c Client) Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
	token, end := c.Service.begin(ctx)
	defer end()
	call, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrWithdrawn) {
			c.cancel(call, token)
		}
		hangUp()
	})()
	resp, err := c.RPC.Handle(call, &pluginrpc.HandleRequest{Handoff: encode(&h), TimeoutMs: pluginrpc.Millis(timeout), Token: token})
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
	result := sdk.Result{Disposition: sdk.Disposition(resp.GetDisposition())}
	if reply := resp.GetReply(); reply != nil {
		result.Reply = &sdk.Reply{Summary: reply.GetSummary(), Document: reply.GetDocument(), Status: sdk.Status(reply.GetStatus())}
	}
	return result, nil
}

// cancel asks the plugin to end a call, and waits a while for that to return.
func (c Client) cancel(call context.Context, token string) {
	call, stop := context.WithTimeout(call, defaultGrace)
	defer stop()
	if _, err := c.RPC.Cancel(call, &pluginrpc.CancelRequest{Token: token}); err == nil {
		<-call.Done()
	}
}

func encode(h *sdk.Handoff) *pluginrpc.Handoff {
	text := pluginrpc.Text
	var deadline int64
	if !h.Deadline.IsZero() {
		deadline = h.Deadline.UnixMilli()
	}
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
		DeadlineUnixMs:   deadline,
		Status:           text(string(h.Status)),
		Hops:             int32(h.Hops),
		Dir:              text(h.Dir),
		Round:            int32(h.Round),
		Updates:          encodeUpdates(h.Updates),
		Earlier:          encodeUpdates(h.Earlier),
		Attachments:      encodeAttachments(h.Attachments),
		OutDir:           text(h.OutDir),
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

// foreign makes a plugin's text fit for an error message.
func foreign(text string) string {
	const limit = 2000
	return inert.Short(text[:min(len(text), 4*limit)], limit)
}
