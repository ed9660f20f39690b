// Package handlers tests dispatch through the real daemon and real plugins.
package handlers

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "probe" {
		sdk.Serve(new(probe))
		return
	}
	if len(os.Args) == 2 && os.Args[1] == "actor" {
		sdk.Serve(new(actor))
		return
	}
	if len(os.Args) == 2 && os.Args[1] == "talker" {
		sdk.Serve(new(talker))
		return
	}
	standin.Main()
	testbed.Main(m)
}

// A bed has one daemon, named worker.
type bed struct {
	*testbed.Bed
	t      *testing.T
	daemon *testbed.Process
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	return &bed{Bed: testbed.NewRaced(t), t: t}
}

func start(t *testing.T, config string) *bed {
	b := newBed(t)
	b.configure(config)
	b.up()
	return b
}

// configure writes the config, in which PROBE, ACTOR, TALKER and STAND_IN stand for the
// commands of those programs.
func (b *bed) configure(config string) {
	self, err := os.Executable()
	expect.OK(b.t, err)
	b.Write("adapterd.toml", strings.NewReplacer(
		"PROBE", fmt.Sprintf(`[%q, "probe"]`, self),
		"ACTOR", fmt.Sprintf(`[%q, "actor"]`, self),
		"TALKER", fmt.Sprintf(`[%q, "talker"]`, self),
		"STAND_IN", fmt.Sprintf(`[%q, %q]`, self, standin.Command()[1]),
	).Replace(config))
}

func (b *bed) up() {
	b.daemon = b.Up("worker", "--config", "adapterd.toml", "--log-level", "trace")
}

// reload returns once the daemon has taken the config.
func (b *bed) reload(config string) {
	b.t.Helper()
	reloads := func() int { return strings.Count(b.daemon.Output(), "reloaded the config") }
	before := reloads()
	b.configure(config)
	b.daemon.Signal(syscall.SIGHUP)
	expect.Eventually(b.t, "the reload", func() bool { return reloads() > before })
}

// hold makes the test's process the holder of a name.
func (b *bed) hold(name string) {
	claim, err := b.Dir.Claim(registry.Metadata{Name: name, PID: os.Getpid()})
	expect.OK(b.t, err)
	b.t.Cleanup(func() { claim.Release() })
}

func (b *bed) send(id, summary string) {
	b.t.Helper()
	b.deliver(wire.Frame{ID: id, From: "nobody", Summary: summary})
}

func (b *bed) deliver(frame wire.Frame) {
	b.t.Helper()
	frame.Type = wire.TypeNotify
	if answer, err := b.Call("worker", frame); err != nil || answer.Type != wire.TypeAck {
		b.t.Fatalf("send %s: %+v, %v", frame.ID, answer, err)
	}
}

// ask sends worker a task from a plain shell, and returns its id.
func (b *bed) ask(summary string, more ...string) string {
	b.t.Helper()
	return strings.TrimSpace(b.Run(append([]string{"ask", "worker", summary, "-q"}, more...)...))
}

// wait returns what waiting for a task prints, which must end with status.
func (b *bed) wait(id string, status int, more ...string) string {
	b.t.Helper()
	r := b.Try("", append([]string{"wait", id, "--timeout", "1m"}, more...)...)
	if r.Status != status {
		b.t.Fatalf("wait %s: %+v, want status %d\n%s", id, r, status, b.daemon.Output())
	}
	return r.Stdout
}

// awaitTask waits until a task's line of JSON holds every part.
func (b *bed) awaitTask(id string, parts ...string) {
	b.t.Helper()
	expect.Eventually(b.t, fmt.Sprintf("the task %s to show %q", id, parts), func() bool {
		for line := range strings.Lines(b.Run("tasks", "--everyone", "--closed", "--json")) {
			if strings.Contains(line, `"id":"`+id) {
				return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
			}
		}
		return false
	})
}

func rows[T any](b *bed, args ...string) (all []T) {
	b.t.Helper()
	for line := range strings.Lines(b.Run(append(args, "--json", "--name", "worker")...)) {
		var row T
		expect.OK(b.t, json.Unmarshal([]byte(line), &row))
		all = append(all, row)
	}
	return all
}

// await returns a handler's state once ok accepts it.
func (b *bed) await(handler, what string, ok func(view.Handler) bool) (found view.Handler) {
	b.t.Helper()
	expect.Eventually(b.t, handler+" to be "+what, func() bool {
		all, err := view.Handlers(b.Dir, "worker")
		expect.OK(b.t, err)
		i := slices.IndexFunc(all, func(h view.Handler) bool { return h.Name == handler })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0 && ok(found)
	})
	return found
}

func (b *bed) settled(handler string) view.Handler {
	b.t.Helper()
	return b.await(handler, "finished", func(h view.Handler) bool { return h.Backlog == 0 })
}

func (b *bed) seen(handler string) string {
	return strings.Join(strings.Fields(b.Read(handler+".seen")), " ")
}

func (b *bed) awaitSeen(handler, attempt string) {
	b.t.Helper()
	expect.Eventually(b.t, handler+" to see "+attempt, func() bool { return strings.Contains(b.seen(handler), attempt) })
}

// wantSeen checks a probe's attempts, once it has no backlog.
func (b *bed) wantSeen(handler, want string) {
	b.t.Helper()
	b.settled(handler)
	if got := b.seen(handler); got != want {
		b.t.Errorf("%s saw %q, want %q", handler, got, want)
	}
}

func (b *bed) pending() string {
	var ids []string
	for _, r := range b.Pending("worker") {
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, " ")
}

// wantNothingLeft waits until no plugin's socket remains and, where /proc can
// tell, no process works in the home directory.
func (b *bed) wantNothingLeft() {
	b.t.Helper()
	expect.Eventually(b.t, "the daemon's processes to end", func() bool {
		links, _ := filepath.Glob("/proc/[0-9]*/cwd")
		return !slices.ContainsFunc(links, func(link string) bool {
			cwd, _ := os.Readlink(link)
			return cwd == b.Home
		})
	})
	expect.Eventually(b.t, "the plugins' sockets to go", func() bool {
		left, err := filepath.Glob(b.Path("tmp/*/*"))
		return err == nil && len(left) == 0
	})
}
