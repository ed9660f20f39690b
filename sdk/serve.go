package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

func init() {
	pluginrpc.Adapt = func(handler any, log hclog.Logger) pluginrpc.HandlerServer {
		return &server{handler: handler.(Handler), log: log}
	}
}

// Serve runs this process as a plugin that handles Handoffs with h. Call it from main. It blocks until
// the daemon stops the plugin; the process then has one second to exit before it is killed. If the
// daemon did not start the program, Serve prints usage instructions and exits with status 1.
func Serve(h Handler) {
	if os.Getenv(pluginrpc.CookieKey) != pluginrpc.CookieValue {
		fmt.Fprintf(os.Stderr, "This program is a plugin, which xfer-adapterd starts. Add to adapterd.toml:\n\n"+
			"\t[handlers.mine]\n\tplugin = %q\n\nThen try it: xfer handlers test mine\n", os.Args[0])
		os.Exit(1)
	}
	stdout, stderr := os.Stdout, os.Stderr
	newLogger := func(level hclog.Level) hclog.Logger {
		return hclog.New(&hclog.LoggerOptions{Level: level, Output: stderr, JSONFormat: true, DisableTime: true})
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: pluginrpc.Handshake(),
		GRPCServer:      pluginrpc.NewServer,
		Logger:          newLogger(hclog.Error),
		Plugins: pluginrpc.Plugins(&server{
			handler: h,
			log:     newLogger(hclog.Info),
			// go-plugin redirects os.Stdout and os.Stderr through gRPC, which loses the last output of a
			// plugin that exits. Restore the real files, which the daemon reads directly.
			connected: func() { os.Stdout, os.Stderr = stdout, stderr },
		}),
	})
}

// server answers the daemon's calls on behalf of a Handler.
type server struct {
	pluginrpc.UnimplementedHandlerServer
	handler   Handler
	log       hclog.Logger
	connected func() // may be nil
	daemon    pluginrpc.DaemonClient
	calls     sync.Map // the context.CancelCauseFunc of each Handle call, by its token
}

func (s *server) Configure(_ context.Context, req *pluginrpc.ConfigureRequest) (*pluginrpc.ConfigureResponse, error) {
	if s.connected != nil {
		s.connected()
	}
	if level := hclog.LevelFromString(req.GetLogLevel()); level != hclog.NoLevel {
		s.log.SetLevel(level)
	}
	// Remove go-plugin's variables, so that a child process of the plugin does not act as a plugin too.
	for _, pair := range os.Environ() {
		if key, _, _ := strings.Cut(pair, "="); pluginrpc.IsProtocolVar(pair) {
			os.Unsetenv(key)
		}
	}
	conn, err := pluginrpc.Dial(req.GetDaemonSocket())
	if err != nil {
		return nil, err
	}
	conn.Connect()
	s.daemon = pluginrpc.NewDaemonClient(conn)
	err = s.configure(Config{
		Handler: req.GetHandler(), Dir: req.GetDir(), Inbox: req.GetInbox(), JSON: []byte(req.GetConfigJson()), StateDir: req.GetStateDir(),
		CheckOnly: req.GetCheckOnly(), Daemon: Daemon{s.daemon},
	})
	if err != nil {
		return &pluginrpc.ConfigureResponse{Error: errorText(err)}, nil
	}
	worker, ok := s.handler.(Worker)
	resp := &pluginrpc.ConfigureResponse{Worker: ok && worker.AnswersTasks()}
	if conversation, ok := s.handler.(Conversation); ok {
		for _, kind := range conversation.Rounds() {
			resp.Rounds = append(resp.Rounds, string(kind))
		}
	}
	return resp, nil
}

func (s *server) configure(config Config) (err error) {
	defer s.catchPanic(&err)
	if configurer, ok := s.handler.(Configurer); ok {
		return configurer.Configure(config)
	}
	return config.Decode(&struct{}{})
}

func (s *server) Handle(ctx context.Context, req *pluginrpc.HandleRequest) (*pluginrpc.HandleResponse, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.calls.Store(req.GetToken(), cancel)
	defer s.calls.Delete(req.GetToken())
	timeout := time.Duration(req.GetTimeoutMs()) * time.Millisecond
	timed, end := withTimeout(ctx, timeout)
	defer end()
	h := decode(req.GetHandoff())
	ctx = context.WithValue(hclog.WithContext(timed, s.log), attemptKey{}, attempt{s.daemon, req.GetToken(), timed.timer, h.To, h.Deadline})
	resp, err := s.handle(ctx, h)
	if err == nil {
		return resp, nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("timed out after %v: %w", timeout, err)
	}
	delay, _ := RetryDelay(err)
	return &pluginrpc.HandleResponse{Failure: &pluginrpc.Failure{
		Message:      errorText(err),
		Permanent:    IsPermanent(err),
		RetryAfterMs: pluginrpc.Millis(delay),
		NotReady:     IsNotReady(err),
	}}, nil
}

