// Package label tests how senders are labelled, with real process trees. The
// test process is an ancestor of them all, so it holds no name and is never
// attached.
package label

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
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

func (b bed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// arrived waits for the Handoff with a summary, and checks its label.
func (b bed) arrived(name, summary, label string) (record store.Record) {
	b.t.Helper()
	expect.Eventually(b.t, fmt.Sprintf("%q to reach %s", summary, name), func() bool {
		for _, record = range b.Pending(name) {
			if record.Summary == summary {
				return true
			}
		}
		return false
	})
	if got := record.Sender.String(); got != label {
		b.t.Errorf("%q arrived %s, want %s", summary, got, label)
	}
	return record
}

// awaitOutput runs xfer-adapterd until it prints text.
func (b bed) awaitOutput(text string, args ...string) {
	b.t.Helper()
	expect.Eventually(b.t, fmt.Sprintf("%q to print %q", args, text), func() bool {
		return strings.Contains(b.Try("", args...).Stdout, text)
	})
}

// In a shell, tell TARGET SUMMARY… sends a notification with send.
type shell struct {
	*testbed.Shell
}

func (b bed) shell() *shell { return b.shellIn(b.Program("sh")) }

// pi returns the shell of a pi session that holds the name "pi".
func (b bed) pi() *shell {
	script, err := filepath.Abs("testdata/pi.js")
	b.must(err)
	return b.shellIn(b.Program(testbed.Need(b.t, "node"), script, "pi"))
}

func (b bed) shellIn(cmd *exec.Cmd) *shell {
	s := &shell{b.Shell(cmd)}
	s.run(0, `tell() { to=$1; shift; xfer send "$to" /dev/null --kind notification "$@"; }`)
	return s
}

func (s *shell) run(status int, line string, wants ...string) string {
	return s.Do(status, line, wants...)
}
