package talk

import (
	"regexp"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestFollowingAThreadShowsTheWorkUntilTheTaskCloses(t *testing.T) {
	o := withAgent(t, "env = { TOKEN = 'made-up-token' }")
	o.Run("pause", "dev")
	id := o.ask(steps("say Looking with made-up; say -token; tool Read \u202ex.go; say No line end made-up; await go; say -token"))
	follow := o.Start(o.Command("thread", id, "-f"))
	follow.Await("cli → dev  task")
	o.Run("resume", "dev")
	follow.Await("│ No line end \n")
	o.Write("go", "")
	want(t, "the exit status", follow.Wait(), 0)
	for _, output := range []string{follow.Output(), o.Run("thread", id, "-f")} {
		if !regexp.MustCompile(`(?s)\n│ Looking with \[secret\]\n▸ Read \\u202ex.go\n.*│ No line end \n│ \[secret\]\n.*dev → cli  done`).MatchString(output) || strings.Contains(output, "\n│ Read ") {
			t.Errorf("the output is:\n%s", output)
		}
	}
}

func TestTasksShowsHowLongEachHasBeenSilent(t *testing.T) {
	o := withAgent(t, "")
	o.Up("human")
	idle, hung := o.askOf("human", "Review"), o.ask(steps("tool Thinking; await go; say Still here; hang"))
	o.Run("inbox", "take", "--name", "human")
	before := o.awaitNote(hung, "Thinking").SilentSince
	o.Write("go", "")
	o.await(hung, "to show a sign of life", func(r row) bool { return r.SilentSince.After(before) })
	expect.Eventually(t, "both tasks to be shown as silent", func() bool {
		return regexp.MustCompile(`(?s)` + idle + `.* taken, silent \d+.*` + hung + `.* working, silent \d+`).MatchString(o.Run("tasks"))
	})
}
