package hosts_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// BenchmarkHeadless compares a headless run of one prompt, in a home where we are
// installed, with one in a home where we are not. It reports medians.
func BenchmarkHeadless(b *testing.B) {
	for _, host := range agenttest.Hosts {
		b.Run(host.Name, func(b *testing.B) {
			bare, installed := host.Setup(b, testbed.New(b)), host.Setup(b, testbed.New(b))
			install(b, installed.Bed, "--host", host.Name)
			timeRun(b, bare) // a host's first run sets up its home
			timeRun(b, installed)
			var without, with []float64
			for b.Loop() {
				without, with = append(without, timeRun(b, bare)), append(with, timeRun(b, installed))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(without), "bare-ms")
			b.ReportMetric(median(with), "installed-ms")
			b.ReportMetric(median(with)/median(without), "x-bare")
		})
	}
}

func timeRun(b *testing.B, agent *agenttest.Agent) (ms float64) {
	b.Helper()
	cmd := agent.Command("app", "a prompt")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as a terminal's shell starts it
	start := time.Now()
	if p := agent.Bed.Start(cmd); p.Wait() != 0 {
		b.Fatal(p.Output())
	}
	return time.Since(start).Seconds() * 1000
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
