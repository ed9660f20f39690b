//go:build linux

package bench

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A madeUp is an importer that makes up the tasks of a new directory. That is
// much quicker than asking them.
type madeUp struct {
	upgrade.Importer
	fill func(*ledger.Builder)
}

func (h madeUp) Import(b *ledger.Builder) error {
	h.fill(b)
	return nil
}

func makeLedger(b *testing.B, bed *testbed.Bed, fill func(*ledger.Builder)) {
	expect.OK(b, ledger.Open(bed.Dir, madeUp{upgrade.Importer{Dir: bed.Dir}, fill}).Ready())
}

// addDone adds the task that r is, as done.
func addDone(to *ledger.Builder, r *store.Record) {
	at := cmp.Or(r.ReceivedAt.Time, time.Now())
	t := task.Task{Key: ledger.KeyOf(r), State: task.Done, CreatedAt: at, UpdatedAt: at}
	t.To, t.Verb, t.Summary = handoff.Address{Name: r.To}, task.Ask, r.Summary
	to.AddTask(&t)
	to.AddStep(&t, ledger.Step{At: at, State: t.State, To: t.To, News: true})
	to.Finish(&t)
}

// closedTasks returns a Bed in which "cli" has asked "w" count tasks, and has taken
// their replies. The name "other" has asked one.
func closedTasks(b *testing.B, count int) *testbed.Bed {
	bed := testbed.New(b)
	var asked, replies bytes.Buffer
	makeLedger(b, bed, func(to *ledger.Builder) {
		for n := range count {
			r := store.Record{ID: handoff.DeriveID(time.Now(), uint64(2*n)), From: "cli", To: "w", V: 1, Seq: int64(n + 1), Kind: handoff.Task, Transport: store.Local}
			reply := store.Record{ID: handoff.DeriveID(time.Now(), uint64(2*n+1)), From: "w", To: "cli", V: 1, Seq: r.Seq, ReplyTo: r.ID, Transport: store.Local}
			addDone(to, &r)
			expect.OK(b, errors.Join(wire.Write(&asked, r), wire.Write(&replies, reply)))
		}
		addDone(to, &store.Record{ID: handoff.NewID(), From: "other", To: "w", Transport: store.Local})
	})
	for name, lines := range map[string]*bytes.Buffer{"w": &asked, "cli": &replies} {
		expect.OK(b, os.WriteFile(bed.Dir.Inbox(name), lines.Bytes(), 0o600))
		bed.Try("", "inbox", "take", "--name", name)
	}
	bed.Up("w").Stop()
	bed.Up("other").Stop()
	bed.Run("wait", "--raw", closeOne(bed))
	return bed
}

func askOne(bed *testbed.Bed) string { return strings.TrimSpace(bed.Run("ask", "w", "Do it", "-q")) }

func closeOne(bed *testbed.Bed) string {
	id := askOne(bed)
	bed.Run("reply", id, "Done", "--name", "w")
	return id
}

