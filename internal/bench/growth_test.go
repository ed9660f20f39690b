//go:build linux

package bench

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

var history = flag.Int("history", 0, "how many records the long Inbox of each growth benchmark has, if not its usual number")

// A past describes an Inbox of the name "a", whose records have the ids m0 and on.
type past struct {
	size    int  // of each document
	taken   bool // all but the first
	handled bool // by the handler p
}

// write returns a Bed with such an Inbox. It writes the files directly, and
// only those that cannot be derived.
func (p past) write(b *testing.B, count int) *testbed.Bed {
	bed := testbed.New(b)
	folder := bed.Dir.Inbox("a") + ".d"
	expect.OK(b, os.MkdirAll(folder, 0o700))
	var files [3]*bufio.Writer
	for i, suffix := range []string{".jsonl", ".taken", ".handled"} {
		f, err := os.Create(filepath.Join(folder, "00000001"+suffix))
		expect.OK(b, err)
		files[i] = bufio.NewWriterSize(f, 1<<20)
		defer func() { expect.OK(b, errors.Join(files[i].Flush(), f.Sync(), f.Close())) }()
	}
	text, now, offset := quoted(p.size), store.Now().String(), 0
	for i := range count {
		n, _ := fmt.Fprintf(files[0], `{"id":"m%d","from":"load","to":"a","summary":"Review","document":%s,"transport":"local","received_at":%q,`+
			`"v":1,"seq":%d,"kind":"task","sender":{"claimed":"load","verification":"verified","name":"load","method":"process"}}`+"\n", i, text, now, i+1)
		mark := fmt.Sprintf(`{"offset":%d,"end":%d,"at":%q,"op":`, offset, offset+n, now)
		if offset += n; p.taken && i > 0 {
			fmt.Fprintln(files[1], mark+`"taken"}`)
		}
		if p.handled {
			fmt.Fprintln(files[2], mark+`"started","handler":"p","attempt":1}`+"\n"+mark+`"done","handler":"p","attempt":1}`)
		}
	}
	// The handler q has yet to see any of them.
	bed.Write(".pi/xfer/a.inbox.jsonl.d/handlers.json", `{"p":[{"from":{"segment":1}}],"q":[{"from":{"segment":1}}]}`)
	return bed
}

// growth compares a measure on a long Inbox with that on one of 100 records.
// The first run, which builds the shortcuts, is reported by itself.
func growth(b *testing.B, name string, usual int, p past, prepare func(bed *testbed.Bed, count int) func() float64) {
	if *history > 0 {
		usual = *history
	}
	long, short := prepare(p.write(b, usual), usual), prepare(p.write(b, 100), 100)
	compare(b, name+"-first", "ms", long(), short())
	got := interleave(21, long, short)
	compare(b, name, "ms", got[0], got[1])
}

// BenchmarkGrowthStatus times status with 30,000 pending. The goal is a ratio of 4.
func BenchmarkGrowthStatus(b *testing.B) {
	growth(b, "status", 30_000, past{size: 1024, handled: true}, func(bed *testbed.Bed, count int) func() float64 {
		return timed(func() {
			expect.Contains(b, bed.Try("", "status", "--name", "a", "--json").Stdout, fmt.Sprintf(`"pending":%d,`, count), fmt.Sprintf(`"backlog":%d,`, count))
		})
	})
}

// BenchmarkGrowthStart times a daemon's start and first ack, with 30,000 taken
// behind one that is pending. The goal is a ratio of 3.
func BenchmarkGrowthStart(b *testing.B) {
	growth(b, "start", 30_000, past{size: 1024, taken: true}, func(bed *testbed.Bed, _ int) func() float64 {
		hold(b, bed, "load")
		return func() float64 {
			var daemon *testbed.Process
			defer func() { daemon.Stop() }()
			return timed(func() {
				daemon = bed.Up("a")
				expect.OK(b, handoffTo(bed, "load", "a", 1024)())
			})()
		}
	})
}

// BenchmarkGrowthTrace times trace among 15,000 Handoffs of 4 KB. The
// goal is a ratio of 2.5.
func BenchmarkGrowthTrace(b *testing.B) {
	p := past{size: 4000, taken: true, handled: true}
	growth(b, "trace", 15_000, p, func(bed *testbed.Bed, count int) func() float64 {
		return command(b, bed, "", "taken", "trace", fmt.Sprint("m", count/2), "--name", "a")
	})
}

// BenchmarkGrowthReply is like [BenchmarkGrowthTrace], for reply.
func BenchmarkGrowthReply(b *testing.B) {
	growth(b, "reply", 15_000, past{size: 4000, taken: true}, func(bed *testbed.Bed, count int) func() float64 {
		bed.Up("load")
		bed.Up("a")
		bed.Run("attach", "--name", "a")
		file := bed.Write("answer.md", "Fine")
		return timed(func() {
			expect.Contains(b, bed.Run("reply", fmt.Sprint("m", count/2), file, "Done", "--name", "a"), "delivered")
		})
	})
}

// BenchmarkGrowthDisk compares the disk that 200 Handoffs fill when each is
// taken by itself with that when all are taken at once. The goal is a ratio of 3.
func BenchmarkGrowthDisk(b *testing.B) {
	used := func(takeEvery int) (kib float64) {
		bed := testbed.New(b)
		defer bed.Up("a").Stop()
		hold(b, bed, "load")
		send := handoffTo(bed, "load", "a", 100)
		for i := 1; i <= 200; i++ {
			if expect.OK(b, send()); i%takeEvery == 0 {
				bed.Run("inbox", "take", "--name", "a")
			}
		}
		expect.OK(b, filepath.Walk(bed.Dir.Inbox("a")+".d", func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				kib += float64(info.Sys().(*syscall.Stat_t).Blocks) / 2
			}
			return err
		}))
		return kib
	}
	compare(b, "disk", "KiB", used(1), used(200))
}

// BenchmarkGrowthAppend times what a command does for a name that is down.
func BenchmarkGrowthAppend(b *testing.B) {
	growth(b, "append", 30_000, past{size: 1024, taken: true}, func(bed *testbed.Bed, _ int) func() float64 {
		return timed(func() {
			w, err := store.Open(bed.Dir.Inbox("a")).NewWriter(store.WriterOptions{})
			expect.OK(b, err)
			_, err = w.Append(&store.Record{ID: fmt.Sprint("new", lastID.Add(1)), To: "a", Transport: store.Local})
			expect.OK(b, errors.Join(err, w.Close()))
		})
	})
}
