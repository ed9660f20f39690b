package pluginproc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

type fixture struct {
	*Process
	t    *testing.T
	stop func()

	mu  sync.Mutex
	log strings.Builder
}

func start(t *testing.T, env ...string) *fixture {
	t.Helper()
	f := &fixture{t: t}
	var err error
	f.Process, err = Start(t.Context(), Options{
		Command: []string{os.Args[0], "as-plugin"},
		Env:     append(env, "GORACE=atexit_sleep_ms=0"),
		Grace:   time.Millisecond,
		Log:     hclog.New(&hclog.LoggerOptions{Output: &f.log, Mutex: &f.mu}),
	})
	if err != nil {
		t.Fatal(err)
	}
	f.stop = sync.OnceFunc(f.Stop)
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func (f *fixture) waitLogged(text string) {
	f.t.Helper()
	expect.Eventually(f.t, "the log to hold "+text, func() bool { return strings.Contains(f.logged(), text) })
}

func (f *fixture) ask(what string) string {
	f.t.Helper()
	result, err := f.Handle(f.t.Context(), sdk.Handoff{Summary: what}, 0)
	if err != nil {
		f.t.Fatal(err)
	}
	return result.Reply.Document
}

func (f *fixture) askPID(what string) int {
	f.t.Helper()
	pid, err := strconv.Atoi(f.ask(what))
	if err != nil {
		f.t.Fatal(err)
	}
	return pid
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || sdk.IsPermanent(err) {
		t.Errorf("error = %v\nwant a retryable one with %q", err, want)
	}
}

func TestAFaultEndsTheWholeGroup(t *testing.T) {
	for _, c := range []struct {
		fault   string
		timeout time.Duration
		want    string
	}{
		{"exit", 0, "the plugin ended (exit status 3); stderr: last words"},
		{"panic", 0, "panic: in another goroutine"},
		{"hang", time.Millisecond, "timed out after 1ms: the plugin did not answer"},
		{"SIGSTOP", time.Millisecond, "did not answer"},
		{"flood", 0, "flooded"},
		{"flood one line", 0, "flooded"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			f := start(t)
			child, dir := f.askPID("child"), f.ask("socket dir") // The child holds stderr open.
			if c.fault == "SIGSTOP" {
				suspend(t, f.PID())
			}
			_, err := f.Handle(t.Context(), sdk.Handoff{Summary: c.fault}, c.timeout)
			wantError(t, err, c.want)
			expect.WaitGone(t, f.PID())
			expect.WaitGone(t, child)
			if _, err := os.Stat(dir); !os.IsNotExist(err) {
				t.Errorf("%s is still there", dir)
			}
			if size := len(f.logged()); size > 4*logBudget {
				t.Errorf("%d bytes were logged", size)
			}
		})
	}
}

// suspend returns once a child process has stopped.
func suspend(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if _, err := syscall.Wait4(pid, nil, syscall.WUNTRACED, nil); err != nil {
		t.Fatal(err)
	}
}

func TestAChildThatLeftTheGroupHidesNoCrash(t *testing.T) {
	f := start(t)
	child := f.askPID("escaped child")
	t.Cleanup(func() { _ = syscall.Kill(child, syscall.SIGKILL) })
	_, err := f.Handle(t.Context(), sdk.Handoff{Summary: "exit"}, 0)
	wantError(t, err, "exit status 3")
}

func TestStop(t *testing.T) {
	t.Run("lets main finish", func(t *testing.T) {
		f := start(t)
		child := f.askPID("child")
		f.stop()
		// On a stalled machine the plugin may miss its second, and be killed.
		if !errors.Is(f.Err(), errStopped) && !strings.Contains(f.logged(), "said goodbye") {
			t.Errorf("the plugin ended with %v, and logged %q", f.Err(), f.logged())
		}
		expect.WaitGone(t, child)
	})
	t.Run("ends a suspended plugin and its calls", func(t *testing.T) {
		f := start(t)
		result := make(chan error)
		go func() {
			_, err := f.Handle(t.Context(), sdk.Handoff{Summary: "hang"}, 0)
			result <- err
		}()
		f.waitLogged("hanging")
		suspend(t, f.PID())
		f.stop()
		wantError(t, <-result, "stopped")
		expect.WaitGone(t, f.PID())
	})
}

func TestCancellingACallSparesThePlugin(t *testing.T) {
	f := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := f.Handle(ctx, sdk.Handoff{Summary: "hang"}, time.Hour)
		result <- err
	}()
	f.waitLogged("hanging")
	f.ask("beside the hanging call")
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
	f.ask("afterwards")
}

