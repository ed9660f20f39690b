// Package sdktest tests plugins without running a daemon. It calls the plugin with the same protocol
// code that the daemon uses. Start with [Start] and [Plugin.Handle]:
//
//	func TestGreeting(t *testing.T) {
//		plugin := sdktest.Start(t, &greeter{}, sdk.Config{JSON: []byte(`{"greeting": "Hi"}`)})
//		result, err := plugin.Handle(t.Context(), sdk.Handoff{Sender: sdktest.Verified("lead")})
//		…
//	}
//
// Nothing that the plugin sends is delivered. It is recorded instead, and [Plugin.Sent],
// [Plugin.Replies] and [Plugin.Progress] return it. [Conformance] runs the checks that every plugin
// should pass.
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

// A Plugin is a running plugin under test. It stops when the test ends. If the test has failed, the
// plugin's log is printed.
type Plugin struct {
	// Timeout is the handler's timeout. Its initial value is 30 s, the daemon's default.
	Timeout time.Duration
	// Approve plays the daemon's owner: it decides each call of [sdk.Approve]. If it is nil, every
	// request is refused.
	Approve func(ctx context.Context, text string) bool

	// Answer plays the names that the plugin sends tasks to: it returns the outcome of each [sdk.Ask].
	// It is called once for each task, and once for each answer that the plugin gives to a question. An
	// empty Status in its result means [sdk.Done]. If Answer is nil, nobody answers, and Ask blocks
	// until the plugin's own task ends or the task that it sent expires.
	Answer func(ctx context.Context, task Sent) sdk.Outcome
	// AllMail makes a [sdk.Worker] receive notifications and unverified mail too, as a handler's rules
	// can.
	AllMail bool

	t      testing.TB
	role   pluginproc.Role
	handle func(context.Context, sdk.Handoff, time.Duration) (sdk.Result, error)

	mu         sync.Mutex // guards the fields below
	log        strings.Builder
	tasks      map[string]*task // by ticket
	replies    []Reply
	sent       []Sent
	outcomes   map[string]sdk.Outcome // by the id of a Sent
	asking     map[string]bool        // by task id; true if the task needs input
	notes      []string
	refused    map[string]error
	attached   map[string]map[string][]byte
	transcript []string
	usage      sdk.Usage
}

// Start serves h over gRPC on a Unix socket, and configures it. The test fails if h rejects the config.
// h runs in the test's own process, so the test, a debugger and coverage tools can see it.
//
// If config.Dir or config.StateDir is empty, Start uses a temporary directory. If config.Handler or
// config.Inbox is empty, Start uses a sample value.
func Start(t testing.TB, h sdk.Handler, config sdk.Config) *Plugin {
	t.Helper()
	p, err := serve(t, h, config)
	if err != nil {
		t.Fatalf("configure the plugin: %v", err)
	}
	return p
}

// StartCommand is like [Start], but runs a plugin program, which may be written in any language. The
// program gets the same minimal environment as under the daemon. Unlike the daemon, StartCommand runs it
// in the test's working directory, and does not restart it.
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

// serve starts h in this process. It returns the error from Configure, and fails the test on any other
// error.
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
