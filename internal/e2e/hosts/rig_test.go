// Package hosts_test runs the real agent hosts, set up by install, against a
// scripted model. They are heavy, so the tests run one at a time.
package hosts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

const (
	// me is the name of the first agent in the project app.
	me = "agent-app"
	// oneNew is how a notice of one Handoff begins.
	oneNew = "1 new message is pending"
)

// A rig is one host, installed with --allow in a home of its own.
type rig struct {
	t *testing.T
	*agenttest.Agent
	traits
	sent int
}

func newRig(t *testing.T, host *agenttest.Host) *rig {
	t.Helper()
	r := &rig{t: t, Agent: host.Setup(t, testbed.New(t)), traits: hostTraits[host]}
	install(t, r.Bed, "--host", host.Name)
	r.Agent = r.With(r.args...)
	return r
}

// install runs from go/bin in the home, as most users' does. Its entries then
// spell the home in each host's own way.
func install(t testing.TB, bed *testbed.Bed, args ...string) {
	t.Helper()
	expect.OK(t, os.MkdirAll(bed.Path("go/bin"), 0o700))
	for _, program := range []string{"xfer", "xfer-adapterd"} {
		expect.OK(t, os.Symlink(filepath.Join(filepath.Dir(bed.Binary), program), bed.Path("go/bin/"+program)))
	}
	p := bed.Start(bed.Program(bed.Path("go/bin/xfer-adapterd"), append([]string{"install", "--allow"}, args...)...))
	if p.Wait() != 0 {
		t.Fatal(p.Output())
	}
}

// known makes a name one that mail can be left for.
func (r *rig) known(name string) { r.Bed.Run("up", "--name", name, "--", "true") }

// tell sends a verified notification, and returns when it was acked.
func (r *rig) tell(to, summary string) time.Time {
	r.t.Helper()
	r.Bed.Run("tell", to, summary, "--name", "lead")
	return time.Now()
}

// stranger sends an unverified notification to me.
func (r *rig) stranger() {
	r.t.Helper()
	r.sent++
	_, err := r.Bed.Call(me, testbed.Notify(fmt.Sprint("id-", r.sent), "stranger", "SECRET"))
	expect.OK(r.t, err)
}

func (r *rig) awaitRunning(name string) {
	r.t.Helper()
	expect.Eventually(r.t, name+" to run", func() bool { return r.Bed.Dir.Probe(name) == nil })
}

func (r *rig) awaitActivity(want activity.State) {
	r.t.Helper()
	expect.Eventually(r.t, "the agent to be "+string(want), func() bool { return activity.Of(r.Bed.Dir, me) == want })
}

// open starts a terminal, and waits until its agent has that name.
func (r *rig) open(project, name string) *agenttest.Terminal {
	r.t.Helper()
	term := r.Open(project)
	r.awaitRunning(name)
	return term
}

// play types a prompt, and returns its script once the turn is over.
func (r *rig) play(term *agenttest.Terminal, prompt string, steps ...modeltest.Step) *modeltest.Script {
	r.t.Helper()
	script := r.Model.On(prompt, steps...)
	term.Type(prompt)
	script.Wait()
	term.AwaitIdle()
	return script
}

// whoami asks the agent's tools for its name.
func (r *rig) whoami(term *agenttest.Terminal, prompt string) string {
	r.t.Helper()
	return nameIn(r.play(term, prompt, modeltest.Call("peers", nil)).Result(0))
}

func nameIn(text string) string { return find(`Your name [a-z -]*\\*"([^"\\]+)`, text) }

func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// gate returns a step that is held back until release is called.
func gate(step modeltest.Step) (held modeltest.Step, release func()) {
	released := make(chan struct{})
	return modeltest.After(released, step), func() { close(released) }
}

// proven returns the verified senders of records.
func proven(records []store.Record) string {
	var names []string
	for _, record := range records {
		name, _ := record.Sender.Proven()
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func want(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}
