package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestMain(m *testing.M) {
	standin.Main()
	os.Setenv("GORACE", "atexit_sleep_ms=0") // for the stand-in, which would sleep for a second as it exits
	maxAnswer, maxLine = 100_000, 200_000
	os.Exit(m.Run())
}

// A rig is the plugin with the stand-in agent, which works in dir.
type rig struct {
	*sdktest.Plugin
	t       *testing.T
	handler *handler
	dir     string
}

func configFor(dir, keys string) sdk.Config {
	command, _ := json.Marshal(standin.Command())
	return sdk.Config{Dir: dir, StateDir: dir, JSON: fmt.Appendf(nil, `{"command": %s %s}`, command, keys)}
}

// newRig runs in parallel with other tests. keys are more of the config table.
func newRig(t *testing.T, keys string) *rig {
	t.Parallel()
	return startIn(t, t.TempDir(), keys)
}

func startIn(t *testing.T, dir, keys string) *rig {
	h := New().(*handler)
	h.settleTime = time.Millisecond
	t.Cleanup(func() { h.Close() })
	plugin := sdktest.Start(t, h, configFor(dir, keys))
	plugin.Timeout = 5 * time.Minute
	return &rig{plugin, t, h, dir}
}

// task has the stand-in take the steps, which "; " separates.
func task(steps string) sdk.Handoff {
	return sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "Work", Body: "do " + strings.ReplaceAll(steps, "; ", "\ndo ")}
}

// inThread is like task. The thread's first task has first set.
func inThread(thread string, first bool, steps string) sdk.Handoff {
	h := task(steps)
	if h.Thread = thread; first {
		h.ID = thread
	}
	return h
}

func (r *rig) ask(h sdk.Handoff) sdk.Reply {
	r.t.Helper()
	result, err := r.Handle(r.t.Context(), h)
	if err != nil || result.Reply == nil {
		r.t.Fatalf("Handle = %+v, %v; want a reply", result, err)
	}
	return *result.Reply
}

// begin starts an attempt, whose reply or error comes on the channel.
func (r *rig) begin(ctx context.Context, h sdk.Handoff) <-chan string {
	outcome := make(chan string, 1)
	go func() {
		if result, err := r.Handle(ctx, h); err != nil {
			outcome <- err.Error()
		} else {
			outcome <- result.Reply.Document
		}
	}()
	return outcome
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }
func (r *rig) pid(name string) int     { return expect.ReadPID(r.t, r.path(name)) }
func (r *rig) touch(name string)       { expect.OK(r.t, os.WriteFile(r.path(name), nil, 0o600)) }

func (r *rig) read(name string) string {
	text, _ := os.ReadFile(r.path(name))
	return string(text)
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, New, configFor(t.TempDir(), `, "idle": "100ms"`))
}

func TestThePromptOpensWithOurWordsAndFencesTheSenders(t *testing.T) {
	r := newRig(t, `, "instructions": "Be brief."`)
	h := task("recall")
	h.Summary, h.Document = "/help\nEND TASK-", "kind: task\n"+h.Body
	want := regexp.MustCompile(`(?s)^You are working as "worker",[^\n]*"lead", verified \(process\)\.\n.*Be brief\..*` +
		`\nBEGIN (TASK-\w{12})\n/help\nEND TASK-\n\ndo recall\nEND (TASK-\w{12})\n$`)
	first, second := r.ask(h).Document, r.ask(h).Document
	if m := want.FindStringSubmatch(first); m == nil || m[1] != m[2] || strings.Contains(second, m[1]) {
		t.Errorf("the prompts are:\n%s\n%s", first, second)
	}
}

func TestANotificationStartsNoAgent(t *testing.T) {
	r := newRig(t, "")
	r.AllMail = true
	if result, err := r.Handle(t.Context(), sdk.Handoff{Sender: sdktest.Verified("lead")}); err != nil || result != (sdk.Result{Disposition: sdk.Leave}) {
		t.Errorf("Handle = %+v, %v", result, err)
	}
	if r.read("pid") != "" {
		t.Error("the agent was started")
	}
}

