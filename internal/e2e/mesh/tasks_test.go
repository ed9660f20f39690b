package mesh

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func (m *machine) ask(to *machine, flags ...string) string {
	m.t.Helper()
	return strings.TrimSpace(m.run(append([]string{"ask", to.name + "@mesh", "Fix it", "-q"}, flags...)...))
}

func (m *machine) task(id string) (found view.Task) {
	m.t.Helper()
	for line := range strings.Lines(m.run("tasks", "--closed", "--json")) {
		var row view.Task
		if expect.OK(m.t, json.Unmarshal([]byte(line), &row)); row.ID == id {
			found = row
		}
	}
	return found
}

// agree waits until each machine shows the task id in a state.
func agree(id string, state task.State, machines ...*machine) {
	for _, m := range machines {
		m.t.Helper()
		expect.Eventually(m.t, fmt.Sprintf("%s to show %s as %s", m.name, id, state), func() bool { return m.task(id).State == state })
	}
}

func (m *machine) wait(id string, status int, parts ...string) {
	m.t.Helper()
	r := m.try("", "wait", id, "--timeout", "1m")
	if expect.Contains(m.t, r.Stdout+r.Stderr, parts...); r.Status != status {
		m.t.Errorf("wait: %+v, want status %d", r, status)
	}
}

func (m *machine) wantNothingPending() {
	m.t.Helper()
	if left := m.run("inbox", "list"); left != "" {
		m.t.Errorf("%s has pending:\n%s", m.name, left)
	}
}

func TestTasks(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	lead, worker, robot := newMachine(t, e, "lead"), newMachine(t, e, "worker"), newMachine(t, e, "robot")
	app := gittest.New(t, lead.Path("app"), gittest.Files{"main.go": "one\n"})
	app.Clone(robot.Path("app"))
	lead.Write(configFile, trusts(worker)+strings.TrimPrefix(trusts(robot), "[mesh.trust]"))
	worker.Write(configFile, trusts(lead))
	robot.Write("job", "#!/bin/sh\nread job\ncase $job in\nfail) echo broken >&2; exit 65;;\nsleep*) echo $$ >~/$job; exec sleep 600;;\nesac\necho fixed >>main.go\n")
	robot.Write(configFile, fmt.Sprintf("[handlers.job]\nplugin = 'shell'\nkinds = 'task'\ntimeout = '10m'\nconsume = true\ngit = '~/app'\n"+
		"config = { command = %q, stdin = 'body', reply = true }\n", robot.Path("job"))+trusts(lead))
	lead.join()
	worker.join()
	robot.join()
	job := func(text string) []string { return []string{"--file", lead.Write("job", text+"\n")} }

	// From delivered to done, with a question on the way.
	id := lead.ask(worker)
	agree(id, task.Delivered, lead, worker)
	worker.run("inbox", "take")
	agree(id, task.Taken, lead, worker)
	worker.run("reply", id, "Half way", "--status", "working")
	agree(id, task.Working, lead, worker)
	expect.Contains(t, lead.task(id).Note, "Half way")
	lead.wantNothingPending()
	worker.run("reply", id, "Which branch?", "--status", "needs-input")
	lead.wait(id, 5, "Which branch?", "worker@mesh")
	agree(id, task.NeedsInput, lead, worker)
	lead.run("tell", "worker@mesh", "Use main", "--re", id)
	agree(id, task.Working, lead, worker)
	expect.Contains(t, worker.run("inbox", "take"), "Use main")
	worker.run("reply", id, "Fixed")
	lead.wait(id, 0, "Fixed", `"method":"signature"`)
	agree(id, task.Done, lead, worker)
	for _, m := range []*machine{lead, worker} {
		expect.Contains(t, m.run("thread", id), "Fix it", "Half way", "Which branch?", "Use main", "Fixed")
	}

	// A task that is withdrawn before it is taken is never seen.
	id = lead.ask(worker)
	lead.run("cancel", id)
	agree(id, task.Cancelled, lead, worker)
	worker.wantNothingPending()
	id = lead.ask(worker, "--deadline", "1ms")
	lead.wait(id, 4, "expired")
	agree(id, task.Expired, lead, worker)
	worker.wantNothingPending()

	// A handler is stopped by a cancel, and says when it gives up.
	id = lead.ask(robot, job("sleep1")...)
	pid := expect.ReadPID(t, robot.Path("sleep1"))
	agree(id, task.Taken, lead, robot)
	lead.run("cancel", id)
	expect.WaitGone(t, pid)
	agree(id, task.Cancelled, lead, robot)
	id = lead.ask(robot, job("fail")...)
	lead.wait(id, 4, "broken")
	agree(id, task.Failed, lead, robot)

	// The signature covers a patch, there and back.
	inApp := *lead
	inApp.Bed = lead.With(lead.Binary)
	inApp.Home = app.Dir
	app.Write(gittest.Files{"main.go": "caf\xe9\r\n"})
	id = inApp.ask(robot, "--git")
	lead.wait(id, 0)
	if inApp.run("apply", id); app.Read("main.go") != "caf\xe9\r\nfixed\n" {
		t.Errorf("main.go is %q", app.Read("main.go"))
	}
	agree(id, task.Done, lead, robot)
	lead.wantNothingPending()

	// A reply reaches an asker that was away.
	id = lead.ask(worker)
	lead.daemon.Stop()
	worker.run("reply", id, "While you were out")
	lead.join().wait(id, 0, "While you were out")
	agree(id, task.Done, lead, worker)
}

