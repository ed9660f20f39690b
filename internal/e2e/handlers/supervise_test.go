package handlers

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestAHandoffThatCrashesItsPluginEndsDead(t *testing.T) {
	b := start(t, `handlers.a = { plugin = PROBE, max_attempts = 3, backoff = "10ms" }`)
	b.send("poison", "a:crash")
	h := b.settled("a")
	b.send("next", "")
	b.wantSeen("a", "poison#1 poison#2 poison#3 next#1")
	if h.Dead != 1 || !strings.Contains(h.LastError, "last words") {
		t.Errorf("state: %+v", h)
	}
}

func TestAHandlerHurtsOnlyItself(t *testing.T) {
	b := newBed(t)
	b.Write("broken", "#!/bin/sh\necho missing library >&2\nexit 1\n")
	b.configure(`[handlers]
good = { plugin = PROBE }
hung = { plugin = PROBE, timeout = "10m" }
broken = { plugin = "./broken", max_attempts = 1 }
`)
	b.up()
	b.send("m1", "hung:hang")
	b.awaitSeen("hung", "m1#1")
	b.send("m2", "")
	b.wantSeen("good", "m1#1 m2#1")
	expect.Contains(t, b.Run("inbox", "take"), `"id":"m1"`, `"id":"m2"`)
	b.await("broken", "failing", func(h view.Handler) bool { return h.State == "failing" })
	all := rows[view.Handler](b, "handlers", "list")
	if broken, hung := all[0], all[2]; broken.Backlog != 2 || broken.Dead != 0 || hung.State != "busy" || hung.Backlog != 2 {
		t.Errorf("states: %+v", all)
	}
	expect.Contains(t, all[0].LastError, "missing library")

	// A plugin that does not start has cost its Handoffs no attempt.
	self, err := os.Executable()
	expect.OK(t, err)
	expect.OK(t, os.Rename(b.Write("mended.sh", fmt.Sprintf("#!/bin/sh\nexec %q probe\n", self)), b.Path("broken")))
	b.wantSeen("broken", "m1#1 m2#1")
}

func TestAMendedPluginStartsWithNoHandoffWaiting(t *testing.T) {
	b := start(t, `handlers.a = { plugin = "shell", config.command = "./later" }`)
	b.await("a", "failing", func(h view.Handler) bool { return h.State == "failing" })
	b.Write("later", "#!/bin/sh\n")
	b.await("a", "idle", func(h view.Handler) bool { return h.State == "idle" })
}

func TestAReplyThatCannotBeStoredShowsAndWaits(t *testing.T) {
	b := start(t, `handlers.a = { plugin = "shell", config = { command = ["sh", "-c", "echo run >>a.seen"], reply = true } }`)
	b.hold("lead")
	expect.OK(t, errors.Join(upgrade.Open(b.Dir).Ready(), os.Remove(b.Dir.Ledger("held"))))
	obstacle := b.Write(".pi/xfer/ledger/held", "")
	b.deliver(wire.Frame{ID: "m", From: "lead", Kind: handoff.Task})
	expect.Contains(t, b.await("a", "failing", func(h view.Handler) bool { return h.State == "failing" }).LastError, "reply cannot be stored")
	expect.OK(t, os.Remove(obstacle))
	b.wantSeen("a", "run")
	b.await("a", "idle", func(h view.Handler) bool { return h.State == "idle" })
}

func TestAPluginThatIgnoresItsTimeoutIsReplaced(t *testing.T) {
	b := start(t, `handlers.a = { plugin = PROBE, timeout = "2s", max_attempts = 1 }`)
	first := b.await("a", "running", func(h view.Handler) bool { return h.PID != 0 })
	b.send("m1", "a:hang")
	if h := b.settled("a"); h.Dead != 1 {
		t.Errorf("state: %+v", h)
	}
	expect.WaitGone(t, first.PID)
	b.send("m2", "")
	b.awaitSeen("a", "m2#1")
}

