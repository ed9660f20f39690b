// Package pluginproc is the daemon's side of the plugin protocol. It starts, calls and stops one plugin
// process, and protects the caller from a plugin that crashes, hangs or floods its output.
//
// Start reading at [Start] and [Process.Handle]. A [Client] makes the calls to the plugin, and a
// [Service] answers the plugin's calls to the daemon.
package pluginproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	defaultStartTimeout = 30 * time.Second
	defaultGrace        = 3 * time.Second
	// exitTime is how long a plugin has to exit once its connection is closed.
	exitTime = time.Second
)

var (
	errStopped = errors.New("the plugin was stopped")
	errRetired = errors.New("the plugin was killed, because it did not stop for a cancelled or expired task, or because its socket was deleted")
)

// Options say what to run.
type Options struct {
	// Command is the program and its arguments. It must not be empty.
	Command []string
	Dir     string
	// Env holds KEY=value pairs to add to the base environment. See [Environment].
	Env    []string
	Config sdk.Config
	// Log receives the plugin's output, with Secrets masked.
	Log     hclog.Logger
	Secrets secret.Mask
	// ReplyLater handles the plugin's ReplyLater calls. If it is nil, those calls fail.
	ReplyLater ReplyLater
	// StartTimeout limits the time for the handshake and Configure together. The default is 30 s.
	StartTimeout time.Duration
	// Grace is how long a call may keep running after its timeout, or after its task has ended. The
	// default is 3 s.
	Grace time.Duration
}

// A Process is a started and configured plugin. It is safe for concurrent use.
type Process struct {
	child  *child
	host   *plugin.Client
	client Client
	role   Role

	// retired is done once the process must not be given any new call.
	retired context.Context
	retire  context.CancelFunc
	mu      sync.Mutex
	// calls counts the calls in flight, apart from those that are overdue.
	calls int
}

// Start runs a plugin and configures it. ctx applies only to starting. If Start returns an error,
// nothing is left running. Otherwise the caller must call [Process.Stop], even if the plugin has already
// exited.
func Start(ctx context.Context, opts Options) (*Process, error) {
	if dir := opts.Config.StateDir; dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("make the plugin's state folder: %w", err)
		}
	}
	timeout := cmp.Or(opts.StartTimeout, defaultStartTimeout)
	p := newProcess(opts, timeout)
	c := p.child
	defer context.AfterFunc(ctx, func() { c.end(ctx.Err()) })()
	defer time.AfterFunc(timeout, func() {
		c.end(fmt.Errorf("the plugin was not ready after %v and was killed; it must call sdk.Serve promptly (%s)", timeout, notAPlugin))
	}).Stop()

	err := p.connect(opts.ReplyLater)
	if c.cmd.Process == nil {
		c.end(err)
		os.RemoveAll(c.socketDir)
		return nil, fmt.Errorf("start the plugin: %w", err)
	}
	connected := err == nil
	if connected {
		p.role, err = p.client.Configure(c.ended, opts.Config, opts.Log.GetLevel())
	}
	if err == nil {
		return p, nil
	}
	p.fail(err)
	p.Stop()
	if exit, ok := errors.AsType[*exitError](context.Cause(c.ended)); ok && !connected && exit.state.Success() {
		return nil, fmt.Errorf("the program exited without a plugin's handshake; %s%s", notAPlugin, c.out.tailSuffix())
	}
	return nil, p.Err()
}

func newProcess(opts Options, startTimeout time.Duration) *Process {
	c := &child{cmd: exec.Command(opts.Command[0], opts.Command[1:]...), gone: make(chan struct{})}
	c.cmd.Dir = opts.Dir
	c.ended, c.end = context.WithCancelCause(context.Background())
	c.out = &output{log: opts.Log, secrets: opts.Secrets, onFlood: func() { c.end(errFlood) }}
	retired, retire := context.WithCancel(c.ended)
	return &Process{child: c, retired: retired, retire: retire, client: Client{Grace: opts.Grace}, host: plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  pluginrpc.Handshake(),
		Plugins:          pluginrpc.Plugins(nil),
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  pluginrpc.DialOptions(),
		Logger:           hclog.NewNullLogger(),
		SkipHostEnv:      true,
		StartTimeout:     startTimeout + time.Minute, // so that Start's own timer fires first
		SyncStdout:       c.out.stream("stdout"),
		SyncStderr:       c.out.stream("stderr"),
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: SocketRoot()},
		RunnerFunc: func(_ hclog.Logger, protocol *exec.Cmd, socketDir string) (runner.Runner, error) {
			c.socketDir = socketDir
			c.cmd.Env = append(Environment(opts.Env), protocol.Env...)
			return c, nil
		},
	})}
}

func (p *Process) connect(later ReplyLater) error {
	conn, err := p.host.Client()
	if err != nil {
		return err
	}
	rpc, err := conn.Dispense(pluginrpc.Name)
	if err != nil {
		return err
	}
	p.client.RPC = rpc.(pluginrpc.HandlerClient)
	if p.client.Service, err = Listen(p.child.socketDir, later); err != nil {
		return err
	}
	context.AfterFunc(p.child.ended, p.client.Service.Close)
	return nil
}