func (s *server) Cancel(_ context.Context, req *pluginrpc.CancelRequest) (*pluginrpc.CancelResponse, error) {
	cancel, ok := s.calls.Load(req.GetToken())
	if !ok {
		return nil, errors.New("no such call is in flight")
	}
	cause := ErrCancelled
	if req.GetExpired() {
		cause = ErrExpired
	}
	cancel.(context.CancelCauseFunc)(cause)
	return new(pluginrpc.CancelResponse), nil
}

func (s *server) handle(ctx context.Context, h Handoff) (_ *pluginrpc.HandleResponse, err error) {
	defer s.catchPanic(&err)
	result, err := s.handler.Handle(ctx, h)
	if err != nil {
		return nil, err
	}
	resp := &pluginrpc.HandleResponse{Disposition: string(result.Disposition), Reply: encodeReply(result.Reply)}
	return resp, Permanent(resp.Check())
}

func encodeReply(r *Reply) *pluginrpc.Reply {
	if r == nil {
		return nil
	}
	return &pluginrpc.Reply{Summary: r.Summary, Document: r.Document, Status: string(r.Status)}
}

func decode(h *pluginrpc.Handoff) Handoff {
	sender := h.GetSender()
	return Handoff{
		ID:            h.GetId(),
		To:            h.GetTo(),
		Kind:          Kind(h.GetKind()),
		Summary:       h.GetSummary(),
		Document:      h.GetDocument(),
		DocumentError: h.GetDocumentError(),
		ReplyTo:       h.GetReplyTo(),
		Transport:     h.GetTransport(),
		ReceivedAt:    time.UnixMilli(h.GetReceivedAtUnixMs()).UTC(),
		Sender:        Sender{Claimed: sender.GetClaimed(), Method: sender.GetMethod(), Reason: sender.GetReason()},
		Attempt:       int(h.GetAttempt()),
		Record:        h.GetRecord(),
		Body:          strings.TrimPrefix(h.GetDocument(), h.GetStamps()),
		Thread:        cmp.Or(h.GetThread(), h.GetId()),
		Deadline:      pluginrpc.Time(h.GetDeadlineUnixMs()),
		Status:        Status(h.GetStatus()),
		Hops:          int(h.GetHops()),
		Dir:           h.GetDir(),
		Round:         int(h.GetRound()),
		Updates:       decodeUpdates(h.GetUpdates()),
		Earlier:       decodeUpdates(h.GetEarlier()),
		Attachments:   decodeAttachments(h.GetAttachments()),
		OutDir:        h.GetOutDir(),
		Ticket:        h.GetTicket(),
		Urgent:        h.GetUrgent(),
		After:         decodePosts(h.GetAfter()),
		History:       decodePosts(h.GetHistory()),
	}
}

func decodePosts(all []*pluginrpc.Post) (posts []Post) {
	for _, p := range all {
		posts = append(posts, Post{p.GetTask(), p.GetSubject(), p.GetFrom(), p.GetUnverified(), Status(p.GetStatus()), p.GetText()})
	}
	return posts
}

func decodeUpdates(all []*pluginrpc.Update) (updates []Update) {
	for _, u := range all {
		updates = append(updates, Update{UpdateKind(u.GetKind()), u.GetSummary(), u.GetBody(), decodeAttachments(u.GetAttachments()), u.GetRecord()})
	}
	return updates
}

func decodeAttachments(all []*pluginrpc.Attachment) (files []Attachment) {
	for _, a := range all {
		files = append(files, Attachment{a.GetName(), a.GetPath(), a.GetSize()})
	}
	return files
}

// catchPanic turns a panic into an error, so that the panic fails one call and not every call in flight.
// It must be deferred.
func (s *server) catchPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v (at %s)", value, panicSite())
		s.log.Error("panic", "stack", string(debug.Stack()))
	}
}

// panicSite returns the file and line of the innermost frame of a panicking stack that is outside the
// runtime.
func panicSite() string {
	var pcs [16]uintptr
	const skip = 3 // Callers, panicSite and catchPanic
	frames := runtime.CallersFrames(pcs[:runtime.Callers(skip, pcs[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime/") {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}

func errorText(err error) string {
	const limit = 8 << 10
	text := err.Error()
	if text == "" {
		return "an error with no text"
	}
	return pluginrpc.Text(text[:min(len(text), limit)])
}
