package handlers

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/report"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

var backlog = flag.Int("backlog", 1000, "how many Handoffs share the 80 MiB behind a failing handler")

func TestABacklogStaysOnDisk(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads the daemon's peak memory from /proc")
	}
	t.Parallel()
	b := &bed{Bed: testbed.NewPlain(t), t: t}
	b.configure(`handlers.a = { plugin = PROBE, backoff = "10m", concurrency = 4 }`)
	up := func() { b.daemon = b.Up("worker", "--config", "adapterd.toml", "--log-level", "error") }
	up()

	document := strings.Repeat("x", 80<<20 / *backlog)
	var senders errgroup.Group
	senders.SetLimit(16)
	for i := range *backlog {
		senders.Go(func() error {
			_, err := b.Call("worker", wire.Frame{Type: wire.TypeNotify, ID: fmt.Sprint("m", i), Summary: "a:fail", Document: &document})
			return err
		})
	}
	expect.OK(t, senders.Wait())
	for i := *backlog/10 - 1; i < *backlog; i += *backlog / 10 {
		b.awaitSeen("a", fmt.Sprintf("m%d#1", i))
	}
	b.wantPeakUnder(64)

	b.daemon.Stop()
	up()
	b.send("last", "")
	b.awaitSeen("a", "last#1")
	b.await("a", "left with the backlog", func(h report.Handler) bool { return h.Backlog == *backlog })
	b.wantPeakUnder(64)
}

func (b *bed) wantPeakUnder(mebibytes int) {
	b.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.daemon.PID()))
	expect.OK(b.t, err)
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	_, err = fmt.Sscan(after, &peak)
	expect.OK(b.t, err)
	if b.t.Logf("peak: %d KiB", peak); peak >= mebibytes<<10 {
		b.t.Errorf("the daemon took %d MiB or more", mebibytes)
	}
}