// BenchmarkClosedTasks holds the commands with 100,000 closed tasks against none.
func BenchmarkClosedTasks(b *testing.B) {
	beds := []*testbed.Bed{closedTasks(b, 100_000), closedTasks(b, 0)}
	for name, command := range map[string]func(*testbed.Bed) []string{
		"tasks":           func(*testbed.Bed) []string { return []string{"tasks"} },
		"closed-of-other": func(*testbed.Bed) []string { return []string{"tasks", "--closed", "--name", "other"} },
		"wait":            func(bed *testbed.Bed) []string { return []string{"wait", closeOne(bed)} },
		"reply":           func(bed *testbed.Bed) []string { return []string{"reply", askOne(bed), "Done", "--name", "w"} },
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
	time.Sleep(2 * time.Second) // The ledger closes its connection after a second.
	before := waiter.Wakeups()
	time.Sleep(5 * time.Second)
	b.ReportMetric(float64(waiter.Wakeups()-before), "wakeups-in-5s")
}

// askMany has "cli" ask "w" count tasks, from this process, and returns their ids.
func askMany(b *testing.B, bed *testbed.Bed, count int) (ids []string) {
	m := mailbox.Open(bed.Dir, registry.Shell)
	for range count {
		sent, err := m.Ask(b.Context(), mailbox.Draft{To: m.Address("w"), Summary: "Do it"}, mailbox.AskOptions{})
		expect.OK(b, err)
		ids = append(ids, sent.ID)
	}
	return ids
}

// BenchmarkOpenTasks holds the commands of an agent that has taken 2,000 open tasks
// against those of one that has 20.
func BenchmarkOpenTasks(b *testing.B) {
	beds, xfer := []*testbed.Bed{testbed.New(b), testbed.New(b)}, testbed.Build(b, "cmd/xfer", false)
	for i, count := range []int{2000, 20} {
		beds[i].Up("w")
		askMany(b, beds[i], count)
		beds[i].Run("inbox", "take", "--name", "w")
		beds[i].Try(stopEvent, "hook", "--host", "claude", "--name", "w") // The first Stop reminds the agent of them.
	}
	for name, measure := range map[string]func(*testbed.Bed) func() float64{
		"tasks": func(bed *testbed.Bed) func() float64 { return whole(b, bed, "", "taken", xfer, "tasks", "--name", "w") },
		"stop-hook": func(bed *testbed.Bed) func() float64 {
			return whole(b, bed, stopEvent, "", xfer, "hook", "--host", "claude", "--name", "w")
		},
		"ask-and-cancel": func(bed *testbed.Bed) func() float64 { return timed(func() { bed.Run("cancel", askOne(bed)) }) },
	} {
		times := interleave(31, measure(beds[0]), measure(beds[1]))
		compare(b, name, "ms", times[0], times[1])
	}
}

const stopEvent = `{"hook_event_name":"Stop","session_id":"s","cwd":"/"}`

// BenchmarkProgress holds the commands after 5,000 notes of progress against none.
func BenchmarkProgress(b *testing.B) {
	beds, ids := []*testbed.Bed{testbed.New(b), testbed.New(b)}, map[*testbed.Bed][]string{}
	for i, count := range []int{5000, 0} {
		bed := beds[i]
		bed.Up("w").Stop()
		ids[bed] = askMany(b, bed, 4)
		// Every task that is cancelled below has the notes, so they are written straight to the ledger.
		for _, id := range ids[bed] {
			key, l := task.Key{ID: id, From: handoff.Address{Name: "cli"}}, upgrade.Open(bed.Dir)
			for range count {
				_, err := l.RecordMessage(key, task.Message{ID: handoff.NewID(), From: handoff.Address{Name: "w"}, To: key.From, Summary: "On it", At: time.Now(), Status: task.Working})
				expect.OK(b, err)
			}
		}
	}
	for _, step := range []struct {
		name   string
		rounds int
		work   func(*testbed.Bed)
	}{
		{"note", 31, func(bed *testbed.Bed) { bed.Run("reply", ids[bed][0], "On it", "--status", "working", "--name", "w") }},
		{"tasks", 31, func(bed *testbed.Bed) { bed.Run("tasks") }},
		{"cancel", 3, func(bed *testbed.Bed) { bed.Run("cancel", ids[bed][0]); ids[bed] = ids[bed][1:] }},
	} {
		times := interleave(step.rounds, timed(func() { step.work(beds[0]) }), timed(func() { step.work(beds[1]) }))
		compare(b, step.name, "ms", times[0], times[1])
	}
}

// BenchmarkWaitForMany compares the CPU time that wait spends on each answer, when it
// waits for 1,000 tasks and for 100. The answers come one at a time.
func BenchmarkWaitForMany(b *testing.B) {
	perAnswer := func(count int) func() float64 {
		return func() float64 {
			bed := testbed.New(b)
			bed.Up("w").Stop()
			ids := askMany(b, bed, count)
			cmd := bed.Command(append([]string{"wait", "--timeout", "10m"}, ids...)...)
			waiter := bed.Start(cmd)
			waiter.Await("is not running")
			for _, id := range ids {
				bed.Run("reply", id, "Done", "--name", "w")
			}
			if waiter.Wait() != 0 {
				b.Fatal(waiter.Output())
			}
			return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() * 1000 / float64(count)
		}
	}
	compare(b, "answer", "ms", perAnswer(1000)(), perAnswer(100)())
}
