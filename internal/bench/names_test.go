//go:build linux

package bench

import (
	"fmt"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// BenchmarkNames compares an attached agent's commands beside 200 idle daemons
// with the same beside none. The goal is at most 2.
func BenchmarkNames(b *testing.B) {
	crowded, alone := testbed.New(b), testbed.New(b)
	for i := range 200 {
		crowded.Up(fmt.Sprint("idle", i))
	}
	for _, bed := range []*testbed.Bed{crowded, alone} {
		bed.Up("a")
		bed.Up("b")
		bed.Run("attach", "--name", "a")
	}
	both := func(name, stdin, want string, args ...string) {
		got := interleave(41, command(b, crowded, stdin, want, args...), command(b, alone, stdin, want, args...))
		compare(b, name, "ms", got[0], got[1])
	}
	both("send", "x", " delivered", "send", "b", "-", "Review", "--kind", "task")
	both("hook", `{"hook_event_name":"Stop","session_id":"s","cwd":"/"}`, "", "hook", "--host", "claude")
	for _, record := range crowded.Pending("b") {
		if record.Sender.Name != "a" {
			b.Fatalf("a send arrived %v", record.Sender)
		}
	}
}
