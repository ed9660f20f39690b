package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

// start runs script under sh, in a new directory. keys are more of the table.
func start(t *testing.T, script, keys string) (plugin *sdktest.Plugin, dir string) {
	t.Helper()
	dir = t.TempDir()
	command, _ := json.Marshal([]string{"sh", "-c", script})
	started := sdktest.Start(t, New(), sdk.Config{Dir: dir, JSON: fmt.Appendf(nil, `{"command": %s %s}`, command, keys)})
	started.AllMail = true
	return started, dir
}

func reply(t *testing.T, plugin *sdktest.Plugin, h sdk.Handoff) string {
	t.Helper()
	result, err := plugin.Handle(t.Context(), h)
	if err != nil || result.Reply == nil {
		t.Fatalf("Handle = %+v, %v; want a reply", result, err)
	}
	return result.Reply.Document
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, New, sdk.Config{JSON: []byte(`{"command": "cat"}`)})
}

func TestStdinAndReply(t *testing.T) {
	body := strings.Repeat("交接\r\n", 100_000)
	h := sdktest.Handoff(sdk.Handoff{Document: "kind: task\n" + body, Body: body})
	for _, c := range []struct{ script, keys, want string }{
		{"cat", "", body},
		{"cat", `, "stdin": "record"`, strings.TrimSuffix(string(h.Record), "}") + `,"body":` + strconv.Quote(h.Body) + "}\n"},
		{"cat", `, "stdin": "document"`, h.Document},
		{"cat", `, "stdin": "Body"`, body},
		{"true", "", ""},
	} {
		plugin, _ := start(t, c.script, c.keys+`, "reply": true`)
		if got := reply(t, plugin, h); got != c.want {
			t.Errorf("%s%s: reply %.60q, want %.60q", c.script, c.keys, got, c.want)
		}
	}
	plugin, _ := start(t, `grep -q '^{"id"'`, "")
	if result, err := plugin.Handle(t.Context(), h); err != nil || result.Reply != nil {
		t.Errorf("without reply = true, Handle = %+v, %v", result, err)
	}
	plugin, _ = start(t, `printf 'caf\351'`, `, "reply": true`)
	if _, err := plugin.Handle(t.Context(), h); !sdk.IsPermanent(err) || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("for Latin-1, the error is %v", err)
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		script, want string
		permanent    bool
	}{
		{`echo one >&2; printf 'two\033' >&2; exit 1`, `sh: exit status 1; stderr: one | two\x1b`, false},
		{`echo out; echo err >&2; exit 1`, `sh: exit status 1; stderr: err`, false},
		{`echo FAIL; printf '\033[2J'; exit 1`, `sh: exit status 1; stdout: FAIL | \x1b[2J`, false},
		{`printf %05000d 7; exit 1`, "sh: exit status 1; stdout: …" + strings.Repeat("0", 1023) + "7", false},
		{`exit 65`, "sh: exit status 65", true},
		{`kill -9 $$`, "sh: signal: killed", false},
		{`cat /dev/zero`, errLongReply.Error(), true},
	} {
		plugin, _ := start(t, c.script, `, "reply": true`)
		if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); fmt.Sprint(err) != c.want || sdk.IsPermanent(err) != c.permanent {
			t.Errorf("%s: error %q, permanent %v", c.script, err, sdk.IsPermanent(err))
		}
	}
}

func TestEnvironmentHoldsNoSenderText(t *testing.T) {
	t.Setenv("XFER_PLUGIN_COOKIE", "handler")
	t.Setenv("PLUGIN_UNIX_SOCKET_DIR", "/x")
	plugin, _ := start(t, `echo "$MINE,$XFER_HANDLER,$XFER_ATTEMPT,$#,$XFER_PLUGIN_COOKIE$PLUGIN_UNIX_SOCKET_DIR"; env`, `, "reply": true, "env": {"MINE": "a b"}`)
	const text = "from-the-sender"
	got := reply(t, plugin, sdk.Handoff{ID: text, Summary: text, Document: text, Sender: sdktest.Verified(text), Attempt: 3})
	if first, _, _ := strings.Cut(got, "\n"); first != "a b,test,3,0," || strings.Contains(got, text) {
		t.Errorf("the first line is %q; sender text present: %v", first, strings.Contains(got, text))
	}
}

func TestCommandIsOneHopFurther(t *testing.T) {
	t.Setenv("XFER_HOPS", "30")
	plugin, _ := start(t, `printf "$XFER_HOPS"`, `, "reply": true`)
	if got := reply(t, plugin, sdk.Handoff{Hops: 4}); got != "5" {
		t.Errorf("XFER_HOPS = %q, want 5", got)
	}
}

func TestRecordFileIsPrivateAndEndsWithTheRun(t *testing.T) {
	plugin, _ := start(t, `echo "$XFER_RECORD"; ls -l "$XFER_RECORD" | cut -c1-10; cat "$XFER_RECORD"`, `, "reply": true, "stdin": "body"`)
	h := sdktest.Handoff(sdk.Handoff{Summary: "交接"})
	path, rest, _ := strings.Cut(reply(t, plugin, h), "\n")
	if want := "-rw-------\n" + string(h.Record) + "\n"; rest != want {
		t.Errorf("the file's mode and content are %q, want %q", rest, want)
	}
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("%s is still there: %v", path, err)
	}
}

