// Package pluginrpc holds the parts of the plugin protocol that the daemon and plugins share: the code
// generated from sdk/handler.proto, the go-plugin handshake, and the size limits. Read sdk/handler.proto
// first.
package pluginrpc

//go:generate protoc -I ../../../sdk --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative handler.proto

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// The size limits of a reply, in bytes. They are the same as for any Handoff.
const (
	MaxDocument = 16 << 20
	MaxSummary  = 64 << 10
)

const (
	// A request holds the document twice. In the record, JSON escaping can turn one byte into six. In
	// the text, replacing invalid UTF-8 can turn one byte into three.
	maxRequest  = 10 * MaxDocument
	maxResponse = MaxDocument + 1<<20
	// With a fixed flow-control window, gRPC does not probe the bandwidth on each call.
	window = 4 << 20
)

// The handshake. The cookie only tells a plugin that a daemon started it.
const (
	Version     = 1
	CookieKey   = "XFER_PLUGIN_COOKIE"
	CookieValue = "handler"
)

// Name is the key under which go-plugin dispenses a [HandlerClient].
const Name = "handler"

// Adapt wraps an sdk.Handler in a gRPC server. Package sdk sets this variable, so that sdktest can use
// the real server while the API of sdk stays free of protobuf types.
var Adapt func(handler any, log hclog.Logger) HandlerServer

// Handshake returns go-plugin's form of the handshake.
func Handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: CookieKey, MagicCookieValue: CookieValue}
}

// Plugins returns the go-plugin set that serves server. The daemon passes nil.
func Plugins(server HandlerServer) plugin.PluginSet {
	return plugin.PluginSet{Name: &grpcPlugin{server: server}}
}

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	server HandlerServer
}

func (p *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	RegisterHandlerServer(s, p.server)
	return nil
}

func (*grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return NewHandlerClient(conn), nil
}

// NewServer returns a gRPC server that accepts the largest request.
func NewServer(opts []grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(opts,
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
	)...)
}

// DialOptions returns the options for a connection to a plugin.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponse)),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		// Never close an idle connection. A temp-file cleaner may have deleted the socket file, and
		// reconnecting would then fail.
		grpc.WithIdleTimeout(0),
	}
}

// Dial returns a client of the Unix socket at path.
func Dial(path string) (*grpc.ClientConn, error) {
	// A path in the target would be read as a URL, in which % and ? are special.
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return grpc.NewClient("passthrough:localhost",
		append(DialOptions(), grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

// IsProtocolVar reports whether a KEY=value pair is one of the environment variables that go-plugin uses
// to set up a plugin. Such variables are never inherited by a child process.
func IsProtocolVar(pair string) bool {
	switch key, _, _ := strings.Cut(pair, "="); key {
	case CookieKey, "PLUGIN_CLIENT_CERT", "PLUGIN_MIN_PORT", "PLUGIN_MAX_PORT", "PLUGIN_MULTIPLEX_GRPC",
		"PLUGIN_PROTOCOL_VERSIONS", plugin.EnvUnixSocketDir, plugin.EnvUnixSocketGroup:
		return true
	}
	return false
}

// Text replaces any invalid UTF-8 in s, because a protobuf string must be valid UTF-8.
func Text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// UnixMilli returns t in the protocol's form: Unix milliseconds, or 0 for the zero time.
func UnixMilli(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// Time is the inverse of [UnixMilli].
func Time(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// Millis returns d in milliseconds. It rounds up, so that a short duration does not become 0, which
// means "none".
func Millis(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

// Check returns an error if a successful response has a disposition or a reply that the daemon cannot
// act on.
func (r *HandleResponse) Check() error {
	switch disposition := r.GetDisposition(); {
	case !slices.Contains([]string{"", "consume", "leave", "later"}, disposition):
		return fmt.Errorf(`the disposition %.40q is not "consume", "leave" or "later"`, disposition)
	case disposition == "later" && r.GetReply() != nil:
		return errors.New(`a result cannot have both a reply and the disposition "later"`)
	}
	return r.GetReply().Check()
}

// Check returns an error if r has an unknown status, or text that is too long or is not valid UTF-8. A
// nil Reply is valid.
func (r *Reply) Check() error {
	if !slices.Contains([]string{"", "done", "failed", "declined", "needs-input"}, r.GetStatus()) {
		return fmt.Errorf(`the reply's status %.40q is not "done", "failed", "declined" or "needs-input"`, r.GetStatus())
	}
	return checkText("reply", r.GetSummary(), r.GetDocument())
}

// Check returns an error if r cannot be sent as a Handoff.
func (r *SendRequest) Check() error {
	switch {
	case r.GetTo() == "":
		return errors.New("the message has no address")
	case strings.TrimSpace(r.GetSummary()) == "":
		return errors.New("the message has no summary")
	case !slices.Contains([]string{"", "task", "notification"}, r.GetKind()):
		return fmt.Errorf(`the message's kind %.40q is not "task" or "notification"`, r.GetKind())
	}
	return checkText("message", r.GetSummary(), r.GetDocument())
}

func checkText(what, summary, document string) error {
	switch {
	case len(document) > MaxDocument:
		return fmt.Errorf("the %s's document is %d bytes, and the limit is 16 MiB", what, len(document))
	case len(summary) > MaxSummary:
		return fmt.Errorf("the %s's summary is %d bytes, and the limit is 64 KiB", what, len(summary))
	case !utf8.ValidString(document) || !utf8.ValidString(summary):
		return fmt.Errorf("the %s is not valid UTF-8", what)
	}
	return nil
}
