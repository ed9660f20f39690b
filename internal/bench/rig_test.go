//go:build linux

package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// TestMain makes the test binary a plugin too: one that never returns, or one
// that tells a socket when it was called.
func TestMain(m *testing.M) {
	standin.Main()
	switch mode := os.Getenv("BENCH_ROLE"); mode {
	case "":
		testbed.Main(m)
	case "hang":
		sdk.Serve(sdk.HandlerFunc(func(context.Context, sdk.Handoff) (sdk.Result, error) { select {} }))
	default:
		conn, err := net.Dial("unix", mode)
		if err != nil {
			panic(err)
		}
		sdk.Serve(sdk.HandlerFunc(func(context.Context, sdk.Handoff) (sdk.Result, error) {
			_, err := fmt.Fprintln(conn, time.Now().UnixNano())
			return sdk.Result{}, err
		}))
	}
}

func pluginConfig(bed *testbed.Bed, mode string) string {
	return bed.Write("plugin.toml", fmt.Sprintf("[handlers.p]\nplugin = [%q]\ntimeout = '1h'\nenv = { BENCH_ROLE = %q }\n", os.Args[0], mode))
}

// document returns size bytes of something like prose.
func document(size int) string {
	const line = "Check that the \"token\" is refreshed before it expires, and say so.\n"
	return strings.Repeat(line, size/len(line)+1)[:size]
}

// interleave takes each measure in turn, rounds times, and returns the medians.
func interleave(rounds int, measures ...func() float64) []float64 {
	samples := make([][]float64, len(measures))
	for range rounds {
		for i, measure := range measures {
			samples[i] = append(samples[i], measure())
		}
	}
	medians := make([]float64, len(measures))
	for i := range samples {
		slices.Sort(samples[i])
		medians[i] = samples[i][rounds/2]
	}
	return medians
}

// timed returns a measure of how many milliseconds work takes.
func timed(work func()) func() float64 {
	return func() float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds() * 1000
	}
}

// compare reports product against baseline, as a benchmark of its own.
func compare(b *testing.B, name, unit string, product, baseline float64) {
	b.Run(name, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(product/baseline, "ratio")
		b.ReportMetric(product, "product-"+unit)
		b.ReportMetric(baseline, "baseline-"+unit)
	})
}

// hold listens on a name as a pi session does.
func hold(b *testing.B, bed *testbed.Bed, name string) {
	l, err := net.Listen("unix", bed.Dir.Socket(name))
	expect.OK(b, err)
	b.Cleanup(func() { l.Close() })
	bed.Write(".pi/xfer/"+name+".json", fmt.Sprintf(`{"xferName":%q,"cwd":%q,"model":"m","status":"idle","pid":%d}`, name, bed.Home, os.Getpid()))
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			conn.Close()
		}
	}()
}

var lastID atomic.Int64

// A request sends one message on a connection of its own, and checks the answer.
type request func() error

func requestTo(socket string, message func() []byte, want string) request {
	addr := &net.UnixAddr{Net: "unix", Name: socket}
	return func() error {
		conn, err := net.DialUnix("unix", nil, addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		return exchange(conn, message(), want)
	}
}

func exchange(conn net.Conn, message []byte, want string) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	var answer [512]byte
	n, err := conn.Read(answer[:])
	if err == nil && !strings.Contains(string(answer[:n]), want) {
		err = fmt.Errorf("the answer is %q", answer[:n])
	}
	return err
}

const verified = `"verification":"verified"`

// quoted returns a document as a JSON string.
func quoted(size int) []byte {
	line, _ := wire.Encode(document(size))
	return line[:len(line)-1]
}

func notifyLine(from string, quoted []byte) []byte {
	return fmt.Appendf(nil, `{"type":"xfer-notify","msg_id":"m%d","from":%q,"summary":"Review","document":%s}`+"\n", lastID.Add(1), from, quoted)
}

// handoffTo claims the name from, which this process must hold.
func handoffTo(bed *testbed.Bed, from, to string, size int) request {
	text := quoted(size)
	return requestTo(bed.Dir.Socket(to), func() []byte { return notifyLine(from, text) }, verified)
}

const senders = 32

// rate returns a measure of requests a second, from senders that share out sends.
func rate(b *testing.B, sends ...request) func() float64 {
	const each = 100
	return func() float64 {
		start := time.Now()
		var group sync.WaitGroup
		for i := range senders {
			group.Go(func() {
				for range each {
					if err := sends[i%len(sends)](); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
		return senders * each / time.Since(start).Seconds()
	}
}

// fill stores count Handoffs of 1 KiB for a name, as its daemon would.
func fill(b *testing.B, bed *testbed.Bed, name string, count int) *store.Inbox {
	inbox := store.Open(bed.Dir.Inbox(name))
	w, err := inbox.NewWriter(store.WriterOptions{})
	expect.OK(b, err)
	text := document(1024)
	var group sync.WaitGroup
	for range 100 {
		group.Go(func() {
			for range count / 100 {
				r := &store.Record{ID: fmt.Sprint("m", lastID.Add(1)), To: name, Document: &text, Transport: store.Local, Kind: handoff.Task}
				if _, err := w.Append(r); err != nil {
					b.Error(err)
				}
			}
		})
	}
	group.Wait()
	expect.OK(b, w.Close())
	return inbox
}
