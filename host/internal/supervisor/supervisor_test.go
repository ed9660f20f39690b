package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != "as-plugin" {
		goleak.VerifyTestMain(m)
	}
	sdk.Serve(sdk.HandlerFunc(func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		if h.Summary == "poison" {
			os.Exit(1)
		}
		return sdk.Result{}, nil
	}))
}

// newPlugin supervises ./plugin, a script that runs prelude and then the plugin.
func newPlugin(t testing.TB, prelude string) *Plugin {
	t.Helper()
	dir := t.TempDir()
	self, err := os.Executable()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "plugin"), []byte("#!/bin/sh\n"+prelude+"\nexec \"$1\" as-plugin\n"), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	p := New(pluginproc.Options{Command: []string{"./plugin", self}, Dir: dir, Env: []string{"GORACE=atexit_sleep_ms=0"}, Log: hclog.NewNullLogger()}, "")
	t.Cleanup(p.Close)
	return p
}

func mustBeReady(t testing.TB, p *Plugin) {
	t.Helper()
	if err := p.Ready(context.Background()); err != nil {
		t.Fatal(err)
	}
}

func TestConcurrentCallersShareOneProcess(t *testing.T) {
	p := newPlugin(t, "echo >>starts")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := p.Handle(t.Context(), sdk.Handoff{}, time.Minute); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if starts, _ := os.ReadFile(filepath.Join(p.options.Dir, "starts")); len(starts) != 1 {
		t.Errorf("the plugin started %d times", len(starts))
	}
}

func TestADeadIdlePluginIsRestarted(t *testing.T) {
	p := newPlugin(t, "")
	mustBeReady(t, p)
	first := p.PID()
	if first == 0 || syscall.Kill(first, syscall.SIGKILL) != nil {
		t.Fatalf("could not kill pid %d", first)
	}
	expect.Eventually(t, "the death to be noticed", func() bool { return p.PID() == 0 })
	mustBeReady(t, p)
	if pid := p.PID(); pid == 0 || pid == first {
		t.Errorf("pid = %d after %d", pid, first)
	}
}

// peek returns the next pause of a copy of b.
func peek(b retry.Backoff) time.Duration { return b.Next() }

func TestFailedStartsBackOff(t *testing.T) {
	p := newPlugin(t, `[ -e mended ] || { echo broken >&2; exit 1; }`)
	for _, want := range []time.Duration{firstDelay, 2 * firstDelay} {
		notBefore, delay := p.notBefore, peek(p.startDelay)
		if err := p.Ready(t.Context()); !strings.HasSuffix(fmt.Sprint(err), "stderr: broken") {
			t.Fatalf("error = %v", err)
		}
		if delay != want || peek(p.startDelay) != 2*want || time.Now().Before(notBefore) {
			t.Errorf("the next delay is %v, want %v; the last ended at %v", delay, want, notBefore)
		}
	}
	if err := os.WriteFile(filepath.Join(p.options.Dir, "mended"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	mustBeReady(t, p)
	if delay := peek(p.startDelay); delay != firstDelay {
		t.Errorf("a good start left a delay of %v", delay)
	}
}

func TestAPoisonHandoffDelaysOthersLittle(t *testing.T) {
	p := newPlugin(t, "")
	for range 10 {
		p.crashDelay.Next()
	}
	for _, want := range []time.Duration{maxCrashDelay, firstDelay} {
		if _, err := p.Handle(t.Context(), sdk.Handoff{Summary: "poison"}, 0); err == nil || sdk.IsPermanent(err) {
			t.Fatalf("error = %v, want a retryable one", err)
		}
		<-p.current.Load().over
		delay := time.Until(p.notBefore)
		if _, err := p.Handle(t.Context(), sdk.Handoff{}, 0); err != nil || delay > want {
			t.Fatalf("the next Handoff gave %v after %v, want at most %v", err, delay, want)
		}
	}
}

func TestPin(t *testing.T) {
	p := newPlugin(t, "touch ran")
	script, err := os.ReadFile(filepath.Join(p.options.Dir, "plugin"))
	if err != nil {
		t.Fatal(err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(script))
	p.sha256 = strings.Repeat("0", 64)
	if err := p.Ready(t.Context()); !strings.Contains(fmt.Sprint(err), digest) {
		t.Errorf("error = %v, want the real digest", err)
	}
	if _, err := os.Stat(filepath.Join(p.options.Dir, "ran")); err == nil {
		t.Error("the program ran")
	}
	p.sha256 = strings.ToUpper(digest)
	mustBeReady(t, p)
}

func TestClose(t *testing.T) {
	t.Run("running", func(t *testing.T) {
		p := newPlugin(t, "")
		mustBeReady(t, p)
		pid := p.PID()
		p.Close()
		if err := p.Ready(t.Context()); !errors.Is(err, errClosed) || p.PID() != 0 || syscall.Kill(pid, 0) == nil {
			t.Errorf("Ready = %v, PID = %d; want process %d gone for good", err, p.PID(), pid)
		}
	})
	t.Run("starting", func(t *testing.T) {
		p := newPlugin(t, "echo $$ >pid; sleep 300")
		result := make(chan error)
		go func() { result <- p.Ready(t.Context()) }()
		pid := expect.ReadPID(t, filepath.Join(p.options.Dir, "pid"))
		p.Close()
		if err := <-result; !errors.Is(err, errClosed) || syscall.Kill(pid, 0) == nil {
			t.Errorf("Ready = %v; want process %d gone", err, pid)
		}
	})
}

func BenchmarkHandle(b *testing.B) {
	p := newPlugin(b, "")
	mustBeReady(b, p)
	h := sdk.Handoff{Document: strings.Repeat("x", 1<<10), Record: make([]byte, 1400)}
	for b.Loop() {
		if _, err := p.Handle(b.Context(), h, time.Minute); err != nil {
			b.Fatal(err)
		}
	}
}
