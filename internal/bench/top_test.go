//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// crowd returns a Bed with 200 daemons, and count Handoffs of 1 KiB that they
// have taken. Every tenth is a task that has closed.
func crowd(b *testing.B, count int) *testbed.Bed {
	const names = 200
	bed := testbed.New(b)
	var tasks []store.Record
	text, start := document(1024), time.Now().Add(-time.Hour)
	expect.OK(b, os.MkdirAll(string(bed.Dir), 0o700))
	for n := range names {
		name := fmt.Sprint("agent", n)
		var lines bytes.Buffer
		for i := range count / names {
			at := start.Add(time.Duration(i*names+n) * time.Hour / time.Duration(count))
			r := store.Record{
				ID: handoff.DeriveID(at, uint64(i*names+n)), From: "agent0", To: name, Summary: "Review", Document: &text,
				Transport: store.Local, ReceivedAt: store.Time{Time: at}, V: 1, Seq: int64(i + 1), Kind: handoff.Task,
			}
			expect.OK(b, wire.Write(&lines, r))
			if i%10 == 0 {
				tasks = append(tasks, r)
			}
		}
		expect.OK(b, os.WriteFile(bed.Dir.Inbox(name), lines.Bytes(), 0o600))
		_, err := store.Open(bed.Dir.Inbox(name)).Take(store.Query{}, func(*store.Entry) error { return nil })
		expect.OK(b, err)
	}
	slices.SortFunc(tasks, func(a, b store.Record) int { return a.ReceivedAt.Compare(b.ReceivedAt.Time) })
	makeLedger(b, bed, func(to *ledger.Builder) {
		for i := range tasks {
			addDone(to, &tasks[i])
		}
	})
	for n := range names {
		bed.Up(fmt.Sprint("agent", n))
	}
	return bed
}

// A screen is top, on a terminal of 80 by 24.
type screen struct {
	*testbed.Process
	b        *testing.B
	terminal *os.File
}

func startTop(b *testing.B, bed *testbed.Bed) screen {
	terminal, tty, err := pty.Open()
	expect.OK(b, err)
	defer tty.Close()
	b.Cleanup(func() { terminal.Close() })
	expect.OK(b, pty.Setsize(terminal, &pty.Winsize{Cols: 80, Rows: 24}))
	cmd := bed.Command("top")
	cmd.Stdin, cmd.Stdout, cmd.Env = tty, tty, append(cmd.Env, "TERM=xterm-256color")
	return screen{bed.Start(cmd), b, terminal}
}

// await reads what top draws, up to text.
func (s screen) await(text string) {
	defer time.AfterFunc(time.Minute, s.Kill).Stop()
	var drawn []byte
	for buf := make([]byte, 1<<16); !bytes.Contains(drawn, []byte(text)); {
		n, err := s.terminal.Read(buf)
		if drawn = append(drawn, buf[:n]...); err != nil {
			s.b.Fatalf("top never drew %q: %v\n%q\n%s", text, err, drawn, s.Output())
		}
	}
}

// BenchmarkTop measures top over 200 names with 100,000 Handoffs of history. The
// goals are a first draw within 500 ms, and a peak of 60 MiB.
func BenchmarkTop(b *testing.B) {
	bed := crowd(b, 100_000)
	var open []string
	for n := range 20 {
		open = append(open, strings.TrimSpace(bed.Run("ask", fmt.Sprint("agent", n), "Review", "-q")))
	}
	var most, slowest float64
	draw := interleave(7, func() float64 {
		var top screen
		ms := timed(func() { top = startTop(b, bed); top.await("200 up") })()
		time.Sleep(time.Second) // for what it reads after its first draw
		most, slowest = max(most, peak(top.Process)), max(slowest, ms)
		top.Kill()
		return ms
	})
	log := interleave(7, timed(func() { bed.Run("log") }))

	for _, id := range open { // or their ages would be drawn every second
		bed.Run("cancel", id)
	}
	top := startTop(b, bed)
	top.await("200 up")
	time.Sleep(3 * time.Second)
	before := top.Wakeups()
	time.Sleep(5 * time.Second)
	wakeups := top.Wakeups() - before
	bed.Run("tell", "agent7", "ZZZZZZ")
	shown := timed(func() { top.await("ZZZZZZ") })()

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(draw[0], "first-draw-ms")
	b.ReportMetric(slowest, "slowest-draw-ms")
	b.ReportMetric(most, "MiB-peak")
	b.ReportMetric(shown, "ack-to-screen-ms")
	b.ReportMetric(float64(wakeups), "idle-wakeups")
	b.ReportMetric(log[0], "log-ms")
}