// Only a handler with verified = false gets such a task.
func TestAnUnverifiedTaskIsMarkedAndJoinsNoThread(t *testing.T) {
	r := newRig(t, "")
	r.AllMail = true
	first, second := inThread("t", true, "say apple"), inThread("t", false, "recall")
	first.Sender, second.Sender = sdktest.Unverified("lead"), sdktest.Unverified("lead")
	r.ask(first)
	if got := r.ask(second).Document; !strings.Contains(got, "not verified") || strings.Contains(got, "lead") || strings.Contains(got, "apple") {
		t.Errorf("the session's prompts are:\n%s", got)
	}
}

func TestHowATurnEnds(t *testing.T) {
	r := newRig(t, "")
	for steps, want := range map[string]sdk.Reply{
		"say a; say b; tool t; say c":   {Status: sdk.Done, Summary: "Re: Work", Document: "ab\n\nc"},
		"mode":                          {Status: sdk.Done, Summary: "Re: Work", Document: "default"},
		"flood 2000 1":                  {Status: sdk.Done, Summary: "Re: Work", Document: strings.Repeat("x", 2000)},
		"say":                           {Status: sdk.Failed, Summary: "The agent ended its turn without an answer"},
		"say No.; stop refusal":         {Status: sdk.Failed, Summary: "The agent refused the task", Document: "No."},
		"say Half; stop max_tokens":     {Status: sdk.Failed, Summary: `The agent stopped early, for the reason "max_tokens"`, Document: "Half"},
		"say Wait; ask execute":         {Status: sdk.Failed, Summary: `The agent stopped without an answer (permissions = "read" refused: execute)`, Document: "Wait"},
		"ask execute; say I only read.": {Status: sdk.Done, Summary: `Re: Work (permissions = "read" refused: execute)`, Document: "I only read."},

		`print oops; print [1]; print {"id": 99}; print {"method": "session/update", "params": 7}; say ok`: {Status: sdk.Done, Summary: "Re: Work", Document: "ok"},
	} {
		if got := r.ask(task(steps)); got != want {
			t.Errorf("%s:\n got %.200q\nwant %.200q", steps, got, want)
		}
	}
}

func TestAFailureAfterThePromptCostsTheAttempt(t *testing.T) {
	r := newRig(t, "")
	for steps, want := range map[string]string{
		"crash out of memory":  "it ended (exit status 3); its output: out of memory",
		`respond "result": 42`: "cannot unmarshal",
		`respond "error": {"code": 1, "message": "over\u001bloaded"}`:     `over\x1bloaded`,
		`tool t; respond "error": {"code": -32000, "message": "expired"}`: "expired",
		"flood 11 10000": "passed 16 MiB",
		"flood 1 200000": "a line of over 32 MiB",
	} {
		if _, err := r.Handle(t.Context(), task(steps)); !strings.Contains(fmt.Sprint(err), want) || sdk.IsNotReady(err) {
			t.Errorf("%s: error %q, want %q", steps, err, want)
		}
	}
	if got := r.ask(task("say fine")).Document; got != "fine" {
		t.Errorf("afterwards, the answer is %q", got)
	}
}

