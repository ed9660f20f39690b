//go:build linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// chain lays out a plan in which each task waits for the one before it, while w is down.
func chain(b *testing.B, length int) pool {
	p := newPool(b, 0)
	m := mailbox.Open(p.Dir, registry.Shell)
	var o mailbox.AskOptions
	for range length {
		sent, err := m.Ask(b.Context(), mailbox.Draft{To: m.Address("w"), Summary: "Do it", Document: document(1024)}, o)
		expect.OK(b, err)
		o.After = []string{sent.ID}
	}
	return p
}

// steps runs a whole chain, with no wait. It returns the median time from one handler's
// end to the start of the next, over the last 80 tasks.
func steps(p pool, length int) float64 {
	daemon, called := p.start()
	defer daemon.Stop()
	var last time.Time
	for range length - 80 {
		last = called()
	}
	return interleave(80, func() float64 {
		previous := last
		last = called()
		return last.Sub(previous).Seconds() * 1000
	})[0]
}

// BenchmarkPlan compares the step from one task to the next in a plan of 1,000 with that in
// a plan of 100, and with the time from the start of an ask to an idle worker's handler.
// The goal for each ratio is at most 2.
func BenchmarkPlan(b *testing.B) {
	idle := newPool(b, 0)
	_, called := idle.start()
	ask := func() float64 {
		began := time.Now()
		id := strings.TrimSpace(idle.Run("ask", "w", "Do it", "-q"))
		at := called()
		idle.Run("wait", id)
		return at.Sub(began).Seconds() * 1000
	}
	got := interleave(3,
		func() float64 { return steps(chain(b, 1000), 1000) },
		func() float64 { return steps(chain(b, 100), 100) },
		func() float64 { return interleave(41, ask)[0] })
	compare(b, "1000-to-100", "ms", got[0], got[1])
	compare(b, "step-to-ask", "ms", got[0], got[2])
}

// BenchmarkPlanWithChanges reports how long a task takes at several depths of a chain in
// which every task adds a file, and nothing lands.
func BenchmarkPlanWithChanges(b *testing.B) {
	bed := testbed.New(b)
	app := gittest.New(b, bed.Path("app"), gittest.Files{"a": "a\n"})
	bed.Up("w", "--run", "mktemp -p .", "--git", app.Dir)
	b.ReportMetric(0, "ns/op")
	var after []string
	for depth := 1; depth <= 100; depth++ {
		took := timed(func() {
			id := strings.TrimSpace(bed.Run(append([]string{"ask", "w", "Do it", "-q"}, after...)...))
			bed.Run("wait", id)
			after = []string{"--after", id}
		})()
		if depth == 2 || depth == 10 || depth == 100 {
			b.ReportMetric(took, fmt.Sprint("ms-at-", depth))
		}
	}
}

// BenchmarkWidePlan is for a task that all the others wait for. It compares what releasing each
// of 1,000 costs with each of 100, and reports how soon the first of the 1,000 begins.
func BenchmarkWidePlan(b *testing.B) {
	var first float64
	release := func(width int) func() float64 {
		return func() float64 {
			p := newPool(b, 0)
			m := mailbox.Open(p.Dir, registry.Shell)
			var o mailbox.AskOptions
			for range 1 + width {
				sent, err := m.Ask(b.Context(), mailbox.Draft{To: m.Address("w"), Summary: "Do it", Document: document(1024)}, o)
				if expect.OK(b, err); o.After == nil {
					o.After = []string{sent.ID}
				}
			}
			daemon, called := p.start()
			defer daemon.Stop()
			began := called()
			last := called()
			first = last.Sub(began).Seconds() * 1000
			for range width - 1 {
				last = called()
			}
			return last.Sub(began).Seconds() * 1000 / float64(width)
		}
	}
	got := interleave(3, release(100), release(1000))
	compare(b, "each", "ms", got[1], got[0])
	b.Run("first", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(first, "ms")
	})
}
