// Package limits_test holds the daemon at each of its limits, and checks what
// that costs it.
package limits_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

var (
	handoffs   = flag.Int("handoffs", 10_000, "how many Handoffs the backlog and leak tests send")
	pendingMiB = flag.Int64("pending-mib", 256, "how much of the largest documents is stored; at most 1024, the daemon's default")
)

func TestMain(m *testing.M) {
	if os.Getenv("FAILING_PLUGIN") != "" {
		sdk.Serve(sdk.HandlerFunc(func(context.Context, sdk.Handoff) (sdk.Result, error) { return sdk.Result{}, errors.New("down") }))
		return
	}
	testbed.Main(m)
}

func within(t *testing.T, daemon *testbed.Process, limitMiB int) {
	t.Helper()
	peak := daemon.MemoryKiB("VmHWM") >> 10
	if t.Logf("peak memory: %d MiB", peak); peak > limitMiB {
		t.Errorf("that is over %d MiB", limitMiB)
	}
}

// send sets no deadline: a sender waits for all those before it, however slow the
// machine. If the daemon hangs, go test's own timeout ends the test.
func send(bed *testbed.Bed, frame wire.Frame) error {
	conn, err := bed.Dir.Dial("a", time.Minute)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = wire.Call(conn, frame)
	return err
}

