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
	"sync"

	"google.golang.org/grpc"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const maxNote = 200 // characters

// Actions carry out what a plugin asks for during one attempt. Calls do not
// overlap, and none is running once the attempt has returned.
type Actions interface {
	// Send gets a Message whose Kind and Key are set. Over all attempts at the
	// Handoff it must send each pair of To and Key once.
	Send(ctx context.Context, m sdk.Message) (id string, err error)
	// Forward must send one copy to each address over all attempts.
	Forward(ctx context.Context, to string) (id string, err error)
	// Progress gets one short, inert line. Its ctx ends with the attempt.
	Progress(ctx context.Context, note string) error
}

type actionsKey struct{}

// WithActions returns the context for an attempt during which the plugin may act.
func WithActions(ctx context.Context, a Actions) context.Context {
	return context.WithValue(ctx, actionsKey{}, a)
}

// A Service is the protocol's Daemon service for one plugin.
//
// It has a socket of its own in the plugin's private directory. go-plugin's
// broker would make the same socket, but announces it over a stream that a
// plugin in another language would have to implement.
type Service struct {
	pluginrpc.UnimplementedDaemonServer
	socket   string
	server   *grpc.Server
	attempts sync.Map // of *attempt, by token
}

// An attempt is a Handle call in flight.
type attempt struct {
	ctx     context.Context
	actions Actions

	mu   sync.Mutex     // held during an action
	sent map[string]int // how many Messages with no key went to each address
}

// Listen starts a Service in dir. The caller must close it.
func Listen(dir string) (*Service, error) {
	s := &Service{socket: filepath.Join(dir, "xfer-daemon")}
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

// begin lets calls with the token use the Actions of ctx, until end is called.
func (s *Service) begin(ctx context.Context) (token string, end func()) {
	actions, ok := ctx.Value(actionsKey{}).(Actions)
	if !ok {
		return "", func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{ctx: ctx, actions: actions, sent: map[string]int{}}
	token = rand.Text()
	s.attempts.Store(token, a)
	return token, func() {
		cancel()
		a.mu.Lock() // Waits for an action that is running.
		defer a.mu.Unlock()
		s.attempts.Delete(token)
	}
}

// act runs an action for the attempt that token names.
func (s *Service) act(token string, action func(*attempt) error) *pluginrpc.Failure {
	err := errors.New("no attempt is in flight; act before Handle returns")
	if value, ok := s.attempts.Load(token); ok {
		a := value.(*attempt)
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.ctx.Err() == nil {
			err = action(a)
		}
	}
	if err == nil {
		return nil
	}
	return &pluginrpc.Failure{Message: foreign(err.Error()), Permanent: sdk.IsPermanent(err)}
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
		}
		if req.GetKey() == "" {
			m.Key = "number " + strconv.Itoa(a.sent[m.To])
		}
		if resp.Id, err = a.actions.Send(a.ctx, m); err != nil {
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
		return a.actions.Progress(a.ctx, inert.Short(note[:min(len(note), 8*maxNote)], maxNote))
	})}, nil
}
