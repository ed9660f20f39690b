package handlers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// job is a command that notes its task in the file "runs", with the word that it is given. A
// task whose document begins with "hold" then waits for a file of that name.
const job = `#!/bin/sh
read -r what
echo "$1:$what" >>runs
case $what in hold*) until [ -e "$what" ]; do sleep 0.02; done ;; esac
case $what in hold-busy) [ "$1" != v1 ] || exit 75 ;; esac
echo "$1"
`

func jobConfig(version string, concurrency int) string {
	return fmt.Sprintf("[handlers.job]\nplugin = 'shell'\nconcurrency = %d\nbackoff = '1ms'\nconfig = { command = 'sh job.sh %s', reply = true }\n", concurrency, version)
}

func startJobs(t *testing.T, config string) *bed {
	b := newBed(t)
	b.Write("job.sh", job)
	b.configure(config)
	b.up()
	return b
}

// give asks a task whose summary and document are both what.
func (b *bed) give(what string, more ...string) string {
	b.t.Helper()
	return b.ask(what, append(more, "--file", b.Write("task.txt", what+"\n"))...)
}

func (b *bed) runs() string { return strings.Join(strings.Fields(b.Read("runs")), " ") }

func (b *bed) awaitRun(run string) {
	b.t.Helper()
	expect.Eventually(b.t, "the run "+run, func() bool { return strings.Contains(b.runs(), run) })
}

func (b *bed) wantRuns(want string) {
	b.t.Helper()
	if got := b.runs(); got != want {
		b.t.Errorf("the runs were %q, want %q", got, want)
	}
}

func (b *bed) state(handler string) view.Handler {
	b.t.Helper()
	return b.await(handler, "running", func(h view.Handler) bool { return h.PID != 0 })
}

func TestAReloadLeavesAnUnchangedHandlerAlone(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 4))
	long := b.give("hold")
	b.awaitRun("v1:hold")
	before := b.state("job").PID
	b.Run("reload", "worker")
	b.reload(jobConfig("v1", 4) + "[handlers.new]\nplugin = PROBE\n")
	b.wait(b.give("quick"), 0)
	if now := b.state("job").PID; now != before {
		t.Errorf("its plugin was pid %d, and is now %d", before, now)
	}
	b.Write("hold", "")
	b.wait(long, 0)
	b.wantRuns("v1:hold v1:quick")
}

func TestAChangedHandlerStartsAtOnceAndItsOldAttemptsCount(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 2))
	first := b.give("hold-1")
	b.awaitRun("v1:hold-1")
	old := b.state("job").PID
	b.reload(jobConfig("v2", 2))
	second := b.give("hold-2")
	b.awaitRun("v2:hold-2")
	b.reload(jobConfig("v3", 2))
	third := b.give("quick")
	if h := b.state("job"); len(h.Attempts) != 2 || h.Attempts[0].ID != first || h.Attempts[0].AgeSeconds <= 0 {
		t.Errorf("want the two old attempts, and no third: %+v", h)
	}
	b.Write("hold-1", "")
	for id, want := range map[string]string{first: "v1\n", third: "v3\n"} {
		if got := b.wait(id, 0, "--raw"); got != want {
			t.Errorf("%s was answered by %q, want %q", id, got, want)
		}
	}
	expect.WaitGone(t, old)
	b.Write("hold-2", "")
	b.wait(second, 0)
	b.wantRuns("v1:hold-1 v2:hold-2 v3:quick")
}

func TestAnOldAttemptIsRetriedUnderTheNewSettings(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 1))
	id := b.give("hold-busy")
	b.awaitRun("v1:hold-busy")
	b.reload(jobConfig("v2", 1))
	b.Write("hold-busy", "")
	b.wait(id, 0)
	b.wantRuns("v1:hold-busy v2:hold-busy")
}

func TestReloadsUnderLoadRunEachTaskOnce(t *testing.T) {
	b := startJobs(t, jobConfig("v0", 3))
	var ids []string
	for i := range 12 {
		ids = append(ids, b.give(fmt.Sprint("a", i)), b.give(fmt.Sprint("hold-", i)))
		b.configure(jobConfig(fmt.Sprint("w", i), 1+i%3))
		b.Run("reload", "worker")
		b.Write(fmt.Sprint("hold-", i), "")
	}
	b.wait(ids[0], 0, ids[1:]...)
	if runs := strings.Fields(b.runs()); len(runs) != len(ids) {
		t.Errorf("%d tasks had the runs %q", len(ids), runs)
	}
}

func TestAReloadStartsAPluginThatWasRebuilt(t *testing.T) {
	self, err := os.Executable()
	expect.OK(t, err)
	b := newBed(t)
	build := func(comment string) {
		expect.OK(t, os.Chmod(b.Write("plugin", fmt.Sprintf("#!/bin/sh\n# %s\nexec %q probe\n", comment, self)), 0o700))
	}
	build("first")
	b.configure("[handlers.mine]\nplugin = './plugin'\n")
	b.up()
	old := b.state("mine").PID
	build("the second")
	b.Run("reload", "worker")
	expect.WaitGone(t, old)
	b.state("mine")
}

