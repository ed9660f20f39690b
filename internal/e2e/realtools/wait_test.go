// Package realtools_test calls the MCP tools from real agent hosts.
package realtools_test

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

// setUp gives a host our tools, under the name lead.
func setUp(t *testing.T, host *agenttest.Host) *agenttest.Agent {
	agent := host.Setup(t, testbed.New(t))
	agent.AddServer("--name", "lead", "--host", host.Name)
	return agent
}

// The wait is send's, because its task shows when the wait has begun. The reply
// is longer than any host lets through, so the same session shows that a page fits.
func TestInterruptedWaitLosesNothing(t *testing.T) {
	agenttest.Slow(t)
	run := func(name string, host *agenttest.Host, args ...string) {
		t.Run(name, func(t *testing.T) {
			agent := setUp(t, host).AllowAll().With(args...)
			bed := agent.Bed
			bed.Up("worker").Stop()
			term := agent.Open("app")
			agent.Model.On("Ask the worker", modeltest.Call("send", modeltest.Args{"to": "worker", "kind": "task", "summary": "Review", "wait_seconds": 50}))
			term.Type("Ask the worker")
			expect.Eventually(t, "the task", func() bool { return len(bed.Pending("worker")) > 0 })
			term.Interrupt()

			review := bed.Write("review.md", strings.Repeat("x\n", 2500)+strings.Repeat("a longer line of the review\n", 3000))
			bed.Run("reply", bed.Pending("worker")[0].ID, "Two faults", "--file", review, "--name", "worker")
			next := agent.Model.On("Read your mail", modeltest.Call("take", nil))
			term.Type("Read your mail")
			page := next.Result(0)
			expect.Contains(t, page, "summary: Two faults", "</DATA-", "bytes remain")
			if strings.Contains(page, "truncated") {
				t.Errorf("the host cut the page of %d bytes", len(page))
			}
		})
	}
	for _, host := range agenttest.Hosts {
		var args []string
		if host == agenttest.Codex {
			args = []string{"--no-daemon"} // the shared server makes no difference, and is slow to set up
			run("codex in code mode", host, append(args, agenttest.CodeMode...)...)
		}
		run(host.Name, host, args...)
	}
}

// In code mode the model can end its turn while a script still waits.
func TestWaitThatCodexLeavesRunningLosesNothing(t *testing.T) {
	agenttest.Slow(t)
	agent := setUp(t, agenttest.Codex).AllowAll().With("--no-daemon").With(agenttest.CodeMode...)
	bed := agent.Bed
	bed.Up("worker").Stop()
	term := agent.Open("app")
	agent.Model.On("Ask the worker", modeltest.Call("send", modeltest.Args{"to": "worker", "kind": "task", "summary": "Review", "wait_seconds": 50}))
	term.Type("Ask the worker")
	expect.Eventually(t, "the task", func() bool { return len(bed.Pending("worker")) > 0 })
	agent.Model.On("Never mind", modeltest.Say("Very well."))
	term.Turn("Never mind")

	bed.Run("reply", bed.Pending("worker")[0].ID, "Two faults", "--name", "worker")
	next := agent.Model.On("Read your mail", modeltest.Call("take", nil))
	term.Type("Read your mail")
	expect.Contains(t, next.Result(0), "summary: Two faults", "An earlier wait returned this too")
}
