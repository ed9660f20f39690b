package strain_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A daemon that can open no inotify instance must still notice that its files
// are gone. The limit is that of a new user namespace, so nothing else feels it.
func TestADaemonWithNoWatchToSpareKeepsItsName(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	unshare := testbed.Need(t, "unshare")
	const starve = "echo 0 >/proc/sys/user/max_inotify_instances"
	if out, err := b.Program(unshare, "-r", "sh", "-c", starve).CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("needs a user namespace: %s", out)
	}
	b.Start(b.Program(unshare, "-r", "sh", "-c", starve+" && exec xfer-adapterd up --name a")).Await("inbox: ")
	for _, file := range []string{"a.sock", "a.json"} {
		path := b.Path(".pi/xfer/" + file)
		expect.OK(t, os.Remove(path))
		expect.Eventually(t, file, func() bool { _, err := os.Lstat(path); return err == nil })
		awaitServing(t, b, "a")
	}
}

// hold makes the test's process the holder of a name, as a pi session is.
func hold(t *testing.T, b *testbed.Bed, name string) {
	l, err := net.Listen("unix", b.Dir.Socket(name))
	expect.OK(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			conn.Close()
		}
	}()
}

// sendFile sends a file from the name "pi" to "a". It reports false for a
// temporary refusal.
func sendFile(t *testing.T, b *testbed.Bed, file string) bool {
	_, err := b.Call("a", wire.Frame{Type: wire.TypeNotify, ID: handoff.NewID(), From: "pi", File: file})
	if refusal, ok := errors.AsType[*handoff.Refusal](err); err != nil && (!ok || !refusal.Temporary) {
		t.Error(err)
	}
	return err == nil
}

// wantWhole checks that the Inbox has count records, with their documents and labels.
func wantWhole(t *testing.T, b *testbed.Bed, count int, label string) {
	t.Helper()
	records := b.Pending("a")
	if len(records) != count {
		t.Errorf("%d are stored, and %d were acked", len(records), count)
	}
	for _, r := range records {
		if !strings.HasSuffix(r.Text(), "the plan") || r.Sender.String() != label {
			t.Fatalf("one is stored as %v, with the document %q (%s)", r.Sender, r.Text(), r.DocumentError)
		}
	}
}

func TestSendersWaitForADaemonWithFewDescriptors(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Start(b.Program("sh", "-c", "ulimit -n 64 && exec xfer-adapterd up --name a")).Await("inbox: ")
	hold(t, b, "pi")
	file := b.Write("plan.md", "the plan")
	var acked atomic.Int32
	var senders sync.WaitGroup
	for range 100 {
		senders.Go(func() {
			for range 7 {
				if sendFile(t, b, file) {
					acked.Add(1)
				}
			}
		})
	}
	senders.Wait()
	// A second without a free connection, as on a stalled disk, refuses some.
	if t.Logf("%d of 700 were acked", acked.Load()); acked.Load() < 100 {
		t.Error("that is too few")
	}
	wantWhole(t, b, int(acked.Load()), "verified (process)")
}

// The daemon is given one more descriptor at a time, so that each step of
// receiving is in turn the one that finds none.
func TestAShortageAtAnyStepLeavesNoTrace(t *testing.T) {
	for label, prepare := range map[string]func(*testing.T, *testbed.Bed){
		"verified (descendant)": func(t *testing.T, b *testbed.Bed) { hold(t, b, "pi") },
		"verified (callback)":   func(_ *testing.T, b *testbed.Bed) { b.Up("pi"); b.Run("attach", "--name", "pi") },
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			daemon := b.Up("a")
			prepare(t, b)
			file := b.Write("plan.md", strings.Repeat("x", wire.MaxFrame)+"the plan") // too large to go inline
			acked, refused := 0, 0
			open := daemon.Descriptors()
			for limit := uint64(open) + 1; limit <= uint64(open)+12; limit++ {
				expect.OK(t, unix.Prlimit(daemon.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: 256}, nil))
				if r := b.Try("", "send", "a", file, "Review", "--kind", "task", "--from", "pi"); r.Status == 0 {
					acked++
				} else if strings.Contains(r.Stderr, "too many open files") {
					refused++
				}
			}
			if acked == 0 || refused == 0 {
				t.Errorf("%d were acked, and %d refused for the shortage", acked, refused)
			}
			wantWhole(t, b, acked, label)
		})
	}
}
