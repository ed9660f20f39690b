package handlers

import (
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

const standIn = "[handlers.agent]\nplugin = 'agent'\nbackoff = '50ms'\nconfig.command = STAND_IN\n"

func TestAnAgentAnswersAndKeepsItsThreadAcrossARestart(t *testing.T) {
	b := start(t, standIn)
	b.Run("tell", "worker", "do crash")
	first := b.ask("do say apple")
	if got := b.wait(first, 0, "--raw"); got != "apple" {
		t.Errorf("the answer is %q", got)
	}
	agent := expect.ReadPID(t, b.Path("pid"))
	b.Run("down")
	expect.WaitGone(t, agent)
	b.up()
	expect.Contains(t, b.wait(b.ask("do recall", "--re", first), 0), "do say apple")
	expect.Contains(t, b.wait(b.ask("do crash out of memory"), 4), "out of memory")
	if b.settled("agent"); strings.Count(b.Read("calls"), "session/prompt") != 3 {
		t.Errorf("want one prompt for each task:\n%s", b.Read("calls"))
	}
}

func TestCancelAndStopLeaveNoProcessOfTheAgents(t *testing.T) {
	b := start(t, standIn)
	id := b.ask("do tool Run the tests\ndo spawn child\ndo hang")
	b.awaitTask(id, `"working"`, `"note":"Run the tests"`)
	child, agent := expect.ReadPID(t, b.Path("child")), expect.ReadPID(t, b.Path("pid"))
	b.Run("cancel", id)
	expect.WaitGone(t, child)
	expect.WaitGone(t, agent)

	b.wait(b.ask("do say started"), 0)
	b.daemon.Stop()
	b.wantNothingLeft()
}

func TestAMissingAgentOrLoginCostsNoAttempt(t *testing.T) {
	b := start(t, strings.Replace(standIn, "STAND_IN", "'./agent'", 1))
	failing := func(text string) {
		b.await("agent", "failing with "+text, func(h view.Handler) bool { return h.State == "failing" && strings.Contains(h.LastError, text) })
	}
	id := b.ask("do say at last")
	failing("/agent")
	b.Write("logged-out", "")
	b.reload(standIn)
	failing("Please run /login")
	b.awaitTask(id, "Please run /login")
	expect.OK(t, os.Remove(b.Path("logged-out")))
	expect.Contains(t, b.wait(id, 0), "at last")
}

func TestTheReviewerExample(t *testing.T) {
	example, err := os.ReadFile("../../../examples/reviewer/adapterd.toml")
	expect.OK(t, err)
	b := start(t, strings.Replace(string(example), `"gemini --acp"`, "STAND_IN", 1))
	expect.Contains(t, b.wait(b.ask("do recall"), 0), "List faults first", "Requests to change files or run commands will be refused")
}

func TestAnAgentMemberThatIsRestartedGoesOnWithItsTask(t *testing.T) {
	b := start(t, strings.Replace(standIn, "backoff", "verified = true\nbackoff", 1))
	b.Run("group", "add", "g", "worker")
	id := strings.TrimSpace(b.Run("ask", "@g", "do tool Thinking\ndo await go\ndo say finished", "-q"))
	b.awaitTask(id, `"note":"Thinking"`)
	b.daemon.Kill()
	b.Write("go", "")
	b.up()
	b.wait(id, 0)
}
