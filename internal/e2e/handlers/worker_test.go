package handlers

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// These tests are about what a handler does with no key but those that it needs.

// working returns the config of a worker that notes each run in NAME.seen, and then runs script.
func working(name, script string, keys ...string) string {
	return fmt.Sprintf("[handlers.%s]\nplugin = 'shell'\nbackoff = '1ms'\n%s\nconfig = { command = ['sh', '-c', %q], reply = true }\n",
		name, strings.Join(keys, "\n"), "echo run >>"+name+".seen; "+script)
}

func TestAWorkerRunsAVerifiedTaskOnceAndNothingElse(t *testing.T) {
	b := start(t, working("a", "wc -w"))
	b.Run("tell", "worker", "Thanks")
	b.deliver(wire.Frame{ID: "forged", From: "lead", Kind: handoff.Task})
	id := b.ask("Count", "--file", b.Write("words", "one two three\n"))
	if got := b.wait(id, 0, "--raw"); strings.TrimSpace(got) != "3" {
		t.Errorf("the reply is %q", got)
	}
	b.wantSeen("a", "run")
	if pending := strings.Fields(b.pending()); len(pending) != 2 || slices.Contains(pending, id) {
		t.Errorf("%q are pending, want the two that it did not run", pending)
	}

	b.reload(working("a", "true", "verified = false", "kinds = ['task', 'notification']"))
	b.send("thanks", "Thanks")
	b.wantSeen("a", "run run")
}

func TestAPluginSaysThatItIsAWorker(t *testing.T) {
	b := newBed(t)
	b.Up("worker").Stop()
	b.Run("tell", "worker", "tell cli") // It is there before the plugin has started.
	b.configure("[handlers.act]\nplugin = ACTOR\nmax_attempts = 1\nconfig.worker = true")
	b.up()
	b.deliver(wire.Frame{ID: "forged", From: "lead", Kind: handoff.Task, Summary: "tell cli"})
	b.wait(b.ask("reply done"), 0)
	expect.Contains(t, b.wait(b.ask("stumble"), 4), "stumbled")
	if got := b.Pending("cli"); len(got) > 0 {
		t.Errorf("the plugin ran for other mail, and sent %+v", got)
	}
}

func TestAFailingCommandRunsOnceUnlessItAsksForARetry(t *testing.T) {
	for name, c := range map[string]struct {
		config, runs string
		status       int
	}{
		"exit 1":       {working("a", "exit 1"), "run", 4},
		"a signal":     {working("a", "kill $$"), "run", 4},
		"exit 75":      {working("a", "[ $XFER_ATTEMPT = 3 ] || exit 75"), "run run run", 0},
		"max_attempts": {working("a", "exit 1", "max_attempts = 2"), "run run", 4},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, c.config)
			b.wait(b.ask("Deploy"), c.status)
			if b.wantSeen("a", c.runs); b.pending() != "" {
				t.Error("the closed task is still pending")
			}
		})
	}
	t.Run("the timeout", func(t *testing.T) {
		b := start(t, working("a", "exec sleep 600", "timeout = '1ms'"))
		expect.Contains(t, b.wait(b.ask("Deploy"), 4), "timed out")
		expect.Contains(t, b.Run("handlers", "list", "--dead", "--json"), `"attempts":1,`)
	})
}

