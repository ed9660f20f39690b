package tasks

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestPisNotificationsCloseOneTaskEach(t *testing.T) {
	b := newBed(t)
	pi, lead := b.pi(), b.agent("lead")
	first, second, third := ask(lead, "pi First"), ask(lead, "pi Second"), ask(lead, "pi Third")
	pi.Do(0, "echo 'lead About "+third+"' >say")
	if out := lead.Do(0, "xfer wait "+third, "About"); strings.Contains(out, "guess") {
		t.Errorf("a quoted id is called a guess:\n%s", out)
	}
	pi.Do(0, "echo 'lead Whichever' >say")
	lead.Do(0, "xfer wait "+first, "Whichever", "a guess")
	b.stands(second, task.Delivered, true)
	lead.Do(0, "xfer cancel "+second)
	expect.Eventually(t, "pi to hear", func() bool { return strings.Contains(b.Read("frames"), second+" is cancelled") })
}

func TestWaitsForPiAreAnsweredInOrder(t *testing.T) {
	b := newBed(t)
	pi := b.pi()
	b.Up("lead")
	var waiters []*testbed.Process
	for _, summary := range []string{"one", "two"} {
		waiters = append(waiters, b.Start(b.Command("send", "pi", "-", summary, "--kind", "task", "--from", "lead", "--wait-reply", "2m")))
		waiters[len(waiters)-1].Await(" delivered")
	}
	pi.Do(0, "echo 'lead to-one' >say; echo 'lead to-two' >say")
	b.ends(waiters[0], 0, "to-one", "a guess")
	b.ends(waiters[1], 0, "to-two")
}

func TestAWaitHoldsItsNameForPiAndGivesWay(t *testing.T) {
	b := newBed(t)
	pi := b.pi()
	waiter := b.Start(b.Command("ask", "pi", "Think", "--name", "lead", "--wait", "2m"))
	waiter.Await(" delivered")
	b.Run("tell", "pi", "Meanwhile", "--name", "lead")
	b.known("lead")
	expect.Eventually(t, "the wait to hold the name again", func() bool { return b.Dir.Metadata("lead").PID == waiter.PID() })
	pi.Do(0, "echo 'lead Thought' >say")
	b.ends(waiter, 0, "Thought")
}

func TestTasksFromBeforeTheUpgrade(t *testing.T) {
	b := newBed(t)
	old := bed{b.With(testbed.V1.Binary(t)), t}
	daemon := old.Up("worker")
	for _, summary := range []string{"taken", "pending"} {
		old.Run("up", "--name", "lead", "--", old.Binary, "send", "worker", "/dev/null", summary, "--kind", "task")
	}
	old.Run("inbox", "take", "--max", "1", "--name", "worker")
	daemon.Stop()
	if got := b.Run("tasks", "--name", "worker", "--json"); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"summary":"pending"`) {
		t.Errorf("got:\n%s", got)
	}
}

func TestADeletedInboxFailsItsTasks(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	s := b.shell()
	id := ask(s, "worker Do")
	b.stands(id, task.Delivered, false)
	s.Do(0, "rm -r .pi/xfer/worker.inbox.jsonl*")
	s.Do(4, "xfer wait "+id, "Inbox")
}

func TestKeptTasks(t *testing.T) {
	b := newBed(t)
	lead := b.agent("lead")
	lead.Do(4, "xfer ask nobody Lost --keep 1ms --wait 2m", "the outbox gave up")
	withdrawn, wanted := ask(lead, "later Withdrawn --keep 1h"), ask(lead, "later Wanted --keep 1h")
	b.stands(wanted, task.Queued, false)
	lead.Do(0, "xfer cancel "+withdrawn)
	b.Up("later")
	expect.Eventually(t, "the delivery", func() bool { return b.task(wanted).State == task.Delivered })
	b.wantPending("later", "Wanted")

	s := b.shell()
	s.Do(0, "xfer up --name ci -- xfer send nobody /dev/null hi --kind task --keep 1h", " queued", "--keep")
	s.Do(0, "xfer doctor", "--keep")
}
