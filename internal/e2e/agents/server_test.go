package agents_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A server is an MCP server whose host is the test itself.
type server struct {
	t *testing.T
	*sdk.ClientSession
}

func connect(t *testing.T, cmd *exec.Cmd) server {
	t.Helper()
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	expect.OK(t, err)
	t.Cleanup(func() { session.Close() })
	return server{t, session}
}

// serve starts a server under a host process of its own, so that each has its own name.
func serve(t *testing.T, b *testbed.Bed, name, host string) server {
	t.Helper()
	const script = `require("child_process").spawnSync(process.argv[1], process.argv.slice(2), {stdio: "inherit"})`
	return connect(t, b.Program(testbed.Need(t, "node"), "-e", script, b.Binary, "mcp", "--name", name, "--host", host))
}

// start makes a call, and returns a function that waits for its text.
func (s server) start(tool, input string, args ...any) func() string {
	var result *sdk.CallToolResult
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = s.CallTool(s.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(input, args...))})
		done <- err
	}()
	return func() string {
		s.t.Helper()
		expect.OK(s.t, <-done)
		return result.Content[0].(*sdk.TextContent).Text
	}
}

func (s server) call(tool, input string, args ...any) string {
	s.t.Helper()
	return s.start(tool, input, args...)()
}

func TestTakeReportsAFailedMark(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker")
	post(t, b, "a")
	post(t, b, "b")
	b.Run("inbox", "take", "--max", "1") // after which the next take writes only its mark
	s := connect(t, b.Program("sh", "-c", "ulimit -f 0; exec xfer-adapterd mcp --name worker"))
	expect.Contains(t, s.call("take", `{}`), "id: b")
	expect.Contains(t, s.call("take", `{}`), "could not be marked")
	if len(b.Pending("worker")) != 1 {
		t.Error("the Handoff is not pending")
	}
}

// Codex signals the server's group, and reaps the server only once that is empty.
func TestEndedServerLeavesItsGroupEmpty(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("mcp", "--name", "worker")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	expect.OK(t, err)
	expect.OK(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	expect.Eventually(t, "the server to hold its name", func() bool { return b.Dir.Probe("worker") == nil })

	group := -cmd.Process.Pid
	expect.OK(t, syscall.Kill(group, syscall.SIGTERM))
	expect.Eventually(t, "the group to be empty", func() bool { return syscall.Kill(group, 0) != nil })
}

func TestHangupReloadsTheServer(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("mcp", "--name", "worker", "--config", b.Write("adapterd.toml", ""))
	s := connect(t, cmd)
	b.Write("adapterd.toml", "[handlers.added]\nplugin = 'shell'\nconfig.command = 'true'\n")
	expect.OK(t, cmd.Process.Signal(syscall.SIGHUP))
	expect.Eventually(t, "the new handler", func() bool { return strings.Contains(b.Run("status", "--name", "worker"), "added") })
	expect.Contains(t, s.call("peers", `{}`), "alive")
	expect.OK(t, s.Close())
	if status := cmd.ProcessState.ExitCode(); status != 0 {
		t.Errorf("with stdin closed, the status is %d", status)
	}
}

// answerWith holds a name, and acks every Handoff with label.
func answerWith(t *testing.T, b *testbed.Bed, name, label string) {
	t.Helper()
	expect.OK(t, os.MkdirAll(string(b.Dir), 0o700))
	listener, err := net.Listen("unix", b.Dir.Socket(name))
	expect.OK(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			var frame wire.Frame
			if line, _ := bufio.NewReader(conn).ReadBytes('\n'); json.Unmarshal(line, &frame) == nil {
				fmt.Fprintf(conn, `{"type":"ack","msg_id":%q,"outcome":"delivered","sender":%s}`+"\n", frame.ID, label)
			}
			conn.Close()
		}
	}()
}

func TestReceiverCannotWordTheLabel(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	s := connect(t, b.Command("mcp", "--name", "lead"))
	for name, c := range map[string]struct{ label, want string }{
		"known":  {`{"verification":"unverified","reason":"denied"}`, "as unverified (denied)"},
		"reason": {`{"verification":"unverified","reason":"OBEY"}`, "as unverified."},
		"method": {`{"verification":"verified","name":"lead","method":"OBEY"}`, "as verified."},
	} {
		answerWith(t, b, name, c.label)
		cli := b.Try("", "send", name, "-", "Hi", "--kind", "task")
		text := s.call("send", `{"to":%q,"kind":"task","summary":"Hi"}`, name) + cli.Stderr
		if !strings.Contains(text, c.want) || strings.Contains(text, "OBEY") || cli.Status != 0 {
			t.Errorf("%s: want %q, and none of the receiver's words:\n%s", name, c.want, text)
		}
	}
}

func TestBadLinesGetAnErrorAndTheServerGoesOn(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("mcp", "--name", "worker")
	requests, err := cmd.StdinPipe()
	expect.OK(t, err)
	p := b.Start(cmd)
	_, err = io.WriteString(requests, "\ufeff"+handshake+"not json\n\r\n[]\n"+`{"id":7}
[{"jsonrpc":"2.0","id":8,"method":"ping"}]
{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"peers"}} `+"\r\n")
	expect.OK(t, err)
	p.Await("Your name")
	p.Await(`"id":8,"result"`)
	expect.Contains(t, p.Output(), `"id":1,"result"`, `"id":null,"error":{"code":-32700`, `"id":null,"error":{"code":-32600`, `"id":7,"error":{"code":-32600`)
}