func TestAnAttemptThatIsCutShortGoesOnFromItsWork(t *testing.T) {
	const script = `echo $XFER_ATTEMPT >>work; [ -e ~/finish ] && exec cat work; echo $$ >~/pid$XFER_ATTEMPT; exec sleep 600`
	// Each cut is a kill of the daemon, or of the plugin.
	run := func(t *testing.T, cuts string, finishes bool, keys ...string) (b *bed, id string) {
		b = newBed(t)
		gittest.New(t, b.Path("app"), gittest.Files{"main.go": "one\n"})
		b.configure(working("a", script, append(keys, "git = 'app'")...))
		b.up()
		id = b.ask("Work")
		for i, cut := range cuts {
			pid := expect.ReadPID(t, b.Path(fmt.Sprint("pid", i+1)))
			if finishes && i == len(cuts)-1 {
				b.Write("finish", "")
			}
			if cut == 'p' {
				expect.OK(t, syscall.Kill(b.await("a", "running", func(h view.Handler) bool { return h.PID != 0 }).PID, syscall.SIGKILL))
				continue
			}
			b.daemon.Kill()
			expect.WaitGone(t, pid)
			b.up()
		}
		return b, id
	}
	t.Run("three times", func(t *testing.T) {
		b, id := run(t, "dpd", true)
		if got := b.wait(id, 0, "--raw"); got != "1\n2\n3\n4\n" {
			t.Errorf("the last attempt found the work %q", got)
		}
	})
	t.Run("and no more", func(t *testing.T) {
		b, id := run(t, "dddd", false)
		expect.Contains(t, b.wait(id, 4), "cut short 4 times")
	})
	t.Run("max_attempts = 1", func(t *testing.T) {
		b, id := run(t, "d", true, "max_attempts = 1")
		expect.Contains(t, b.wait(id, 4), "the daemon stopped")
	})
}

func TestAnAgentThatIsCutShortGoesOnInItsSession(t *testing.T) {
	b := start(t, "[handlers.agent]\nplugin = 'agent'\nconfig.command = STAND_IN\n")
	id := b.ask("do tool Working\ndo await go\ndo recall")
	b.awaitTask(id, `"note":"Working"`)
	agent := expect.ReadPID(t, b.Path("pid"))
	b.daemon.Kill()
	expect.WaitGone(t, agent)
	b.Write("go", "")
	b.up()
	if prompts := b.wait(id, 0, "--raw"); strings.Count(prompts, "do recall") != 2 || !strings.Contains(prompts, "An earlier attempt") {
		t.Errorf("the session's prompts are:\n%s", prompts)
	}
}

func TestFilingATaskDoesNotCloseIt(t *testing.T) {
	b := start(t, `handlers.file = { plugin = "inbox", consume = true, config.path = "mail.jsonl" }`)
	id := b.ask("Review")
	b.settled("file")
	expect.Contains(t, b.Run("inbox", "take", "--inbox", "mail.jsonl"), id)
	b.awaitTask(id, `"state":"taken"`)
	b.daemon.Stop()
	b.Run("reply", id, "Reviewed", "--name", "worker")
	expect.Contains(t, b.wait(id, 0), "Reviewed")
}

func TestANewHandlerGetsTheOpenTasks(t *testing.T) {
	const watcher = "[handlers.watch]\nplugin = PROBE\n"
	b := start(t, watcher)
	taken := b.ask("Taken by hand")
	b.Run("inbox", "take", "--name", "worker")
	b.Run("tell", "worker", "Old news")
	open := b.ask("Open")
	b.settled("watch")
	b.reload(watcher + working("a", "true", "kinds = ['task', 'notification']"))
	b.wait(open, 0)
	b.wantSeen("a", "run")
	b.awaitTask(taken, `"state":"taken"`)
}

func TestARenamedHandlerGetsTheTasksThatNobodyHasBegun(t *testing.T) {
	b := start(t, working("old", "until [ -e go ]; do sleep 0.01; done"))
	ids := []string{b.ask("One"), b.ask("Two"), b.ask("Three"), b.ask("Four")}
	b.awaitSeen("old", "run")
	b.reload(working("new", "true"))
	for _, id := range ids[1:] {
		b.wait(id, 0)
	}
	b.Write("go", "")
	b.wait(ids[0], 0)
	if b.wantSeen("new", "run run run"); b.seen("old") != "run" {
		t.Errorf("the old handler ran %q", b.seen("old"))
	}
}

