package pluginproc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const maxNote = 200 // characters

// Actions carries out the requests that a plugin makes during one attempt. No method is still running
// once the attempt has returned. The methods are called one at a time, except that Approve and Wait may
// run concurrently with any other call.
type Actions interface {
	// Send sends m, whose Kind and Key are always set. It must send each pair of To and Key only once,
	// across all attempts at the Handoff.
	Send(ctx context.Context, m Message) (id string, err error)
	// Forward must send only one copy to each address, across all attempts.
	Forward(ctx context.Context, to string) (id string, err error)
	// Progress receives a note that is one short line, safe to show on a terminal.
	Progress(note string) error
	// Transcribe and ReportUsage may also be called after the attempt has been cancelled, until it
	// returns.
	Transcribe(kind sdk.RemarkKind, text string) error
	ReportUsage(u sdk.Usage) error
	Approve(ctx context.Context, text string) (granted bool, err error)
	// Wait blocks until a task that was sent as an Awaited Message is closed or needs input. id is the
	// id that Send returned, and re is the Message's Re.
	Wait(ctx context.Context, id, re string) (sdk.Outcome, error)
}

// A Message is what a plugin sends.
type Message struct {
	sdk.Message
	// Attach lists the paths of the files to attach.
	Attach []string
	// Awaited is true if the Message comes from [sdk.Ask], so the plugin will wait for the answer.
	Awaited bool
}

// ReplyLater closes the task that ticket identifies. r has already been validated, and attach lists the
// paths of files to attach.
type ReplyLater func(ticket string, r sdk.Reply, attach []string) error

// timerKey is the context key for the Timer that kills a plugin whose attempt runs too long.
type timerKey struct{}

type actionsKey struct{}

// WithActions returns the context for an attempt in which a carries out the plugin's calls to the
// daemon.
func WithActions(ctx context.Context, a Actions) context.Context {
	return context.WithValue(ctx, actionsKey{}, a)
}

// A Service is the gRPC server that answers one plugin's calls to the daemon. It implements the
// protocol's Daemon service.
//
// It listens on its own socket, in the plugin's private directory. go-plugin's broker could create that
// socket, but it announces the socket over a stream that a plugin in another language would have to
// implement.
type Service struct {
	pluginrpc.UnimplementedDaemonServer
	socket   string
	server   *grpc.Server
	later    ReplyLater
	attempts sync.Map // of *attempt, by token
}

// An attempt is a Handle call in flight.
type attempt struct {
	ctx     context.Context
	actions Actions
	round   int

	// running is read-locked while any action runs. It guards ended.
	running sync.RWMutex
	ended   bool

	mu   sync.Mutex     // held during an action that must not overlap
	sent map[string]int // how many Messages with no key went to each address
}