// SocketRoot returns the directory in which to create a plugin's socket directory. That is normally
// TMPDIR. It is /tmp if the socket's path could otherwise exceed the 103 bytes that macOS allows, or if
// TMPDIR is relative or contains "|", the handshake's separator.
func SocketRoot() string {
	const room = 103 - len("/plugin-dir4294967295/plugin4294967295")
	if dir := os.TempDir(); len(dir) <= room && strings.HasPrefix(dir, "/") && !strings.Contains(dir, "|") {
		return dir
	}
	return "/tmp"
}

// Environment returns a plugin's environment: the base variables, which docs/handlers.md lists, followed
// by extra.
func Environment(extra []string) []string {
	var env []string
	for _, pair := range os.Environ() {
		key, _, _ := strings.Cut(pair, "=")
		switch prefix, _, _ := strings.Cut(key, "_"); {
		case slices.Contains([]string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR"}, key),
			prefix == "LC", prefix == "XDG", strings.HasPrefix(key, "SSL_CERT_"):
			env = append(env, pair)
		}
	}
	return slices.DeleteFunc(append(env, extra...), pluginrpc.IsProtocolVar)
}

// Handle makes one attempt at h. A timeout of 0 means no limit. If the call runs for longer than the
// timeout plus the grace period, the plugin is killed, which fails its other calls too.
//
// If the task is cancelled or expires, Handle returns only once the plugin's call has returned or the
// plugin is dead. If the call is still running after the grace period, the process is retired: it gets
// no new calls, and is killed once its other calls have returned.
func (p *Process) Handle(ctx context.Context, h sdk.Handoff, timeout time.Duration) (sdk.Result, error) {
	c := p.child
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	// End the call when the plugin dies. The connection alone may not show that, because a child process
	// that left the process group could keep the socket open.
	defer context.AfterFunc(c.ended, cancel)()
	call, timer := p.client.WithLimit(call, timeout, func() {
		c.end(fmt.Errorf("timed out after %v: the plugin did not answer and was killed", timeout))
	})
	defer timer.Pause()
	p.count(1)
	leave := sync.OnceFunc(func() { p.count(-1) })
	defer leave()
	client := p.client
	client.Overdue = func(running bool, returned <-chan struct{}) {
		if !running { // This call's timeout must not kill the plugin while other calls are working.
			timer.Pause()
		}
		p.retire()
		leave()
		select {
		case <-returned:
		case <-c.gone:
		}
	}
	result, err := client.Handle(call, h, timeout)
	switch {
	case errors.Is(err, errDisconnected):
		p.fail(err)
		return result, p.Err()
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return result, p.Err()
	}
	c.out.answered()
	return result, err
}

// count adds change to the number of calls in flight. It kills a retired process when that number is
// zero.
func (p *Process) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls += change; p.calls == 0 && p.retired.Err() != nil {
		p.child.end(errRetired)
	}
}

// Usable reports whether the process can take a new call. It cannot if it has ended, if one of its calls
// is overdue, or if a temp-file cleaner has deleted its sockets. In the last case, Usable retires the
// process.
func (p *Process) Usable() bool {
	if _, err := os.Stat(p.client.Service.socket); errors.Is(err, fs.ErrNotExist) {
		p.retire()
		p.count(0)
	}
	return p.child.ended.Err() == nil && p.retired.Err() == nil
}

// Retired returns a channel that is closed once the process is known to be unable to take a new call.
func (p *Process) Retired() <-chan struct{} { return p.retired.Done() }

// fail ends the plugin because of err. If the connection broke, the plugin first
// gets time to exit, since its exit status says more than err does.
func (p *Process) fail(err error) {
	if errors.Is(err, errDisconnected) {
		select {
		case <-p.Done():
		case <-time.After(exitTime):
		}
	}
	p.child.end(err)
}

// Role returns what the plugin declared about itself when it was configured.
func (p *Process) Role() Role { return p.role }

// Crashed reports whether err means that a call failed because the plugin's process exited by itself. It
// also reports true for a call that was cut off by the killing of a retired process.
func Crashed(err error) bool {
	_, ok := errors.AsType[*exitError](err)
	return ok || errors.Is(err, errRetired) // A call can begin just as the process is retired.
}

// PID returns the plugin's process id.
func (p *Process) PID() int { return p.child.cmd.Process.Pid }

// Done returns a channel that is closed as soon as the plugin has died or is being killed.
func (p *Process) Done() <-chan struct{} { return p.child.ended.Done() }

// Err blocks until the plugin and its process group have ended. It returns the reason, followed by the
// last lines of the plugin's stderr.
func (p *Process) Err() error {
	<-p.child.gone
	return fmt.Errorf("%w%s", context.Cause(p.child.ended), p.child.out.tailSuffix())
}

// Stop asks the plugin to exit, and waits up to a second for that. It then kills the plugin's process
// group and releases all resources. Calls in flight fail. Call Stop only once.
func (p *Process) Stop() {
	// go-plugin's Kill would wait for ever on a stopped or spinning plugin.
	defer time.AfterFunc(exitTime, func() { p.child.end(errStopped) }).Stop()
	p.host.Kill()
	<-p.child.gone
}
