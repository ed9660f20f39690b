//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// command returns a measure of one whole run of the binary, which must print want.
func command(b *testing.B, bed *testbed.Bed, stdin, want string, args ...string) func() float64 {
	return timed(func() {
		if r := bed.Try(stdin, args...); r.Status != 0 || r.Stderr != "" || !strings.Contains(r.Stdout, want) {
			b.Fatalf("%q: %+v", args, r)
		}
	})
}

// BenchmarkCommand times an attached agent's turn: a send that is verified by
// callback, a hook that announces one Handoff, and a take of it.
func BenchmarkCommand(b *testing.B) {
	node, bed := testbed.Need(b, "node"), testbed.New(b)
	bed.Up("a")
	bed.Run("attach", "--name", "a")
	file := bed.Write("plan.md", document(1024))
	got := interleave(101,
		timed(func() { expect.OK(b, bed.Program(node, "-e", "0").Run()) }),
		command(b, bed, "", " delivered", "send", "a", file, "Review", "--kind", "task"),
		command(b, bed, `{"hook_event_name":"Stop","session_id":"s","cwd":"/"}`, "block", "hook", "--host", "claude"),
		command(b, bed, "", `"method":"callback"`, "inbox", "take"))
	for i, name := range []string{"send", "hook", "take"} {
		compare(b, name+"/node", "ms", got[i+1], got[0])
	}
}

