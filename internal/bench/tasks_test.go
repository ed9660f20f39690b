//go:build linux

package bench

import (
	"bytes"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// closedTasks returns a Bed in which "cli" has asked "w" count tasks, and has
// taken their replies. It writes the files itself, which is quicker.
func closedTasks(b *testing.B, count int) *testbed.Bed {
	bed := testbed.New(b)
	bed.Up("w").Stop()
	bed.Run("wait", "--raw", closeOne(bed))
	tasks := &ledger.Ledger{Dir: bed.Dir, Now: time.Now}
	var asked, replies bytes.Buffer
	for n := range count {
		key := task.Key{ID: handoff.DeriveID(time.Now(), uint64(2*n)), From: handoff.Address{Name: "cli"}}
		reply := task.Message{ID: handoff.DeriveID(time.Now(), uint64(2*n+1)), From: handoff.Address{Name: "w"}, To: key.From, Status: task.Done}
		_, err := tasks.Observe(key, task.Event{Op: task.OpAsked, Request: &task.Request{To: reply.From, Manner: task.Asked}},
			ledger.Said(reply), task.Event{Op: task.OpFinished})
		expect.OK(b, errors.Join(err,
			wire.Write(&asked, store.Record{ID: key.ID, From: "cli", To: "w", V: 1, Seq: int64(n + 2), Kind: handoff.Task, Transport: store.Local}),
			wire.Write(&replies, store.Record{ID: reply.ID, From: "w", To: "cli", V: 1, Seq: int64(n + 2), ReplyTo: key.ID, Transport: store.Local})))
	}
	for name, lines := range map[string]*bytes.Buffer{"w": &asked, "cli": &replies} {
		f, err := os.OpenFile(bed.Dir.Inbox(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		expect.OK(b, err)
		_, err = lines.WriteTo(f)
		expect.OK(b, errors.Join(err, f.Close()))
		bed.Try("", "inbox", "take", "--name", name)
	}
	return bed
}

func askOne(bed *testbed.Bed) string { return strings.TrimSpace(bed.Run("ask", "w", "Do it", "-q")) }

func closeOne(bed *testbed.Bed) string {
	id := askOne(bed)
	bed.Run("reply", id, "Done", "--name", "w")
	return id
}

// BenchmarkClosedTasks holds the commands with 100,000 closed tasks against 100.
func BenchmarkClosedTasks(b *testing.B) {
	beds := []*testbed.Bed{closedTasks(b, 100_000), closedTasks(b, 100)}
	for name, command := range map[string]func(*testbed.Bed) []string{
		"tasks": func(*testbed.Bed) []string { return []string{"tasks"} },
		"wait":  func(bed *testbed.Bed) []string { return []string{"wait", closeOne(bed)} },
		"reply": func(bed *testbed.Bed) []string { return []string{"reply", askOne(bed), "Done", "--name", "w"} },
	} {
		measure := func(bed *testbed.Bed) func() float64 {
			return func() float64 {
				args := command(bed)
				return timed(func() { bed.Run(args...) })()
			}
		}
		times := interleave(21, measure(beds[0]), measure(beds[1]))
		compare(b, name, "ms", times[0], times[1])
	}
}

// BenchmarkWait measures from a reply's ack to the end of the wait for it, and
// counts a wait's wake-ups while nothing happens.
func BenchmarkWait(b *testing.B) {
	bed := testbed.New(b)
	bed.Up("w").Stop()
	var ids []string
	for range 52 {
		ids = append(ids, askOne(bed))
	}
	bed.Up("cli")
	start := func() (id string, waiter *testbed.Process) {
		id, ids = ids[0], ids[1:]
		waiter = bed.Start(bed.Command("wait", id))
		waiter.Await("is not running")
		return id, waiter
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(interleave(51, func() float64 {
		id, waiter := start()
		worker, err := net.Listen("unix", bed.Dir.Socket("w")) // so that this process is verified
		expect.OK(b, err)
		defer worker.Close()
		time.Sleep(50 * time.Millisecond) // until the waiter is asleep again
		reply := testbed.Notify("re-"+id, "w", "")
		reply.ReplyTo = id
		_, err = bed.Call("cli", reply)
		expect.OK(b, err)
		return timed(func() {
			if waiter.Wait() != 0 {
				b.Fatal(waiter.Output())
			}
		})()
	})[0], "ms-from-ack")

	_, waiter := start()
	time.Sleep(time.Second)
	before := waiter.Wakeups()
	time.Sleep(5 * time.Second)
	b.ReportMetric(float64(waiter.Wakeups()-before), "wakeups-in-5s")
}

// BenchmarkOpenTasks holds the commands with 1,000 open tasks against 100.
func BenchmarkOpenTasks(b *testing.B) {
	beds := []*testbed.Bed{testbed.New(b), testbed.New(b)}
	for i, count := range []int{1000, 100} {
		beds[i].Up("w").Stop()
		m := mailbox.Open(beds[i].Dir, registry.Shell)
		for range count {
			_, err := m.Ask(b.Context(), mailbox.Draft{To: m.Address("w"), Summary: "Do it"})
			expect.OK(b, err)
		}
	}
	for name, work := range map[string]func(*testbed.Bed){
		"tasks":         func(bed *testbed.Bed) { bed.Run("tasks") },
		"ask-and-reply": func(bed *testbed.Bed) { closeOne(bed) },
	} {
		times := interleave(11, timed(func() { work(beds[0]) }), timed(func() { work(beds[1]) }))
		compare(b, name, "ms", times[0], times[1])
	}
}
