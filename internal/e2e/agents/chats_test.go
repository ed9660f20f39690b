package agents_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestChatsOfOneProcess(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	codex := newStandIn(t, b, "codex", "env", "XFER_NAME=first")
	chats := []struct{ project, thread, name string }{{"app", "a", "first"}, {"app", "b", "agent-app"}, {"lib", "c", "agent-lib"}}
	for _, c := range chats {
		want(t, "chat "+c.thread, codex.start(c.project, c.thread), c.name)
	}
	for _, c := range chats {
		expect.Contains(t, codex.call(c.project, c.thread, "send", `{"to":"first","kind":"notification","summary":"Hi"}`), "as verified")
		expect.Contains(t, codex.with("CODEX_THREAD_ID="+c.thread).shell("elsewhere", "tell", "first", "Hi"), "delivered")
		for _, r := range b.Pending("first") {
			name, _ := r.Sender.Proven()
			want(t, "the label of chat "+c.thread, name, c.name)
		}
		b.Run("inbox", "take", "--name", "first")
	}
	expect.Contains(t, codex.shell("lib/sub", "whoami"), "agent-lib  verified")

	b.Run("tell", "agent-app", "For b")
	want(t, "what a hears", codex.hook("app", "PostToolUse", "a"), "")
	want(t, "what b's subagent hears", codex.hook("app", "UserPromptSubmit", "b", `"agent_id":"x"`), "")
	expect.Contains(t, codex.hook("app", "Stop", "b"), "1 new message")

	codex.hook("app", "SessionEnd", "b")
	expect.Eventually(t, "the chat's name to stop", func() bool { return b.Dir.Probe("agent-app") != nil })
	want(t, "a, cleared", codex.start("app", "d", `"source":"clear"`), "first")
}

// Cursor's editor starts the server from one process, in the home directory,
// and the hooks from another. The commands are those that install writes.
func TestCursorsTwoProcessesAgree(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Run("install", "--host", "cursor")
	var config struct {
		MCPServers map[string]struct{ Env map[string]string }
	}
	var settings struct {
		Hooks map[string][]struct{ Command string }
	}
	expect.OK(t, errors.Join(json.Unmarshal([]byte(b.Read(".cursor/mcp.json")), &config), json.Unmarshal([]byte(b.Read(".cursor/hooks.json")), &settings)))
	helper, editor := newStandIn(t, b, "cursor"), newStandIn(t, b, "cursor")
	server := func(project string) (s *standIn) {
		s = helper
		for key, value := range config.MCPServers["xfer-adapterd"].Env {
			s = s.with(key + "=" + strings.ReplaceAll(value, "${workspaceFolder}", b.Path(project)))
		}
		return s
	}
	hook := func(project, event string) string {
		stdin := fmt.Sprintf(`{"hook_event_name":%q,"conversation_id":%q,"cursor_version":"3","status":"completed","workspace_roots":[%q]}`, event, project, b.Path(project))
		return editor.do(editor.order(".cursor", order{Argv: []string{"sh", "-c", settings.Hooks[event][0].Command}, Stdin: stdin}))
	}
	b.Write("app/file", "")
	b.Write("lib/file", "")
	want(t, "app's tools", server("app").toolName(".", ""), "agent-app")
	b.Run("tell", "agent-app", "Hello")
	expect.Contains(t, hook("app", "sessionStart"), `\"agent-app\"`, "1 new message")
	expect.Contains(t, hook("app", "stop"), "followup_message", "1 new message") // the editor may have lost the first
	want(t, "the next stop", hook("app", "stop"), "{}\n")

	want(t, "lib's hooks", greeted(t, hook("lib", "sessionStart")), "agent-lib")
	want(t, "lib's tools", server("lib").toolName(".", ""), "agent-lib")
	expect.Contains(t, editor.shell("app", "whoami")+editor.shell("lib", "whoami"), "agent-app  verified", "agent-lib  verified")
	b.Run("tell", "agent-lib", "Hello")
	expect.Contains(t, hook("lib", "postToolUse"), "additional_context", "1 new message")
}

func TestDoctorSeesHooksAndToolsDisagree(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	host := newStandIn(t, b, "claude")
	host.toolName("app", "")
	if report := b.Try("", "doctor").Stdout; strings.Contains(report, "to its hooks") {
		t.Errorf("too early: %s", report)
	}
	host.with("XFER_NAME=other").start("app", "one")
	expect.Contains(t, b.Try("", "doctor").Stdout, `"other" to its hooks and "agent-app" to its tools`)
}

func TestServerBehindALauncher(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	host := newStandIn(t, b, "claude")
	name := host.start("app", "one")
	// Like npx, the launcher passes its pipes on, and stays.
	in, requests, err := os.Pipe()
	expect.OK(t, err)
	defer in.Close()
	defer requests.Close()
	self := standInArgv(t)[0]
	cmd := b.Program(self, asHost, self, asLauncher, b.Binary, "mcp", "--name", "worker")
	cmd.Stdin = in
	outer := b.Start(cmd)
	expect.Eventually(t, "the server to start", func() bool { return b.Dir.Probe("worker") == nil })
	outer.Signal(syscall.SIGKILL)
	expect.Eventually(t, "the name to be given up", func() bool { return b.Dir.Probe("worker") != nil })

	// It is no agent of its own, either.
	peers := order{Argv: []string{self, asLauncher, b.Binary, "mcp"}, Call: []byte(`{"name":"peers","arguments":{}}`)}
	want(t, "the tools' name", greeted(t, host.do(host.order("app", peers))), name)
}
