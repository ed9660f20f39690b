package strain

import (
	"bufio"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// sender returns a shell that is attached to a daemon of its own, "lead".
func sender(b *testbed.Bed) (*testbed.Shell, *testbed.Process) {
	daemon, s := b.Up("lead"), b.Shell(b.Program("sh"))
	s.Do(0, `xfer-adapterd attach --name lead; send() { xfer-adapterd send --kind notification "$@"; }`)
	return s, daemon
}

// arrivals waits until w has count Handoffs, and returns each one's summary and verdict.
func arrivals(t *testing.T, b *testbed.Bed, count int) string {
	t.Helper()
	expect.Eventually(t, "the mail", func() bool { return len(b.Pending("w")) >= count })
	var all []string
	for _, r := range b.Pending("w") {
		all = append(all, r.Summary+" "+r.Sender.Verification)
	}
	return strings.Join(all, ", ")
}

// hangUp holds the name "w", and reads each Handoff and hangs up, until stop is called.
func hangUp(t *testing.T, b *testbed.Bed) (attempts *atomic.Int32, stop func()) {
	b.Write(".pi/xfer/w.json", `{"xferName":"w","capabilities":["inline","dedupe"]}`)
	l, err := net.Listen("unix", b.Dir.Socket("w"))
	expect.OK(t, err)
	stop = func() { l.Close() }
	t.Cleanup(stop)
	attempts = new(atomic.Int32)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			if _, err := bufio.NewReader(conn).ReadString('\n'); err == nil {
				attempts.Add(1)
			}
			conn.Close()
		}
	}()
	return attempts, stop
}

func TestDocumentsArriveAsTheyWereGivenOrNotAtAll(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	const given = "\n--- a\r\n+++ b\r\n kind: Task\nkind: notification\n\n"
	b.Write("doc", "\uFEFF"+given)
	b.Up("w", "--config", b.Write("w.toml", "[handlers.h]\nplugin = 'shell'\nconfig = { command = 'cat doc', reply = true }"))
	s, _ := sender(b)
	s.Do(0, "send w doc hi --kind task")
	expect.Eventually(t, "the reply", func() bool { return len(b.Pending("lead")) > 0 })
	reply := b.Pending("lead")[0]
	if got := b.Run("inbox", "show", reply.ReplyTo, "--name", "w", "--raw"); got != given {
		t.Errorf("w got %q", got)
	}
	if reply.Body() != "\uFEFF"+given { // A command's output keeps every byte.
		t.Errorf("lead got %q", reply.Text())
	}
	b.Write("huge", "\uFEFF"+strings.Repeat("a line of text\r\n", 19_800_000/16))
	s.Do(1, "send w huge hi", "too large", "not-delivered")
}

func TestASenderWaitsForItsOwnSlowDaemon(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	s, daemon := sender(b)
	daemon.Signal(syscall.SIGSTOP)
	defer time.AfterFunc(1800*time.Millisecond, func() { daemon.Signal(syscall.SIGCONT) }).Stop()
	s.Do(0, "send w /dev/null hi")
	if got := arrivals(t, b, 1); got != "hi verified" {
		t.Errorf("got %s", got)
	}
}

func TestKeptMailForASuspendedTargetStaysInOrderAndVerified(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	target := b.Up("w")
	s, daemon := sender(b)
	target.Signal(syscall.SIGSTOP)
	s.Do(0, "for n in 1 2 3; do send w /dev/null $n --keep 1h; done", " queued")
	daemon.Stop()
	b.Up("lead")
	target.Signal(syscall.SIGCONT)
	if got := arrivals(t, b, 3); got != "1 verified, 2 verified, 3 verified" {
		t.Errorf("got %s", got)
	}
}

func TestNewMailNeverOvertakesKeptMail(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	s, _ := sender(b)
	attempts, stop := hangUp(t, b)
	s.Do(0, "send w /dev/null deploy --keep 1h", " queued")
	expect.Eventually(t, "the outbox to pause for long", func() bool { return attempts.Load() >= 7 })
	stop()
	b.Up("w")
	s.Do(0, "send w /dev/null stop --keep 1h")
	if got := arrivals(t, b, 2); got != "deploy verified, stop verified" {
		t.Errorf("got %s", got)
	}
}

func TestKeptMailThatCanNeverFitHoldsUpNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	s, _ := sender(b)
	s.Do(0, "yes | head -c 2100000 | send w - large --keep 1h; send w /dev/null small --keep 1h")
	b.Up("w", "--config", b.Write("w.toml", "max_pending_mib = 1"))
	if got := arrivals(t, b, 1); got != "small verified" {
		t.Errorf("got %s", got)
	}
	s.Do(0, "xfer-adapterd status --json", `"state":"refused"`)
}

func TestRetriesShareOneCopyOfALargeDocument(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	s, _ := sender(b)
	attempts, _ := hangUp(t, b)
	s.Do(0, "yes | head -c 1100000 | send w - large --keep 1h", " queued")
	expect.Eventually(t, "four attempts", func() bool { return attempts.Load() >= 4 })
	if copies, _ := filepath.Glob(b.Path("tmp/xfer-adapterd-*")); len(copies) != 1 {
		t.Errorf("got %q", copies)
	}
}

func TestMissingMetadataDoesNotMakeOurDaemonPi(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("lead")
	// Suspended, the daemon cannot publish its metadata again.
	d := b.Shell(b.Command("up", "--name", "d", "--", "sh"))
	waiter := b.Start(b.Command("send", "d", "-", "question", "--kind", "task", "--from", "lead", "--wait-reply", "2m"))
	waiter.Await(" delivered")
	d.Signal(syscall.SIGSTOP)
	d.Do(0, "rm .pi/xfer/d.json; xfer-adapterd send lead /dev/null unrelated --kind notification")
	d.Signal(syscall.SIGCONT)
	d.Do(0, "xfer-adapterd reply "+b.Pending("d")[0].ID+" /dev/null answer")
	waiter.Wait()
	expect.Contains(t, waiter.Output(), `"summary":"answer"`)
}