func TestRetryOn(t *testing.T) {
	for _, c := range []struct {
		script, list string
		permanent    bool
	}{
		{"exit 75", "[75]", false}, {"exit 1", "[75]", true}, {"exit 65", "[1, 65]", false},
		{"exit 75", "[]", true}, {"kill -9 $$", "[75]", false},
	} {
		plugin, _ := start(t, c.script, `, "retry_on": `+c.list)
		if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); err == nil || sdk.IsPermanent(err) != c.permanent {
			t.Errorf("%s with retry_on = %s: error %v, permanent %v", c.script, c.list, err, sdk.IsPermanent(err))
		}
	}
}

func TestPathsAreRelativeToTheConfigFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "work"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "my run"), []byte("#!/bin/sh\necho \"${PWD##*/} $1\""), 0o700); err != nil {
		t.Fatal(err)
	}
	plugin := sdktest.Start(t, New(), sdk.Config{Dir: dir, JSON: []byte(`{"command": "'./my run' '$HOME'", "dir": "work", "reply": true}`)})
	plugin.AllMail = true
	if got := reply(t, plugin, sdk.Handoff{}); got != "work $HOME\n" {
		t.Errorf("reply = %q", got)
	}
}

func TestChildrenEndWithTheCommand(t *testing.T) {
	const spawn = `sleep 300 & echo $! >pid; `
	t.Run("exit", func(t *testing.T) {
		plugin, dir := start(t, spawn+"echo done", `, "reply": true`)
		if got := reply(t, plugin, sdk.Handoff{}); got != "done\n" {
			t.Errorf("reply = %q", got)
		}
		expect.WaitGone(t, expect.ReadPID(t, filepath.Join(dir, "pid")))
	})
	t.Run("cancel", func(t *testing.T) {
		plugin, dir := start(t, spawn+"wait", "")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = plugin.Handle(ctx, sdk.Handoff{}) }()
		child := expect.ReadPID(t, filepath.Join(dir, "pid"))
		cancel()
		expect.WaitGone(t, child)
	})
	t.Run("timeout", func(t *testing.T) {
		plugin, _ := start(t, "trap 'exit 0' TERM; sleep 300; :", "")
		plugin.Timeout = 50 * time.Millisecond
		if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); !strings.HasPrefix(fmt.Sprint(err), "timed out after 50ms") || sdk.IsPermanent(err) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestACancelledCommandMayCleanUp(t *testing.T) {
	// It outlasts its SIGTERM. The second run says whether the first is still there.
	plugin, dir := start(t, `if [ -e pid ]; then kill -0 $(cat pid) && echo beside; cat cleaned; exit; fi
		exec 3>cleaned; trap 'echo yes >&3' TERM; echo $$ >pid; sleep 300 & wait; exec sleep 300`, `, "reply": true`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first := make(chan error, 1)
	go func() {
		_, err := plugin.Handle(ctx, sdk.Handoff{})
		first <- err
	}()
	expect.ReadPID(t, filepath.Join(dir, "pid"))
	cancel()
	expect.Error(t, <-first, "cancel")
	if got := reply(t, plugin, sdk.Handoff{}); got != "yes\n" {
		t.Errorf("the next run printed %q", got)
	}
}

func TestLogIsBoundedAndInert(t *testing.T) {
	plugin, _ := start(t, `printf '\033[2J\n' >&2; yes | head -n 50000 >&2`, "")
	if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); err != nil {
		t.Fatal(err)
	}
	if log := plugin.Log(); !strings.Contains(log, `\x1b[2J`) || strings.Count(log, "\n") != maxLogLines+1 {
		t.Errorf("the log has %d lines: %.100q", strings.Count(log, "\n"), log)
	}
}

func TestConfigErrors(t *testing.T) {
	for table, want := range map[string]string{
		`{}`:                         "command: missing",
		`{"command": "notify #ops"}`: "command: a word that starts with #",
		`{"command": "./none"}`:      "command: ",
		`{"command": "cat", "env": {"PATH": "/none"}}`: `command: "cat" is not on PATH`,
		`{"command": "cat", "dir": "none"}`:            "dir: ",
		`{"command": "cat", "stdin": "doc"}`:           "stdin: ",
		`{"command": "cat", "env": {"A=": "b"}}`:       "env: ",
		`{"command": "cat", "retry_on": [0]}`:          "retry_on: ",
		`{"command": "cat", "reply": "yes"}`:           "reply: ",
	} {
		err := New().(sdk.Configurer).Configure(sdk.Config{Dir: t.TempDir(), JSON: []byte(table)})
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: error %v, want %q", table, err, want)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	plugin := sdktest.Start(b, New(), sdk.Config{JSON: []byte(`{"command": "true"}`)})
	for b.Loop() {
		if _, err := plugin.Handle(b.Context(), sdk.Handoff{}); err != nil {
			b.Fatal(err)
		}
	}
}
