// Package mesh tests the real binary on the real engine. Each machine is a home
// directory of its own, so the engine is all that they share.
package mesh

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const configFile = ".config/xfer/adapterd.toml"

// A machine runs commands as one name, and fails the test if any of them, or
// its daemon, prints the token.
type machine struct {
	*testbed.Bed
	t           *testing.T
	name, token string
	daemon      *testbed.Process
}

func newMachine(t *testing.T, e *meshtest.Engine, name string) *machine {
	return setUp(t, testbed.New(t), e, name)
}

func setUp(t *testing.T, b *testbed.Bed, e *meshtest.Engine, name string) *machine {
	b.Env = append(b.Env, "RIVET_TOKEN="+e.Token, "XFER_NAME="+name)
	b.Write(".pi/xfer/mesh.config.json", fmt.Sprintf(`{"endpoint": %q, "token": "$RIVET_TOKEN"}`, e.URL))
	return &machine{Bed: b, t: t, name: name, token: e.Token}
}

// up starts the daemon, and lets the test's commands speak as it.
func (m *machine) up() *machine {
	m.t.Helper()
	daemon := m.Up(m.name, "--mesh", "--log-level", "trace")
	m.t.Cleanup(func() { m.noToken(daemon.Output()) })
	m.daemon = daemon
	m.run("attach", "--pid", fmt.Sprint(os.Getpid()))
	return m
}

// join is up, and returns once the Node can be reached.
func (m *machine) join() *machine {
	m.t.Helper()
	m.up().awaitReachable()
	return m
}

func (m *machine) awaitReachable() {
	m.t.Helper()
	expect.Eventually(m.t, m.name+" to be reachable", func() bool { return m.try("", "mesh", "status").Status == 0 })
}

// trusts returns the config that pins other's key.
func trusts(other *machine) string {
	return fmt.Sprintf("[mesh.trust]\n%s = %q\n", other.name, strings.TrimSpace(other.run("mesh", "key")))
}

func (m *machine) noToken(output string) {
	m.t.Helper()
	if strings.Contains(output, m.token) {
		m.t.Errorf("the token shows in:\n%s", output)
	}
}

func (m *machine) try(stdin string, args ...string) testbed.Result {
	m.t.Helper()
	r := m.Try(stdin, args...)
	m.noToken(r.Stdout + r.Stderr)
	return r
}

func (m *machine) run(args ...string) string {
	m.t.Helper()
	r := m.try("", args...)
	if r.Status != 0 {
		m.t.Fatalf("%q: %+v", args, r)
	}
	return r.Stdout
}

// fails runs a command that must exit 1, having said each of parts.
func (m *machine) fails(line string, parts ...string) {
	m.t.Helper()
	r := m.try("", strings.Fields(line)...)
	if r.Status != 1 {
		m.t.Errorf("%s: %+v, want status 1", line, r)
	}
	expect.Contains(m.t, r.Stdout+r.Stderr, parts...)
}

// awaitSays runs a command until it says text. A command that gives the engine
// only a few seconds has no verdict when the engine is slower.
func (m *machine) awaitSays(line, text string) (r testbed.Result) {
	m.t.Helper()
	expect.Eventually(m.t, fmt.Sprintf("%s to say %q", line, text), func() bool {
		r = m.try("", strings.Fields(line)...)
		return strings.Contains(r.Stdout+r.Stderr, text)
	})
	return r
}

// send returns the id of a task that target has stored.
func (m *machine) send(target string, flags ...string) string {
	m.t.Helper()
	r := m.try("交接🙂\n", append([]string{"mesh", "send", target, "-", "Review", "this", "--kind", "task"}, flags...)...)
	id, queued := strings.CutSuffix(r.Stdout, " queued\n")
	if r.Status != 0 || !queued {
		m.t.Fatalf("mesh send: %+v", r)
	}
	return id
}

func (m *machine) record(id string) store.Record {
	m.t.Helper()
	r, err := store.ParseRecord([]byte(m.run("inbox", "show", id)))
	expect.OK(m.t, err)
	return r
}

func (m *machine) wantLabel(id, want string) {
	m.t.Helper()
	if r := m.record(id); r.Sender.String() != want || r.Transport != store.Mesh {
		m.t.Errorf("%s came over %s as %v, want %s", id, r.Transport, r.Sender, want)
	}
}
