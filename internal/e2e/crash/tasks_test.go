package crash

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// Every worker replies with the task's own document.
const workerConfig = `[handlers.echo]
plugin = "shell"
kinds = "task"
consume = true
concurrency = 2
timeout = "10m"
backoff = "1ms"
max_attempts = 10000
config = { command = "cat", stdin = "body", reply = true }
`

// A taskTrial has askers, a handler's daemon and a worker that uses the commands,
// all of which are killed at random.
type taskTrial struct {
	*testbed.Bed
	t *testing.T

	// suffix is that of the workers' names, if they are across a link.
	suffix string

	mu       *sync.Mutex
	commands map[*exec.Cmd]bool // those that run now
	asked    map[string]string  // the document of each task that was acked
	replied  map[string]bool    // the tasks whose reply was acked
	killed   map[string]int
}

func newTaskTrial(t *testing.T) *taskTrial {
	return &taskTrial{
		Bed: testbed.NewRaced(t), t: t, mu: new(sync.Mutex),
		commands: map[*exec.Cmd]bool{}, asked: map[string]string{}, replied: map[string]bool{}, killed: map[string]int{},
	}
}

// count notes one kill.
func (c *taskTrial) count(what string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killed[what]++
	return 1
}

func TestTasksCrash(t *testing.T) {
	c := newTaskTrial(t)
	up := []string{"up", "--name", "handler", "--config", c.Write("worker.toml", workerConfig)}
	daemon := c.Start(c.Command(up...))
	daemon.Await("inbox: ")
	c.Up("person").Stop()

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for i, asker := range []string{"cli", "ci"} {
		load.Go(func() { c.ask(ctx, asker, rand.New(rand.NewPCG(*seed, uint64(i)))) })
	}
	load.Go(func() { c.work(ctx) })
	random := rand.New(rand.NewPCG(*seed, 9))
	for total := 0; total < *kills; {
		time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
		if random.IntN(4) > 0 {
			total += c.killCommand()
			continue
		}
		daemon.Kill()
		daemon = c.Start(c.Command(up...))
		total += c.count("daemon")
	}
	stop()
	load.Wait()
	c.check()
}

// run runs a command that may be killed, and returns its output if it succeeds.
func (c *taskTrial) run(stdin string, args ...string) (out string, ok bool) {
	var stdout, stderr strings.Builder
	cmd := c.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Start(); err != nil {
		c.t.Error(err)
		return "", false
	}
	c.mu.Lock()
	c.commands[cmd] = true
	c.mu.Unlock()
	err := cmd.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.commands, cmd)
	if status := cmd.ProcessState.ExitCode(); status == 1 && !slices.Contains([]string{"inbox", "cancel", "retry"}, args[0]) {
		c.t.Errorf("%q: %s", args, stderr.String())
	}
	return strings.TrimSpace(stdout.String()), err == nil
}

func (c *taskTrial) killCommand() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for cmd := range c.commands {
		if delete(c.commands, cmd); cmd.Process.Kill() == nil {
			c.killed[cmd.Args[1]]++
			return 1
		}
	}
	return 0
}

func (c *taskTrial) ask(ctx context.Context, name string, random *rand.Rand) {
	for n := 0; ctx.Err() == nil; n++ {
		document := fmt.Sprint(name, n)
		id, ok := c.run(document, "ask", []string{"handler", "person"}[random.IntN(2)]+c.suffix, document, "--file", "-", "--name", name, "-q")
		if !ok {
			continue
		}
		c.mu.Lock()
		c.asked[id] = document
		c.mu.Unlock()
		if random.IntN(5) == 0 {
			c.run("", "cancel", id, "--name", name)
		} else {
			c.run("", "wait", id, "--name", name, "--timeout", "100ms")
		}
	}
}

// work does what a restarted agent would: it takes its mail, and answers what the
// ledger says that it owes.
func (c *taskTrial) work(ctx context.Context) {
	for ctx.Err() == nil {
		c.run("", "inbox", "take", "--name", "person", "--wait", "100ms")
		c.answerOwed()
	}
}

func (c *taskTrial) answerOwed() {
	out, _ := c.run("", "tasks", "--name", "person", "--json")
	for line := range strings.Lines(out) {
		var row view.Task
		if json.Unmarshal([]byte(line), &row) != nil || row.State != task.Taken {
			continue
		}
		if _, ok := c.run(row.Summary, "reply", row.ID, "Done", "--file", "-", "--name", "person"); ok {
			c.mu.Lock()
			c.replied[row.ID] = true
			c.mu.Unlock()
		}
	}
}

// check lets the workers finish, and then holds every task against what was acked.
func (c *taskTrial) check() {
	c.run("", "inbox", "take", "--name", "person")
	c.answerOwed()
	expect.Eventually(c.t, "every task to close", func() bool { return c.Run("tasks", "--everyone") == "" })
	c.checkEnds()
}

// checkEnds fails if an acked task is missing, has the wrong reply, or was closed twice.
func (c *taskTrial) checkEnds() {
	book := upgrade.Open(c.Dir)
	changes, err := book.ChangesAfter(0)
	expect.OK(c.t, errors.Join(err, book.Check()))
	closed := map[string]bool{}
	for _, change := range changes {
		if closed[change.ID] {
			c.t.Errorf("%s became %s after it was closed", change.ID, change.State)
		}
		closed[change.ID] = change.State.Closed()
	}
	states := map[task.State]int{}
	for line := range strings.Lines(c.Run("tasks", "--everyone", "--closed", "--json")) {
		var row view.Task
		expect.OK(c.t, json.Unmarshal([]byte(line), &row))
		_, acked := c.asked[row.ID]
		delete(c.asked, row.ID)
		switch states[row.State]++; {
		case row.State == task.Done:
			if got := c.Run("wait", row.ID, "--name", row.From, "--raw"); got != row.Summary {
				c.t.Errorf("%+v has the reply %q", row, got)
			}
		case row.State == task.Cancelled && c.replied[row.ID]: // the reply came too late, and is still mail
			expect.Contains(c.t, c.Run("thread", row.ID, "--json"), `"status":"done"`)
		case row.State != task.Cancelled && (acked || !strings.Contains(row.Note, "its asker stopped")):
			c.t.Errorf("a task ended as %+v", row)
		}
	}
	if len(c.asked) > 0 || states[task.Done] == 0 {
		c.t.Errorf("%d acked tasks were lost, and %d are done", len(c.asked), states[task.Done])
	}
	c.t.Logf("seed %d: killed %v; the tasks ended as %v", *seed, c.killed, states)
}
