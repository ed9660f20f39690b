package handlers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestAVerifiedTaskIsReviewedAndAnswered(t *testing.T) {
	b := newBed(t)
	b.Write("review.sh", "#!/bin/sh\necho \"$1 $(tail -n 1)\"\n")
	b.Write("plan.md", "the plan\n")
	b.configure(`
name = "worker"
host = "cursor"

[handlers.review]
plugin = "shell"
from = ["lead"]
kinds = ["task"]
timeout = "10m"
max_attempts = 8
backoff = "1s"
concurrency = 1
consume = true

[handlers.review.config]
command = "./review.sh --strict"
stdin = "document"
reply = true
`)
	b.Start(b.Command("up", "--config", "adapterd.toml")).Await(`up as "worker"`)
	expect.Contains(t, b.Run("list", "--json"), `"host":"cursor"`)
	b.deliver(wire.Frame{ID: "forged", From: "lead", Kind: handoff.Task})
	reply := b.Run("up", "--name", "lead", "--", b.Binary, "send", "worker", "plan.md", "Review", "--kind", "task", "--wait-reply", "1m")
	expect.Contains(t, reply, "--strict the plan", `"summary":"Re: Review"`, `"verification":"verified","name":"worker"`)
	b.settled("review")
	if got := b.pending(); got != "forged" {
		t.Errorf("pending: %q, want only the Handoff that the rule skipped", got)
	}
	expect.Contains(t, b.Run("trace", "forged", "--name", "worker"), "skipped", "the sender is unverified")
}

func TestRules(t *testing.T) {
	b := start(t, `[handlers]
from = { plugin = PROBE, from = ["lead"] }
verified = { plugin = PROBE, verified = true }
tasks = { plugin = PROBE, kinds = ["task"] }
process = { plugin = PROBE, methods = ["process"] }
signed = { plugin = PROBE, methods = ["signature"] }
expired = { plugin = PROBE, until = 2001-01-01T00:00:00Z }
lasting = { plugin = PROBE, until = 2999-01-01T00:00:00Z }
`)
	b.deliver(wire.Frame{ID: "forged", From: "lead", Kind: handoff.Task})
	b.hold("lead")
	b.hold("other")
	b.deliver(wire.Frame{ID: "lead", From: "lead"})
	b.deliver(wire.Frame{ID: "other", From: "other"})
	for handler, want := range map[string]string{
		"from": "lead#1", "verified": "lead#1 other#1", "tasks": "forged#1", "process": "lead#1 other#1",
		"signed": "", "expired": "", "lasting": "forged#1 lead#1 other#1",
	} {
		b.wantSeen(handler, want)
	}
	expect.Contains(t, b.Run("trace", "lead", "--name", "worker"), "until = 2001-01-01T00:00:00Z has passed", `methods = ["signature"]`)
}

func TestOnlySuccessConsumes(t *testing.T) {
	b := start(t, `handlers.a = { plugin = PROBE, consume = true, max_attempts = 1 }`)
	b.send("good", "")
	b.send("bad", "a:fail")
	b.wantSeen("a", "good#1 bad#1")
	if got := b.pending(); got != "bad" {
		t.Errorf("pending: %q, want bad", got)
	}
}

func TestConcurrency(t *testing.T) {
	b := start(t, `[handlers]
one = { plugin = PROBE, timeout = "10m" }
three = { plugin = PROBE, timeout = "10m", concurrency = 3 }
free = { plugin = PROBE }
`)
	for i := range 5 {
		b.send(fmt.Sprint("m", i), "one:wait three:wait")
	}
	attempts := func() int { return strings.Count(b.seen("three"), "#") }
	expect.Eventually(t, "three attempts at once", func() bool { return attempts() >= 3 })
	b.awaitSeen("one", "m0#1")
	const all = "m0#1 m1#1 m2#1 m3#1 m4#1"
	b.wantSeen("free", all)
	if attempts() != 3 || b.seen("one") != "m0#1" {
		t.Errorf("in flight: %q for three, and %q for one", b.seen("three"), b.seen("one"))
	}
	b.Write("go", "")
	b.wantSeen("one", all)
	if b.settled("three"); attempts() != 5 {
		t.Errorf("three saw %q", b.seen("three"))
	}
}

func TestEnvironment(t *testing.T) {
	b := newBed(t)
	b.Env = append(b.Env, "PASSED=yes", "WITHHELD=private")
	b.configure(`[handlers.a]
plugin = "shell"
env = { SET = "a b" }
pass_env = ["PASSED", "ABSENT"]
config = { command = ["sh", "-c", "env >env"] }
`)
	b.up()
	b.send("m", "sender's text")
	b.settled("a")
	expect.Contains(t, b.Read("env"), "SET=a b\n", "PASSED=yes\n", "XFER_NAME=worker\n", "XFER_HANDLER=a\n", "XFER_ATTEMPT=1\n")
	for _, unwanted := range []string{"WITHHELD", "ABSENT", "sender's text"} {
		if strings.Contains(b.Read("env"), unwanted) {
			t.Errorf("the command's environment has %q", unwanted)
		}
	}
}

func TestANewHandlerStartsWithTheNextHandoff(t *testing.T) {
	b := start(t, "")
	b.send("before", "")
	b.reload("handlers.a.plugin = PROBE")
	b.send("between", "")
	b.settled("a")
	b.daemon.Stop()
	b.configure("handlers.a.plugin = PROBE\nhandlers.b.plugin = PROBE")
	b.up()
	b.send("after", "")
	b.wantSeen("a", "between#1 after#1")
	b.wantSeen("b", "after#1")
}