// redis starts a server that syncs before every answer, and returns an XADD of 1 KiB.
func redis(b *testing.B, bed *testbed.Bed) request {
	bed.Start(bed.Program(testbed.Need(b, "redis-server"), "--port", "0", "--unixsocket", bed.Path("redis"), "--dir", bed.Home, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"))
	text := document(1024)
	xadd := requestTo(bed.Path("redis"), func() []byte {
		return fmt.Appendf(nil, "*7\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$2\r\nid\r\n$9\r\n%09d\r\n$1\r\nd\r\n$%d\r\n%s\r\n", lastID.Add(1), len(text), text)
	}, "$")
	expect.Eventually(b, "Redis", func() bool { return xadd() == nil })
	return xadd
}

// BenchmarkAcks compares 32 senders, each with a name of its own, with 32
// clients of Redis. The floor is 0.35.
func BenchmarkAcks(b *testing.B) {
	bed := testbed.New(b)
	xadd := redis(b, bed)
	bed.Up("plain")
	bed.Up("hung", "--config", pluginConfig(bed, "hang"))
	var plain, hung []request
	for i := range senders {
		name := fmt.Sprint("load", i)
		hold(b, bed, name)
		plain, hung = append(plain, handoffTo(bed, name, "plain", 1024)), append(hung, handoffTo(bed, name, "hung", 1024))
	}

	got := interleave(31, rate(b, xadd), rate(b, plain...), rate(b, hung...))
	compare(b, "32names/redis", "acks/s", got[1], got[0])
	compare(b, "hung/none", "acks/s", got[2], got[1])
}

// BenchmarkLatency compares the time to a resident plugin's handler with that
// to an ack.
func BenchmarkLatency(b *testing.B) {
	bed := testbed.New(b)
	calls, err := net.Listen("unix", bed.Path("calls"))
	expect.OK(b, err)
	defer calls.Close()
	bed.Up("plain")
	bed.Up("handled", "--config", pluginConfig(bed, bed.Path("calls")))
	hold(b, bed, "load")
	plugin, err := calls.Accept()
	expect.OK(b, err)
	called := bufio.NewReader(plugin)

	toPlain, toHandled := handoffTo(bed, "load", "plain", 1024), handoffTo(bed, "load", "handled", 1024)
	// Blocks of each kind, so that none is timed behind another's last sync.
	block := func(measure func() float64) func() float64 {
		return func() float64 { return interleave(101, measure)[0] }
	}
	got := interleave(21,
		block(timed(func() { expect.OK(b, toPlain()) })),
		block(func() float64 {
			start, at := time.Now().UnixNano(), int64(0)
			expect.OK(b, toHandled())
			_, err := fmt.Fscanln(called, &at)
			expect.OK(b, err)
			return float64(at-start) / 1e6
		}))
	compare(b, "handler/ack", "ms", got[1], got[0])
}

// BenchmarkBacklog compares an Inbox of 100,000 with one of 100.
func BenchmarkBacklog(b *testing.B) {
	bed := testbed.New(b)
	names := []string{"many", "few"}
	inboxes := []*store.Inbox{fill(b, bed, names[0], 100_000), fill(b, bed, names[1], 100)}
	both := func(name string, measure func(name string) func() float64) {
		got := interleave(41, measure(names[0]), measure(names[1]))
		compare(b, name, "ms", got[0], got[1])
	}
	takeOne := func(name string) func() float64 {
		return command(b, bed, "", `"seq"`, "inbox", "take", "--max", "1", "--inbox", bed.Dir.Inbox(name))
	}
	both("start-to-first-ack", func(name string) func() float64 {
		return func() float64 {
			var daemon *testbed.Process
			defer func() { daemon.Stop() }()
			return timed(func() {
				daemon = bed.Up(name)
				_, err := bed.Call(name, testbed.Notify(fmt.Sprint("m", lastID.Add(1)), "", ""))
				expect.OK(b, err)
			})()
		}
	})
	both("take-pending", takeOne)
	for i, inbox := range inboxes {
		fill(b, bed, names[i], 100)
		count, err := inbox.Count()
		expect.OK(b, err)
		_, err = inbox.Take(store.Query{Max: count.Pending - 50}, func(*store.Entry) error { return nil })
		expect.OK(b, err)
	}
	both("take-taken", takeOne)
}

// BenchmarkTenfold compares ten times the usual with the usual. A ratio of ten
// or less means that time and memory grow no faster than the work.
func BenchmarkTenfold(b *testing.B) {
	small, large := testbed.New(b), testbed.New(b)
	daemons := map[*testbed.Bed]*testbed.Process{}
	for bed, scale := range map[*testbed.Bed]int{small: 1, large: 10} {
		fill(b, bed, "a", 1000*scale)
		daemons[bed] = bed.Up("a")
		hold(b, bed, "load")
		for i := range 10 * scale {
			hold(b, bed, fmt.Sprint("peer", i))
		}
	}
	both := func(name string, measure func(bed *testbed.Bed, scale int) func() float64) {
		got := interleave(31, measure(large, 10), measure(small, 1))
		compare(b, name, "ms", got[0], got[1])
	}
	compare(b, "history-list-memory", "MiB", listPeak(b, large, 9800), listPeak(b, small, 800))
	both("history-status", func(bed *testbed.Bed, _ int) func() float64 {
		return command(b, bed, "", "pending", "status", "--name", "a")
	})
	both("document-ack", func(bed *testbed.Bed, scale int) func() float64 {
		send := handoffTo(bed, "load", "a", scale*10<<10)
		return timed(func() { expect.OK(b, send()) })
	})
	both("peers-send", func(bed *testbed.Bed, _ int) func() float64 {
		return command(b, bed, "x", " delivered", "send", "a", "-", "s", "--kind", "task", "--from", "load")
	})
	compare(b, "all-daemon-memory", "MiB", peak(daemons[large]), peak(daemons[small]))
}

func peak(p *testbed.Process) float64 { return float64(p.MemoryKiB("VmHWM")) / 1024 }

// listPeak returns the peak memory of an "inbox list" that has printed so many
// lines. The rest must be more than a pipe holds, which keeps it alive.
func listPeak(b *testing.B, bed *testbed.Bed, lines int) float64 {
	cmd := bed.Command("inbox", "list", "--name", "a")
	stdout, err := cmd.StdoutPipe()
	expect.OK(b, err)
	list := bed.Start(cmd)
	defer list.Kill()
	for printed := bufio.NewScanner(stdout); lines > 0 && printed.Scan(); {
		lines--
	}
	return peak(list)
}

// BenchmarkIdle reports the memory of a daemon that has stored one Handoff, and
// how often its threads are woken in five seconds.
func BenchmarkIdle(b *testing.B) {
	bed := testbed.New(b)
	daemon := bed.Up("a")
	_, err := bed.Call("a", testbed.Notify("1", "", document(1024)))
	expect.OK(b, err)
	time.Sleep(2 * time.Second)
	before := daemon.Wakeups()
	time.Sleep(5 * time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(daemon.Wakeups()-before), "wakeups")
	b.ReportMetric(float64(daemon.MemoryKiB("VmRSS"))/1024, "MiB-RSS")
	b.ReportMetric(float64(daemon.MemoryKiB("RssAnon"))/1024, "MiB-anonymous")
}
