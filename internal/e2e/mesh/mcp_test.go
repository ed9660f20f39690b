package mesh

import (
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

type args = map[string]any

// serveMCP starts m's MCP server, and returns a function that calls its tools.
func (m *machine) serveMCP(t *testing.T, flags ...string) func(tool string, input args) string {
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: m.Command(append([]string{"mcp"}, flags...)...)}, nil)
	expect.OK(t, err)
	t.Cleanup(func() { session.Close() })
	return func(tool string, input args) string {
		t.Helper()
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: input})
		expect.OK(t, err)
		return result.Content[0].(*sdk.TextContent).Text
	}
}

func TestAgentJoinsTheMeshOnceTheEngineIsThere(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob := newMachine(t, e, "alice"), newMachine(t, e, "bob")
	bob.Write(configFile, trusts(alice))
	alice.Write(configFile, trusts(bob))
	e.Stop()
	call := alice.serveMCP(t)
	expect.Contains(t, call("peers", nil), `"alice" alive`, "not on the Mesh for now")

	e.Start()
	bob.join()
	alice.awaitReachable()
	// An engine that has just started can list a Node and still fail its first join.
	expect.Eventually(t, "alice to be on the Mesh, and to see bob", func() bool {
		peers := call("peers", args{"mesh": true})
		return strings.Contains(peers, `"bob@mesh"`) && strings.Contains(peers, "You are on the Mesh")
	})
	for _, input := range []args{{"to": "bob@mesh"}, {"to": "bob", "mesh": true}} {
		input["kind"], input["summary"] = "task", "Review"
		sent := call("send", input)
		id := regexp.MustCompile(`with id ([^,]+), as verified \(signature\)`).FindStringSubmatch(sent)
		if id == nil {
			t.Fatalf("send gave: %s", sent)
		}
		bob.run("reply", id[1], "Fine")
		expect.Contains(t, call("wait", args{"ids": id[1:]}), "verified (signature)", "from: bob@mesh", "is now done")
	}

	outside := newMachine(t, e, "carol").serveMCP(t, "--no-mesh")
	expect.Contains(t, outside("send", args{"to": "bob", "mesh": true, "kind": "task", "summary": "One way"}), "with id")
	expect.Contains(t, outside("send", args{"to": "bob@mesh", "kind": "task", "summary": "One way"}), "no reply could reach it")
}

func TestAgentKeepsItsNameOffTheMesh(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, flag, want string }{
		"unset variable": {`{"endpoint": "http://127.0.0.1:1", "token": "$UNSET"}`, "--no-mesh=false", "env_vars"},
		"bad config":     {`{`, "--no-mesh=false", "not valid JSON"},
		"opted out":      {`{"endpoint": "http://127.0.0.1:1", "token": "$UNSET"}`, "--no-mesh", "env_vars"},
	} {
		t.Run(name, func(t *testing.T) {
			m := &machine{Bed: testbed.New(t)}
			m.Write(".pi/xfer/mesh.config.json", c.config)
			call := m.serveMCP(t, "--name", "alice", c.flag)
			expect.Contains(t, call("send", args{"to": "alice", "kind": "task", "summary": "Hi"}), "as verified")
			expect.Contains(t, call("peers", args{"mesh": true}), c.want)
			if tries := strings.Contains(call("peers", nil), "not on the Mesh for now"); tries != (name == "unset variable") {
				t.Errorf("it tries to join: %v", tries)
			}
		})
	}
}
