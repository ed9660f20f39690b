package link

import (
	"fmt"
	"testing"

	mcp "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const answerAll = "[handlers.h]\nplugin = 'shell'\nconsume = true\nconfig = { command = 'echo the answer', reply = true }\n"

func TestAnAgentsToolsReachAcross(t *testing.T) {
	w := linked(t)
	w.box.Up("worker", "--config", w.box.Write("worker.toml", answerAll))
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: w.laptop.Command("mcp", "--name", "lead")}, nil)
	expect.OK(t, err)
	defer session.Close()
	call := func(tool string, args map[string]any, wants ...string) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		expect.OK(t, err)
		expect.Contains(t, result.Content[0].(*mcp.TextContent).Text, wants...)
	}
	call("peers", nil, `"worker@box" alive`)
	call("send", map[string]any{"to": "worker@box", "kind": "task", "summary": "Review", "wait_seconds": 50}, "verified (link): sent by worker@box", "the answer")
}

func TestAPluginForwardsAcross(t *testing.T) {
	w := linked(t)
	w.box.Up("worker", "--config", w.box.Write("worker.toml", answerAll))
	w.laptop.Up("desk", "--config", w.laptop.Write("desk.toml", fmt.Sprintf(
		"[handlers.route]\nplugin = [%q]\nconfig.rules = [{ to = 'worker@box' }]\n", testbed.Build(t, "examples/router", false))))
	w.laptop.do("xfer ask desk Review --wait 2m", "the answer")
}

func TestOnHandoffGetsTheFarName(t *testing.T) {
	w := linked(t)
	worker := w.box.Up("worker", "--on-handoff", `echo "[$XFER_HANDOFF_FROM]"`)
	w.laptop.do("xfer tell worker@box Hello --name lead")
	worker.Await("[lead@laptop]")
}

// The box does not see that a laptop has gone to sleep, or changed its network.
func TestANewConnectionReplacesOneThatSeemsAlive(t *testing.T) {
	w := newWorld(t)
	w.box.know("worker")
	// This keeps ssh's stdin open after the link's process has gone, until the test ends.
	w.laptop.Write("held-ssh", fmt.Sprintf("#!/bin/sh\n{ cat; while [ -e \"$0\" ]; do sleep 0.1; done; } | ssh -F %s far xfer-adapterd link serve --peer laptop\n", w.laptop.Path("ssh_config")))
	w.laptop.do("xfer link add box --command ./held-ssh")
	stale := w.box.holder("laptop")
	kill(t, w.laptop.holder("box"))
	w.laptop.do(w.add, "is up")
	expect.WaitGone(t, stale)
	w.laptop.do("xfer tell worker@box Hello", "delivered")
}

func TestDoctorAndCompletionKnowOfLinks(t *testing.T) {
	w := newWorld(t)
	w.box.know("worker")
	w.laptop.do(w.add)
	w.laptop.do("xfer-adapterd __complete ask ''", "worker@box")
	w.shut()
	w.laptop.do("xfer tell worker@box Hello; xfer link down box")
	expect.Contains(t, w.laptop.Try("", "doctor", "--json").Stdout, `"level":"fault","check":"link","detail":"messages wait for the link box`, "link add box")
}
