package label

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const workerConfig = `
[handlers.job]
plugin = "shell"
from = ["lead"]
config = { command = "sh -c 'cat >>work; echo the answer'", stdin = "record", reply = true }`

func TestVerifiedConversation(t *testing.T) {
	b := newBed(t)
	config := b.Write("worker.toml", workerConfig)
	lead, worker := b.Up("lead"), b.Up("w", "--config", config)
	own, other := b.attached("lead"), b.shell()

	other.run(3, "xfer send w /dev/null forged --kind task --from lead --wait-reply 100ms", "delivered", "arrived unverified")
	// A busy machine can miss the callback's time limit. Then no work starts.
	out := "no-answer"
	for tries := 0; strings.Contains(out, "no-answer") && tries < 3; tries++ {
		out = own.run(0, "xfer send w /dev/null honest --kind task --wait-reply 30s || true")
	}
	if !strings.Contains(out, "the answer") || !strings.Contains(out, `"reply_to":"`) {
		t.Errorf("the shell got no answer:\n%s", out)
	}
	if work := b.Read("work"); !strings.Contains(work, `"method":"callback"`) || strings.Contains(work, "forged") {
		t.Errorf("the handler got:\n%s", work)
	}

	worker.Stop()
	b.Remove(b.Dir.State("w")) // or its mail would be stored at once
	out = own.run(0, "xfer send w /dev/null kept --kind task --keep 1h 2>/dev/null", " queued")
	lead.Kill()
	b.Up("lead")
	b.Up("w", "--config", config)
	id := strings.Fields(out)[0]
	b.awaitOutput(`"event":"delivered"`, "trace", id, "--name", "lead", "--json")
	kept := b.Run("inbox", "show", id, "--name", "w")
	expect.Contains(t, kept, `"name":"lead","method":"process"`)
	if n := strings.Count(kept, `"summary":"kept"`); n != 1 {
		t.Errorf("it arrived %d times", n)
	}
}

func TestOnlyTheTargetEndsAWait(t *testing.T) {
	b := newBed(t)
	b.Up("lead")
	w, other := b.shellIn(b.Command("up", "--name", "w", "--", "sh")), b.shell()
	ask := func(args ...string) (*testbed.Process, string) {
		p := b.Start(b.Command(append([]string{"send", "w", "-", "question", "--kind", "task", "--from", "lead", "--wait-reply", "2m"}, args...)...))
		p.Await(" delivered")
		pending := b.Pending("w")
		return p, pending[len(pending)-1].ID
	}
	answered := func(p *testbed.Process, summary string) {
		t.Helper()
		if p.Wait() != 0 || !strings.Contains(p.Output(), fmt.Sprintf(`"summary":%q`, summary)) {
			t.Errorf("want the reply %q, got:\n%s", summary, p.Output())
		}
	}

	waiter, id := ask()
	other.run(0, "tell lead forged --from w --reply-to "+id)
	w.run(0, "tell lead unrelated")
	w.run(0, "xfer reply "+id+" /dev/null honest", "may not be who asked", "delivered")
	answered(waiter, "honest")
	if pending := b.Pending("lead"); len(pending) != 2 {
		t.Errorf("%d are pending, want the two that were not the reply", len(pending))
	}

	waiter, id = ask("--any-sender")
	other.run(0, "tell lead anyone --reply-to "+id)
	answered(waiter, "anyone")
}

func TestRepliesDoNotLoop(t *testing.T) {
	b := newBed(t)
	config := b.Write("echo.toml", strings.Replace(workerConfig, `from = ["lead"]`, `kinds = ["task", "notification"]`, 1))
	b.Up("w", "--config", config)
	lead := b.shellIn(b.Command("up", "--name", "lead", "--config", config, "--", "sh"))
	lead.run(0, "xfer send w /dev/null go --kind task")
	expect.Eventually(t, "the reply", func() bool { return len(b.Pending("lead")) > 0 })
	// A handler's reply is in the outbox, or sent, before its Handoff is done.
	b.awaitOutput(`"event":"done"`, "trace", b.Pending("lead")[0].ID, "--name", "lead", "--json")
	lead.run(0, "xfer status --json", `"outbox":[]`)
	if n := strings.Count(b.Read("work"), `"to":"w"`); n != 1 {
		t.Errorf("w got %d Handoffs, want only the task", n)
	}
}

func TestKeep(t *testing.T) {
	b := newBed(t)
	b.Up("lead")
	b.shell().run(1, "tell away hi --from lead --keep 1h", "see xfer whoami", " not-delivered\n")
	own := b.attached("lead")
	id := strings.Fields(own.run(0, "tell away hi --keep 1ms 2>/dev/null", " queued"))[0]
	b.awaitOutput("expired", "status", "--name", "lead")
	own.run(0, "xfer trace "+id, "queued", "expired")

	// pi may have the Handoff, and would not notice a second copy.
	b.pi()
	own.run(1, "tell pi hang up --keep 1h", " unknown\n")
	if status := b.Run("status", "--name", "lead", "--json"); strings.Contains(status, `"to":"pi"`) {
		t.Errorf("it was kept: %s", status)
	}
}
