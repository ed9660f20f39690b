package hosts_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
)

func TestTheServerFollowsClaudeIntoAWorktree(t *testing.T) {
	r := newRig(t, agenttest.Claude)
	r.known("lead")
	gittest.New(t, r.Bed.Path("app"), gittest.Files{"main.go": "one\n"}).Write(gittest.Files{"in-main": "m\n"})
	script := r.Model.On("the prompt",
		modeltest.Tool("EnterWorktree", modeltest.Args{"name": "fix"}), modeltest.Shell("echo the note >in-worktree"),
		modeltest.Call("send", modeltest.Args{"to": "lead", "kind": "task", "summary": "Look", "git": true, "file": "in-worktree"}))
	r.AllowAll().Run("app", "the prompt")
	expect.Contains(t, script.Result(2), "delivered", "added in-worktree")
	if got := r.Bed.Run("inbox", "take", "--name", "lead"); !strings.Contains(got, "the note") || strings.Contains(got, "in-main") {
		t.Errorf("lead got %s", got)
	}
}

// A link that the server starts logs in with that agent.
func TestTheServerHasTheSSHAgent(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := newRig(t, host)
			variable := "SSH_AUTH_SOCK=" + r.Bed.Path("agent.sock")
			environ := make(chan []byte, 1)
			r.Model.On("the prompt", modeltest.Call("peers", nil), modeltest.Then(func(modeltest.Request) modeltest.Step {
				text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", r.Bed.Dir.Metadata(me).PID))
				environ <- text
				return modeltest.Say("Done.")
			}))
			r.AllowAll().WithEnv(variable).Run("app", "the prompt")
			expect.Contains(t, string(<-environ), variable+"\x00")
		})
	}
}