func TestAReloadRefusesWhatConfigCheckRefuses(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 1))
	for config, want := range map[string]string{
		strings.Replace(jobConfig("v2", 1), "sh job.sh", "shh job.sh", 1):                                  "shh",
		jobConfig("v2", 1) + "check = 'no-such-check'":                                                     "no-such-check",
		jobConfig("v2", 1) + "git = 'no-such-repository'":                                                  "handlers.job.git",
		jobConfig("v2", 1) + "[handlers.mine]\nplugin = ACTOR\nconfig.wroker = true":                       "wroker",
		jobConfig("v2", 1) + "[handlers.mine]\nplugin = ACTOR\nsha256 = '" + strings.Repeat("0", 64) + "'": "sha256",
	} {
		b.configure(config)
		for _, args := range [][]string{{"config", "check", "adapterd.toml"}, {"reload", "worker"}} {
			if r := b.Try("", args...); r.Status != 1 || !strings.Contains(r.Stderr, want) {
				t.Errorf("%s, of a file with a bad %s: %+v", args, want, r)
			}
		}
	}
	b.wait(b.give("quick"), 0)
	b.wantRuns("v1:quick")
}

func TestADrainBeginsNothingAndCutsNothingShort(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 2))
	long := b.give("hold")
	b.awaitRun("v1:hold")
	down := b.Start(b.Command("down", "worker", "--drain"))
	down.Await("Waiting for \"worker\" to finish " + long)
	late := b.give("late")
	b.reload(jobConfig("v2", 2))
	expect.Contains(t, b.Run("status", "worker", "--json"), `"draining":true`, `"attempts":[{"id":"`+long)
	b.Write("hold", "")
	if status := down.Wait(); status != 0 || b.daemon.Wait() != 0 {
		t.Fatalf("down exited %d:\n%s", status, down.Output())
	}
	b.wait(long, 0)
	b.wantRuns("v1:hold")
	b.up()
	b.wait(late, 0)
	b.wantRuns("v1:hold v2:late")
}

func TestADrainingMemberKeepsItsTaskAndTakesNoOther(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 2))
	b.Run("group", "add", "team", "worker")
	long := strings.TrimSpace(b.Run("ask", "@team", "hold", "--file", b.Write("task.txt", "hold\n"), "-q"))
	b.awaitRun("v1:hold")
	b.Up("other", "--run", "sh job.sh other")
	b.Run("group", "add", "team", "other")
	down := b.Start(b.Command("down", "worker", "--drain"))
	down.Await("Waiting for")
	b.Run("ask", "@team", "next", "--file", b.Write("task.txt", "next\n"), "--wait", "1m")
	b.Write("hold", "")
	b.wait(long, 0)
	b.wantRuns("v1:hold other:next")
	down.Wait()
}

func TestADrainDoesNotWaitForAPluginThatIsNotReady(t *testing.T) {
	b := start(t, strings.Replace(acting, "10ms", "1h", 1))
	b.awaitTask(b.ask("need login"), "log in first")
	expect.Contains(t, b.Run("down", "worker", "--drain"), "stopped")
}

func TestAStopThatCutsAnAttemptShortSaysSo(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 1))
	id := b.give("hold")
	b.awaitRun("v1:hold")
	b.Run("down", "worker")
	b.daemon.Await("the stop cut an attempt short: id=" + id)
}

func TestADrainStopsADaemonThatRunsOnce(t *testing.T) {
	b := newBed(t)
	b.Write("job.sh", job)
	b.configure(jobConfig("v1", 1) + guardConfig(b, "timeout = '1h'"))
	b.daemon = b.Up("worker", "--config", "adapterd.toml", "--once")
	b.give("ponder")
	b.awaitFile("seen", "ponder")
	down := b.Start(b.Command("down", "worker", "--drain"))
	down.Await("Waiting for")
	if b.Write("pondered", ""); down.Wait() != 0 {
		t.Errorf("down said:\n%s", down.Output())
	}
}

func TestATaskKeepsItsOwnWorkWhenItsHandlerLosesGit(t *testing.T) {
	b := newBed(t)
	b.Write("job.sh", `read -r what; touch "$what"; [ "$what" != asks ] || "$1" reply "$(sed 's/^{"id":"\([^"]*\)".*/\1/' "$XFER_RECORD")" Which --status needs-input`)
	expect.OK(t, b.Program("sh", "-c", "git init -q repo && git -C repo -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m First").Run())
	config := fmt.Sprintf("[handlers.job]\nplugin = 'shell'\nconfig = { command = ['sh', %q, %q], reply = true }\n", b.Path("job.sh"), b.Binary)
	b.configure(config + "git = 'repo'")
	b.up()
	id := b.give("asks")
	b.wait(id, 5)
	b.wait(b.give("private", "--name", "other"), 0, "--name", "other")
	b.reload(config)
	b.Run("tell", "worker", "answer", "--re", id)
	b.await("job", "waiting for git", func(h view.Handler) bool { return strings.Contains(h.LastError, "began in a checkout") })
	b.reload(config + "git = 'repo'")
	b.awaitClosed(id)
	if reply := b.wait(id, 0); !strings.Contains(reply, `"path":"asks"`) || strings.Contains(reply, "private") {
		t.Errorf("the reply is %s", reply)
	}
}
