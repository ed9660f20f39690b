package handlers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const talking = "[handlers.talk]\nplugin = TALKER\ntimeout = '1h'\n"

func (b *bed) awaitFile(name, text string) string {
	b.t.Helper()
	expect.Eventually(b.t, name+" to have "+text, func() bool { return strings.Contains(b.Read(name), text) })
	return b.Read(name)
}

// awaitAsked returns the id of the task that a name has been asked.
func (b *bed) awaitAsked(name string) string {
	b.t.Helper()
	return b.next(name, 1).ID
}

func TestAPluginTellsACancelFromAnExpiry(t *testing.T) {
	b := start(t, talking)
	id := b.ask("why")
	b.awaitFile("causes", "began")
	pid := b.state("talk").PID
	b.Run("cancel", id)
	b.awaitFile("causes", sdk.ErrCancelled.Error())
	// On a busy machine a short deadline can pass before the task begins.
	for deadline := time.Second; strings.Count(b.Read("causes"), "began") < 2; deadline *= 2 {
		b.wait(b.ask("why", "--deadline", deadline.String()), 4)
		b.settled("talk")
	}
	b.awaitFile("causes", sdk.ErrExpired.Error())
	if got := b.wait(b.ask("pid"), 0, "--raw"); got != strconv.Itoa(pid) {
		t.Errorf("a plugin that stopped in time was restarted: pid %d, then %s", pid, got)
	}
}

func TestAPluginThatIgnoresACancelIsKilledBeforeItsNextCall(t *testing.T) {
	b := start(t, talking)
	id := b.ask("stubborn")
	pid, _ := strconv.Atoi(strings.Fields(b.awaitFile("beats", "\n"))[0])
	next := b.ask("pid")
	b.Run("cancel", id)
	if got := b.wait(next, 0, "--raw"); got == strconv.Itoa(pid) || syscall.Kill(pid, 0) == nil {
		t.Errorf("pid %s had the next call while pid %d was still in the last", got, pid)
	}
}

func TestThatKillSparesItsOtherCalls(t *testing.T) {
	b := start(t, talking+"concurrency = 3\n")
	innocent, id := b.ask("hold"), b.ask("stubborn")
	b.awaitFile("holding", "\n")
	pid := strings.Fields(b.awaitFile("beats", "\n"))[0]
	b.Run("cancel", id)
	expect.Eventually(t, "a new process to get the calls", func() bool { return b.wait(b.ask("pid"), 0, "--raw") != pid })
	if h := b.state("talk"); !slices.ContainsFunc(h.Attempts, func(a view.Attempt) bool { return a.ID == id }) {
		t.Errorf("status has lost sight of the call that goes on: %+v", h)
	}
	b.Write("go", "")
	if got := b.wait(innocent, 0, "--raw"); got != pid {
		t.Errorf("the other call was answered by pid %s, want %s", got, pid)
	}
	number, _ := strconv.Atoi(pid)
	expect.WaitGone(t, number)
}

// startReleased starts a daemon whose plugin is built against the last release. That SDK has
// no Cancel, and connects to the daemon only when it first needs to.
func startReleased(t *testing.T) *bed {
	b := newBed(t)
	source := b.Write("old/main.go", `package main
import ("context"; "os"; "strconv"; "time"; "github.com/xferadapterd/xfer-adapterd/sdk")
func main() {
	sdk.Serve(sdk.HandlerFunc(func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		os.WriteFile(h.Summary, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600)
		for h.Summary == "stubborn" { time.Sleep(time.Second) }
		if h.Summary == "forward" { _, err := sdk.Forward(ctx, "helper"); return sdk.Result{}, err }
		return sdk.Result{Reply: &sdk.Reply{}}, nil
	}))
}`)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", b.Path("old/plugin"), source)
	build.Dir, build.Env = testbed.V2.File(t, "."), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	b.configure("[handlers.old]\nplugin = './old/plugin'\ntimeout = '1h'\nkinds = 'task'\nconsume = true\nmax_attempts = 1\n")
	b.up()
	return b
}