// flood sends frames from some senders at once, and returns how many were acked.
func flood(t *testing.T, bed *testbed.Bed, senders, count int, frame func(id string) wire.Frame) int {
	acks := make(chan struct{}, count)
	var group sync.WaitGroup
	for sender := range senders {
		group.Go(func() {
			for i := sender; i < count; i += senders {
				var refusal *handoff.Refusal
				if err := send(bed, frame(handoff.NewID())); err == nil {
					acks <- struct{}{}
				} else if !errors.As(err, &refusal) || !refusal.Temporary {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	return len(acks)
}

func small(id string) wire.Frame { return testbed.Notify(id, "a", strings.Repeat("x", 1024)) }

func TestSlowConnectionsAndLargestDocuments(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	daemon := bed.Up("a", "--config", bed.Write("c.toml", fmt.Sprint("max_pending_mib = ", *pendingMiB)))
	const senders = 100
	pendingLimit := *pendingMiB << 20
	almostAFrame := strings.Repeat(" ", wire.MaxFrame-1)
	for range 1024 - senders {
		conn, err := bed.Dir.Dial("a", time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		go io.WriteString(conn, almostAFrame) //nolint:errcheck // it ends when either side hangs up
	}
	// JSON takes six bytes for each of the second document's.
	plain, escaped := bed.Write("plain.md", strings.Repeat("x", handoff.MaxDocument)), bed.Write("escaped.md", strings.Repeat("\x01", handoff.MaxDocument))
	var sent atomic.Int32
	acked := flood(t, bed, senders, senders, func(id string) wire.Frame {
		if sent.Add(1) <= 4 {
			return wire.Frame{Type: wire.TypeNotify, ID: id, File: escaped}
		}
		return wire.Frame{Type: wire.TypeNotify, ID: id, File: plain}
	})
	within(t, daemon, 512)
	info, err := os.Stat(bed.Dir.Inbox("a"))
	if err != nil || acked == senders || info.Size() > pendingLimit || info.Size() < pendingLimit-7*handoff.MaxDocument {
		t.Errorf("%d acked; the Inbox: %v, %v", acked, info, err)
	}
}

func TestBacklogStaysOnDisk(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	config := bed.Write("c.toml", fmt.Sprintf("[handlers.h]\nplugin = [%q]\nbackoff = '10m'\nconcurrency = 8\nenv = { FAILING_PLUGIN = '1' }\n", os.Args[0]))
	daemon := bed.Up("a", "--config", config, "--log-level", "off")
	flood(t, bed, 32, *handoffs, small)
	inbox := store.Open(bed.Dir.Inbox("a"))
	end, _ := inbox.End()
	for progress := (store.Progress{}); progress.Next != end && !t.Failed(); {
		reached := progress.Next
		expect.Eventually(t, "more first attempts", func() bool {
			progress, _ = inbox.Progress("h")
			return progress.Next != reached
		})
	}
	// Each waiting retry has a small entry in memory. The Handoffs themselves, of over 1 KiB each, must not be there.
	limitMiB := 56 + *handoffs*200>>20
	within(t, daemon, limitMiB)

	daemon.Stop()
	daemon = bed.Up("a", "--config", config, "--log-level", "off")
	var handlers []view.Handler
	expect.Eventually(t, "the handler to read its backlog", func() bool {
		handlers, _ = view.Handlers(bed.Dir, "a")
		return handlers[0].PID != 0
	})
	if within(t, daemon, limitMiB); handlers[0].Backlog != *handoffs {
		t.Errorf("got %+v", handlers)
	}
}

func TestNothingLeaks(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	daemon := bed.Up("a", "--config", bed.Write("c.toml", "retention = '1s'"))
	inbox, descriptors := store.Open(bed.Dir.Inbox("a")), daemon.Descriptors()
	const rounds = 20
	for range rounds {
		acked := flood(t, bed, 32, *handoffs/rounds, small)
		if taken, err := inbox.Take(store.Query{}, func(*store.Entry) error { return nil }); err != nil || taken != acked || acked != *handoffs/rounds {
			t.Fatalf("%d acked, %d taken: %v", acked, taken, err)
		}
	}
	expect.Eventually(t, "retention to free the disk and the descriptors", func() bool {
		files, size := usage(string(bed.Dir))
		return files < 30 && size < 1<<20 && daemon.Descriptors() <= descriptors+4
	})
	within(t, daemon, 48)
	daemon.Signal(syscall.SIGQUIT) // which prints every goroutine
	daemon.Wait()
	if goroutines := strings.Count(daemon.Output(), "\ngoroutine "); goroutines == 0 || goroutines > 40 {
		t.Errorf("%d goroutines:\n%s", goroutines, daemon.Output())
	}
}

func usage(dir string) (files int, size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files, size = files+1, size+info.Size()
		}
		return nil
	})
	return files, size
}

// TestFullDisk runs itself again in a mount namespace, where it can have a
// small file system of its own.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	if os.Getenv("IN_NAMESPACE") == "" {
		unshare := testbed.Need(t, "unshare")
		if out, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil && os.Getenv("CI") == "" {
			t.Skipf("needs a mount namespace: %s", out)
		}
		cmd := exec.Command(unshare, "-rm", os.Args[0], "-test.run=^TestFullDisk$")
		cmd.Env = append(os.Environ(), "IN_NAMESPACE=1", "XFER_TEST_BINARY="+testbed.Build(t, "cmd/xfer-adapterd", false))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	bed := testbed.New(t)
	if err := errors.Join(os.Mkdir(bed.Path(".pi"), 0o700), syscall.Mount("tmpfs", bed.Path(".pi"), "tmpfs", 0, "size=512k")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(bed.Path(".pi"), syscall.MNT_DETACH) })
	ballast := bed.Write(".pi/ballast", strings.Repeat("x", 256<<10))
	bed.Up("a")
	acked := flood(t, bed, 8, 1000, small)
	if acked == 0 || acked == 1000 || len(bed.Pending("a")) != acked {
		t.Fatalf("%d acked, %d pending", acked, len(bed.Pending("a")))
	}
	_ = os.WriteFile(bed.Path(".pi/rest"), make([]byte, 512<<10), 0o600) // fails once the disk is quite full
	if r := bed.Try("", "inbox", "take"); r.Status == 0 || !strings.Contains(r.Stderr, "no space") || len(bed.Pending("a")) != acked {
		t.Fatalf("take on a full disk: %+v", r)
	}

	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	acked += flood(t, bed, 1, 1, small)
	if r := bed.Try("", "inbox", "take"); r.Status != 0 || r.Stderr != "" || strings.Count(r.Stdout, "\n") != acked {
		t.Errorf("%d acked, %d taken: %s", acked, strings.Count(r.Stdout, "\n"), r.Stderr)
	}
}
