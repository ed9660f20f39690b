package hosts_test

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func ask(to, summary string) modeltest.Step {
	return modeltest.Call("send", modeltest.Args{"to": to, "kind": "task", "summary": summary})
}

// reply answers the task that the step before it took.
func reply(summary string) modeltest.Step {
	return modeltest.Then(func(r modeltest.Request) modeltest.Step {
		return modeltest.Call("reply", modeltest.Args{"id": find(`id: ([\w-]+)`, r.Result), "summary": summary})
	})
}

// After the user's one prompt, nobody types.
func TestClaudeAsksAnIdleCodex(t *testing.T) {
	bed := testbed.New(t)
	claude := &rig{t: t, Agent: agenttest.Claude.Setup(t, bed)}
	codex := &rig{t: t, Agent: agenttest.Codex.Setup(t, bed).With(agenttest.CodeMode...)}
	install(t, bed)
	codex.open("lib", "agent-lib")
	term := claude.open("app", me)

	answer, claudeIsIdle := gate(reply("Looks right"))
	works := codex.Model.On(oneNew, modeltest.Call("take", nil), answer, modeltest.Say("Replied."))
	reads := claude.Model.On(oneNew, modeltest.Call("take", nil))
	claude.play(term, "Have it reviewed", ask("agent-lib", "Review the token refresh"))
	expect.Contains(t, works.Result(0), "verified", "sent by agent-app", "Review the token refresh")
	claude.awaitActivity(activity.Idle)
	claudeIsIdle()
	expect.Contains(t, reads.Result(0), "verified", "sent by agent-lib", "Looks right")
	if both := works.Result(0) + reads.Result(0); strings.Contains(both, "unverified (") {
		t.Errorf("a label is unverified: %s", both)
	}
	want(t, "the woken Codex's model", works.Request(0).Model, agenttest.CodeMode[1])
	expect.Contains(t, bed.Run("tasks", "--everyone", "--closed", "--json"), `"state":"done"`)
}

func TestCodexTerminalsShareAServerAndNoName(t *testing.T) {
	agenttest.Slow(t)
	r := newRig(t, agenttest.Codex)
	expect.Contains(t, r.Bed.Run("doctor"), "not trusted")
	first := r.open("app", me)
	r.open("app", me+"-2")
	third := r.open("lib", "agent-lib")

	// The second is woken before any prompt, and its reply wakes the first. Their
	// turns overlap, so each script is cued by the name in its own chat's notice.
	answer, firstIsIdle := gate(reply("Pong"))
	second := r.Model.On("--name "+me+"-2 ", modeltest.Call("take", nil), answer, modeltest.Say("Replied."))
	r.play(first, "first prompt", ask(me+"-2", "Ping"))
	expect.Contains(t, second.Result(0), "sent by agent-app.", "Ping")
	want(t, "the second chat", nameIn(second.Request(0).Text), me+"-2")
	r.awaitActivity(activity.Idle)
	woken := r.Model.On("--name "+me+" ", modeltest.Call("take", nil))
	firstIsIdle()
	expect.Contains(t, woken.Result(0), "sent by agent-app-2.", "Pong")
	expect.Contains(t, woken.Request(0).Text, "first prompt")

	// Its sandbox refuses the notice's command, which says what works there.
	script := r.Model.On(oneNew, modeltest.Shell("xfer inbox take --max 1 --name agent-lib"), modeltest.Call("take", nil))
	r.tell("agent-lib", "Hello")
	expect.Contains(t, script.Result(0), "MCP")
	expect.Contains(t, script.Result(1), "Hello")
	third.Await("Done.")
	third.AwaitIdle()

	third.Type("/clear")
	r.awaitRunning("agent-lib-2")
	want(t, "the cleared chat", r.whoami(third, "after the clear"), "agent-lib")
}

func TestCodexWithItsOwnProcess(t *testing.T) {
	agenttest.Slow(t)
	r := newRig(t, agenttest.Codex)
	r.Agent = r.With("--no-daemon").WithEnv("XFER_NAME=reviewer")
	term := r.open("app", "reviewer")
	want(t, "the chat", r.whoami(term, "first prompt"), "reviewer")
	term.Type("/new")
	expect.Eventually(t, "the new chat", func() bool { return !strings.Contains(term.Screen(), "first prompt") })
	want(t, "the next chat", r.whoami(term, "second prompt"), "reviewer")
	woken := r.Model.On(oneNew, modeltest.Call("take", nil))
	acked := r.tell("reviewer", "Hello")
	expect.Contains(t, woken.Result(0), "Hello")
	t.Logf("woken %v after the ack", woken.Request(0).Time.Sub(acked))
}

func TestOpencodeStaysReadOnlyWhenWoken(t *testing.T) {
	r := newRig(t, agenttest.Opencode)
	r.Agent = r.With("--agent=plan", "--model=scripted/other")
	term := r.open("app", me)
	r.play(term, "first prompt")
	r.awaitActivity(activity.Idle)
	woken := r.Model.On(oneNew, modeltest.Tool("write", modeltest.Args{"filePath": r.Bed.Path("app/edited"), "content": "x"}))
	r.tell(me, "Hello")
	want(t, "its model", woken.Wait().Model, "other")
	want(t, "what it wrote", r.Bed.Read("app/edited"), "")
}

func TestOpencodeServesTwoProjects(t *testing.T) {
	r := newRig(t, agenttest.Opencode)
	r.known("lead")
	server := r.Bed.Start(r.Bed.Program("env", "opencode", "serve", "--hostname=127.0.0.1", "--port=0"))
	server.Await("listening on")
	url := find(`(http://\S+)`, server.Output())
	for _, project := range []string{"app", "lib"} {
		script := r.Model.On("prompt in "+project, modeltest.Call("peers", nil), modeltest.Shell("sh -c 'cd .. && xfer tell lead Hello'"))
		r.With("--attach="+url, "--dir="+r.Bed.Path(project)).Run(project, "prompt in "+project)
		want(t, "the name in "+project, nameIn(script.Result(0)), "agent-"+project)
	}
	want(t, "who spoke from a shell", proven(r.Bed.Pending("lead")), "agent-app agent-lib")
}
