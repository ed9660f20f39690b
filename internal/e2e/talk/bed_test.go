// Package talk tests what passes between a worker and its asker or owner while a task is
// open. Its agent is the stand-in, which does what the lines of its prompt say.
package talk

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) {
	standin.Main()
	testbed.Main(m)
}

// An office is a home with the worker dev in it.
type office struct {
	*testbed.Bed
	t      *testing.T
	daemon *testbed.Process
	flags  []string
}

func newOffice(t *testing.T) *office {
	t.Parallel()
	return &office{Bed: testbed.New(t), t: t}
}

// withAgent starts dev with the stand-in. keys are more of its handler.
func withAgent(t *testing.T, keys string) *office {
	o := newOffice(t)
	o.up("--config", o.agentConfig("dev.toml", keys))
	return o
}

func (o *office) agentConfig(path, keys string) string {
	command, _ := json.Marshal(standin.Command())
	return o.Write(path, fmt.Sprintf("[handlers.work]\nplugin = 'agent'\nconfig.command = %s\n%s\n", command, keys))
}

// withScript starts dev with a shell script, in which $id is the task's id.
func withScript(t *testing.T, script string) *office {
	o := newOffice(t)
	o.up("--run", "sh -e "+o.Write("script", `id=$(grep -o '"id":"[^"]*' "$XFER_RECORD" | head -1 | cut -d'"' -f4)`+"\n"+script+"\n"))
	return o
}

func (o *office) up(flags ...string) {
	o.t.Helper()
	o.flags, o.daemon = flags, o.Up("dev", flags...)
}

// crash kills dev's daemon, and starts it again.
func (o *office) crash() {
	o.t.Helper()
	o.daemon.Kill()
	o.up(o.flags...)
}

// steps returns a summary with which the stand-in takes the steps that "; " separates.
func steps(all string) string { return "do " + strings.ReplaceAll(all, "; ", "\ndo ") }

func (o *office) askOf(to, summary string, flags ...string) (id string) {
	o.t.Helper()
	return strings.TrimSpace(o.Run(append([]string{"ask", to, summary, "-q"}, flags...)...))
}

func (o *office) ask(summary string, flags ...string) (id string) {
	o.t.Helper()
	return o.askOf("dev", summary, flags...)
}

// tell sends dev a message about a task, and returns the command's warnings.
func (o *office) tell(id, summary string, flags ...string) (warnings string) {
	o.t.Helper()
	return o.exits(0, append([]string{"tell", "dev", summary, "--re", id}, flags...)...).Stderr
}

func (o *office) exits(status int, args ...string) testbed.Result {
	o.t.Helper()
	r := o.Try("", args...)
	if r.Status != status {
		o.t.Fatalf("%.200q: %+v, want status %d\n%s", args, r, status, o.daemon.Output())
	}
	return r
}

// wait waits for a task, and returns the document of a reply that is done, or else all that is printed.
func (o *office) wait(id string, status int) string {
	o.t.Helper()
	r := o.exits(status, "wait", id, "--raw", "--timeout", "2m")
	if status == 0 {
		return r.Stdout
	}
	return r.Stderr
}

// A row is a line of tasks --json.
type row struct {
	ID, State, Note, To string
	SilentSince         time.Time `json:"silent_since"`
	Usage               json.RawMessage
	Approval            struct{ ID, Text string }
}

func (o *office) task(id string) (found row) {
	o.t.Helper()
	for line := range strings.Lines(o.Run("tasks", "--closed", "--everyone", "--json")) {
		var r row
		if expect.OK(o.t, json.Unmarshal([]byte(line), &r)); r.ID == id {
			found = r
		}
	}
	return found
}

func (o *office) await(id, what string, ok func(row) bool) (found row) {
	o.t.Helper()
	expect.Eventually(o.t, id+" "+what, func() bool {
		found = o.task(id)
		return ok(found)
	})
	return found
}

func (o *office) awaitNote(id, text string) row {
	o.t.Helper()
	return o.await(id, "to have the note "+text, func(r row) bool { return strings.Contains(r.Note, text) })
}

func (o *office) prompts() int { return strings.Count(o.Read("calls"), "session/prompt") }

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.2000q, want %.2000q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