func TestOutputIsLoggedInert(t *testing.T) {
	f := start(t)
	f.ask("print")
	for _, want := range []string{`[WARN]  structured\x1b[2J`, "=12345678", `u202eb`, `plain \x1b[2Jstdout`, "plain stderr"} {
		f.waitLogged(want)
	}
	if log := f.logged(); strings.ContainsAny(log, "\x1b\u202e") || strings.Contains(log, "too quiet") || strings.Count(log, "\n") != 4 {
		t.Errorf("the log is %q", log)
	}
}

func TestEnvironment(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	for key, value := range map[string]string{"TMPDIR": long, "API_TOKEN": "secret", "LC_TIME": "C", "TZ": "UTC"} {
		t.Setenv(key, value)
	}
	env := start(t, "GIVEN=a b", "TZ=Asia/Tokyo", "PLUGIN_CLIENT_CERT=x").ask("env")
	for text, want := range map[string]bool{
		"PATH=": true, "LC_TIME=C\n": true, "GIVEN=a b\n": true, "TZ=Asia/Tokyo\n": true, "TMPDIR=" + long: true,
		"API_TOKEN": false, "TZ=UTC": false, "PLUGIN_CLIENT_CERT": false,
	} {
		if strings.Contains(env, "\n"+text) != want {
			t.Errorf("has %q: want %v in%s", text, want, env)
		}
	}
}

func TestFailedStartLeavesNothing(t *testing.T) {
	for script, want := range map[string]string{
		`echo oops >&2; exit 2`:                   "exit status 2); stderr: oops",
		`exit 0`:                                  `use plugin = "shell"`,
		`printf 'hi\033[2J\n'; wait`:              `printed "hi\x1b[2J" in place of its handshake`,
		`cat /dev/zero`:                           "in place of its handshake",
		`echo "1|2|unix|$S|grpc"; wait`:           "protocol version 2",
		`echo "1|1|tcp|127.0.0.1:0|grpc"; wait`:   "Unix socket",
		`echo "1|1|unix|$S|grpc|MIIB"; wait`:      "certificate",
		`echo "1|1|unix|$S|grpc"; wait`:           "the connection to the plugin failed",
		`exec "$0" as-plugin`:                     "key: unknown key; this plugin takes no config",
		`XFER_PLUGIN_COOKIE= exec "$0" as-plugin`: "This program is a plugin",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			const prelude = `S=$PLUGIN_UNIX_SOCKET_DIR/none; ln -s "$PLUGIN_UNIX_SOCKET_DIR" link; sleep 300 & echo $! >pid; `
			self, _ := os.Executable()
			_, err := Start(t.Context(), Options{
				Command: []string{"sh", "-c", prelude + script, self}, Dir: dir,
				Config: sdk.Config{JSON: []byte(`{"key": 1}`)}, Log: hclog.NewNullLogger(),
			})
			wantError(t, err, want)
			expect.WaitGone(t, expect.ReadPID(t, filepath.Join(dir, "pid")))
			if _, err := os.Stat(filepath.Join(dir, "link")); !os.IsNotExist(err) {
				t.Error("the socket directory is still there")
			}
		})
	}
}

func TestStartIsBounded(t *testing.T) {
	silent := Options{Command: []string{"sleep", "300"}, Log: hclog.NewNullLogger()}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := Start(ctx, silent); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want the context's", err)
	}
	silent.StartTimeout = 10 * time.Millisecond
	_, err := Start(t.Context(), silent)
	wantError(t, err, "not ready after 10ms")

	_, err = Start(t.Context(), Options{Command: []string{filepath.Join(t.TempDir(), "none")}, Log: silent.Log})
	wantError(t, err, "no such file")
}

func TestNothingOutlivesAKilledDaemon(t *testing.T) {
	daemon := exec.CommandContext(t.Context(), os.Args[0], "as-daemon")
	daemon.Stdin = strings.NewReader("for the daemon alone")
	stdout, err := daemon.StdoutPipe()
	if err == nil {
		err = daemon.Start()
	}
	var plugin, child, stdinBytes int
	var dir string
	if err == nil {
		_, err = fmt.Fscan(stdout, &plugin, &child, &stdinBytes, &dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 || stdinBytes != 0 {
		t.Errorf("the socket directory is %v (%v); the plugin read %d bytes of the daemon's stdin", info, err, stdinBytes)
	}
	_ = daemon.Process.Kill()
	_ = daemon.Wait()
	expect.WaitGone(t, plugin)
	expect.WaitGone(t, child)
	expect.Eventually(t, "the socket directory to go", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}
