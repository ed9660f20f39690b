package agents_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestSameNameOtherProject(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("a/app/file", "")
	b.Write("b/app/file", "")
	expect.OK(t, os.Symlink("a", b.Path("link")))
	leaveMail := func(cwd string) {
		up := b.Command("up", "--name", "agent-app", "--", b.Binary, "send", "agent-app", os.DevNull, "Fix it", "--kind", "task")
		up.Dir = b.Path(cwd)
		said(t, 0, b.Start(up))
	}
	wantName := func(project, name string, mail bool) {
		t.Helper()
		host := hookInHost(t, b, fmt.Sprintf(`{"hook_event_name":"SessionStart","session_id":%q,"cwd":%q}`, t.TempDir(), b.Path(project)))
		defer host.Kill()
		if text := heard(host); !strings.Contains(text, `is \"`+name+`\"`) || strings.Contains(text, "pending") != mail {
			t.Errorf("in %s, want the name %s, with mail: %v; got %s", project, name, mail, text)
		}
	}
	leaveMail("a/app")
	wantName("b/app", "agent-app-2", false)
	wantName("a/app", "agent-app", true)
	wantName("link/app", "agent-app", true)

	b.Run("inbox", "take", "--name", "agent-app")
	wantName("b/app", "agent-app", false)

	leaveMail("a/app")
	expect.OK(t, os.RemoveAll(b.Path("a")))
	wantName("b/app", "agent-app", true) // the project has moved

	leaveMail(".") // a host may start its server outside the project
	wantName("b/app", "agent-app", true)
}

func TestSiblingsStartTheHookAndTheServer(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	expect.Contains(t, heard(hookInHost(t, b, start, "--name", "worker")), "Your name")
	server := connect(t, b.Command("mcp", "--name", "worker"))
	expect.Contains(t, server.call("peers", `{}`), `Your name is "worker"`)
	post(t, b, "a")
	expect.Contains(t, heard(hookInHost(t, b, start, "--name", "worker")), "Your name", "1 new message")
	post(t, b, "b")
	expect.Contains(t, heard(hookInHost(t, b, stop, "--name", "worker")), "1 new message")
	expect.Contains(t, server.call("send", `{"to":"worker","kind":"task","summary":"Hi"}`), "as verified")
}

func TestTheHookAttachesToAGivenNamesDaemon(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	host := hookInHost(t, b, start, "--name", "worker")
	heard(host)
	expect.Contains(t, heard(hookInHost(t, b, start, "--name", "worker")), "Your name")
	if a, _ := identity.Attached(b.Dir, "worker"); a.PID != host.PID() {
		t.Errorf("attached: %+v, want pid %d", a, host.PID())
	}
}

func TestOnlyTheFirstAgentGetsAnOfferedName(t *testing.T) {
	t.Parallel()
	for how, wrapper := range map[string][]string{
		"up":         {"xfer-adapterd", "up", "--name", "lead", "--"},
		"variable":   {"env", "XFER_NAME=lead"},
		"attachment": {"sh", "-c", `xfer-adapterd attach --name lead >&2; "$@"; exit`, "sh"},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			if how == "attachment" {
				b.Up("lead")
			}
			first := newStandIn(t, b, "claude", append([]string{"env"}, wrapper...)...)
			want(t, "the first agent", first.start("app", "one"), "lead")
			want(t, "its tools' name", first.toolName("app", ""), "lead")
			b.Run("tell", "lead", "For the parent")
			child := first.startChild("app")
			if greeted(t, child) != "agent-app" || strings.Contains(child, "pending") {
				t.Errorf("its child is told: %s", child)
			}
			second := newStandIn(t, b, "claude", "env", "XFER_NAME=lead")
			want(t, "a second agent", second.start("lib", "two"), "agent-lib")
			want(t, "its tools' name", second.toolName("lib", ""), "agent-lib")
			expect.Contains(t, second.shell("lib", "whoami"), "agent-lib  verified")
			want(t, "what its shell takes", second.shell("lib", "inbox", "take"), "")
		})
	}
}

func TestChildLeavesMailThatWaits(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Run("up", "--name", "agent-lib", "--", "true")
	b.Run("tell", "agent-lib", "For whoever works there")
	parent := newStandIn(t, b, "claude")
	parent.start("app", "one")
	want(t, "the child", greeted(t, parent.startChild("lib")), "agent-lib-2")
}

