// Package acp tests the agent plugin with real coding agents and a scripted model.
// They are heavy, so the tests run one at a time.
package acp

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

// A reviewer is a daemon whose one handler runs a real agent.
type reviewer struct {
	*agenttest.Agent
	t      *testing.T
	daemon *testbed.Process
	price  float64 // of one model call, once that is known
}

func setUp(t *testing.T, host *agenttest.Host) *reviewer {
	return &reviewer{Agent: host.Setup(t, testbed.New(t)), t: t}
}

// up passes the agent every variable of the Bed. keys are more of its handler.
func (r *reviewer) up(keys string) {
	var names []string
	for _, pair := range r.Bed.Env {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	passed, _ := json.Marshal(names)
	r.Bed.Write("app/reviewer.toml", fmt.Sprintf("[handlers.review]\nplugin = 'agent'\npass_env = %s\nconfig.command = %q\n%s",
		passed, strings.Join(r.ACP, " "), keys))
	r.daemon = r.Bed.Up("reviewer", "--config", "app/reviewer.toml")
}

func (r *reviewer) ask(args ...string) (id string) {
	return strings.TrimSpace(r.Bed.Run(append([]string{"ask", "reviewer", "-q"}, args...)...))
}

func (r *reviewer) wait(id string, flags ...string) testbed.Result {
	return r.Bed.Try("", append([]string{"wait", id, "--timeout", "4m"}, flags...)...)
}

func (r *reviewer) await(command string, text string) {
	r.t.Helper()
	expect.Eventually(r.t, command+" to show "+text, func() bool { return strings.Contains(r.Bed.Run(strings.Fields(command)...), text) })
}

// shell runs a command that writes. Codex runs any command unasked in a read-only
// sandbox, and asks only when its model wants more.
func (r *reviewer) shell(command string) modeltest.Step {
	if r.Host != agenttest.Codex {
		return modeltest.Shell(command)
	}
	return modeltest.Tool("exec_command", modeltest.Args{
		"cmd": command, "yield_time_ms": 30000, "sandbox_permissions": "require_escalated", "justification": "It writes a file.",
	})
}

func TestARealAgentAsAWorker(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.up("")
			first := r.answers()
			r.isRefusedACommand(first)
			r.failsWithItsModel(first)
			r.daemon.Stop()
			r.up("config.permissions = 'all'")
			r.remembersAndIsCancelled(first)
		})
	}
}

func (r *reviewer) answers() (id string) {
	script := r.Model.On("Review this", modeltest.Say("Two faults."))
	id = r.ask("/help Review this", "--file", r.Bed.Write("x.diff", "+a changed line\n"))
	if got := r.wait(id, "--raw"); got.Status != 0 || got.Stdout != "Two faults." {
		r.t.Fatalf("the answer is %+v\n%s", got, r.daemon.Output())
	}
	expect.Contains(r.t, script.Wait().New, `Its sender is "cli", verified`, "+a changed line")
	return id
}

func (r *reviewer) isRefusedACommand(thread string) {
	script := r.Model.On("Mend them", r.shell("touch mended"), modeltest.Say("I may not."))
	got := r.wait(r.ask("Mend them", "--re", thread))
	expect.Contains(r.t, script.Request(0).Text, "Two faults.")
	expect.Contains(r.t, got.Stdout, `permissions = \"read\" refused`)
	if _, err := os.Stat(r.Bed.Path("app/mended")); err == nil {
		r.t.Error("the command ran")
	}
	// Some agents end their turn at a refusal, and that is no answer.
	if answered := strings.Contains(got.Stdout, "I may not."); answered != (got.Status == 0) {
		r.t.Errorf("the reply is %+v", got)
	}
}

func (r *reviewer) failsWithItsModel(thread string) {
	const message = "the model is out of order"
	// Claude Code tries again, with fewer features each time.
	r.Model.On("Try again", slices.Repeat([]modeltest.Step{modeltest.Fail(400, message)}, 20)...)
	if got := r.wait(r.ask("Try again", "--re", thread)); got.Status != 4 || !strings.Contains(got.Stdout, message) {
		r.t.Errorf("the reply is %+v", got)
	}
}

func (r *reviewer) remembersAndIsCancelled(thread string) {
	r.await("handlers list --json", `"pid"`)
	ours := agenttest.Processes(r.Bed)
	r.Bed.Write("app/tests.sh", "#!/bin/sh\ntail -f /dev/null & echo $! >pid\nwait\n")
	script := r.Model.On("Run the tests", r.shell("./tests.sh"))
	id := r.ask("Run the tests", "--re", thread)
	expect.ReadPID(r.t, r.Bed.Path("app/pid"))
	expect.Contains(r.t, script.Request(0).Text, "Two faults.")
	if r.Host == agenttest.Copilot { // Its title for a command is the model's description.
		r.await("tasks --json", `"note":"Run a command`)
	} else {
		r.await("tasks --json", "tests.sh")
	}
	r.Bed.Run("cancel", id)
	expect.Eventually(r.t, "the agent and its command to end", func() bool {
		return !slices.ContainsFunc(agenttest.Processes(r.Bed), func(pid int) bool { return !slices.Contains(ours, pid) })
	})
}

// These three tell of a missing login in three ways: as an error to the prompt, as
// the answer to it, and by opening no session.
func TestARealAgentWithNoLoginCostsNoAttempt(t *testing.T) {
	agenttest.Slow(t)
	for host, message := range map[*agenttest.Host]string{
		agenttest.Claude: "Authentication required", agenttest.Codex: "Missing environment variable", agenttest.Gemini: "API key is missing",
	} {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.Bed.Env = slices.DeleteFunc(r.Bed.Env, func(pair string) bool { return strings.Contains(pair, "API_KEY=") })
			r.up("backoff = '1m'")
			r.ask("Review this")
			r.await("handlers list", "failing")
			expect.Contains(t, r.Bed.Run("handlers", "list", "--json"), message, `"backlog":1,"dead":0`)
		})
	}
}
