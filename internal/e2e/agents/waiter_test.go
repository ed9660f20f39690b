package agents_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// awaitWaiter returns once the hook with that pid has begun to wait.
func awaitWaiter(t *testing.T, b *testbed.Bed, pid int) {
	t.Helper()
	expect.Eventually(t, "the hook to wait", func() bool {
		state, _ := os.ReadFile(b.Dir.State("worker", "notices.json"))
		return strings.Contains(string(state), fmt.Sprintf(`"waiter":%d,`, pid))
	})
}

func startWaiter(t *testing.T, b *testbed.Bed) *testbed.Process {
	t.Helper()
	waiter := startHook(b, "claude", stop, "--wait", "1h", "--any-sender")
	awaitWaiter(t, b, waiter.PID())
	return waiter
}

func TestNewestWaiterTakesOver(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	first, second := startWaiter(t, b), startWaiter(t, b)
	said(t, 0, first)
	post(t, b, "a")
	expect.Contains(t, said(t, 2, second), "1 new message")
}

func TestNewSessionEndsTheWaiter(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	waiter := startWaiter(t, b)
	said(t, 0, startHook(b, "claude", strings.Replace(start, "one", "cleared", 1)))
	post(t, b, "a")
	said(t, 0, waiter)
}

func TestChildAgentLeavesTheWaiter(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	waiter := startWaiter(t, b)
	expect.Contains(t, heard(hookInHost(t, b, strings.Replace(start, "one", "child", 1), "--name", "worker")), `is \"worker-2\"`)
	post(t, b, "a")
	expect.Contains(t, said(t, 2, waiter), "1 new message")
}

func TestHeadlessRunHasNoWaiter(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Env = append(b.Env, "CLAUDE_CODE_SESSION_ATTENDED=0")
	said(t, 0, startHook(b, "claude", stop, "--wait", "1h"))
}

func TestMailThatWaitedAtTheStartStillWakes(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	b.Run("tell", "worker", "Hello")
	expect.Contains(t, said(t, 0, startHook(b, "claude", start)), "1 new message")
	expect.Contains(t, said(t, 2, startHook(b, "claude", start, "--wait", "1h")), "1 new message")
	if text := said(t, 0, startHook(b, "claude", stop)); text != "" {
		t.Errorf("it was announced again: %s", text)
	}
}

func TestWaiterEndsWithItsHost(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	host := hookInHost(t, b, stop, "--name", "worker", "--wait", "10m", "--any-sender")
	host.Await("\n")
	waiter, err := strconv.Atoi(find(t, `started (\d+)`, host.Output()))
	expect.OK(t, err)
	awaitWaiter(t, b, waiter)
	host.Kill()
	expect.WaitGone(t, waiter)
}

func TestPauseHoldsNoticesAndWakes(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	box := mailbox.Open(b.Dir, "worker")
	expect.OK(t, box.Dir().SetPaused(box.Name(), true))
	b.Run("tell", "worker", "Hello")
	want(t, "the notice", said(t, 0, startHook(b, "claude", stop), startHook(b, "claude", stop, "--wait", "200ms")), "")
	waiter := startWaiter(t, b)
	expect.OK(t, box.Dir().SetPaused(box.Name(), false))
	expect.Contains(t, said(t, 2, waiter), "1 new message")
}
