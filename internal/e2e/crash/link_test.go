package crash

import (
	"context"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// TestLinkCrash asks tasks across a link, and kills the commands, the worker and both ends
// of the link. Every task must end in the same state on both machines.
func TestLinkCrash(t *testing.T) {
	near, far := newTaskTrial(t), newTaskTrial(t)
	up := []string{"up", "--name", "handler", "--config", far.Write("worker.toml", workerConfig)}
	daemon := far.Start(far.Command(up...))
	daemon.Await("inbox: ")
	far.Up("person").Stop()
	t.Cleanup(func() { near.Run("link", "down", "box") })
	near.Run("link", "add", "box", "--command", argv.Join(far.Binary, "link", "serve", "--peer", "home", "--dir", string(far.Dir)))
	near.suffix, near.replied, near.mu = "@box", far.replied, far.mu

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for i, asker := range []string{"cli", "ci"} {
		load.Go(func() { near.ask(ctx, asker, rand.New(rand.NewPCG(*seed, uint64(i)))) })
	}
	load.Go(func() { far.work(ctx) })
	random := rand.New(rand.NewPCG(*seed, 9))
	for total := 0; total < *kills; {
		time.Sleep(time.Duration(random.IntN(80_000)) * time.Microsecond)
		switch random.IntN(8) {
		case 0:
			daemon.Kill()
			daemon = far.Start(far.Command(up...))
			total += far.count("daemon")
		case 1:
			total += near.killHolder("box")
		case 2:
			total += far.killHolder("home")
		case 3, 4:
			total += far.killCommand()
		default:
			total += near.killCommand()
		}
	}
	stop()
	load.Wait()

	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("here:\n%s%s\nthere:\n%s%s", near.Run("tasks", "--everyone"), near.Run("link", "list"), far.Run("tasks", "--everyone"), far.Run("link", "list"))
		}
	})
	near.Run("tell", "person@box", "This starts the link again")
	expect.Eventually(t, "every task to close on both machines", func() bool {
		far.run("", "inbox", "take", "--name", "person")
		far.answerOwed()
		return near.Run("tasks", "--everyone")+far.Run("tasks", "--everyone") == "" && near.heldFor("box")+far.heldFor("home") == 0
	})
	here := near.states()
	for id, state := range far.states() {
		if here[id] != state {
			t.Errorf("%s is %s for its worker, and %q for its asker", id, state, here[id])
		}
	}
	near.checkEnds()
	t.Logf("and on the far machine, killed %v", far.killed)
}

func (c *taskTrial) killHolder(link string) int {
	if pid := courier.StatusOf(upgrade.Open(c.Dir), link).PID; pid == 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		return 0
	}
	return c.count("link")
}

func (c *taskTrial) heldFor(link string) int {
	lanes, err := upgrade.Open(c.Dir).Lanes(ledger.LinkQueue(link))
	expect.OK(c.t, err)
	return len(lanes)
}

func (c *taskTrial) states() map[string]task.State {
	rows, err := upgrade.Open(c.Dir).List(ledger.Query{Closed: true})
	expect.OK(c.t, err)
	states := map[string]task.State{}
	for _, row := range rows {
		states[row.ID] = row.State
	}
	return states
}