func TestTakenMeanwhile(t *testing.T) {
	for name, take := range map[string]func(*bed){
		"by our take": func(b *bed) { b.Run("inbox", "take") },
		"by pi-xfer's take": func(b *bed) {
			inbox := b.Dir.Inbox("worker")
			expect.OK(b.t, os.Rename(inbox, inbox+".take-1-a"))
			expect.OK(b.t, os.Remove(inbox+".take-1-a"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, `handlers.a = { plugin = PROBE, timeout = "10m" }`)
			b.send("m1", "a:wait")
			b.send("m2", "")
			b.awaitSeen("a", "m1#1")
			take(b)
			b.send("m3", "")
			b.daemon.Kill()
			b.Write("go", "")
			b.up()
			b.wantSeen("a", "m1#1 m1#2 m2#1 m3#1")
			if got := b.pending(); got != "m3" {
				t.Errorf("pending: %q, want m3", got)
			}
		})
	}
}

func TestARetryDoesNotHoldUpLaterHandoffs(t *testing.T) {
	b := start(t, `handlers.a = { plugin = PROBE, backoff = "10m" }`)
	b.send("bad", "a:fail")
	b.send("m1", "")
	b.await("a", "past m1", func(h view.Handler) bool { return h.Backlog == 1 })
	b.daemon.Kill() // a restart must not bring the retry forward either
	b.up()
	b.send("m2", "")
	h := b.await("a", "past m2", func(h view.Handler) bool { return h.Backlog == 1 })
	if got := b.seen("a"); got != "bad#1 m1#1 m2#1" || h.LastError != "not mended" {
		t.Errorf("saw %q, with the state %+v", got, h)
	}
}

func TestAttemptsStopAtTheLimitAcrossARestart(t *testing.T) {
	b := start(t, `[handlers]
good = { plugin = PROBE }
bad = { plugin = "shell", max_attempts = 4, backoff = "10ms", timeout = "10m", config.command = ["sh", "-c", """
  echo "m#$XFER_ATTEMPT" >>bad.seen
  [ $XFER_ATTEMPT != 2 ] || sleep 600
  exit 1"""] }
`)
	b.send("m", "")
	b.settled("good")
	b.awaitSeen("bad", "m#2")
	b.daemon.Kill()
	b.up()
	b.wantSeen("bad", "m#1 m#2 m#3 m#4")
	b.wantSeen("good", "m#1")
	if dead := rows[store.DeadJob](b, "handlers", "list", "--dead"); len(dead) != 1 || dead[0].Handler != "bad" || dead[0].Attempts != 4 {
		t.Errorf("dead: %+v", dead)
	}
}

func TestRetryByHand(t *testing.T) {
	b := start(t, `[handlers]
a = { plugin = PROBE, max_attempts = 1 }
b = { plugin = PROBE }
`)
	b.send("m1", "a:fail")
	b.send("m2", "a:fail")
	b.wantSeen("a", "m1#1 m2#1")
	b.Write("mended", "")
	expect.Contains(t, b.Run("handlers", "retry", "m2"), "1 revived")
	b.wantSeen("a", "m1#1 m2#1 m2#1")

	b.settled("b")
	b.daemon.Stop()
	r := b.Try("", "handlers", "retry", "--all")
	expect.Contains(t, r.Stdout+r.Stderr, "1 revived", "is down")
	b.up()
	b.wantSeen("a", "m1#1 m2#1 m2#1 m1#1")
	b.wantSeen("b", "m1#1 m2#1")
	if h := b.settled("a"); h.Dead != 0 {
		t.Errorf("state: %+v", h)
	}
}

func TestTheLargestDocumentReachesAPlugin(t *testing.T) {
	t.Parallel()
	b := &bed{Bed: testbed.New(t), t: t}
	b.configure(`handlers.a = { plugin = PROBE, timeout = "10m" }`)
	b.up()
	document := strings.Repeat("交接🙂\"quot\n", handoff.MaxDocument/16)
	b.deliver(wire.Frame{ID: "big", Summary: "a:copy", File: b.Write("big.md", document)})
	b.wantSeen("a", "big#1")
	if got := b.Read("copy"); got != document || len(got) != handoff.MaxDocument {
		t.Errorf("the plugin got another document, of %d bytes", len(got))
	}
}

func TestRepliesAreNotAnswered(t *testing.T) {
	b := start(t, `handlers.a = { plugin = "shell", kinds = ["task", "notification"], config = { command = "echo noted", reply = true } }`)
	b.Up("lead", "--config", "adapterd.toml")
	b.Run("attach", "--name", "lead", "--pid", fmt.Sprint(os.Getpid()))
	b.Run("send", "worker", "-", "Work", "--kind", "task", "--from", "lead")
	expect.Eventually(t, "the reply", func() bool { return len(b.Pending("lead")) == 1 })
	expect.Eventually(t, "lead to let it rest", func() bool {
		return strings.Contains(b.Run("trace", b.Pending("lead")[0].ID, "--name", "lead"), "no reply was sent, since this is not a task")
	})
	if b.settled("a"); b.pending() != "" {
		t.Errorf("worker got more than the task: %s", b.pending())
	}
}
