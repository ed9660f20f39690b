package agents_test

import (
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const (
	start = `{"hook_event_name":"SessionStart","session_id":"one"}`
	stop  = `{"hook_event_name":"Stop","session_id":"one","stop_hook_active":false}`
)

func post(t *testing.T, b *testbed.Bed, id string) {
	t.Helper()
	_, err := b.Call("worker", testbed.Notify(id, "stranger", "SECRET"))
	expect.OK(t, err)
}

func startHook(b *testbed.Bed, host, event string, flags ...string) *testbed.Process {
	cmd := b.Command(append([]string{"hook", "--name", "worker", "--host", host}, flags...)...)
	cmd.Stdin = strings.NewReader(event)
	return b.Start(cmd)
}

func said(t *testing.T, status int, hooks ...*testbed.Process) (text string) {
	t.Helper()
	for _, p := range hooks {
		if got := p.Wait(); got != status {
			t.Fatalf("exit %d, want %d: %s", got, status, p.Output())
		}
		text += p.Output()
	}
	return text
}

func TestNoticeFloodAndUnheardPush(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	post(t, b, "SECRET")
	var hooks []*testbed.Process
	for range 20 {
		hooks = append(hooks, startHook(b, "claude", stop))
	}
	text := said(t, 0, hooks...)
	if strings.Count(text, "1 new message") != 1 || strings.Contains(text, "SECRET") || strings.Contains(text, "stranger") {
		t.Errorf("want one notice, with no text of the sender's: %s", text)
	}
	expect.Contains(t, said(t, 0, startHook(b, "claude", strings.Replace(start, "one", "two", 1))), "Your name", "1 new message", "inbox take --max 1")
	if len(b.Pending("worker")) != 1 {
		t.Error("a hook consumed the Handoff")
	}
}

func TestHookTwiceInCursor(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	post(t, b, "a")
	const event = `{"hook_event_name":"stop","conversation_id":"c","cursor_version":"2","status":"completed"}`
	if text := said(t, 0, startHook(b, "cursor", event), startHook(b, "claude", event)); strings.Count(text, "followup_message") != 1 {
		t.Errorf("want one notice: %s", text)
	}
}

func TestWaiterWakesForVerifiedOnly(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	post(t, b, "a")
	said(t, 0, startHook(b, "claude", stop, "--wait", "200ms"))
	waiter := startHook(b, "claude", stop, "--wait", "1h")
	b.Run("up", "--name", "lead", "--", b.Binary, "send", "worker", b.Write("a.md", "text"), "Review", "--kind", "task")
	expect.Contains(t, said(t, 2, waiter), "1 new message")
	expect.Contains(t, said(t, 0, startHook(b, "claude", stop)), "1 new message") // the one passed over
	said(t, 0, startHook(b, "codex", stop, "--wait", "1h"))
	post(t, b, "b")
	expect.Contains(t, said(t, 2, startHook(b, "claude", stop, "--wait", "1h", "--any-sender")), "1 new message")
}

func TestHookNeverBreaksItsHost(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	said(t, 0, startHook(b, "claude", ""), startHook(b, "claude", "\x00{["), startHook(b, "claude", stop),
		startHook(b, "other", stop), startHook(b, "claude", stop, "--no-such-flag"), startHook(b, "claude", stop, "--wait", "soon"))
	silent, open, err := os.Pipe()
	expect.OK(t, err)
	defer silent.Close()
	defer open.Close()
	cmd := b.Command("hook", "--host", "claude")
	cmd.Stdin = silent
	said(t, 0, b.Start(cmd))
}

func TestNoticesGoOnAfterTheInboxIsReplaced(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	daemon := b.Up("worker")
	post(t, b, "a")
	expect.Contains(t, said(t, 0, startHook(b, "claude", stop)), "1 new message")
	daemon.Stop()
	b.Remove(b.Dir.Inbox("worker"), b.Dir.Inbox("worker")+".d")
	b.Up("worker")
	post(t, b, "b")
	expect.Contains(t, said(t, 0, startHook(b, "claude", stop)), "1 new message")
	want(t, "the next notice", said(t, 0, startHook(b, "claude", stop)), "")
}

func TestWhatTheReleaseAnnouncedIsNotRepeated(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	post(t, b, "a")
	expect.Contains(t, said(t, 0, startHook(b.With(testbed.V1.Binary(t)), "claude", stop)), "1 new Handoff")
	post(t, b, "b")
	expect.Contains(t, said(t, 0, startHook(b, "claude", stop)), "1 new message")
}

func TestOwedTasksAreBroughtUp(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	worker := newStandIn(t, b, "claude")
	name := worker.toolName("app", "")
	id := strings.TrimSpace(b.Run("ask", "-q", name, "SECRET"))
	expect.Contains(t, worker.hook("app", "PostToolUse", "one"), "1 new message")
	worker.shell("app", "inbox", "take")
	want(t, "the notice in mid-turn", worker.hook("app", "PostToolUse", "one"), "")
	reminder := worker.hook("app", "Stop", "one")
	if expect.Contains(t, reminder, "block", "You owe a reply to 1 task"); strings.Contains(reminder, "SECRET") {
		t.Errorf("it has the sender's text: %s", reminder)
	}
	want(t, "the second reminder", worker.hook("app", "Stop", "one"), "")
	expect.Contains(t, worker.hook("app", "SessionStart", "one", `"source":"compact"`), "You owe")

	worker.Kill()
	worker = newStandIn(t, b, "gemini")
	expect.Contains(t, worker.hook("app", "SessionStart", "two"), "You owe")
	worker.hook("app", "PreCompress", "two", `"trigger":"manual"`)
	expect.Contains(t, worker.hook("app", "BeforeAgent", "two"), "Your name", "You owe")
	worker.toolName("app", "")
	expect.Contains(t, worker.shell("app", "reply", id, "Done"), "delivered")
	want(t, "the reminder after the reply", worker.hook("app", "AfterAgent", "two"), "")
}

func TestListShowsActivity(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	host := newStandIn(t, b, "codex")
	host.toolName("app", "one")
	expect.Contains(t, b.Run("list", "--json"), `"activity":"unknown"`)
	for _, step := range [][2]string{
		{"SessionStart", "idle"}, {"UserPromptSubmit", "busy"}, {"SessionStart", "busy"}, {"PermissionRequest", "needs-approval"},
		{"PostToolUse", "busy"}, {"Interrupt", "idle"}, {"UserPromptSubmit", "busy"}, {"Stop", "idle"},
	} {
		host.hook("app", step[0], "one")
		expect.Contains(t, b.Run("list", "--json")+b.Run("list"), `"activity":"`+step[1]+`"`, "  "+step[1]+"  ")
	}
	host.hook("app", "UserPromptSubmit", "one")
	host.hook("app", "Stop", "one", `"sent_ms":1`) // a script's report of the turn before
	expect.Contains(t, b.Run("list", "--json"), `"activity":"busy"`)
	host.Kill()
	expect.Contains(t, b.Run("list", "--json", "--down"), `"activity":"unknown"`)
}
