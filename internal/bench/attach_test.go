//go:build linux

package bench

import (
	"crypto/rand"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// BenchmarkAttachment compares the peak memory of a worker's daemon for a task with 12 MiB
// in an attachment, and with as much in its document.
func BenchmarkAttachment(b *testing.B) {
	peak := func(flag, content string) func() float64 {
		return func() float64 {
			bed := testbed.New(b)
			daemon := bed.Up("w", "--run", "wc -c")
			defer daemon.Stop()
			bed.Run("ask", "w", "Count", flag, bed.Write("file", content), "--wait", "1m")
			return float64(daemon.MemoryKiB("VmHWM")) / 1024
		}
	}
	noise := make([]byte, 12<<20)
	_, _ = rand.Read(noise)
	medians := interleave(9, peak("--attach", string(noise)), peak("--file", document(12<<20)))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0], "MiB-attachment")
	b.ReportMetric(medians[1], "MiB-document")
}
