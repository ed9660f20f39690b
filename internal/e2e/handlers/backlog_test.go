package handlers

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

var backlog = flag.Int("backlog", 1000, "how many Handoffs of 128 KiB wait behind a failing handler")

// The daemon's memory varies with the machine, so the test compares the daemon
// with itself: a backlog five times as large must not stay in memory.
func TestABacklogStaysOnDisk(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads the daemon's peak memory from /proc")
	}
	t.Parallel()
	b := &bed{Bed: testbed.New(t), t: t}
	b.configure(`handlers.a = { plugin = PROBE, backoff = "10m", concurrency = 4 }`)
	up := func() { b.daemon = b.Up("worker", "--config", "adapterd.toml", "--log-level", "error") }
	up()

	const sizeKiB = 128
	document, sent := strings.Repeat("x", sizeKiB<<10), 0
	fillTo := func(count int) {
		for ; sent < count; sent++ {
			_, err := b.Call("worker", wire.Frame{Type: wire.TypeNotify, ID: fmt.Sprint("m", sent), Summary: "a:fail", Document: &document})
			expect.OK(t, err)
		}
		b.awaitSeen("a", fmt.Sprintf("m%d#1", count-1))
	}
	fillTo(*backlog / 5)
	smallPeak, addedKiB := b.daemon.MemoryKiB("VmHWM"), (*backlog-sent)*sizeKiB
	wantNoGrowth := func() {
		t.Helper()
		if grown := b.daemon.MemoryKiB("VmHWM") - smallPeak; grown > addedKiB/2 {
			t.Errorf("with %d KiB more backlog, the daemon's peak grew by %d KiB", addedKiB, grown)
		}
	}
	fillTo(*backlog)
	wantNoGrowth()

	b.daemon.Stop()
	up()
	b.send("last", "")
	b.awaitSeen("a", "last#1")
	b.await("a", "left with the backlog", func(h view.Handler) bool { return h.Backlog == *backlog })
	wantNoGrowth()
}