func TestAnUnprovenReplyClosesNothing(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	lead, worker, stranger := newMachine(t, e, "lead"), newMachine(t, e, "worker"), newMachine(t, e, "stranger")
	lead.Write(configFile, trusts(worker))
	worker.Write(configFile, trusts(lead))
	stranger.Write(configFile, trusts(lead))
	lead.join()
	worker.join()
	stranger.join()
	client := e.StartClient()
	unsigned := func(id string) {
		t.Helper()
		expect.OK(t, client.Send("lead", meshtest.Handoff{
			"id": "re-" + id, "from": "worker", "to": "lead", "summary": "Unsigned", "reply_to": id, "document": "kind: notification\n",
		}))
	}

	id := lead.ask(worker)
	unsigned(id)
	agree(id, task.Delivered, lead, worker)
	expect.Contains(t, lead.run("inbox", "take"), `"reason":"unsigned"`)
	id = lead.ask(worker, "--any-sender")
	unsigned(id)
	lead.wait(id, 0, "Unsigned")

	// The lead has pinned no key for the stranger, who must hear of that.
	id = lead.ask(stranger)
	expect.Eventually(t, "a warning", func() bool { // a slow engine leaves the reply queued, with no label yet
		return strings.Contains(stranger.try("", "reply", id, "Done").Stderr, "unknown-key")
	})
	lead.run("inbox", "take", "--wait", "1m")
	agree(id, task.Delivered, lead)
}

func TestAttachmentsCrossTheMeshUnchanged(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	lead, worker := newMachine(t, e, "lead"), newMachine(t, e, "worker")
	lead.Write(configFile, trusts(worker))
	worker.Write(configFile, `[handlers.copy]
plugin = 'shell'
config = { command = ['sh', '-c', 'cp "$XFER_ATTACHMENTS"/* "$XFER_OUT"'], reply = true }
`+trusts(lead))
	lead.join()
	worker.join()
	data := make([]byte, 12<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	lead.run("wait", lead.ask(worker, "--attach", lead.Write("data", string(data))), "--timeout", "2m", "--save", lead.Path("got"))
	if lead.Read("got/data") != string(data) {
		t.Error("the file has changed on the way")
	}
}

func TestAPlanAndARetryCrossTheMesh(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	lead, worker := newMachine(t, e, "lead"), newMachine(t, e, "worker")
	lead.Write(configFile, trusts(worker))
	worker.Write(configFile, trusts(lead))
	lead.join()
	worker.join()
	first := lead.ask(worker)
	second := lead.ask(worker, "--after", first)
	agree(first, task.Delivered, worker)
	again := strings.TrimSpace(lead.run("retry", first))
	agree(first, task.Cancelled, lead, worker)
	agree(again, task.Delivered, worker)
	if got := worker.task(second); got.State != "" {
		t.Errorf("the held task has arrived early: %+v", got)
	}
	worker.run("reply", again, "Use a table")
	agree(second, task.Delivered, lead, worker)
	expect.Contains(t, worker.run("inbox", "show", second), `"text":"Use a table"`, `"verification":"verified"`)
}

func TestFilesSentToOneNodeDoNotFollowAPlanToAnother(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	lead, one, two := newMachine(t, e, "lead"), newMachine(t, e, "one"), newMachine(t, e, "two")
	lead.Write(configFile, trusts(one)+strings.TrimPrefix(trusts(two), "[mesh.trust]"))
	for _, m := range []*machine{one, two} {
		m.Write(configFile, trusts(lead))
		m.join()
	}
	lead.join()
	app := gittest.New(t, lead.Path("app"), gittest.Files{"a": "a\n"})
	app.Write(gittest.Files{"draft": "d\n"})
	inApp := *lead
	inApp.Bed = lead.With(lead.Binary)
	inApp.Home = app.Dir
	first := inApp.ask(one, "--git")
	agree(first, task.Delivered, one)
	one.run("reply", first, "Read")
	for m, getsIt := range map[*machine]bool{one: true, two: false} {
		next := lead.ask(m, "--after", first)
		agree(next, task.Delivered, m)
		if shown := m.run("inbox", "show", next); strings.Contains(shown, "draft") != getsIt {
			t.Errorf("%s got %s", m.name, shown)
		}
	}
}
