package realtools_test

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
)

// Codex runs here as it is shipped: commands in a sandbox, and no tool allowed beforehand.
func TestSandboxedCommandsPointToToolsThatWork(t *testing.T) {
	agent := setUp(t, agenttest.Codex).With("--sandbox", "workspace-write")
	bed := agent.Bed
	bed.Up("worker").Stop()
	bed.Up("lead").Stop()
	id := bed.Run("ask", "lead", "Review", "-q", "--name", "worker")
	id = id[:len(id)-1]
	commands := []string{
		"whoami", "inbox take --name lead", "ask worker Hello", "tell worker Hello --name lead", "reply " + id + " Fine --name lead",
		"send worker /dev/null Hello --kind task", "cancel " + id + " --name worker",
	}
	var steps []modeltest.Step
	for _, command := range commands {
		steps = append(steps, modeltest.Shell("xfer-adapterd "+command))
	}
	script := agent.Model.On("", append(steps, modeltest.Call("take", nil), modeltest.Call("tasks", nil))...)
	agent.Run("app", "Go")
	for i := range commands {
		expect.Contains(t, script.Result(i), "MCP")
	}
	expect.Contains(t, script.Result(len(commands)), "summary: Review")
	expect.Contains(t, script.Result(len(commands)+1), "taken")
}
