// Package crash kills the daemon, takers and plugins at random under load, and
// checks that nothing acked is lost and that only interrupted work repeats. It
// does the same to the askers and workers of tasks.
//
// The seed fixes the load and the victims, though not the scheduler. A long run:
//
//	go test ./internal/e2e/crash -v -timeout 1h -kills 1000 -seed 7
package crash

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the load and the victims")
	kills = flag.Int("kills", 60, "how many processes to kill")
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	senders, takers    = 4, 2
	webhookConcurrency = 2
	burst              = 8 // the most Handoffs sent for each kill
)

// Each run of the shell handler publishes a file of its own, whole or not at all.
const config = `[handlers]
inbox = { plugin = "inbox", %[1]s, config.path = "second.inbox.jsonl" }
webhook = { plugin = "webhook", %[1]s, concurrency = %[2]d, config.url = %[3]q }
shell = { plugin = "shell", %[1]s, config.command = ["sh", "-c", 'f=$(mktemp runs/XXXXXXXX) && cat >$f && mv $f $f.json'] }
`

// A trial is one daemon under load.
type trial struct {
	*testbed.Bed
	t      *testing.T
	random *rand.Rand
	daemon *testbed.Process
	killed map[string]int // by handler, or "daemon"

	toSend chan int
	sent   int
	acked  atomic.Int64

	taken        *reader
	killTaker    atomic.Bool // set for the next taker that prints
	killedTakers atomic.Int64
}

func TestCrash(t *testing.T) {
	posted := newReader(t, "webhook")
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			posted.note(body)
		}
	}))
	t.Cleanup(server.Close)
	c := &trial{
		Bed: testbed.New(t), t: t, random: rand.New(rand.NewPCG(*seed, 0)), killed: map[string]int{},
		toSend: make(chan int, burst), taken: newReader(t, "take"),
	}
	c.Write("runs/.keep", "")
	c.Write("adapterd.toml", fmt.Sprintf(config, `timeout = "10m", backoff = "1ms", max_attempts = 10000`, webhookConcurrency, server.URL))
	c.start()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last daemon said:\n%s", c.daemon.Output())
		}
	})
	c.daemon.Await("inbox: ")
	c.run()
	t.Logf("seed %d: %d Handoffs; killed %d takers and %v", *seed, c.sent, c.killedTakers.Load(), c.killed)

	c.taken.noteLines(c.Run("inbox", "take", "--name", "worker"))
	c.taken.check(c.sent, int(c.killedTakers.Load()))
	c.drain()
	posted.check(c.sent, webhookConcurrency*(c.killed["daemon"]+c.killed["webhook"]))
	c.shellRuns().check(c.sent, c.killed["daemon"]+c.killed["shell"])
	filed := newReader(t, "inbox")
	filed.noteLines(c.Run("inbox", "take", "--inbox", "second.inbox.jsonl"))
	filed.check(c.sent, 0)
	c.daemon.Stop()
}

func (c *trial) start() {
	c.daemon = c.Start(c.Command("up", "--name", "worker", "--config", "adapterd.toml"))
}

// run makes the kills, each in the middle of a burst, and returns once every
// Handoff is acked.
func (c *trial) run() {
	var load sync.WaitGroup
	defer load.Wait()
	ctx, stop := context.WithCancel(c.t.Context())
	defer stop()
	for range senders {
		load.Go(func() { c.send(ctx) })
	}
	for range takers {
		load.Go(func() { c.take(ctx) })
	}
	for c.kills() < *kills {
		c.awaitAcks()
		for range 1 + c.random.IntN(burst) {
			c.toSend <- c.sent
			c.sent++
		}
		time.Sleep(time.Duration(c.random.IntN(8000)) * time.Microsecond)
		c.kill()
	}
	c.awaitAcks()
}

func (c *trial) kills() int {
	total := int(c.killedTakers.Load())
	for _, n := range c.killed {
		total += n
	}
	return total
}

func (c *trial) awaitAcks() {
	expect.Eventually(c.t, "the acks", func() bool { return c.acked.Load() == int64(c.sent) })
}

func (c *trial) kill() {
	switch c.random.IntN(3) {
	case 0:
		c.daemon.Kill()
		c.killed["daemon"]++
		c.start()
	case 1:
		c.killTaker.Store(true)
	default:
		c.killPlugin(c.random.IntN(3))
	}
}

func (c *trial) killPlugin(index int) {
	var victim wire.HandlerStatus
	expect.Eventually(c.t, "a plugin to kill", func() bool {
		if status, err := control.Status(c.Dir, "worker"); err == nil {
			victim = status.Handlers[index]
		}
		return victim.PID != 0 && syscall.Kill(victim.PID, syscall.SIGKILL) == nil
	})
	expect.WaitGone(c.t, victim.PID)
	c.killed[victim.Name]++
}

// send repeats each Handoff under its id until it is acked.
func (c *trial) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-c.toSend:
			for frame := testbed.Notify(idOf(n), "nobody", documentOf(idOf(n))); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				if answer, err := c.Call("worker", frame); err == nil && answer.Type == wire.TypeAck {
					c.acked.Add(1)
					break
				}
			}
		}
	}
}

// take runs one taker after another. The last is killed too.
func (c *trial) take(ctx context.Context) {
	for ctx.Err() == nil {
		var stdout, stderr bytes.Buffer
		cmd := c.Command("inbox", "take", "--inbox", c.Dir.Inbox("worker"), "--wait", "10m")
		kill := func() { _ = cmd.Process.Kill() }
		cmd.Stderr, cmd.WaitDelay = &stderr, 0
		cmd.Stdout = writerFunc(func(data []byte) (int, error) {
			if c.killTaker.Swap(false) {
				kill()
			}
			return stdout.Write(data)
		})
		if err := cmd.Start(); err != nil {
			c.t.Error(err)
			return
		}
		spare := context.AfterFunc(ctx, kill)
		err := cmd.Wait()
		spare()
		if cmd.ProcessState.ExitCode() == -1 {
			c.killedTakers.Add(1)
		} else if err != nil {
			c.t.Errorf("inbox take: %v\n%s", err, &stderr)
			return
		}
		c.taken.noteLines(stdout.String())
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// drain waits for the handlers, for as long as they make progress.
func (c *trial) drain() {
	for left := 3*c.sent + 1; left > 0; {
		expect.Eventually(c.t, "the handlers to go on", func() bool {
			time.Sleep(100 * time.Millisecond) // counting is dear after a long run
			handlers, err := view.Handlers(c.Dir, "worker")
			if err != nil {
				c.t.Fatal(err)
			}
			before := left
			left = 0
			for _, h := range handlers {
				left += h.Backlog
			}
			return left < before
		})
	}
}

func (c *trial) shellRuns() *reader {
	r := newReader(c.t, "shell")
	files, _ := filepath.Glob(c.Path("runs/*.json"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			c.t.Fatal(err)
		}
		r.noteLines(string(data))
	}
	return r
}
