package agenttest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// key is every host's API key. The model does not look at it.
const key = "made-up-key-for-a-scripted-model"

// projects are the folders of a Bed that the hosts trust.
var projects = []string{"app", "lib"}

// A Host says how to run one agent host.
type Host struct {
	// Name is the host's command, and also its value for xfer-adapterd's --host flag.
	Name string
	// ACP is the command that speaks the Agent Client Protocol, on the Bed's PATH.
	ACP []string

	// configure writes its settings, and returns its environment.
	configure func(*Agent) []string
	// addServer adds an MCP server named xfer-adapterd to the settings.
	addServer func(a *Agent, argv []string)

	headless []string // its arguments for one turn; the prompt follows them
	allowAll []string
	resume   []string

	screen screen
}

// Hosts lists every host that this package can run.
var Hosts = []*Host{Claude, Codex, Opencode, Gemini, Qwen, Copilot}

// An Agent is a host that is set up in a Bed. It can run any number of sessions.
type Agent struct {
	*Host
	Bed   *testbed.Bed
	Model *modeltest.Model

	t       testing.TB
	program string
	args    []string
	env     []string
	resumes bool
}

// Setup points the host at a new scripted model, and creates the project folders app and lib. It adds the
// host's variables and commands to the Bed's environment, so any process started in the Bed afterwards can
// start the host too. xfer-adapterd is not yet installed in the host, and the host asks before it runs a
// tool, as it would for a new user.
func (h *Host) Setup(t testing.TB, bed *testbed.Bed) *Agent {
	t.Helper()
	if h != Claude && h != Codex {
		Slow(t)
	}
	dir := programs(t)
	node := testbed.Need(t, "node")
	a := &Agent{Host: h, Bed: bed, Model: modeltest.Start(t), t: t, program: filepath.Join(dir, h.Name)}
	if _, err := os.Stat(a.program); err != nil {
		t.Fatalf("%v; run internal/testutil/agenttest/install.sh on %s", err, filepath.Dir(dir))
	}
	t.Cleanup(func() { sweep(t, bed) })
	for _, project := range projects {
		expect.OK(t, os.MkdirAll(bed.Path(project), 0o700))
	}
	path := strings.Join([]string{filepath.Dir(bed.Binary), dir, filepath.Dir(node), "/usr/bin", "/bin"}, ":")
	bed.Write(".bash_profile", "PATH="+Quote(path)+"\n") // some hosts use a login shell
	bed.Env = slices.DeleteFunc(slices.Clone(bed.Env), func(v string) bool { return strings.HasPrefix(v, "PATH=") })
	bed.Env = append(bed.Env, "PATH="+path, "SHELL=/bin/bash", "LANG=C.UTF-8",
		// Without a namespace, this keeps a host's other requests on loopback.
		"HTTPS_PROXY="+a.Model.URL, "NO_PROXY=127.0.0.1,localhost",
		// Node compiles a host once, not once for each test.
		"NODE_COMPILE_CACHE="+filepath.Join(filepath.Dir(dir), "compiled"))
	bed.Env = append(bed.Env, h.configure(a)...)
	return a
}

// AddServer gives the host our MCP server and nothing else: no hook, no skill.
// args follow "mcp".
func (a *Agent) AddServer(args ...string) {
	a.t.Helper()
	a.addServer(a, append([]string{a.Bed.Binary, "mcp"}, args...))
}

// With returns an Agent whose sessions get more of the host's own arguments.
func (a *Agent) With(args ...string) *Agent {
	b := *a
	b.args = slices.Concat(a.args, args)
	return &b
}

// WithEnv returns an Agent whose sessions get more variables, each NAME=VALUE.
func (a *Agent) WithEnv(env ...string) *Agent {
	b := *a
	b.env = slices.Concat(a.env, env)
	return &b
}

// AllowAll returns an Agent that runs commands and our tools without asking for permission, and without a
// sandbox.
func (a *Agent) AllowAll() *Agent { return a.With(a.allowAll...) }

// Resume returns an Agent that continues a project's latest session. In a terminal, Claude Code and Codex
// skip the sessions that ran headless.
func (a *Agent) Resume() *Agent {
	b := *a
	b.resumes = true
	return &b
}

// argv is the host's command line, up to the prompt. A flag that takes the
// prompt as its value, such as -p, stays last.
func (a *Agent) argv(mode []string) []string {
	var last []string
	if n := len(mode) - 1; n >= 0 && mode[n] == "-p" {
		mode, last = mode[:n], mode[n:]
	}
	var resume []string
	if a.resumes {
		resume = a.resume
	}
	return slices.Concat([]string{a.program}, mode, resume, a.args, last)
}

// Line returns [Agent.Command] as a line for a shell, so that one agent can start another as its child.
func (a *Agent) Line(prompt string) string {
	return Quote(slices.Concat([]string{"env"}, a.env, a.argv(a.headless), []string{prompt})...) + " </dev/null"
}

// Command returns a command that runs one turn in a project, with no terminal.
func (a *Agent) Command(project, prompt string) *exec.Cmd {
	argv := append(a.argv(a.headless), prompt)
	cmd := a.Bed.Program(argv[0], argv[1:]...)
	cmd.Dir = a.Bed.Path(project)
	cmd.Env = slices.Concat(cmd.Env, a.env, []string{"PWD=" + cmd.Dir})
	return cmd
}

// Run runs [Agent.Command], which must succeed, and returns what it printed.
func (a *Agent) Run(project, prompt string) string {
	a.t.Helper()
	p := a.Bed.Start(a.Command(project, prompt))
	if status := p.Wait(); status != 0 {
		a.t.Fatalf("%s: exit status %d\n%s", a.Name, status, p.Output())
	}
	return p.Output()
}

// Quote joins words into a line for a shell.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

type object = map[string]any

// Merge adds settings to a JSON file in the Bed. Nested objects are merged, and other values are replaced.
func (a *Agent) Merge(file string, settings map[string]any) {
	a.t.Helper()
	all := object{}
	if old := a.Bed.Read(file); old != "" {
		expect.OK(a.t, json.Unmarshal([]byte(old), &all))
	}
	merge(all, settings)
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	expect.OK(a.t, encoder.Encode(all))
	a.Bed.Write(file, out.String())
}

func merge(into, from object) {
	for k, v := range from {
		old, _ := into[k].(object)
		if inner, ok := v.(object); ok && old != nil {
			merge(old, inner)
		} else {
			into[k] = v
		}
	}
}

// stdioServer is the entry that most hosts take for an MCP server.
func stdioServer(argv []string) object {
	return object{"mcpServers": object{"xfer-adapterd": object{"command": argv[0], "args": argv[1:]}}}
}
