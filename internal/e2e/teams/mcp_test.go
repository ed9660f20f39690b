package teams

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// mcp starts an agent's server under a host of its own, and returns a way to call its tools.
func (b bed) mcp(name string) func(tool, input string, args ...any) string {
	const host = `require("child_process").spawnSync(process.argv[1], process.argv.slice(2), {stdio: "inherit"})`
	cmd := b.Program(testbed.Need(b.t, "node"), "-e", host, b.Binary, "mcp", "--name", name, "--host", "claude")
	session, err := protocol.NewClient(&protocol.Implementation{Name: "test", Version: "1"}, nil).Connect(b.t.Context(), &protocol.CommandTransport{Command: cmd}, nil)
	expect.OK(b.t, err)
	b.t.Cleanup(func() { session.Close() })
	call := func(tool, input string, args ...any) string {
		b.t.Helper()
		result, err := session.CallTool(b.t.Context(), &protocol.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(input, args...))})
		expect.OK(b.t, err)
		return result.Content[0].(*protocol.TextContent).Text
	}
	call("peers", "{}") // returns once the name is held
	return call
}

var sentID = regexp.MustCompile(`with id ([\w-]+)`)

func TestGroupsFromMCP(t *testing.T) {
	b := newBed(t)
	lead, ann := b.mcp("lead"), b.mcp("ann")
	b.group("ann")
	expect.Contains(t, lead("send", `{"to":"@nobody","kind":"task","summary":"Hi"}`), "not-delivered", "there is no group", "peers tool")

	id := sentID.FindStringSubmatch(lead("send", `{"to":"@g","kind":"task","summary":"Review","lease":"1h"}`))[1]
	expect.Contains(t, ann("take", `{"wait_seconds":50}`), id, "Review")
	if got, err := mailbox.Open(b.Dir, "lead").Task(id); err != nil || got.Lease != time.Hour {
		t.Errorf("got %+v, %v", got, err)
	}
	ann("reply", `{"id":%q,"summary":"Looks fine"}`, id)
	expect.Contains(t, lead("wait", `{"ids":[%q]}`, id), "Looks fine", "now done")

	b.worker("bob", "echo from bob")
	b.group("bob")
	b.do(0, "pause ann")
	each := lead("send", `{"to":"@g","kind":"task","summary":"Vote","each":true,"wait_seconds":50}`)
	expect.Contains(t, each, "from bob", "reached 2 of 2", `"ann" is paused`, "call wait with the ids: "+b.Pending("ann")[0].ID)
	expect.Contains(t, lead("tasks", "{}"), `to="ann" (paused)`)
	expect.Contains(t, ann("take", `{"wait_seconds":1}`), "Nothing to take", "paused")
	b.wantPending("ann", "Vote")

	b.Up("full", "--config", b.Write("full.toml", "max_pending_mib = 1\n"))
	b.group("full")
	some := lead("send", `{"to":"@g","kind":"notification","summary":"Large","document":%q}`, strings.Repeat("x", 1<<20))
	expect.Contains(t, some, `"bob" delivered`, `"full" not-delivered`, "reached 2 of 3")
}

func TestALeadAgentLaysOutAPlan(t *testing.T) {
	b := newBed(t)
	lead, ann := b.mcp("lead"), b.mcp("ann")
	first := sentID.FindStringSubmatch(lead("send", `{"to":"ann","kind":"task","summary":"Design"}`))[1]
	held := lead("send", `{"to":"ann","kind":"task","summary":"Build","after":[%q],"urgent":true}`, first)
	expect.Contains(t, held, "queued")
	expect.Contains(t, lead("send", `{"to":"ann","kind":"task","summary":"No","after":["nosuch"]}`), "not-delivered", "cannot wait for that task")
	expect.Contains(t, lead("send", `{"to":"ann","kind":"notification","summary":"No","urgent":true}`), "only a task")
	expect.Contains(t, lead("tasks", "{}"), "it waits for "+first)
	b.wantPending("ann", "Design")
	ann("reply", `{"id":%q,"summary":"Designed","document":"Use a table"}`, first)
	expect.Contains(t, ann("take", `{"wait_seconds":50}`), sentID.FindStringSubmatch(held)[1], "sent by lead", "urgent: true", "Use a table")
}
