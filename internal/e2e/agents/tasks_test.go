package agents_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// team starts two agents on a host that cancels the calls that it abandons.
func team(t *testing.T, b *testbed.Bed) (lead, worker server) {
	return serve(t, b, "lead", "claude"), serve(t, b, "worker", "claude")
}

// ask sends a task, and returns its id.
func (s server) ask(to, summary string) string {
	s.t.Helper()
	return find(s.t, `with id ([^,.]+)`, s.call("send", `{"to":%q,"kind":"task","summary":%q}`, to, summary))
}

func TestToolsCarryATaskThroughAQuestion(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	lead, worker := team(t, b)
	b.Write("tmp/plan.md", "The plan\r\n")
	id := find(t, `with id ([^,.]+)`, lead.call("send", `{"to":"worker","kind":"task","summary":"Review","file":"tmp/plan.md","deadline":"1h"}`))
	expect.Contains(t, worker.call("inbox", `{}`), "received_at: 20", "deadline: 20")
	expect.Contains(t, worker.call("take", `{}`), "sent by lead", "received_at: 20", "The plan\r\n")
	expect.Contains(t, worker.call("tasks", `{}`), id+`" taken from="lead" to="worker"`)

	worker.call("reply", `{"id":%q,"summary":"Halfway","status":"working"}`, id)
	expect.Contains(t, lead.call("wait", `{"ids":[%q],"wait_seconds":0}`, id), "No reply yet", "is working: Halfway")
	expect.Contains(t, b.Run("tasks", "--everyone"), "working", "Halfway")

	worker.call("reply", `{"id":%q,"summary":"Which branch?","status":"needs-input"}`, id)
	expect.Contains(t, lead.call("inbox", `{}`), "reply_to: "+id)
	expect.Contains(t, lead.call("wait", `{"ids":[%q]}`, id[len(id)-6:]), "Which branch?", "is now needs-input", "with re")
	answer := lead.start("send", `{"to":"worker","kind":"notification","summary":"Use main","re":%q,"wait_seconds":50}`, id)
	expect.Contains(t, worker.call("take", `{"wait_seconds":50}`), "Use main", "reply_to: "+id)
	worker.call("reply", `{"id":%q,"summary":"Two faults","status":"failed"}`, id)
	expect.Contains(t, answer(), "Two faults", "is now failed")

	expect.Contains(t, lead.call("wait", `{"ids":[%q]}`, id), "Two faults")
	expect.Contains(t, lead.call("take", `{}`), "Nothing to take")
	expect.Contains(t, lead.call("tasks", `{}`), "no such tasks")
	expect.Contains(t, lead.call("tasks", `{"closed":true}`), id+`" failed`)
}

func TestWaitGivesOneReplyAndNamesTheRest(t *testing.T) {
	t.Parallel()
	lead, worker := team(t, testbed.New(t))
	first, second := lead.ask("worker", "One"), lead.ask("worker", "Two")
	worker.call("reply", `{"id":%q,"summary":"Second done"}`, second)
	expect.Contains(t, lead.call("wait", `{"ids":[%q,%q]}`, first, second), "Second done", "with the ids: "+first+".")

	expect.Contains(t, worker.call("cancel", `{"id":%q}`, first), "only its asker")
	expect.Contains(t, lead.call("cancel", `{"id":%q}`, first), "is cancelled")
	expect.Contains(t, lead.call("wait", `{"ids":[%q]}`, first), "is now cancelled")
	expect.Contains(t, worker.call("take", `{}`), "Nothing to take")
	expect.Contains(t, lead.call("send", `{"to":"worker","kind":"task","summary":"Now","deadline":"1s","wait_seconds":50}`), "is now expired")
}

func TestWaitEndsWhenATaskArrives(t *testing.T) {
	t.Parallel()
	lead, worker := team(t, testbed.New(t))
	answer := lead.start("send", `{"to":"worker","kind":"task","summary":"Review","wait_seconds":50}`)
	worker.call("take", `{"wait_seconds":50}`)
	worker.ask("lead", "Help")
	expect.Contains(t, answer(), "a task for you is pending", "delivered, with id")
	expect.Contains(t, lead.call("take", `{}`), "summary: Help")
}

func TestSendWaitsForTheReplyToANotification(t *testing.T) {
	t.Parallel()
	lead, worker := team(t, testbed.New(t))
	answer := lead.start("send", `{"to":"worker","kind":"notification","summary":"Green","wait_seconds":50}`)
	worker.call("reply", `{"id":%q,"summary":"Thanks"}`, find(t, `\nid: (.*)`, worker.call("take", `{"wait_seconds":50}`)))
	expect.Contains(t, answer(), "sent by worker", "summary: Thanks", "delivered, with id")
}