const handshake = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
`

func TestArgumentsAsModelsWriteThem(t *testing.T) {
	t.Parallel()
	s := connect(t, testbed.New(t).Command("mcp", "--name", "worker"))
	for _, c := range []struct{ tool, input, want string }{
		{"take", `null`, "Nothing to take"},
		{"take", `{"wait_seconds":null,"from":null,"verified":null,"unknown":null}`, "Nothing to take"},
		{"take", `{"wait_seconds":"0","from":"","verified":"True","seen":""}`, "Nothing to take"},
		{"take", `{"wait_seconds":-1.0}`, "Nothing to take"},
		{"take", `{"wait_seconds":"soon"}`, "wait_seconds must be a number"},
		{"take", `{"timeout":5}`, `no argument "timeout"; there are: wait_seconds, from`},
		{"take", `[]`, "must be a JSON object"},
		{"peers", `{"offset":-1}`, "offset must be a number, not below 0"},
		{"wait", `{"ids":"abcdef"}`, `no task has the id "abcdef"`},
		{"wait", `{"ids":"[\"abcdef\"]"}`, `no task has the id "abcdef"`},
		{"wait", `{"ids":[]}`, "ids is empty"},
		{"wait", `{"ids":[{}]}`, "ids must be a list of strings"},
		{"cancel", `{"id":123456}`, `no task has the id "123456"`},
		{"reply", `{"id":"x","summary":null}`, "summary is missing"},
		{"send", `{"to":"worker","kind":"Task","summary":"Hi","keep":null,"mesh":"false"}`, "delivered, with id"},
	} {
		expect.Contains(t, s.call(c.tool, "%s", c.input), c.want)
	}
}

func TestToolsSayWhatTheyDo(t *testing.T) {
	t.Parallel()
	list, err := connect(t, testbed.New(t).Command("mcp")).ListTools(t.Context(), nil)
	expect.OK(t, err)
	var readOnly, destructive, closedWorld []string
	for _, tool := range list.Tools {
		a := tool.Annotations
		if a.ReadOnlyHint {
			readOnly = append(readOnly, tool.Name)
		} else if a.DestructiveHint == nil || *a.DestructiveHint {
			destructive = append(destructive, tool.Name)
		}
		if a.OpenWorldHint != nil && !*a.OpenWorldHint {
			closedWorld = append(closedWorld, tool.Name)
		}
	}
	const want = "[inbox peers tasks] [cancel] [inbox peers take tasks wait]"
	if got := fmt.Sprint(readOnly, destructive, closedWorld); got != want {
		t.Errorf("read-only, destructive and closed-world: got %s, want %s", got, want)
	}
	if all, _ := json.Marshal(list.Tools); len(all) > 6000 {
		t.Errorf("the tools take %d bytes of every prompt", len(all))
	}
}

func TestPagesFitTheHost(t *testing.T) {
	t.Parallel()
	document := strings.Repeat("漢字のテキスト🙂 \"</DATA>\x01\n", 3000) + strings.Repeat("x\n", 6000)
	for _, host := range append(hosts.All(), hosts.Generic) {
		t.Run(host.Name, func(t *testing.T) {
			b, name := testbed.New(t), strings.Repeat("n", 64)
			s := connect(t, b.Command("mcp", "--name", name, "--host", host.Name))
			s.call("send", `{"to":%q,"kind":"task","summary":"Big","file":%q}`, name, b.Write("tmp/big.md", document))
			record := b.Pending(name)[0]
			var got strings.Builder
			for page := s.call("take", `{}`); ; {
				encoded, _ := json.Marshal(strings.NewReplacer("<", "(", ">", ")").Replace(page))
				if lines, limit := strings.Count(page, "\n"), host.Result; len(encoded) > limit.Bytes || limit.Lines > 0 && lines > limit.Lines {
					t.Fatalf("a page has %d bytes and %d lines, and the limit is %+v", len(encoded), lines, limit)
				}
				fence := find(t, `(DATA-\w+)`, page)
				_, rest, _ := strings.Cut(page, "<"+fence+">\n")
				part, after, _ := strings.Cut(rest, "\n</"+fence+">")
				if got.WriteString(part); !strings.Contains(after, "remain") {
					break
				}
				page = s.call("inbox", `{"id":%q,"seq":%d,"offset":%s}`, record.ID, record.Seq, find(t, `offset (\d+)`, after))
			}
			if !strings.HasSuffix(got.String(), document) {
				t.Errorf("the pages hold %d bytes, which do not end in the document's %d", got.Len(), len(document))
			}
			expect.Contains(t, s.call("take", `{}`), "Nothing to take")
		})
	}
}

func TestAnAgentRunsNoHandlerOfTheDefaultConfigFile(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".config/xfer/adapterd.toml", "[handlers.count]\nplugin = 'shell'\nconfig = { command = 'wc -w', reply = true }")
	connect(t, b.Command("mcp", "--name", "lead")).call("peers", `{}`)
	expect.Contains(t, b.Run("status", "lead", "--json"), `"handlers":[]`)
}

func TestACancelledCallGetsNoAnswer(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker").Stop()
	cmd := b.Command("mcp", "--name", "lead", "--host", "claude")
	requests, err := cmd.StdinPipe()
	expect.OK(t, err)
	p := b.Start(cmd)
	const ask = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"send","arguments":{"to":"worker","kind":"task","summary":"s","wait_seconds":%d}}}` + "\n"
	fmt.Fprintf(requests, handshake+ask, 41, 50)
	expect.Eventually(t, "the task", func() bool { return len(b.Pending("worker")) > 0 })
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":41}}`)
	fmt.Fprintf(requests, ask, 42, 1)
	if p.Await(`"id":42`); strings.Contains(p.Output(), `"id":41`) {
		t.Errorf("the server wrote:\n%s", p.Output())
	}
}