// Listen starts a Service in dir. later may be nil. The caller must close the Service.
func Listen(dir string, later ReplyLater) (*Service, error) {
	s := &Service{socket: filepath.Join(dir, "xfer-daemon"), later: later}
	listener, err := net.Listen("unix", s.socket)
	if err != nil {
		return nil, err
	}
	s.server = pluginrpc.NewServer(nil)
	pluginrpc.RegisterDaemonServer(s.server, s)
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// Close stops the Service.
func (s *Service) Close() { s.server.Stop() }

// begin registers an attempt and returns its token. Until end is called, the plugin's calls that carry
// the token are served by the Actions in ctx.
func (s *Service) begin(ctx context.Context, round int) (token string, end func()) {
	actions, ok := ctx.Value(actionsKey{}).(Actions)
	if !ok {
		return "", func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{ctx: ctx, actions: actions, round: round, sent: map[string]int{}}
	token = rand.Text()
	s.attempts.Store(token, a)
	return token, func() {
		cancel()
		a.running.Lock() // Waits for the actions that are running.
		defer a.running.Unlock()
		a.ended = true
		s.attempts.Delete(token)
	}
}

// ErrNoApproval is the error that Approve in [Actions] returns if the Handoff is not a task from a
// verified sender.
var ErrNoApproval = sdk.Permanent(errors.New("only a task from a verified sender can wait for an approval"))

var errNoAttempt = errors.New("the call of Handle has ended; call the daemon before Handle returns")

// during runs action for the attempt that token identifies, even if the attempt has been cancelled. It
// fails if the attempt has already returned.
func (s *Service) during(token string, action func(*attempt) error) *pluginrpc.Failure {
	err := errNoAttempt
	if value, ok := s.attempts.Load(token); ok {
		a := value.(*attempt)
		a.running.RLock()
		defer a.running.RUnlock()
		if !a.ended {
			err = action(a)
		}
	}
	return failureOf(err)
}

func failureOf(err error) *pluginrpc.Failure {
	if err == nil {
		return nil
	}
	return &pluginrpc.Failure{Message: foreign(err.Error()), Permanent: sdk.IsPermanent(err)}
}

// record is like during, but runs only one action at a time.
func (s *Service) record(token string, action func(*attempt) error) *pluginrpc.Failure {
	return s.during(token, func(a *attempt) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		return action(a)
	})
}

// act is like record, but fails if the attempt has been cancelled.
func (s *Service) act(token string, action func(*attempt) error) *pluginrpc.Failure {
	return s.record(token, func(a *attempt) error {
		if a.ctx.Err() != nil {
			return errNoAttempt
		}
		return action(a)
	})
}

// Send implements the protocol's call.
func (s *Service) Send(_ context.Context, req *pluginrpc.SendRequest) (*pluginrpc.SendResponse, error) {
	resp := new(pluginrpc.SendResponse)
	resp.Failure = s.act(req.GetToken(), func(a *attempt) (err error) {
		if err := req.Check(); err != nil {
			return sdk.Permanent(err)
		}
		m := sdk.Message{
			To: req.GetTo(), Kind: cmp.Or(sdk.Kind(req.GetKind()), sdk.Notification),
			Summary: req.GetSummary(), Document: req.GetDocument(), Key: "key " + req.GetKey(),
			Re: req.GetRe(), Deadline: pluginrpc.Time(req.GetDeadlineUnixMs()),
		}
		if req.GetKey() == "" {
			if m.Key = "number " + strconv.Itoa(a.sent[m.To]); a.round > 1 {
				m.Key += " of round " + strconv.Itoa(a.round)
			}
		}
		if resp.Id, err = a.actions.Send(a.ctx, Message{m, req.GetAttach(), req.GetAwaited() && m.Kind == sdk.Task}); err != nil {
			return fmt.Errorf("send to %s: %w", m.To, err)
		}
		if req.GetKey() == "" {
			a.sent[m.To]++
		}
		return nil
	})
	return resp, nil
}

// Forward implements the protocol's call.
func (s *Service) Forward(_ context.Context, req *pluginrpc.ForwardRequest) (*pluginrpc.SendResponse, error) {
	resp := new(pluginrpc.SendResponse)
	resp.Failure = s.act(req.GetToken(), func(a *attempt) (err error) {
		if req.GetTo() == "" {
			return sdk.Permanent(errors.New("the forward has no address"))
		}
		if resp.Id, err = a.actions.Forward(a.ctx, req.GetTo()); err != nil {
			return fmt.Errorf("forward to %s: %w", req.GetTo(), err)
		}
		return nil
	})
	return resp, nil
}

// Progress implements the protocol's call.
func (s *Service) Progress(_ context.Context, req *pluginrpc.ProgressRequest) (*pluginrpc.ProgressResponse, error) {
	return &pluginrpc.ProgressResponse{Failure: s.act(req.GetToken(), func(a *attempt) error {
		note := req.GetNote()
		return a.actions.Progress(inert.Short(note[:min(len(note), 8*maxNote)], maxNote))
	})}, nil
}

// Transcribe implements the protocol's call.
func (s *Service) Transcribe(_ context.Context, req *pluginrpc.TranscribeRequest) (*pluginrpc.ProgressResponse, error) {
	return &pluginrpc.ProgressResponse{Failure: s.record(req.GetToken(), func(a *attempt) error {
		kind, text := sdk.RemarkKind(req.GetKind()), req.GetText()
		if kind != sdk.Said && kind != sdk.UsedTool {
			return sdk.Permanent(fmt.Errorf(`the kind %.40q is not "text" or "tool"`, kind))
		}
		return a.actions.Transcribe(kind, pluginrpc.Text(text[:min(len(text), pluginrpc.MaxSummary)]))
	})}, nil
}

// ReportUsage implements the protocol's call.
func (s *Service) ReportUsage(_ context.Context, req *pluginrpc.UsageRequest) (*pluginrpc.ProgressResponse, error) {
	return &pluginrpc.ProgressResponse{Failure: s.record(req.GetToken(), func(a *attempt) error {
		u := sdk.Usage{InputTokens: req.GetInputTokens(), OutputTokens: req.GetOutputTokens(), CostUSD: req.GetCostUsd()}
		if valid := func(n float64) bool { return n >= 0 && n < 1e11 }; !valid(float64(u.InputTokens)) || !valid(float64(u.OutputTokens)) || !valid(u.CostUSD) {
			return sdk.Permanent(fmt.Errorf("the usage %+v has a figure that is negative or too large", u))
		}
		return a.actions.ReportUsage(u)
	})}, nil
}

// Approve implements the protocol's call.
func (s *Service) Approve(call context.Context, req *pluginrpc.ApproveRequest) (*pluginrpc.ApproveResponse, error) {
	resp := new(pluginrpc.ApproveResponse)
	resp.Failure = s.during(req.GetToken(), func(a *attempt) (err error) {
		if text := req.GetText(); strings.TrimSpace(text) == "" || len(text) > pluginrpc.MaxSummary {
			return sdk.Permanent(fmt.Errorf("a request for approval needs a text of up to 64 KiB, and this one has %d bytes", len(text)))
		}
		ctx, done := a.wait(call)
		defer done()
		resp.Granted, err = a.actions.Approve(ctx, req.GetText())
		return err
	})
	return resp, nil
}

// wait pauses the attempt's timer until done is called. The context that it returns ends when the
// attempt or call does.
func (a *attempt) wait(call context.Context) (ctx context.Context, done func()) {
	timer, _ := a.ctx.Value(timerKey{}).(*pluginrpc.Timer)
	resume := timer.Pause()
	ctx, cancel := context.WithCancel(a.ctx)
	stop := context.AfterFunc(call, cancel)
	return ctx, func() {
		stop()
		cancel()
		resume()
	}
}

// Wait implements the protocol's call.
func (s *Service) Wait(call context.Context, req *pluginrpc.WaitRequest) (*pluginrpc.WaitResponse, error) {
	resp := new(pluginrpc.WaitResponse)
	resp.Failure = s.during(req.GetToken(), func(a *attempt) error {
		ctx, done := a.wait(call)
		defer done()
		o, err := a.actions.Wait(ctx, req.GetId(), req.GetRe())
		resp.Reply = &pluginrpc.Reply{Summary: pluginrpc.Text(o.Summary), Document: pluginrpc.Text(o.Body), Status: string(o.Status)}
		resp.Task, resp.From, resp.Attachments = pluginrpc.Text(o.ID), pluginrpc.Text(o.From), encodeAttachments(o.Attachments)
		return err
	})
	return resp, nil
}

// ReplyLater implements the protocol's call.
func (s *Service) ReplyLater(_ context.Context, req *pluginrpc.ReplyLaterRequest) (*pluginrpc.ProgressResponse, error) {
	reply := cmp.Or(decodeReply(req.GetReply()), new(sdk.Reply))
	err := sdk.Permanent(req.GetReply().Check())
	switch {
	case err != nil:
	case s.later == nil:
		err = sdk.Permanent(errors.New("no daemon is running this plugin, so it has no task to answer"))
	case reply.Status == sdk.NeedsInput:
		err = sdk.Permanent(errors.New("a later reply must close its task, and so cannot ask a question"))
	default:
		err = s.later(req.GetTicket(), *reply, req.GetAttach())
	}
	return &pluginrpc.ProgressResponse{Failure: failureOf(err)}, nil
}
