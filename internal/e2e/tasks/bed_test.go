// Package tasks tests ask, tell, reply, wait and cancel with the real programs.
// The test process holds no name, so its commands borrow one.
package tasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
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

// shell returns a plain shell, which proves no name.
func (b bed) shell() *testbed.Shell { return b.Shell(b.Program("sh")) }

// agent returns a shell that runs under a daemon, and speaks as its name.
func (b bed) agent(name string, args ...string) *testbed.Shell {
	return b.Shell(b.Command(slices.Concat([]string{"up", "--name", name}, args, []string{"--", "sh"})...))
}

// pi returns the shell of a pi session that holds the name "pi". It answers
// nothing by itself.
func (b bed) pi() *testbed.Shell {
	script, err := filepath.Abs("../label/testdata/pi.js")
	expect.OK(b.t, errors.Join(err, os.MkdirAll(string(b.Dir), 0o700)))
	return b.Shell(b.Program(testbed.Need(b.t, "node"), script, "pi", "mute"))
}

// known makes a name known, and leaves it down.
func (b bed) known(name string, args ...string) { b.Up(name, args...).Stop() }

// worker returns the arguments of a daemon whose handler replies with script's output.
func (b bed) worker(script, keys string) []string {
	path := b.Write(fmt.Sprint("script-", crc32.ChecksumIEEE([]byte(script+keys))), "#!/bin/sh\n"+script+"\n")
	return []string{"--config", b.Write(filepath.Base(path)+".toml", fmt.Sprintf(
		"%s\n[handlers.job]\nplugin = 'shell'\nconsume = true\nconcurrency = 8\nmax_attempts = 2\nbackoff = '1ms'\ntimeout = '10m'\nkinds = 'task'\n"+
			"config = { command = %q, stdin = 'body', reply = true }\n", keys, path))}
}

// ask returns the id of a new task.
func ask(s *testbed.Shell, line string) string {
	return strings.TrimSpace(s.Do(0, "xfer ask -q "+line+" 2>/dev/null"))
}

func (b bed) task(id string) (found view.Task) {
	b.t.Helper()
	for line := range strings.Lines(b.Run("tasks", "--everyone", "--closed", "--json")) {
		var row view.Task
		if expect.OK(b.t, json.Unmarshal([]byte(line), &row)); row.ID == id {
			found = row
		}
	}
	return found
}

// stands checks the state of a task, and whether its receiver runs.
func (b bed) stands(id string, state task.State, running bool) {
	b.t.Helper()
	if got := b.task(id); got.State != state || got.Running != running {
		b.t.Fatalf("got %+v, want %s and running %v", got, state, running)
	}
}

func (b bed) awaitNote(id, text string) {
	b.t.Helper()
	expect.Eventually(b.t, "the note "+text, func() bool { return strings.Contains(b.task(id).Note, text) })
}

func (b bed) summaries(name string) (all []string) {
	for _, r := range b.Pending(name) {
		all = append(all, r.Summary)
	}
	return all
}

func (b bed) wantPending(name string, summaries ...string) {
	b.t.Helper()
	if got := b.summaries(name); !slices.Equal(got, summaries) {
		b.t.Errorf("%s has %q pending, want %q", name, got, summaries)
	}
}

// ends checks a background command's status, and what it printed.
func (b bed) ends(p *testbed.Process, status int, wants ...string) {
	b.t.Helper()
	if got := p.Wait(); got != status {
		b.t.Errorf("exit status %d, want %d:\n%s", got, status, p.Output())
	}
	expect.Contains(b.t, p.Output(), wants...)
}
