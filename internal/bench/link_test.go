//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// linkedBeds returns two homes, of which near reaches far as "box", and near's ssh config.
func linkedBeds(b *testing.B) (near, far *testbed.Bed, config string) {
	near, far = testbed.New(b), testbed.New(b)
	config = sshtest.Setup(b, near, far)
	near.Run("link", "add", "box", "--ssh", sshtest.Host, "--ssh-config", config, "--peer", "laptop")
	b.Cleanup(func() {
		_, _ = courier.Down(near.Dir, "box")
		_, _ = courier.Down(far.Dir, "laptop")
	})
	return near, far, config
}

// short runs xfer, which must succeed.
func short(b *testing.B, bed *testbed.Bed, args ...string) string {
	out, err := bed.Program(filepath.Join(filepath.Dir(bed.Binary), "xfer"), args...).Output()
	expect.OK(b, err)
	return strings.TrimSpace(string(out))
}

// BenchmarkLink holds a task and its reply over an open link against a local pair,
// after taking off two round trips of ssh itself. The goal is at most 2.
func BenchmarkLink(b *testing.B) {
	near, far, config := linkedBeds(b)
	for _, bed := range []*testbed.Bed{near, far} {
		bed.Up("handler", "--config", bed.Write("handler.toml", "[handlers.h]\nplugin = 'shell'\nconsume = true\nconfig = { command = 'echo done', reply = true }\n"))
		bed.Up("agent").Stop()
	}
	byHandler := func(to string) func() float64 {
		return timed(func() { expect.Contains(b, short(b, near, "ask", to, "Do it", "--wait", "1m", "--raw"), "done") })
	}
	byCommands := func(to string, there *testbed.Bed) func() float64 {
		return timed(func() {
			id := short(b, near, "ask", to, "Do it", "-q")
			short(b, there, "reply", id, "Done", "--name", "agent")
			short(b, near, "wait", id)
		})
	}
	got := interleave(61, sshRoundTrip(b, near, config),
		byHandler("handler@box"), byHandler("handler"), byCommands("agent@box", far), byCommands("agent", near))
	compare(b, "handler", "ms", got[1]-2*got[0], got[2])
	compare(b, "commands", "ms", got[3]-2*got[0], got[4])
}

func sshRoundTrip(b *testing.B, near *testbed.Bed, config string) func() float64 {
	cmd := near.Program("ssh", "-F", config, sshtest.Host, "cat")
	stdin, err := cmd.StdinPipe()
	expect.OK(b, err)
	stdout, theirs, err := os.Pipe()
	expect.OK(b, err)
	defer theirs.Close()
	b.Cleanup(func() { stdout.Close() })
	cmd.Stdout = theirs
	near.Start(cmd)
	lines := bufio.NewReader(stdout)
	return timed(func() {
		fmt.Fprintln(stdin, "ping")
		_, err := lines.ReadString('\n')
		expect.OK(b, err)
	})
}

// BenchmarkLinkCancel times a cancel that begins while 16 MiB are on their way to
// the same name. The goal is at most 1,000 ms.
func BenchmarkLinkCancel(b *testing.B) {
	near, far, _ := linkedBeds(b)
	far.Up("w")
	near.Write("large", document(handoff.MaxDocument-1000))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(interleave(7, func() float64 {
		id := short(b, near, "ask", "w@box", "Do it", "-q")
		large := near.Start(near.Command("tell", "w@box", "Large", "--file", "large"))
		defer large.Wait()
		expect.Eventually(b, "the large document", func() bool {
			held, _ := upgrade.Open(near.Dir).Undelivered(ledger.LinkQueue("box"))
			return len(held) > 0
		})
		took := timed(func() { short(b, near, "cancel", id) })()
		expect.Contains(b, far.Run("tasks", "--everyone", "--closed", "--json"), id+`","from":"cli@laptop","to":"w","summary":"Do it","state":"cancelled"`)
		return took
	})[0], "ms")
}

// BenchmarkLinkBacklog compares a send to a link that is down, with 9,900 Handoffs waiting and with one.
func BenchmarkLinkBacklog(b *testing.B) {
	tell := func(waiting int) func() float64 {
		bed := testbed.New(b)
		bed.Try("", "link", "add", "box", "--command", "false")
		b.Cleanup(func() { bed.Run("link", "down", "box") })
		l := upgrade.Open(bed.Dir)
		for range waiting {
			h := handoff.Handoff{ID: handoff.NewID(), From: "cli", To: "w", Kind: handoff.Notification, Summary: "Note"}
			_, err := l.RecordSend(&ledger.Mail{Handoff: h, Route: "box", Queue: ledger.LinkQueue("box"), Until: time.Now().Add(time.Hour)}, nil, false)
			expect.OK(b, err)
		}
		return timed(func() { bed.Run("tell", "w@box", "Note") })
	}
	times := interleave(11, tell(9900), tell(1))
	compare(b, "tell", "ms", times[0], times[1])
}
