//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A pool is the group g. Its member w has a handler that closes each task at once.
type pool struct {
	*testbed.Bed
	b        *testing.B
	listener net.Listener
}

func newPool(b *testing.B, waiting int) pool {
	p := pool{Bed: testbed.New(b), b: b}
	var err error
	p.listener, err = net.Listen("unix", p.Path("calls"))
	expect.OK(b, err)
	b.Cleanup(func() { p.listener.Close() })
	p.Write("w.toml", fmt.Sprintf("[handlers.p]\nplugin = [%q]\nconsume = true\nenv = { BENCH_ROLE = %q }\n", os.Args[0], p.Path("calls")))
	p.Up("w").Stop()
	p.Run("group", "add", "g", "w")
	p.fill(waiting)
	return p
}

// fill adds count waiting tasks.
func (p pool) fill(count int) {
	m := mailbox.Open(p.Dir, registry.Shell)
	for range count {
		_, err := m.Ask(p.b.Context(), mailbox.Draft{To: m.Address("@g"), Summary: "Do it", Document: document(1024)}, mailbox.AskOptions{})
		expect.OK(p.b, err)
	}
}

// start runs w, and returns a function that gives the time of its handler's next call.
func (p pool) start() (daemon *testbed.Process, called func() time.Time) {
	daemon = p.Up("w", "--config", "w.toml")
	conn, err := p.listener.Accept()
	expect.OK(p.b, err)
	p.b.Cleanup(func() { conn.Close() })
	calls := bufio.NewReader(conn)
	return daemon, func() time.Time {
		var nanos int64
		expect.OK(p.b, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err := fmt.Fscanln(calls, &nanos)
		expect.OK(p.b, err)
		return time.Unix(0, nanos)
	}
}

// BenchmarkPoolAsk reports the time from a task's arrival in the queue to the
// handler of a member that is free. The goal is at most 50 ms.
func BenchmarkPoolAsk(b *testing.B) {
	p := newPool(b, 0)
	_, called := p.start()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(interleave(41, func() float64 {
		id := strings.TrimSpace(p.Run("ask", "@g", "Do it", "-q"))
		at := called()
		p.Run("wait", id)
		queued, err := upgrade.Open(p.Dir).Held(id)
		expect.OK(b, err)
		return at.Sub(queued.QueuedAt).Seconds() * 1000
	})[0], "ms")
}

// BenchmarkPoolBacklog compares the time from one task's handler to the next one's,
// with 10,000 tasks waiting and with at most 200. That spans the first one's reply
// as well as the lease. The goals are at most 50 ms, and a ratio near 1.
func BenchmarkPoolBacklog(b *testing.B) {
	cycle := func(p pool) func() float64 {
		return func() float64 {
			daemon, called := p.start()
			defer daemon.Stop()
			last := called()
			return interleave(31, func() float64 {
				previous := last
				last = called()
				return last.Sub(previous).Seconds() * 1000
			})[0]
		}
	}
	got := interleave(5, cycle(newPool(b, 10_200)), cycle(newPool(b, 200)))
	compare(b, "next", "ms", got[0], got[1])
}

// BenchmarkPoolIdle is BenchmarkIdle for a member that has done one task, and is
// free while another member holds one. It outlasts a connection's time limit.
func BenchmarkPoolIdle(b *testing.B) {
	p := newPool(b, 0)
	p.Up("holder")
	p.Run("group", "add", "g", "holder")
	p.Run("ask", "@g", "Keep it")
	expect.Eventually(b, "the lease", func() bool { return len(p.Pending("holder")) > 0 })
	daemon := p.Up("w")
	id := p.Run("ask", "@g", "Do it", "-q")
	expect.Eventually(b, "the lease", func() bool { return len(p.Pending("w")) > 0 })
	p.Run("cancel", id[:len(id)-1])
	time.Sleep(10 * time.Second) // Go's runtime gives memory back meanwhile
	before := daemon.Wakeups()
	time.Sleep(35 * time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(daemon.Wakeups()-before), "wakeups")
	b.ReportMetric(float64(daemon.MemoryKiB("VmRSS"))/1024, "MiB-RSS")
	b.ReportMetric(float64(daemon.MemoryKiB("RssAnon"))/1024, "MiB-anonymous")
}