func TestARenamedCommandDoesNotRepeatItsWork(t *testing.T) {
	const command = "[handlers.%s]\nplugin = 'shell'\nconfig.command = ['sh', '-c', 'echo run >>$XFER_HANDLER.seen']"
	b := start(t, fmt.Sprintf(command, "old"))
	b.ask("Deploy") // It stays open, since the handler neither replies nor consumes.
	b.wantSeen("old", "run")
	b.reload(fmt.Sprintf(command, "new"))
	b.wantSeen("new", "")
}

func TestTheDefaultConfigFileIsNotForEveryName(t *testing.T) {
	b := newBed(t)
	hasHandler := func(up ...string) bool {
		t.Helper()
		daemon := b.Start(b.Command(up...))
		expect.Eventually(t, "the daemon", func() bool { return b.Try("", "status", "w").Status == 0 })
		defer daemon.Wait()
		defer daemon.Signal(syscall.SIGTERM)
		return strings.Contains(b.Run("status", "w", "--json"), `"name":"a"`)
	}
	plain := []string{"up", "--name", "w"}
	file := b.Write(".config/xfer/adapterd.toml", working("a", "true"))
	if !hasHandler(plain...) || hasHandler(append(plain, "--", "sleep", "600")...) {
		t.Error("with no name in the file, its handlers must run for a plain up only")
	}
	b.Write(".config/xfer/adapterd.toml", "name = 'other'\n"+working("a", "true"))
	if hasHandler(plain...) || !hasHandler(append(plain, "--config", file)...) {
		t.Error("with another name in the file, its handlers must run only if it is given")
	}
	b.Write(".config/xfer/adapterd.toml", "name = 'w'\n"+working("a", "true"))
	if !hasHandler(append(plain, "--", "sleep", "600")...) {
		t.Error("its handlers must run for the name in the file")
	}
}

func TestAFailureHoldsNoValueOfTheHandlersEnvironment(t *testing.T) {
	b := newBed(t)
	b.Env = append(b.Env, "TOKEN=made-up-token-1")
	b.configure(`[handlers.a]
plugin = "shell"
pass_env = ["TOKEN"]
env = { KEY = "made-up-key-2" }
config = { command = ["sh", "-xc", "false $TOKEN $KEY $PIN"], env = { PIN = "made-up-pin-3" }, reply = true }`)
	b.up()
	expect.Contains(t, b.wait(b.ask("Deploy"), 4), "false [secret] [secret] [secret]")
	b.daemon.Stop()
	if files, _ := b.Program("grep", "-rl", "made-up-", string(b.Dir)).Output(); len(files) > 0 || strings.Contains(b.daemon.Output(), "made-up-") {
		t.Errorf("a value is in the log, or in: %s", files)
	}
}

func TestAReplyHasTheCommandsOwnBytes(t *testing.T) {
	b := start(t, working("a", "cat output"))
	for _, output := range []string{"kind: task\nname: x\n", "\uFEFFa\r\n", "<!-- xfer:sender-cwd cwd=/a project=a machine=m -->\nkind: task\nb", ""} {
		b.Write("output", output)
		if got := b.wait(b.ask("Print"), 0, "--raw"); got != output {
			t.Errorf("the command printed %q, and the reply is %q", output, got)
		}
	}
	b.Write("output", "caf\xe9")
	expect.Contains(t, b.wait(b.ask("Print"), 4), "not UTF-8")
}

func TestRulesAndCommandsThatCouldNeverWorkAreRefused(t *testing.T) {
	b := newBed(t)
	for keys, want := range map[string]string{
		`from = ["@team"], config.command = "true"`:      "is a group",
		`from = ["lead, ann"], config.command = "true"`:  `["lead", "ann"]`,
		`pass_env = ["$TOKEN"], config.command = "true"`: "one variable",
		`config.command = "rm *.tmp"`:                    `["sh", "-c"`,
		`config.command = "rm $HOME/x"`:                  `["sh", "-c"`,
	} {
		b.configure(`handlers.a = { plugin = "shell", ` + keys + " }")
		if r := b.Try("", "config", "check", "adapterd.toml"); r.Status != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v, want an error with %q", keys, r, want)
		}
	}
}
