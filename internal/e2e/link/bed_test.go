// Package link tests links with the real programs: two homes, ssh and sshd.
package link

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) {
	standin.Main()
	testbed.Main(m)
}

// A machine is a home, and a shell in it that proves no name.
type machine struct {
	*testbed.Bed
	t  *testing.T
	sh *testbed.Shell
}

func newMachine(t *testing.T, bed *testbed.Bed) machine {
	t.Cleanup(func() {
		for _, name := range bed.Dir.Links() {
			if _, err := courier.Down(bed.Dir, name); err != nil {
				t.Error(err)
			}
			if log, _ := os.ReadFile(courier.LogFile(bed.Dir, name)); t.Failed() || strings.Contains(string(log), "DATA RACE") {
				t.Errorf("the log of %s:\n%s", name, log)
			}
		}
	})
	return machine{bed, t, bed.Shell(bed.Program("sh"))}
}

// A world is a laptop, which can log in to a box.
type world struct {
	laptop, box machine
	// add is the command that links them.
	add string
}

func newWorld(t *testing.T) world {
	t.Parallel()
	near, far := testbed.New(t), testbed.New(t)
	config := sshtest.Setup(t, near, far)
	box := newMachine(t, far) // The laptop's link is stopped first, or it would connect again.
	return world{newMachine(t, near), box, "xfer link add box --ssh " + sshtest.Host + " --peer laptop --ssh-config " + config}
}

func linked(t *testing.T) world { return newWorld(t).link() }

func (w world) link() world {
	w.laptop.do(w.add+" --allow '*'", "the link box is up")
	return w
}

// do runs a line that must succeed and print each of wants.
func (m machine) do(line string, wants ...string) string {
	m.t.Helper()
	return m.sh.Do(0, line, wants...)
}

// id runs an ask or a tell, and returns the id.
func (m machine) id(line string) string {
	m.t.Helper()
	return strings.TrimSpace(m.do(line + " -q 2>/dev/null"))
}

// know makes a name known, and leaves it down.
func (m machine) know(name string) { m.Up(name).Stop() }

func (m machine) awaitState(id, state string) {
	m.t.Helper()
	expect.Eventually(m.t, id+" to be "+state, func() bool {
		for line := range strings.Lines(m.Run("tasks", "--everyone", "--closed", "--json")) {
			var task struct{ ID, State string }
			if json.Unmarshal([]byte(line), &task) == nil && task.ID == id {
				return task.State == state
			}
		}
		return false
	})
}

// arrived waits for name's pending Handoff with a summary, and checks where it came from.
func (m machine) arrived(name, summary, from, label string) (found store.Record) {
	m.t.Helper()
	expect.Eventually(m.t, summary+" to arrive", func() bool {
		for _, found = range m.Pending(name) {
			if found.Summary == summary {
				return true
			}
		}
		return false
	})
	if name, proven := found.Sender.Proven(); found.From != from || found.Sender.String() != label || proven && name != from {
		m.t.Fatalf("%q came from %q as %+v, want %q and %s", summary, found.From, found.Sender, from, label)
	}
	return found
}

func (m machine) summaries(name string) (all []string) {
	for _, record := range m.Pending(name) {
		all = append(all, record.Summary)
	}
	return all
}

// holder returns the process that holds m's end of a link, once that is up.
func (m machine) holder(link string) (pid int) {
	m.t.Helper()
	expect.Eventually(m.t, "the link "+link, func() bool {
		status := courier.StatusOf(upgrade.Open(m.Dir), link)
		pid = status.PID
		return status.State == courier.StateUp
	})
	return pid
}

func kill(t *testing.T, pid int) {
	t.Helper()
	expect.OK(t, syscall.Kill(pid, syscall.SIGKILL))
	expect.WaitGone(t, pid)
}

// cut kills the ssh that carries the link.
func (w world) cut() {
	w.laptop.holder("box")
	kill(w.laptop.t, expect.ReadPID(w.laptop.t, w.laptop.Path("ssh.pid")))
}

// shut stops the link at both ends, and keeps it from connecting until open is called.
func (w world) shut() (open func()) {
	keys := w.box.Read("authorized_keys")
	w.box.Write("authorized_keys", "")
	w.laptop.do("xfer link down box")
	w.box.do("xfer link down laptop")
	return func() { w.box.Write("authorized_keys", keys) }
}

// byLink is the label of what the far end verified.
const byLink = "verified (link)"