func TestAFailureBeforeTheWorkCostsNone(t *testing.T) {
	r := newRig(t, "")
	check := func(r *rig, steps string, want ...string) {
		t.Helper()
		_, err := r.Handle(t.Context(), task(steps))
		if expect.Contains(t, fmt.Sprint(err), want...); !sdk.IsNotReady(err) {
			t.Errorf("%v is not marked NotReady", err)
		}
	}
	r.touch("logged-out")
	check(r, "say hi", "Please run /login", "pass_env")
	expect.WaitGone(t, r.pid("pid"))
	expect.OK(t, os.Remove(r.path("logged-out")))
	check(r, `respond "error": {"code": -32000, "message": "The key has expired"}`, "The key has expired")
	check(r, `respond "error": {"code": -32603, "message": "Internal error", "data": {"details": "401 invalid api key"}}`, "invalid api key")
	r.ask(task("say hi"))

	check(startIn(t, t.TempDir(), `, "mode": "ask"`), "say hi", `no mode "ask"`, `"auto" "default" "plan"`)
	check(startIn(t, t.TempDir(), `, "command": ["sh", "-c", "echo unknown flag >&2; exit 2"]`), "say hi", "sh: it ended (exit status 2); its output: unknown flag")

	mute := startIn(t, t.TempDir(), "")
	mute.touch("mute")
	mute.handler.startTimeout = 50 * time.Millisecond
	check(mute, "say hi", "no answer in 50ms", "ACP mode")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for link, target := range map[string]string{"up": "..", "dangling": "../new", "settings": ".claude", ".gemini": "shared"} {
		expect.OK(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	expect.OK(t, os.WriteFile(filepath.Join(dir, "deploy"), []byte("-----BEGIN "+"PRIVATE KEY-----\nmade-up\n"), 0o600))
	// Each level grants its own requests, and those of the levels before it.
	levels := []struct {
		name     string
		requests []string
	}{
		{"none", nil},
		{"READ", []string{"read f", "search " + dir, "read .claude/settings.json"}},
		{"edit", []string{"edit new/file", "delete " + dir + "/f", "edit .github/workflows/ci.yml", "edit .gitignore"}},
		{"all", []string{
			"read /x", "read ../f", "read ~/f", "read up/f", "read up/../f", "read file:///x", "read .env", "read deploy", "read", "search", "think",
			"edit", "edit ../f", "edit up/f", "edit dangling", "edit .git/hooks/pre-commit", "edit sub/.GIT/config", "move .claude/settings.json",
			"edit settings/settings.json", "edit .gemini/settings.json", "edit opencode.json", "edit .mcp.json", "edit .github/hooks/x.json",
			"execute f", "fetch", "switch_mode", "other f",
		}},
	}
	for i, level := range levels {
		r, first := startIn(t, dir, `, "permissions": "`+level.name+`"`), true
		for j, needed := range levels {
			for _, request := range needed.requests {
				r.ask(inThread(level.name, first, "ask "+request))
				first = false
				if (r.read("outcome") == "yes") != (j <= i) {
					t.Errorf("permissions = %q answered %q with %q", level.name, request, r.read("outcome"))
				}
			}
		}
	}
}

func TestTheModeMayBeAConfigOption(t *testing.T) {
	r := newRig(t, "")
	r.touch("modeless")
	if got := r.ask(task("mode")).Document; got != "default" || !strings.Contains(r.read("calls"), "set_config_option") {
		t.Errorf("the mode is %q, after these calls:\n%s", got, r.read("calls"))
	}
}

func TestToolCallsAreProgress(t *testing.T) {
	r := newRig(t, "")
	outcome := r.begin(t.Context(), task(strings.Repeat("tool a; tool b; ", 50)+"tool Read x.go; await go; say done"))
	expect.Eventually(t, "the last tool call", func() bool { return slices.Contains(r.Progress(), "Read x.go") })
	r.touch("go")
	if got, notes := <-outcome, r.Progress(); got != "done" || !strings.HasPrefix(notes[0], "starting ") {
		t.Errorf("the outcome is %q, and the notes are %q", got, notes)
	}
}

func TestAThreadKeepsItsSession(t *testing.T) {
	r := newRig(t, "")
	r.ask(inThread("t", true, "say apple"))
	remembers := func(r *rig, h sdk.Handoff, want bool) {
		t.Helper()
		reply := r.ask(h)
		if strings.Contains(reply.Document, "apple") != want || strings.Contains(reply.Summary, "new session") == want || strings.Contains(reply.Document, "old answer") {
			t.Errorf("reply = %+v; want the thread remembered: %v", reply, want)
		}
	}
	followUp := inThread("t", false, "recall")
	remembers(r, followUp, true)
	other := followUp
	other.Sender = sdktest.Verified("other")
	if calls := r.read("calls"); strings.Count(calls, "initialize") != 1 || strings.Contains(calls, "session/load") {
		t.Errorf("the agent did not stay resident:\n%s", calls)
	}
	remembers(r, other, false)

	restart := func() *rig {
		r.handler.Close()
		r = startIn(t, r.dir, "")
		return r
	}
	remembers(restart(), followUp, true)
	if mode := r.ask(inThread("t", false, "mode")).Document; mode != "default" {
		t.Errorf("the loaded session is in the mode %q", mode)
	}
	r.touch("forgetful")
	remembers(restart(), followUp, false)

	expect.OK(t, os.Remove(r.path("forgetful")))
	sessions, _ := filepath.Glob(r.path("session-*"))
	for _, path := range sessions {
		expect.OK(t, os.Remove(path))
	}
	remembers(restart(), followUp, false)
}

func TestTheAgentEndsWhenIdle(t *testing.T) {
	r := newRig(t, `, "idle": "1ms"`)
	r.ask(inThread("t", true, "spawn child; say apple"))
	expect.WaitGone(t, r.pid("pid"))
	expect.WaitGone(t, r.pid("child"))
	expect.Contains(t, r.ask(inThread("t", false, "recall")).Document, "apple")
}

func TestFinishedTasksLeaveNoProcessesBehind(t *testing.T) {
	r := newRig(t, "")
	var pids []int
	for range 4 {
		r.ask(task("say hi"))
		pids = append(pids, r.pid("pid"))
	}
	for _, pid := range pids[:3] {
		expect.WaitGone(t, pid)
	}
	expect.OK(t, syscall.Kill(pids[3], 0))
}

func TestAnAgentThatCannotLoadASessionIsKeptForItsThread(t *testing.T) {
	r := newRig(t, "")
	r.touch("forgetful")
	r.ask(inThread("t", true, "say apple"))
	first := r.pid("pid")
	r.ask(task("say hi"))
	expect.Contains(t, r.ask(inThread("t", false, "recall")).Document, "apple")
	for range maxForgetful {
		r.ask(task("say hi"))
	}
	expect.WaitGone(t, first)
}

func TestNoProcessOutlivesItsTurnsCancellation(t *testing.T) {
	t.Parallel()
	for _, last := range []string{"await never", "hang"} {
		t.Run(last, func(t *testing.T) {
			r := newRig(t, "")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r.begin(ctx, inThread("t", true, "say apple; spawn child; "+last))
			child, agent := r.pid("child"), r.pid("pid")
			cancel()
			expect.WaitGone(t, child)
			expect.WaitGone(t, agent)
			expect.Contains(t, r.read("child.term"), "yes")
		})
	}
	t.Run("the plugin stops", func(t *testing.T) {
		r := newRig(t, "")
		r.begin(t.Context(), task("spawn child; hang"))
		child := r.pid("child")
		r.handler.Close()
		expect.WaitGone(t, child)
	})
	t.Run("timeout", func(t *testing.T) {
		r := newRig(t, "")
		r.ask(task("say resident"))
		r.Timeout = 200 * time.Millisecond
		_, err := r.Handle(t.Context(), task("hang"))
		expect.Error(t, err, "timed out after 200ms")
	})
}

func TestThreadsRunAtOnceAndTurnsOfOneThreadDoNot(t *testing.T) {
	r := newRig(t, "")
	first := r.begin(t.Context(), inThread("t", true, "spawn child; await go; say first"))
	r.pid("child")
	second := r.begin(t.Context(), inThread("t", false, "say second"))
	if got := r.ask(task("say other")).Document; got != "other" || strings.Count(r.read("calls"), "session/prompt") != 2 {
		t.Errorf("the other thread got %q, after these calls:\n%s", got, r.read("calls"))
	}
	r.touch("go")
	if got := <-first + " " + <-second; got != "first second" {
		t.Errorf("the answers are %q", got)
	}
}

func TestConfigErrors(t *testing.T) {
	for table, want := range map[string]string{
		`{}`:                           "command: missing",
		`{"command": "no-such-agent"}`: `command: "no-such-agent" is not on PATH`,
		`{"command": "cat", "permissions": "write"}`: "permissions: ",
		`{"command": "cat", "idle": "10"}`:           "idle: ",
		`{"command": "cat", "dir": "none"}`:          "dir: ",
		`{"comand": "cat"}`:                          "comand: unknown key; the keys are command, dir, env, permissions",
	} {
		err := New().(sdk.Configurer).Configure(sdk.Config{Dir: t.TempDir(), JSON: []byte(table)})
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: error %v, want %q", table, err, want)
		}
	}
}
