package notice

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// Claude Code runs a hook first, and updates its own file afterwards.
func TestALaggingHostDoesNotUndoItsHook(t *testing.T) {
	for kind, reported := range map[hosts.Kind]activity.State{hosts.Approval: activity.NeedsApproval, hosts.Stop: activity.Idle} {
		home := t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("CLAUDE_CONFIG_DIR", home)
		self := identity.ThisProcess()
		a := For(seat.Request{Dir: registry.Dir(home), Host: hosts.Claude, Process: self}, "worker")
		shown := filepath.Join(home, "sessions", fmt.Sprint(self.PID, ".json"))
		expect.OK(t, os.MkdirAll(a.Dir.State("worker"), 0o700))
		expect.OK(t, os.Mkdir(filepath.Dir(shown), 0o700))
		expect.OK(t, os.WriteFile(shown, []byte(`{"status":"busy"}`), 0o600))

		now := time.Now()
		expect.OK(t, a.noteEvent(hosts.Event{Kind: kind}, ""))
		a.noteObserved(now)
		if got := activity.Of(a.Dir, "worker"); got != reported {
			t.Errorf("just after a hook said %s, the agent is %s", reported, got)
		}
		a.noteObserved(time.Now().Add(2 * hostLag))
		if got := activity.Of(a.Dir, "worker"); got != activity.Busy {
			t.Errorf("long after a hook said %s, the busy agent is %s", reported, got)
		}
	}
}
