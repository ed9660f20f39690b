// Package teams tests groups, pools, pause and forget with the real programs. The
// test process holds no name, so its commands borrow one.
package teams

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type bed struct {
	*testbed.Bed
	t *testing.T
}

func newBed(t *testing.T) bed {
	t.Parallel()
	return bed{testbed.New(t), t}
}

// known makes names known, and leaves them down.
func (b bed) known(names ...string) {
	for _, name := range names {
		b.Up(name).Stop()
	}
}

// group puts names in the group g.
func (b bed) group(names ...string) { b.Run(append([]string{"group", "add", "g"}, names...)...) }

// worker starts a daemon whose handler replies with script's output.
func (b bed) worker(name, script string) *testbed.Process {
	path := b.Write(name+".sh", "#!/bin/sh\n"+script+"\n")
	return b.Up(name, "--config", b.Write(name+".toml", fmt.Sprintf(
		"[handlers.job]\nplugin = 'shell'\nconsume = true\ntimeout = '10m'\nkinds = 'task'\nconfig = { command = %q, stdin = 'body', reply = true }\n", path)))
}

// agent returns a shell that runs under a daemon, and speaks as its name.
func (b bed) agent(name string) *testbed.Shell {
	return b.Shell(b.Command("up", "--name", name, "--", "sh"))
}

// ask returns the id of a new task for the pool of g, whose document is its summary.
func (b bed) ask(summary string, flags ...string) string {
	b.t.Helper()
	r := b.want(0, summary, slices.Concat([]string{"ask", "@g", summary, "--file", "-", "-q"}, flags))
	return strings.TrimSpace(r.Stdout)
}

// do runs a line of plain words, and checks its status and what it prints.
func (b bed) do(status int, line string, wants ...string) testbed.Result {
	b.t.Helper()
	return b.want(status, "", strings.Fields(line), wants...)
}

func (b bed) want(status int, stdin string, args []string, wants ...string) testbed.Result {
	b.t.Helper()
	r := b.Try(stdin, args...)
	if r.Status != status {
		b.t.Fatalf("%q: exit status %d, want %d\n%s%s", args, r.Status, status, r.Stdout, r.Stderr)
	}
	expect.Contains(b.t, r.Stdout+r.Stderr, wants...)
	return r
}

func rows[T any](t *testing.T, lines string) (all []T) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var row T
		expect.OK(t, json.Unmarshal([]byte(line), &row))
		all = append(all, row)
	}
	return all
}

func (b bed) task(id string) (found view.Task) {
	b.t.Helper()
	for _, row := range rows[view.Task](b.t, b.Run("tasks", "--everyone", "--closed", "--json")) {
		if row.ID == id {
			found = row
		}
	}
	return found
}

func (b bed) stands(id, to string, state task.State) {
	b.t.Helper()
	if got := b.task(id); got.To != to || got.State != state {
		b.t.Fatalf("got %+v, want it %s at %s", got, state, to)
	}
}

// arrives waits until id is pending for one of names, and returns which. It reads
// only Inboxes, so it does not move the pool along as a reader of tasks would.
func (b bed) arrives(id string, names ...string) (holder string) {
	b.t.Helper()
	expect.Eventually(b.t, fmt.Sprintf("%s to reach one of %q", id, names), func() bool {
		for _, name := range names {
			for _, r := range b.Pending(name) {
				if r.ID == id {
					holder = name
				}
			}
		}
		return holder != ""
	})
	return holder
}

func (b bed) wantPending(name string, summaries ...string) {
	b.t.Helper()
	var got []string
	for _, r := range b.Pending(name) {
		got = append(got, r.Summary)
	}
	if !slices.Equal(got, summaries) {
		b.t.Errorf("%s has %q pending, want %q", name, got, summaries)
	}
}

func (b bed) awaitFile(name string) {
	b.t.Helper()
	expect.Eventually(b.t, "the file "+name, func() bool { return b.Read(name) != "" })
}
