package agents_test

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const asStandIn = "as-stand-in"

// An order asks a stand-in to run a command to its end, or to call a tool of
// the MCP server that it has started for Dir with Argv.
type order struct {
	Argv, Env  []string
	Dir, Stdin string
	Call       json.RawMessage `json:",omitempty"`
}

// runStandIn is an agent host's process with no agent in it. It answers each
// order on stdin with a JSON string.
func runStandIn() {
	type server struct {
		in  io.Writer
		out *bufio.Reader
	}
	servers := map[string]server{}
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		cmd := exec.Command(o.Argv[0], o.Argv[1:]...)
		cmd.Dir, cmd.Env = o.Dir, append(os.Environ(), o.Env...)
		if o.Call == nil {
			cmd.Stdin = strings.NewReader(o.Stdin)
			out, _ := cmd.CombinedOutput()
			_ = json.NewEncoder(os.Stdout).Encode(string(out))
			continue
		}
		key := fmt.Sprint(o.Dir, o.Env)
		s, started := servers[key]
		if !started {
			in, _ := cmd.StdinPipe()
			out, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				panic(err)
			}
			s = server{in, bufio.NewReader(out)}
			servers[key] = s
			fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)
			_, _ = s.out.ReadString('\n')
			fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		}
		fmt.Fprintf(s.in, `{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":%s}`+"\n", rand.Text(), o.Call)
		result, _ := s.out.ReadString('\n')
		_ = json.NewEncoder(os.Stdout).Encode(result)
	}
}

// A standIn drives [runStandIn]. Its methods take a project in the Bed.
type standIn struct {
	t       *testing.T
	bed     *testbed.Bed
	host    string
	env     []string // for what it starts
	orders  io.Writer
	answers *json.Decoder
	*testbed.Process
}

// newStandIn starts a stand-in for host, through the words of wrapper if there are any.
func newStandIn(t *testing.T, b *testbed.Bed, host string, wrapper ...string) *standIn {
	t.Helper()
	argv := append(wrapper, standInArgv(t)...)
	cmd := b.Program(argv[0], argv[1:]...)
	in, err := cmd.StdinPipe()
	expect.OK(t, err)
	out, err := cmd.StdoutPipe()
	expect.OK(t, err)
	s := &standIn{t: t, bed: b, host: host, orders: in, answers: json.NewDecoder(out), Process: b.Start(cmd)}
	t.Cleanup(func() { in.Close() })
	return s
}

func standInArgv(t *testing.T) []string {
	self, err := os.Executable()
	expect.OK(t, err)
	return []string{self, asStandIn}
}

func (s *standIn) with(env ...string) *standIn {
	other := *s
	other.env = slices.Concat(s.env, env)
	return &other
}

func (s *standIn) order(project string, o order) order {
	expect.OK(s.t, os.MkdirAll(s.bed.Path(project), 0o700))
	o.Dir, o.Env = s.bed.Path(project), s.env
	return o
}

func (s *standIn) do(o order) (answer string) {
	s.t.Helper()
	expect.OK(s.t, json.NewEncoder(s.orders).Encode(o))
	expect.OK(s.t, s.answers.Decode(&answer))
	return answer
}

// shell runs one of our commands as the agent would.
func (s *standIn) shell(project string, args ...string) string {
	s.t.Helper()
	return s.do(s.order(project, order{Argv: append([]string{s.bed.Binary}, args...)}))
}

func (s *standIn) hookOrder(project, event, session string, more ...string) order {
	keys := append(more, fmt.Sprintf(`"hook_event_name":%q,"session_id":%q,"cwd":%q`, event, session, s.bed.Path(project)))
	return s.order(project, order{Argv: []string{s.bed.Binary, "hook", "--host", s.host}, Stdin: "{" + strings.Join(keys, ",") + "}"})
}

// hook reports an event, with more keys if any are given.
func (s *standIn) hook(project, event, session string, more ...string) string {
	s.t.Helper()
	return s.do(s.hookOrder(project, event, session, more...))
}

func greeted(t *testing.T, text string) string {
	t.Helper()
	return find(t, `Your name [a-z -]*\\*"([^"\\]+)`, text)
}

// start begins a session, and returns the name that it is told.
func (s *standIn) start(project, session string, more ...string) string {
	s.t.Helper()
	return greeted(s.t, s.hook(project, "SessionStart", session, more...))
}

// call calls a tool as the chat thread would, or as any chat if that is empty.
func (s *standIn) call(project, thread, tool, arguments string) string {
	s.t.Helper()
	call := fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"threadId":%q}}`, tool, arguments, thread)
	return s.do(s.order(project, order{Argv: []string{s.bed.Binary, "mcp", "--host", s.host}, Call: []byte(call)}))
}

// toolName returns the name that the tools have.
func (s *standIn) toolName(project, thread string) string {
	s.t.Helper()
	return greeted(s.t, s.call(project, thread, "peers", "{}"))
}

// startChild has the agent run another host for one session, and returns what that is told.
func (s *standIn) startChild(project string) string {
	s.t.Helper()
	line, err := json.Marshal(s.hookOrder(project, "SessionStart", "child"))
	expect.OK(s.t, err)
	return s.do(s.order(project, order{Argv: standInArgv(s.t), Stdin: string(line)}))
}

func want(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}
