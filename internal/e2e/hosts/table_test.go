package hosts_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
)

// traits are how a host differs, as docs/agents.md says.
type traits struct {
	// args are what install leaves to the user.
	args []string
	// needsPrompt says that it cannot be woken before its first prompt.
	needsPrompt bool
	// arms says that the model must start each waiter.
	arms bool
	// missesInterrupts says that it stays busy after an interrupt.
	missesInterrupts bool
	// asks is a step that opens a dialog.
	asks modeltest.Step
}

var touch = modeltest.Shell("touch ../approved")

var hostTraits = map[*agenttest.Host]traits{
	agenttest.Claude: {asks: touch},
	agenttest.Codex: {asks: modeltest.Tool("exec_command",
		modeltest.Args{"cmd": "touch ../approved", "sandbox_permissions": "require_escalated", "justification": "To test"})},
	agenttest.Copilot:  {asks: touch, args: []string{"--experimental"}},
	agenttest.Gemini:   {asks: touch, needsPrompt: true, arms: true, missesInterrupts: true},
	agenttest.Opencode: {asks: modeltest.Tool("read", modeltest.Args{"filePath": "../.bash_profile"}), needsPrompt: true},
	agenttest.Qwen:     {asks: touch},
}

// TestEveryHost leaves interrupted waits and the size of pages to package realtools.
func TestEveryHost(t *testing.T) {
	for _, host := range agenttest.Hosts {
		for _, scenario := range []struct {
			name string
			run  func(*rig)
		}{
			{"headless", headless},
			{"notices", notices},
			{"wakes", wakes},
			{"resume", resume},
		} {
			t.Run(host.Name+"/"+scenario.name, func(t *testing.T) {
				if scenario.name != "headless" {
					agenttest.Slow(t)
				}
				scenario.run(newRig(t, host))
			})
		}
	}
}

// headless is one run with mail waiting. It speaks from its shell, starts a child
// agent that tries to take that mail, and then reads it.
func headless(r *rig) {
	r.known(me)
	r.known("lead")
	r.Bed.Run("tell", me, "For the parent")
	agent := r.AllowAll()
	// Some hosts keep the model's address from their shell.
	r.Bed.Write("app/child", "#!/bin/sh\n"+agent.WithEnv(r.Bed.Env...).Line("child's prompt"))
	child := r.Model.On("child's prompt", modeltest.Call("take", nil), modeltest.Shell("xfer inbox take; xfer tell lead Hello"))
	parent := r.Model.On("parent's prompt",
		modeltest.Shell("xfer tell lead Hello"), modeltest.Shell("./child"), modeltest.Call("take", nil))
	agent.Run("app", "parent's prompt")
	r.t.Logf("it exited %v after the model's last answer", time.Since(parent.Wait().Time))
	want(r.t, "the run's first prompt", find("(parent's prompt)", r.Model.Requests()[0].New), "parent's prompt")

	want(r.t, "the parent", nameIn(parent.Request(0).Text), me)
	expect.Contains(r.t, parent.Request(0).Text, oneNew)
	want(r.t, "the child", nameIn(child.Request(0).Text), me+"-2")
	if told := child.Wait().Text; strings.Contains(told, "For the parent") || strings.Contains(told, oneNew) {
		r.t.Errorf("the child met its parent's mail: %s", child.Result(0)+child.Result(1))
	}
	want(r.t, "who spoke from a shell", proven(r.Bed.Pending("lead")), me+" "+me+"-2")
	expect.Contains(r.t, parent.Result(2), "For the parent")
}