func TestNoOrphans(t *testing.T) {
	b := newBed(t)
	b.configure(`[handlers]
idle = { plugin = PROBE }
busy = { plugin = "shell", timeout = "10m", max_attempts = 5, config.command = ["sh", "-c", "sleep 600 & echo $! >child$XFER_ATTEMPT; wait"] }
`)
	for round := 1; round <= 5; round++ {
		if b.up(); round == 1 {
			b.send("m", "")
		}
		pids := []int{expect.ReadPID(t, b.Path(fmt.Sprint("child", round)))}
		for _, name := range []string{"idle", "busy"} {
			pids = append(pids, b.await(name, "running", func(h view.Handler) bool { return h.PID != 0 }).PID)
		}
		b.daemon.Kill()
		for _, pid := range pids {
			expect.WaitGone(t, pid)
		}
	}
	b.wantNothingLeft()
	expect.Eventually(t, "the sockets' directories to go", func() bool {
		left, err := os.ReadDir(b.Path("tmp"))
		return err == nil && len(left) == 0
	})
}

func TestReload(t *testing.T) {
	const config = `handlers.a = { plugin = PROBE, timeout = "10m" }` + "\n"
	b := start(t, config)
	b.send("m1", "a:wait")
	b.send("m2", "")
	b.awaitSeen("a", "m1#1")

	b.configure(config + "handlers.b.plugn = PROBE")
	b.daemon.Signal(syscall.SIGHUP)
	b.daemon.Await("the old one stays")
	expect.Eventually(t, "status to show the error", func() bool { return strings.Contains(b.Run("status"), "plugn") })
	b.send("m3", "")

	b.reload(config + "handlers.b.plugin = PROBE")
	b.send("m4", "")
	b.wantSeen("b", "m4#1")
	b.await("a", "busy with its attempt from before the reload", func(h view.Handler) bool { return h.State == "busy" })
	b.Write("go", "")
	b.wantSeen("a", "m1#1 m2#1 m3#1 m4#1")
	if s := rows[view.Status](b, "status")[0]; s.ConfigError != "" {
		t.Errorf("status still has the error %q", s.ConfigError)
	}

	removed := b.await("b", "running", func(h view.Handler) bool { return h.PID != 0 })
	b.reload(config)
	expect.WaitGone(t, removed.PID)
}

func TestReloadsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	b := start(t, "handlers.a.plugin = PROBE")
	var want []string
	for i := range 100 {
		b.send(fmt.Sprint("m", i), "")
		want = append(want, fmt.Sprintf("m%d#1", i))
		if i%10 == 0 {
			b.daemon.Signal(syscall.SIGHUP)
		}
	}
	b.wantSeen("a", strings.Join(want, " "))
}

func TestStoppingDrainsForABoundedTime(t *testing.T) {
	b := start(t, `[handlers]
slow = { plugin = PROBE, timeout = "10m" }
hung = { plugin = PROBE, timeout = "10m" }
idle = { plugin = PROBE }
`)
	b.send("m", "slow:wait hung:hang")
	b.awaitSeen("slow", "m#1")
	b.awaitSeen("hung", "m#1")
	b.wantSeen("idle", "m#1")
	idle := b.settled("idle")
	b.daemon.Signal(syscall.SIGTERM)
	expect.WaitGone(t, idle.PID) // so the drain has begun
	b.Write("go", "")
	if status := b.daemon.Wait(); status != 0 {
		t.Fatalf("exit status %d\n%s", status, b.daemon.Output())
	}
	b.wantNothingLeft()

	b.up()
	b.awaitSeen("hung", "m#2")
	b.wantSeen("slow", "m#1")
}

func TestDocumentsAreNeverLogged(t *testing.T) {
	b := start(t, `[handlers]
good = { plugin = PROBE }
crash = { plugin = PROBE, max_attempts = 1 }
shell = { plugin = "shell", max_attempts = 1, config.command = "false" }
inbox = { plugin = "inbox", config.path = "second.inbox.jsonl" }
`)
	frame := testbed.Notify("m", "nobody", "for your eyes only")
	frame.Summary = "crash:crash"
	b.deliver(frame)
	for _, name := range []string{"good", "crash", "shell", "inbox"} {
		b.settled(name)
	}
	shown := b.Run("trace", "m") + b.Run("status")
	b.daemon.Stop()
	expect.Contains(t, b.daemon.Output(), "stored a message", "a message is dead")
	if shown += b.daemon.Output(); strings.Contains(shown, "your eyes") {
		t.Errorf("the document shows in:\n%s", shown)
	}
}