func TestAHandlersAgentHasNoNameUnlessItIsGivenOne(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	line, err := json.Marshal((&standIn{t: t, bed: b, host: "claude"}).hookOrder("app", "SessionStart", "one"))
	expect.OK(t, err)
	b.Write("order", string(line))
	script := b.Write("agent", fmt.Sprintf("#!/bin/sh\ncd %s\nA=%q\n\"$A\" %s <order >told\nenv -i HOME=\"$PWD\" \"$A\" %[3]s <order >>told\n"+
		"XFER_NAME=helper \"$A\" %[3]s <order >>told\necho end >>told\n",
		b.Home, standInArgv(t)[0], asStandIn))
	b.Up("worker", "--config", b.Write("adapterd.toml", fmt.Sprintf("[handlers.agent]\nplugin = 'shell'\nconfig.command = %q\n", script)))
	post(t, b, "a")
	expect.Eventually(t, "the agents to end", func() bool { return strings.Contains(b.Read("told"), "\nend") })
	if told := b.Read("told"); !strings.Contains(told, "helper") || strings.Contains(told, "worker") || strings.Contains(told, "agent-app") || b.Dir.Known("agent-app") {
		t.Errorf("they were told: %s", told)
	}
}

func TestResumedSessionHasItsName(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	first, second := newStandIn(t, b, "claude"), newStandIn(t, b, "claude")
	first.start("app", "one")
	want(t, "the second", second.start("app", "two"), "agent-app-2")
	want(t, "the second, cleared", second.start("app", "three", `"source":"clear"`), "agent-app-2")
	first.Kill()
	second.Kill()

	// The server starts before anything says which session this is.
	resumed := newStandIn(t, b, "claude")
	want(t, "its first name", resumed.toolName("app", ""), "agent-app")
	want(t, "the resumed session", resumed.start("app", "two", `"source":"resume"`), "agent-app-2")
	expect.Eventually(t, "the server to change names", func() bool { return b.Dir.Probe("agent-app-2") == nil && b.Dir.Probe("agent-app") != nil })
	expect.Contains(t, resumed.shell("app", "whoami"), "agent-app-2  verified")
	want(t, "a session whose name is in use", newStandIn(t, b, "claude").start("app", "three", `"source":"resume"`), "agent-app")
}

func TestLongFolderNameIsShortened(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	project := strings.Repeat("漢", 28)
	first, second := newStandIn(t, b, "claude").toolName(project, ""), newStandIn(t, b, "claude").toolName(project, "")
	expect.Contains(t, second, "agent-漢", "-2")
	b.Run("tell", first, "Hello")
	b.Run("tell", second, "Hello")
}

func TestWorktreesComeAndGo(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "git")
	for how, c := range map[string]struct{ shop, blog string }{
		"inside":    {"shop/.worktrees/fix", "blog/.worktrees/fix"},
		"same path": {"fix", "fix"},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			git := func(args ...string) {
				said(t, 0, b.Start(b.Program("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@t"}, args...)...)))
			}
			startIn := func(repository, worktree string) (*standIn, string) {
				git("-C", repository, "worktree", "add", "--detach", b.Path(worktree))
				host := newStandIn(t, b, "claude")
				return host, host.hook(worktree, "SessionStart", rand.Text())
			}
			for _, repository := range []string{"shop", "blog"} {
				git("init", repository)
				git("-C", repository, "commit", "--allow-empty", "-m", "First")
			}
			host, _ := startIn("shop", c.shop)
			host.toolName(c.shop, "")
			event := host.hookOrder(c.shop, "Stop", "one")
			git("-C", "shop", "worktree", "remove", b.Path(c.shop))
			b.Run("tell", "agent-fix", "For the shop")
			event.Dir = b.Home
			expect.Contains(t, host.do(event), "1 new message")
			host.Kill()

			host, told := startIn("blog", c.blog)
			want(t, "the blog's agent", greeted(t, told), "agent-fix-2")
			host.Kill()
			git("-C", "blog", "worktree", "remove", b.Path(c.blog))
			_, told = startIn("shop", c.shop)
			expect.Contains(t, told, `\"agent-fix\"`, "1 new message")
		})
	}
}