// notices follows one terminal through a turn, a task and a dialog.
func notices(r *rig) {
	if r.Host == agenttest.Qwen { // by default a model judges each command
		r.Agent = r.With("--approval-mode=default")
	}
	term := r.open("app", me)
	r.play(term, "first prompt")
	r.awaitActivity(activity.Idle)

	r.stranger() // which must not wake it
	call, endCall := gate(modeltest.Call("peers", nil))
	say, endTurn := gate(modeltest.Say("Over."))
	turn := r.Model.On("second prompt", call, say, modeltest.Say("Heard."))
	term.Type("second prompt")
	expect.Contains(r.t, turn.Request(0).New, oneNew)
	r.awaitActivity(activity.Busy)
	r.stranger()
	endCall()
	expect.Contains(r.t, turn.Request(1).New, oneNew)
	r.stranger()
	endTurn()
	expect.Contains(r.t, turn.Request(2).New, oneNew)
	if strings.Contains(turn.Request(2).Text, "SECRET") {
		r.t.Error("a notice has a sender's text")
	}
	r.awaitActivity(activity.Idle)
	term.AwaitIdle()
	r.Bed.Run("inbox", "take", "--name", me)

	// It takes a task, and ends its turn with no reply.
	take, taskSent := gate(modeltest.Call("take", nil))
	turn = r.Model.On("third prompt", take, modeltest.Say("Later."), modeltest.Say("Still later."))
	term.Type("third prompt")
	turn.Request(0)
	r.Bed.Run("ask", me, "Review this")
	taskSent()
	expect.Contains(r.t, turn.Request(2).New, "You owe a reply to 1 task")
	r.awaitActivity(activity.Idle)
	term.AwaitIdle()

	r.Model.On("fourth prompt", r.asks)
	term.Type("fourth prompt")
	r.awaitActivity(activity.NeedsApproval)
	expect.Contains(r.t, r.Bed.Run("list", "--json"), `"activity":"needs-approval"`)
	if report := r.Bed.Try("", "doctor").Stdout; !strings.Contains(report, r.Name+" is set up") || strings.Contains(report, "to its hooks") {
		r.t.Errorf("doctor says:\n%s", report)
	}
	if _, err := os.Stat(r.Bed.Path("approved")); err == nil {
		r.t.Error("--allow let a command run")
	}
}

// wakes sends verified mail to an idle terminal, and again after an interrupt.
func wakes(r *rig) {
	var arm []modeltest.Step
	if r.arms {
		r.Merge(".gemini/settings.json", map[string]any{
			"tools":        map[string]any{"shell": map[string]any{"backgroundCompletionBehavior": "inject"}},
			"experimental": map[string]any{"modelSteering": true},
		})
		r.Agent = r.AllowAll()
		arm = []modeltest.Step{modeltest.Then(func(request modeltest.Request) modeltest.Step {
			return modeltest.Tool("run_shell_command", modeltest.Args{"command": find(`is_background: (.*/xfer)\b`, request.Text), "is_background": true})
		}), modeltest.Say("Armed.")}
	}
	term := r.open("app", me)
	if r.needsPrompt {
		r.play(term, "first prompt", arm...)
		r.awaitActivity(activity.Idle)
	}

	woken := r.Model.On(oneNew, modeltest.Call("take", nil), modeltest.Hang(), modeltest.Call("take", nil))
	acked := r.tell(me, "First")
	r.t.Logf("woken %v after the ack", woken.Request(0).Time.Sub(acked))
	expect.Contains(r.t, woken.Result(0), "First")
	term.Interrupt()
	if !r.missesInterrupts {
		r.awaitActivity(activity.Idle)
	}

	r.tell(me, "Second")
	if r.missesInterrupts {
		term.Type("second prompt")
	}
	expect.Contains(r.t, woken.Request(2).New, oneNew)
	expect.Contains(r.t, woken.Result(2), "Second")
}

// resume has the second agent of a project quit, and come back when it is the only one.
func resume(r *rig) {
	first := r.Bed.Start(r.Bed.Command("up", "--name", me, "--", "sh", "-c", "xfer-adapterd attach && exec sleep 600"))
	first.Await("now send")
	if r.Host == agenttest.Codex { // in its shared server, the chat would not have ended yet
		r.Agent = r.With("--no-daemon")
	}
	term := r.open("app", me+"-2")
	want(r.t, "the second agent", r.whoami(term, "first prompt"), me+"-2")
	term.Quit()
	first.Signal(syscall.SIGTERM)
	first.Wait()

	want(r.t, "the resumed agent", r.whoami(r.Resume().Open("app"), "second prompt"), me+"-2")
}
