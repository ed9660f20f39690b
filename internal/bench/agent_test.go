//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// BenchmarkAgentTurn measures our part of a turn, with a resident agent that
// answers at once: from the task's arrival in the worker's Inbox to the reply's in
// the asker's, and the whole of ask --wait around that.
func BenchmarkAgentTurn(b *testing.B) {
	bed := testbed.New(b)
	command, _ := json.Marshal(standin.Command())
	bed.Up("w", "--config", bed.Write("agent.toml", fmt.Sprintf("[handlers.a]\nplugin = 'agent'\nverified = true\nconfig.command = %s", command)))
	file := bed.Write("document", document(1024))
	var reply store.Record
	ask := func(flags ...string) {
		out := bed.Run(append([]string{"ask", "w", "do say " + strings.Repeat("x", 1024), "--file", file, "--wait", "1m"}, flags...)...)
		expect.OK(b, json.Unmarshal([]byte(out), &reply))
	}
	ask()
	thread := reply.ReplyTo

	medians := interleave(101, timed(func() { ask("--re", thread) }), func() float64 {
		task, err := mailbox.Open(bed.Dir, "w").Find(reply.ReplyTo)
		expect.OK(b, err)
		return reply.ReceivedAt.Sub(task[0].ReceivedAt.Time).Seconds() * 1000
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0], "ms-ask-wait")
	b.ReportMetric(medians[1], "ms-task-to-reply")
}