func TestToolsReachANameThatIsDown(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker").Stop()
	lead := serve(t, b, "lead", "claude")
	expect.Contains(t, lead.call("peers", `{}`), `"worker" down`)
	id := lead.ask("worker", "Review")
	expect.Contains(t, lead.call("wait", `{"ids":[%q],"wait_seconds":0}`, id), "is not running")
	expect.OK(t, lead.Close())
	expect.Contains(t, serve(t, b, "worker", "claude").call("reply", `{"id":%q,"summary":"Fine"}`, id), "delivered")
	expect.Contains(t, b.Run("wait", id, "--name", "lead"), "Fine")
}

func TestToolsRefuseALoop(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".config/xfer/adapterd.toml", "max_hops = 2\n")
	speaker, other := team(t, b)
	id := other.ask("lead", "Ping")
	for range 2 {
		id = find(t, `with id ([^,.]+)`, speaker.call("reply", `{"id":%q,"summary":"Again"}`, id))
		speaker, other = other, speaker
	}
	expect.Contains(t, speaker.call("reply", `{"id":%q,"summary":"Again"}`, id), "not-delivered", "ask your user")
}

func TestBadSendsChangeNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("agent-app-w1")
	lead := serve(t, b, "lead", "claude")
	outside := testbed.New(t).Write("notes.md", "private")
	expect.OK(t, os.Symlink(outside, b.Path("link.md")))
	expect.OK(t, syscall.Mkfifo(b.Path("tmp/pipe"), 0o600))
	const task = `"to":"agent-app-w1","kind":"task",`
	for input, want := range map[string]string{
		`"to":"w1","kind":"task"`:                           `did you mean "agent-app-w1"?`,
		`"to":"nobody","kind":"task"`:                       "The peers tool lists the names",
		`"to":"far@mesh","kind":"task"`:                     "mesh is not configured",
		`"to":"lead","kind":"task","wait_seconds":5`:        "waiting for itself",
		`"to":"lead","kind":"question"`:                     "kind must be",
		`"to":"lead","kind":"notification","deadline":"1h"`: "only a task has a deadline",
		task + `"deadline":"2001-01-01T00:00:00Z"`:          "has passed",
		task + `"re":"abcdef"`:                              "The tasks tool lists the ids",
		task + `"file":"-"`:                                 "no such file",
		task + `"file":"tmp/pipe"`:                          "not a plain file",
		task + `"file":"link.md"`:                           "is outside",
		task + `"file":"link.md","document":"x"`:            "not both",
	} {
		text := lead.call("send", `{"summary":"Hi",%s}`, input)
		if !strings.HasPrefix(text, "not-delivered") || !strings.Contains(text, want) {
			t.Errorf("%s: want not-delivered and %q, got:\n%s", input, want, text)
		}
	}
	expect.Contains(t, lead.call("tasks", `{"closed":true,"everyone":true}`), "no such tasks")
	if pending := append(b.Pending("lead"), b.Pending("agent-app-w1")...); len(pending) > 0 {
		t.Errorf("these arrived: %+v", pending)
	}
}

// A send's wait is known to have begun once its task has arrived.
func TestWaitThatMayBeAbandonedLeavesItsMailPending(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, host string }{{"the host drops calls", "codex"}, {"a later call", "claude"}} {
		t.Run(c.name, func(t *testing.T) {
			b := testbed.New(t)
			lead, worker := serve(t, b, "lead", c.host), serve(t, b, "worker", "claude")
			exchange := func() string {
				answer := lead.start("send", `{"to":"worker","kind":"task","summary":"Review","wait_seconds":50}`)
				id := find(t, `\nid: (.*)`, worker.call("take", `{"wait_seconds":50}`))
				if c.host == "claude" {
					lead.call("peers", `{}`)
				}
				worker.call("reply", `{"id":%q,"summary":"Fine"}`, id)
				return answer()
			}
			expect.Contains(t, exchange(), "summary: Fine", "stays pending")
			expect.Contains(t, lead.call("take", `{"seen":999}`), "summary: Fine", "An earlier wait returned this too")
			expect.Contains(t, lead.call("take", `{"seen":%s}`, find(t, `seen (\d+)`, exchange())), "Nothing to take")
		})
	}
}

func TestToolsReachAGroup(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("idle").Stop()
	lead, worker := team(t, b)
	b.Run("group", "add", "crew", "worker", "idle")
	expect.Contains(t, lead.call("peers", `{}`), `"@crew" a group of ["`)

	id := lead.ask("@crew", "Either of you")
	expect.Contains(t, worker.call("take", `{"wait_seconds":50}`), "id: "+id)
	expect.Contains(t, lead.call("send", `{"to":"@crew","kind":"notification","summary":"Green"}`), "reached 2 of 2", `"idle" delivered`)
	expect.Contains(t, worker.call("take", `{}`), "summary: Green")

	answer := lead.start("send", `{"to":"@crew","each":true,"kind":"task","summary":"Both of you","wait_seconds":50}`)
	worker.call("reply", `{"id":%q,"summary":"Mine is done"}`, find(t, `\nid: (.*)`, worker.call("take", `{"wait_seconds":50}`)))
	text := answer()
	expect.Contains(t, text, "Mine is done", "with the ids: "+find(t, `"idle" delivered, with id ([\w-]+)`, text))
}