func TestAReleasedPluginThatIgnoresACancelIsKilled(t *testing.T) {
	b := startReleased(t)
	id := b.ask("stubborn")
	pid := expect.ReadPID(t, b.Path("stubborn"))
	b.Run("cancel", id)
	if b.wait(b.ask("next"), 0); syscall.Kill(pid, 0) == nil {
		t.Error("the next call overlapped the cancelled one")
	}
}

func TestAPluginWorksAfterItsSocketsAreCleanedAway(t *testing.T) {
	b := startReleased(t)
	b.Up("helper", "--run", "true")
	b.state("old")
	folders, _ := filepath.Glob(b.Path("tmp/plugin-dir*"))
	if len(folders) == 0 {
		t.Fatal("the plugin has no folder in TMPDIR")
	}
	for _, folder := range folders {
		expect.OK(t, os.RemoveAll(folder))
	}
	b.wait(b.ask("forward"), 0)
}

func TestTheReplyToAForwardedTaskNamesWhoAnswered(t *testing.T) {
	b := start(t, acting)
	b.Up("helper", "--run", "echo 42")
	id := b.ask("forward helper")
	expect.Contains(t, b.wait(id, 0), `"from":"worker"`, `"answered_by":"helper"`, `"body":"42\n"`)
	expect.Contains(t, b.Try("", "wait", id, "--raw").Stderr, `passed on from "helper"`)
}

func TestAPluginWaitsForAnAnswerPastItsTimeoutAndAcrossAKill(t *testing.T) {
	b := start(t, strings.Replace(talking, "1h", "2s", 1))
	b.Run("up", "helper", "--", "true")
	id := b.ask("ask helper")
	asked := b.awaitAsked("helper")
	b.awaitTask(id, "it waits for helper to answer "+asked)
	b.await("talk", "past its timeout and the grace", func(h view.Handler) bool { return len(h.Attempts) == 1 && h.Attempts[0].AgeSeconds > 5.5 })
	b.daemon.Kill()
	b.Run("reply", asked, "Here", "--file", b.Write("answer", "42 "), "--attach", b.Write("a.bin", "\x00x"), "--name", "helper")
	b.up()
	if got, want := b.wait(id, 0, "--raw"), "helper done: 42 a.bin=\x00x"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if left := append(b.Pending("helper"), b.Pending("worker")...); len(left) > 0 {
		t.Errorf("still pending: %+v", left)
	}
}

func TestWhatAPluginAskedEndsWithItsOwnTask(t *testing.T) {
	b := start(t, talking)
	b.Run("up", "helper", "--", "true")
	id := b.ask("ask helper")
	asked := b.awaitAsked("helper")
	b.awaitTask(id, "it waits for helper")
	b.Run("cancel", id)
	b.awaitTask(asked, `"state":"cancelled"`)
	expect.Contains(t, b.wait(b.ask("ask worker"), 4), "waiting for itself")
}

func TestAPluginAnswersLaterEvenAfterARestart(t *testing.T) {
	b := start(t, talking)
	id := b.ask("later")
	b.awaitTask(id, `"state":"working"`, "will answer it later")
	b.wait(b.ask("pid"), 0) // The open task has no slot.
	b.daemon.Kill()
	b.up()
	crashed := b.state("talk").PID
	expect.OK(t, syscall.Kill(crashed, syscall.SIGKILL))
	expect.WaitGone(t, crashed)
	b.Write("go", "content")
	expect.Contains(t, b.wait(id, 0), `"body":"at last"`, `"attachments":[{"name":"go","size":7}]`)
	expect.Contains(t, b.awaitFile("answered", "\n"), "<nil>; <nil>")
	if replies := strings.Count(b.Run("thread", id, "--json"), `"body":"at last"`); replies != 1 {
		t.Errorf("the asker got %d replies", replies)
	}
}

