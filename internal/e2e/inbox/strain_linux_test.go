package inbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func awaitWatching(t *testing.T, p *testbed.Process) {
	t.Helper()
	expect.Eventually(t, "a watch", func() bool {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.PID()))
		for _, file := range files {
			if text, _ := os.ReadFile(file); strings.Count(string(text), "inotify wd:") >= 2 {
				return true
			}
		}
		return false
	})
}

func TestAWaitOutlivesItsDirectory(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	daemon := bed.Up("a")
	send(t, bed, "a", "m1")
	bed.Run("inbox", "take")
	daemon.Stop()
	waiter := bed.Start(bed.Command("inbox", "take", "--name", "a", "--wait", "1h"))
	awaitWatching(t, waiter)
	bed.Remove(bed.Path(".pi"))
	bed.Up("a")
	send(t, bed, "a", "m2")
	if status := waiter.Wait(); status != 0 || !strings.Contains(waiter.Output(), "about m2") {
		t.Errorf("exit status %d: %s", status, waiter.Output())
	}
}

// The test's process stands for a take that was suspended while it had the lock.
func TestALockThatIsNeverReleased(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Up("a")
	bed.Run("attach", "--name", "a")
	send(t, bed, "a", "m1")
	lock, err := durable.LockDir(bed.Dir.Inbox("a") + ".d")
	expect.OK(t, err)
	running := map[string]*testbed.Process{}
	for _, line := range []string{"status", "doctor", "inbox take --wait 1s", "hook --host claude"} {
		cmd := bed.Command(strings.Fields(line)...)
		cmd.Stdin = strings.NewReader(`{"hook_event_name":"Stop","session_id":"s","cwd":"/"}`)
		running[line] = bed.Start(cmd)
	}
	for line, p := range running {
		if status := p.Wait(); status < 0 || !strings.Contains(p.Output(), fmt.Sprintf("pid %d)", os.Getpid())) {
			t.Errorf("%s: exit status %d: %s", line, status, p.Output())
		}
	}
	lock.Unlock()
	wantPending(t, bed, "m1")
}

// A daemon with a handler watches its own Inbox, and must watch no other.
func TestOtherInboxesWakeNoDaemon(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	idle := bed.Up("idle", "--config", logging(bed))
	bed.Up("a")
	send(t, bed, "idle", "m")
	awaitHandled(t, bed, "m")
	const appends = 200
	before := idle.Wakeups()
	for i := range appends {
		send(t, bed, "a", fmt.Sprint("m", i))
	}
	// The rest of its own Handoff, and the Go runtime, account for a few.
	if woken := idle.Wakeups() - before; woken >= appends {
		t.Errorf("%d appends to another Inbox woke it %d times", appends, woken)
	}
}

// inNamespace reports whether the test has user and mount namespaces of its own.
// If not, it runs the test again in such.
func inNamespace(t *testing.T) bool {
	t.Parallel()
	if os.Getenv("IN_NAMESPACE") != "" {
		return true
	}
	unshare := testbed.Need(t, "unshare")
	if out, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("needs a mount namespace: %s", out)
	}
	cmd := exec.Command(unshare, "-rm", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "IN_NAMESPACE=1", "XFER_TEST_BINARY="+testbed.New(t).Binary)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// smallDisk returns a Bed whose directory is on a file system of 2 MiB.
func smallDisk(t *testing.T) *testbed.Bed {
	bed := testbed.New(t)
	expect.OK(t, errors.Join(os.Mkdir(bed.Path(".pi"), 0o700), syscall.Mount("tmpfs", bed.Path(".pi"), "tmpfs", 0, "size=2m")))
	t.Cleanup(func() { _ = syscall.Unmount(bed.Path(".pi"), syscall.MNT_DETACH) })
	return bed
}

func sendLarge(bed *testbed.Bed, id string) error {
	_, err := bed.Call("a", testbed.Notify(id, "", strings.Repeat("x", 400<<10)))
	return err
}

func TestRetentionFreesAFullDisk(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	bed := smallDisk(t)
	bed.Up("a")
	expect.OK(t, errors.Join(sendLarge(bed, "m1"), sendLarge(bed, "m2")))
	bed.Run("inbox", "take")
	age(t, bed.Dir.Inbox("a"), 10)
	expect.Error(t, os.WriteFile(bed.Path(".pi/ballast"), make([]byte, 2<<20), 0o600), "no space")

	expect.Eventually(t, "room for m3", func() bool { return sendLarge(bed, "m3") == nil })
	wantPending(t, bed, "m3")
}

func TestReadingNeedsNoWriteAccess(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	bed := smallDisk(t)
	daemon := bed.Up("a")
	expect.OK(t, errors.Join(sendLarge(bed, "m1"), sendLarge(bed, "m2")))
	daemon.Kill()
	expect.OK(t, syscall.Mount("", bed.Path(".pi"), "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	expect.Contains(t, bed.Try("", "status", "--name", "a", "--json").Stdout, `"pending":2`)
	expect.Contains(t, bed.Run("trace", "m2", "--name", "a"), "pending")
}

func TestNoInotifyIsLeft(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	for _, limit := range []string{"max_inotify_watches", "max_inotify_instances"} {
		// Each user namespace has these limits to itself.
		if err := os.WriteFile("/proc/sys/user/"+limit, []byte("0"), 0); err != nil {
			t.Skipf("cannot lower %s: %v", limit, err)
		}
		bed := testbed.New(t)
		bed.Up("b", "--config", logging(bed))
		bed.Up("a", "--config", bed.Write("a.toml", filing("b", bed.Dir.Inbox("b"))))
		waiter := bed.Start(bed.Command("inbox", "take", "--name", "b", "--wait", "1h"))
		if r := bed.Try("", "inbox", "take", "--name", "a", "--wait", "300ms"); r.Status != 3 {
			t.Fatalf("with no %s, a wait that should time out: %+v", limit, r)
		}
		send(t, bed, "a", "m1")
		if awaitHandled(t, bed, "m1"); waiter.Wait() != 0 {
			t.Errorf("with no %s: %s", limit, waiter.Output())
		}
	}
}
