package agents_test

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestToolsCarryPatches(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	app := gittest.New(t, b.Path("app"), gittest.Files{"main.go": "one\n"})
	clone := app.Clone(b.Path("clone"))
	serveIn := func(r *gittest.Repo, name string) server {
		there := *b
		there.Home = r.Dir
		s := serve(t, &there, name, "claude")
		s.call("peers", `{}`)
		return s
	}
	lead, worker := serveIn(app, "lead"), serveIn(clone, "worker")
	app.Write(gittest.Files{"main.go": "two\n"})
	lead.call("send", `{"to":"worker","kind":"task","summary":"Fix it","git":true}`)
	id := b.Pending("worker")[0].ID

	task := worker.call("take", `{}`)
	if expect.Contains(t, task, "modified main.go"); strings.Contains(task, "xfer:patch") {
		t.Errorf("the patch shows in:\n%s", task)
	}
	apply := func(r *gittest.Repo, name string) {
		there := *b
		there.Home = r.Dir
		expect.Contains(t, there.Run("apply", id, "--name", name), "main.go")
	}
	apply(clone, "worker")
	clone.Write(gittest.Files{"main.go": clone.Read("main.go") + "fixed\n"})
	worker.call("reply", `{"id":%q,"summary":"Fixed","git":true}`, id)
	apply(app, "lead")
	if got := app.Read("main.go"); got != "two\nfixed\n" {
		t.Errorf("main.go is %q", got)
	}
}