func TestALaterReplyToACancelledTaskIsRefused(t *testing.T) {
	b := start(t, talking)
	id := b.ask("later")
	b.awaitTask(id, "will answer it later")
	b.Run("cancel", id)
	b.Write("go", "")
	expect.Contains(t, b.awaitFile("answered", "\n"), "is cancelled", "; true")
}

func TestAHandlerWithACheckCannotAnswerLater(t *testing.T) {
	b := start(t, talking+"check = 'false'\n")
	b.Write("go", "")
	expect.Contains(t, b.wait(b.ask("later"), 4), "cannot answer later")
}

func TestTheExampleThatChecksAnAgentsAnswer(t *testing.T) {
	b := start(t, fmt.Sprintf("[handlers.check]\nplugin = [%q]\nconfig.to = 'writer'\n", testbed.Build(t, "examples/checker", false)))
	b.Up("writer", "--agent", argv.Join(append([]string{os.Args[0]}, standin.Command()[1:]...)...))
	if got := b.wait(b.ask("do say [1,2]"), 0, "--raw"); got != "[1,2]" {
		t.Errorf("the answer is %q", got)
	}
	expect.Contains(t, b.wait(b.ask("List them", "--file", b.Write("task.txt", "do say no")), 4), "no valid JSON in three tries")
	if again := strings.Count(b.prompts(), "That was not valid JSON"); again != 2 || strings.Count(b.Read("calls"), "session/new") != 2 {
		t.Errorf("the agent was asked again %d times, want twice in one session:\n%s", again, b.Read("calls"))
	}
}

func TestTheExampleThatReturnsAFile(t *testing.T) {
	b := start(t, fmt.Sprintf("[handlers.search]\nplugin = [%q]\nconfig.files = 'logs/*.log'\n", testbed.Build(t, "examples/logsearch", false)))
	b.Write("logs/a.log", "fine\nreset \xff\n")
	b.wait(b.ask("reset"), 0, "--save", "results")
	if got := b.Read("results/matches.txt"); got != "a.log:2: reset \xff\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestAPluginAnswersAQuestionAndARepeatedAttemptHearsTheSame(t *testing.T) {
	b := start(t, talking+"backoff = '1ms'\n")
	b.Up("helper", "--config", "adapterd.toml")
	b.wait(b.ask("converse helper"), 0)
	const want = "false needs-input Which?; true done It is blue; false done Re: pid; \n"
	if got := b.Read("said"); got != want+want {
		t.Errorf("its two attempts heard:\n%swant twice:\n%s", got, want)
	}
}

func TestAStopDuringAWaitCostsNoAttemptAndACancelMeanwhileIsPassedOn(t *testing.T) {
	b := start(t, talking+"max_attempts = 1\nconcurrency = 2\n")
	b.Run("up", "helper", "--", "true")
	kept, first := b.ask("ask helper"), b.next("helper", 1).ID
	unwanted, second := b.ask("ask helper"), b.next("helper", 2).ID
	b.awaitTask(kept, "it waits for helper")
	b.awaitTask(unwanted, "it waits for helper")
	b.Run("down", "worker")
	b.Run("cancel", unwanted)
	b.up()
	b.awaitTask(second, `"state":"cancelled"`)
	b.Run("reply", first, "Here", "--name", "helper")
	b.wait(kept, 0)
}

func TestAskingAnUnknownNameAcrossALinkIsAnError(t *testing.T) {
	b := start(t, talking+"max_attempts = 1\n")
	b.Run("link", "add", "box", "--command", argv.Join(b.Binary, "link", "serve", "--peer", "here", "--dir", testbed.ShortDir(t)))
	t.Cleanup(func() { b.Try("", "link", "down", "box") })
	expect.Contains(t, b.wait(b.ask("ask nobody@box"), 4), "reaches no name")
}
