package agenttest_test

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

// One session for each host: it starts in a terminal, and goes on headless.
func TestHostFollowsTheScript(t *testing.T) {
	agenttest.Slow(t)
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			agent := host.Setup(t, testbed.New(t)).AllowAll()
			agent.AddServer("--name", "smoke")

			interactive := agent
			if host == agenttest.Codex {
				interactive = agent.With("--no-daemon") // the shared server would keep the session open
			}
			term := interactive.Open("app")
			hang := agent.Model.On("first prompt", modeltest.Hang())
			term.Type("first prompt")
			hang.Wait()
			term.Interrupt()
			term.Turn("second prompt")
			term.Await(modeltest.Unscripted)
			term.Quit()

			// The command writes a file, since on a busy machine Qwen Code can lose a quick one's output.
			script := agent.Model.On("third prompt",
				modeltest.Shell("echo $((6*7)) > answer"), modeltest.Call("peers", nil), modeltest.Say("That is all."))
			expect.Contains(t, agent.Resume().Run("app", "third prompt"), "That is all.")
			expect.Contains(t, script.Request(0).Text, "second prompt", modeltest.Unscripted)
			expect.Contains(t, agent.Bed.Read("app/answer"), "42")
			expect.Contains(t, script.Result(1), `"smoke`)
		})
	}
}

func TestCodexFollowsTheScriptInCodeMode(t *testing.T) {
	agenttest.Slow(t)
	agent := agenttest.Codex.Setup(t, testbed.New(t)).AllowAll().With(agenttest.CodeMode...)
	agent.AddServer("--name", "smoke")
	script := agent.Model.On("", modeltest.Shell("echo $((6*7))."), modeltest.Call("peers", nil))
	agent.Run("app", "Go")
	expect.Contains(t, string(script.Wait().Body), "custom_tool_call_output")
	expect.Contains(t, script.Result(0), "42.")
	expect.Contains(t, script.Result(1), "smoke")
}
