package acp

import (
	"regexp"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A backlog is an owner's checkout, and a real agent that works on a clone of it.
type backlog struct {
	*reviewer
	owner *testbed.Bed
	app   *gittest.Repo
	dev   string // the worker's address
}

// checkScript fails while there is a file "red", or a file "b" with no "b-fix".
const checkScript = "test ! -e red && { test ! -e b || test -e b-fix; } || { echo 'FAIL: TestB wants b-fix'; exit 1; }\n"

func newBacklog(t *testing.T, host *agenttest.Host, linked bool, flags ...string) *backlog {
	b := &backlog{reviewer: setUp(t, host), dev: "dev"}
	if b.owner = b.Bed; linked {
		b.owner, b.dev = testbed.New(t), "dev@box"
		b.owner.Run("link", "add", "box", "--ssh", sshtest.Host, "--peer", "laptop", "--ssh-config", sshtest.Setup(t, b.owner, b.Bed))
		t.Cleanup(func() { b.owner.Run("link", "down", "box") })
	}
	b.owner.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	origin := gittest.New(t, b.owner.Path("origin"), gittest.Files{"check.sh": checkScript})
	b.app = origin.Clone(b.owner.Path("repo"))
	repo := b.app
	if linked {
		repo = origin.Clone(b.Bed.Path("repo"))
	}
	b.daemon = b.Bed.Up("dev", append([]string{"--agent", host.Name, "--git", repo.Dir, "--check", "sh check.sh", "--jobs", "3"}, flags...)...)
	return b
}

func (b *backlog) try(args ...string) testbed.Result {
	there := *b.owner
	there.Home = b.app.Dir
	return there.Try("", args...)
}

// give asks for a task, for which the model takes steps.
func (b *backlog) give(summary string, steps ...modeltest.Step) (id string, script *modeltest.Script) {
	script = b.Model.On(summary, steps...)
	r := b.try("ask", b.dev, summary, "-q")
	if r.Status != 0 {
		b.t.Fatalf("%+v", r)
	}
	return strings.TrimSpace(r.Stdout), script
}

var checkoutPath = regexp.MustCompile(`/[\w./-]+/handlers/worker/checkout(-\d+)?`)

// write makes a file in the agent's checkout with its own tool, as the level edit allows.
func (b *backlog) write(name string) modeltest.Step {
	return modeltest.Then(func(r modeltest.Request) modeltest.Step {
		return b.writeStep(checkoutPath.FindString(r.Text) + "/" + name)
	})
}

func (b *backlog) read(name string) modeltest.Step {
	if b.Host == agenttest.Codex {
		return modeltest.Shell("cat " + name)
	}
	return modeltest.Then(func(r modeltest.Request) modeltest.Step {
		return b.readStep(checkoutPath.FindString(r.Text) + "/" + name)
	})
}

func TestFiveTasksFromBacklogToCommits(t *testing.T) {
	for _, host := range []*agenttest.Host{agenttest.Claude, agenttest.Codex} {
		t.Run(host.Name, func(t *testing.T) {
			b := newBacklog(t, host, false)
			b.fiveTasks(func(id string) { b.try("cancel", id) })
		})
		t.Run(host.Name+" with a timeout", func(t *testing.T) {
			agenttest.Slow(t)
			newBacklog(t, host, false, "--timeout", "1m").fiveTasks(func(string) {})
		})
		t.Run(host.Name+" with a timeout, across a link", func(t *testing.T) {
			agenttest.Slow(t)
			newBacklog(t, host, true, "--timeout", "1m").fiveTasks(func(string) {})
		})
	}
}

// fiveTasks calls stop for the task that hangs, once that has done some work.
func (b *backlog) fiveTasks(stop func(id string)) {
	t, done, three := b.t, modeltest.Say("Done."), make(chan struct{})
	passes, first := b.give("Add the file a", modeltest.After(three, b.write("a")), done)
	mended, second := b.give("Add the file b", modeltest.After(three, b.write("b")), done)
	hangs, third := b.give("Add the file d", modeltest.After(three, b.write("d")), modeltest.Hang())
	conflicts, _ := b.give("Add the file c", b.write("c"), done)
	red, _ := b.give("Add the file red", b.write("red"), done)
	for range 3 { // Once for the task that is mended, and twice for the one that stays red.
		b.Model.On("FAIL: TestB", b.write("b-fix"), modeltest.Say("Mended."))
	}
	for _, script := range []*modeltest.Script{first, second, third} {
		script.Request(0)
	}
	close(three)
	third.Request(1)
	stop(hangs)
	if r := b.try("wait", conflicts, "--timeout", "4m"); r.Status != 0 {
		t.Fatalf("%+v\n%s", r, b.daemon.Output())
	}

	b.app.Commit(gittest.Files{"c": "the owner's\n"})
	fix := b.Model.On("These files conflict", b.read("c"), b.write("c"), modeltest.Say("Settled."))
	r := b.try("land", passes, mended, conflicts, hangs, red, "--check", "sh check.sh", "--fix", "--wait", "4m")
	t.Logf("land printed:\n%s%s", r.Stderr, r.Stdout)
	expect.Contains(t, r.Stdout, hangs+" did not land", red+" did not land", "the check (sh check.sh) failed")
	if log := b.app.Git("log", "--format=%s", "--reverse"); r.Status != 1 || log != "work\nwork\nAdd the file a\nAdd the file b\nAdd the file c" {
		t.Fatalf("land exited %d, and the branch has %q", r.Status, log)
	}
	expect.Contains(t, fix.Result(0), "<<<<<<< ours", "the owner's")
	expect.Contains(t, fix.Request(0).Text, "Add the file c", "Done.") // It is the same session.
	expect.Contains(t, b.try("wait", mended, "--raw").Stdout, "Mended.")
	expect.Eventually(t, "the work of the task that hung", func() bool { return b.try("apply", hangs).Status == 0 })
	if got := b.app.Git("status", "--short") + " " + b.app.Git("ls-files"); got != "?? d a\nb\nb-fix\nc\ncheck.sh" || b.app.Read("c") != "{}\n" {
		t.Errorf("the checkout has %q, and c is %q", got, b.app.Read("c"))
	}
}
