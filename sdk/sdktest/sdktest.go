// Package sdktest tests plugins through the daemon's own side of the protocol,
// with no daemon.
//
//	func TestGreeting(t *testing.T) {
//		plugin := sdktest.Start(t, &greeter{}, sdk.Config{JSON: []byte(`{"greeting": "Hi"}`)})
//		result, err := plugin.Handle(t.Context(), sdk.Handoff{Sender: sdktest.Verified("lead")})
//		…
//	}
//
// Nothing that the plugin sends goes anywhere: [Plugin.Sent], [Plugin.Replies]
// and [Plugin.Progress] return it. [Conformance] checks what every plugin should
// do.
package sdktest

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A Plugin is a running plugin. It stops when the test ends, and its log is
// shown if the test has failed.
type Plugin struct {
	// Timeout is the handler's timeout. It starts as 30 s, the daemon's default.
	Timeout time.Duration
	// Approve stands for the owner, and decides each call of [sdk.Approve]. If it is nil, all are refused.
	Approve func(ctx context.Context, text string) bool

	// Answer stands for the names that the plugin asks, and gives the outcome of each [sdk.Ask].
	// It is called once for each task, and for each answer to a question. Its Status is [sdk.Done] if empty. If Answer is nil,
	// nobody answers, and the call waits until the task ends or expires.
	Answer func(ctx context.Context, task Sent) sdk.Outcome
	// AllMail stands for a handler whose rules give a [sdk.Worker] notifications and unverified mail too.
	AllMail bool

	t      testing.TB
	role   pluginproc.Role
	handle func(context.Context, sdk.Handoff, time.Duration) (sdk.Result, error)

	mu         sync.Mutex // guards the rest
	log        strings.Builder
	tasks      map[string]*task // by ticket
	replies    []Reply
	sent       []Sent
	outcomes   map[string]sdk.Outcome // by the id of a Sent
	asking     map[string]bool        // whether the task with an id needs input
	notes      []string
	refused    map[string]error
	attached   map[string]map[string][]byte
	transcript []string
	usage      sdk.Usage
}

// Start serves h over gRPC on a Unix socket, and configures it; the test fails
// if h refuses the config. h runs in the test's process, where the test, a
// debugger and coverage can see it.
//
// An empty config.Dir or StateDir becomes a temporary directory, and an empty
// Handler or Inbox gets a sample value.
func Start(t testing.TB, h sdk.Handler, config sdk.Config) *Plugin {
	t.Helper()
	p, err := serve(t, h, config)
	if err != nil {
		t.Fatalf("configure the plugin: %v", err)
	}
	return p
}

// StartCommand is like [Start] for a plugin in any language. It runs the program
// as the daemon does, with the daemon's small environment, but in the test's
// working directory, and does not restart it.
func StartCommand(t testing.TB, config sdk.Config, program string, args ...string) *Plugin {
	t.Helper()
	p, log := newPlugin(t)
	process, err := pluginproc.Start(t.Context(), pluginproc.Options{
		Command:    append([]string{program}, args...),
		Config:     complete(t, config),
		Log:        log,
		ReplyLater: p.replyLater,
	})
	if err != nil {
		t.Fatalf("%s: %v", program, err)
	}
	t.Cleanup(process.Stop)
	p.handle, p.role = process.Handle, process.Role()
	return p
}

// Log returns what the plugin has logged so far at the default level, info.
func (p *Plugin) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func newPlugin(t testing.TB) (*Plugin, hclog.Logger) {
	p := &Plugin{
		Timeout: 30 * time.Second, t: t, tasks: map[string]*task{}, outcomes: map[string]sdk.Outcome{}, asking: map[string]bool{},
		refused: map[string]error{}, attached: map[string]map[string][]byte{},
	}
	t.Cleanup(func() {
		if log := p.Log(); t.Failed() && log != "" {
			t.Logf("the plugin's log:\n%s", log)
		}
	})
	return p, hclog.New(&hclog.LoggerOptions{Level: hclog.Info, Output: &p.log, Mutex: &p.mu, DisableTime: true})
}

func complete(t testing.TB, config sdk.Config) sdk.Config {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	if config.StateDir == "" {
		config.StateDir = t.TempDir()
	}
	config.Handler = cmp.Or(config.Handler, "test")
	config.Inbox = cmp.Or(config.Inbox, filepath.Join(config.Dir, "worker.inbox.jsonl"))
	return config
}

// serve returns Configure's error, and fails the test on any other.
func serve(t testing.TB, h sdk.Handler, config sdk.Config) (*Plugin, error) {
	t.Helper()
	config = complete(t, config)
	p, log := newPlugin(t)
	dir, err := os.MkdirTemp(pluginproc.SocketRoot(), "sdktest") //nolint:usetesting // t.TempDir can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "plugin"))
	if err != nil {
		t.Fatal(err)
	}
	server := pluginrpc.NewServer(nil)
	pluginrpc.RegisterHandlerServer(server, pluginrpc.Adapt(h, log))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := pluginrpc.Dial(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	service, err := pluginproc.Listen(dir, p.replyLater)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	client := pluginproc.Client{RPC: pluginrpc.NewHandlerClient(conn), Service: service}
	p.handle = func(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
		return handleInProcess(ctx, client, h, timeout)
	}
	p.role, err = client.Configure(t.Context(), config, hclog.Info)
	return p, err
}
