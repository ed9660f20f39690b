package agents_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestTheFileArgumentIsNoWayRoundTheHostsRules(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker").Stop()
	app := gittest.New(t, b.Path("app"), gittest.Files{".gitignore": "private\n", "plan.md": "p\n", ".env.example": "A=\n"})
	app.Write(gittest.Files{
		".env": "A=made-up\n", "private/notes": "n\n", "harmless": "-> .env", "deploy": "-----BEGIN " + "PRIVATE KEY-----\nmade-up\n",
	})
	b.Write("tmp/.env.local", "A=made-up\n")
	b.Write("diary", "d\n")
	serveIn := func(dir, name string) server {
		cmd := b.Program("sh", "-c", "xfer-adapterd mcp --name "+name+"; :")
		cmd.Dir = dir
		return connect(t, cmd)
	}
	const send = `{"to":"worker","kind":"task","summary":"Read","file":%q}`
	inApp := serveIn(app.Dir, "lead")
	for file, want := range map[string]string{
		".env": "looks like a secret", "harmless": "looks like a secret", "deploy": "looks like a secret", "../tmp/.env.local": "looks like a secret",
		".git/config": "git's own files", "private/notes": "git ignores", "../diary": "is outside",
	} {
		expect.Contains(t, inApp.call("send", send, file), "not-delivered", want)
	}
	if pending := b.Pending("worker"); len(pending) > 0 {
		t.Errorf("these arrived: %+v", pending)
	}
	for _, file := range []string{"plan.md", ".env.example", b.Write("tmp/note", "n\n")} {
		if text := inApp.call("send", send, file); !strings.HasPrefix(text, "delivered") {
			t.Errorf("%s: %s", file, text)
		}
	}

	expect.Contains(t, serveIn(b.Home, "at-home").call("send", send, "diary"), "not-delivered", "no project")
	gittest.New(t, b.Home, gittest.Files{"scratch/keep": "k\n"}) // as for dotfiles
	expect.Contains(t, serveIn(b.Path("scratch"), "below").call("send", send, "../diary"), "not-delivered", "is outside")
}

func TestAgentsSendAndTakeAttachments(t *testing.T) {
	t.Parallel()
	const png = "\x89PNG\r\n\x1a\n\x00\xff"
	b := testbed.New(t)
	app := gittest.New(t, b.Path("app"), gittest.Files{"shot.png": png, "data": "\xff\x00"})
	app.Write(gittest.Files{".env": "A=made-up\n"})
	cmd := b.Program("sh", "-c", "xfer-adapterd mcp --name lead; :")
	cmd.Dir = app.Dir
	lead, reviewer := connect(t, cmd), serve(t, b, "reviewer", "claude")
	const send = `{"to":"reviewer","kind":"task","summary":"Look","attach":%s}`
	expect.Contains(t, lead.call("send", send, `["shot.png",".env"]`), "not-delivered", "looks like a secret")
	expect.Contains(t, lead.call("send", send, `["shot.png","data"]`), "delivered, with id")

	result, err := reviewer.CallTool(t.Context(), &sdk.CallToolParams{Name: "take"})
	expect.OK(t, err)
	text := result.Content[0].(*sdk.TextContent).Text
	folder := regexp.MustCompile(`saved in (\S+),`).FindStringSubmatch(text)
	if folder == nil || len(result.Content) != 2 || string(result.Content[1].(*sdk.ImageContent).Data) != png {
		t.Fatalf("the result has %d parts, and the text:\n%s", len(result.Content), text)
	}
	if data, err := os.ReadFile(folder[1] + "/data"); string(data) != "\xff\x00" {
		t.Errorf("the file has %q: %v", data, err)
	}
}
