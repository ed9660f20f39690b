package link

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestATaskKeepsItsStatesWithNoDaemonAtEitherEnd(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	id := w.laptop.id("xfer ask worker@box Review")
	w.laptop.do("xfer tasks --json", `"to":"worker@box"`, `"state":"delivered"`, `"running":false`)
	w.box.arrived("worker", "Review", "cli@laptop", byLink)

	w.box.do("xfer inbox take --name worker --from cli@laptop", id)
	w.laptop.awaitState(id, "taken")
	w.box.do("xfer reply --name worker " + id + " Halfway --status working")
	w.laptop.do("xfer tasks", "working", "Halfway")
	w.box.do("xfer reply --name worker " + id + " 'Which branch?' --status needs-input")
	w.laptop.sh.Do(5, "xfer wait "+id, "Which branch?")
	w.laptop.do("xfer tell worker@box main --re "+id, "delivered")
	w.box.awaitState(id, "working")
	w.box.do(`printf 'a\r\n\r\nkind: task\nb' | xfer reply --name worker ` + id + " Done --file -")
	if got := w.laptop.do("xfer wait --raw " + id + " 2>/dev/null"); got != "a\r\n\r\nkind: task\nb" {
		t.Errorf("the reply is %q", got)
	}
	w.laptop.do("xfer thread "+id, "Which branch?", "Done")
	if left := w.laptop.summaries("cli"); len(left) > 0 {
		t.Errorf("progress became mail: %q", left)
	}

	// The same link carries the other direction.
	w.laptop.Up("lead")
	w.box.do("xfer ask lead@laptop Back", "delivered")
	w.laptop.arrived("lead", "Back", "cli@box", byLink)
}

func TestHandlersAnswerAndAreCancelled(t *testing.T) {
	w := linked(t)
	w.box.Write("work", "#!/bin/sh\nif grep -q hang; then echo $$ >\"$HOME/pid\"; exec sleep 600; fi; echo did it\n")
	w.box.Up("worker", "--config", w.box.Write("worker.toml", fmt.Sprintf(`[handlers.work]
plugin = "shell"
from = ["cli@laptop"]
methods = ["link"]
consume = true
config = { command = [%q], reply = true }`, w.box.Path("work"))))
	w.laptop.do("xfer ask worker@box Review --wait 2m", "did it")

	id := w.laptop.id("echo hang | xfer ask worker@box Slow --file -")
	pid := expect.ReadPID(t, w.box.Path("pid"))
	w.laptop.awaitState(id, "taken")
	w.laptop.do("xfer cancel " + id)
	expect.WaitGone(t, pid)
	w.box.awaitState(id, "cancelled")
}

func TestCancelling(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	pending := w.laptop.id("xfer ask worker@box Pending")
	w.laptop.do("xfer cancel " + pending)

	// Either machine's owner can force it.
	here, there := w.laptop.id("xfer ask worker@box Here --name lead"), w.laptop.id("xfer ask worker@box There --name lead")
	w.laptop.do("xfer cancel --force " + here)
	w.box.awaitState(here, "cancelled")
	w.box.do("xfer cancel --force " + there)
	w.laptop.sh.Do(4, "xfer wait --name lead "+there, "cli@box", "--force")
	if got := w.box.do("xfer inbox take --name worker"); strings.Contains(got, `"kind":"task"`) {
		t.Errorf("the worker takes:\n%s", got)
	}

	open := w.shut()
	unsent := w.laptop.id("xfer ask worker@box Unsent")
	w.laptop.do("xfer cancel "+unsent, "has not been told yet")
	open()
	w.laptop.do("xfer link add box")
	expect.Eventually(t, "the outbox to empty", func() bool { return strings.Contains(w.laptop.Run("link", "list", "--json"), `"waiting":0`) })
	if got := w.box.summaries("worker"); len(got) > 0 {
		t.Errorf("the worker has %q", got)
	}
	w.box.awaitState(pending, "cancelled")
}

func TestMailWaitsAtBothEndsWithItsLabel(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	w.laptop.know("lead")
	open := w.shut()
	w.laptop.sh.Do(1, "xfer tell worker@box never --if-running", "the link box is down", "not-delivered")
	w.laptop.do("xfer up --name lead -- xfer tell worker@box one", "queued", "cannot log in")
	task, astray := w.laptop.id("xfer ask worker@box two"), w.laptop.id("xfer ask nobody@box astray")
	w.box.do("xfer tell lead@laptop three --name worker", "queued", "is not connected")
	w.laptop.awaitState(task, "queued")
	w.laptop.do("xfer link list --json", `"waiting":3`)
	w.laptop.sh.Do(1, "xfer link remove box", "messages still wait", "--force")

	// A wait starts the link, and hears of what it gave up on.
	w.laptop.do("xfer link down box")
	open()
	w.laptop.sh.Do(4, "xfer wait "+astray, `peer \"nobody\" not found`)
	w.laptop.awaitState(task, "delivered")
	w.box.arrived("worker", "one", "lead@laptop", byLink)
	w.laptop.arrived("lead", "three", "worker@box", byLink)
	if got := w.box.summaries("worker"); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("the worker has %q", got)
	}

	w.laptop.sh.Do(1, "xfer ask nobody@box astray", `on box: peer "nobody" not found`, "not-delivered")
	w.laptop.sh.Do(1, "xfer ask worker@box now --if-running", "is not running")
	w.laptop.do("xfer link remove box", "removed")
	w.laptop.sh.Do(4, "xfer wait "+task, "the link box was removed")
	w.laptop.sh.Do(1, "xfer reply --name lead "+w.laptop.Pending("lead")[0].ID+" late", `no link "box" any more`)
}

func TestKillingEitherEndLosesNothing(t *testing.T) {
	w := newWorld(t).link()
	w.box.Up("worker")
	large := strings.Repeat("0123456789abcde\n", 1<<17)
	w.laptop.Write("large", large)
	var want []string
	for round, victim := range []func(){
		func() { kill(t, w.box.holder("laptop")) },
		func() { kill(t, w.laptop.holder("box")) },
		w.cut,
	} {
		sender := w.laptop.Start(w.laptop.Program("sh", "-ec", fmt.Sprintf(
			"for i in 1 2; do xfer tell worker@box %d.$i; xfer tell worker@box %[1]d.$i.large --file large; done", round)))
		sender.Await("\n")
		victim()
		if sender.Wait() != 0 {
			t.Fatal(sender.Output())
		}
		for i := 1; i <= 2; i++ {
			want = append(want, fmt.Sprintf("%d.%d", round, i), fmt.Sprintf("%d.%d.large", round, i))
		}
		want = append(want, fmt.Sprint("end of ", round))
		w.laptop.do("xfer tell worker@box " + want[len(want)-1])
		w.box.arrived("worker", want[len(want)-1], "cli@laptop", byLink)
	}
	if got := w.box.summaries("worker"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, r := range w.box.Pending("worker") {
		if strings.HasSuffix(r.Summary, "large") && (r.Body() != large || r.File != "") {
			t.Errorf("%s has %d bytes, and the file %q", r.Summary, len(r.Body()), r.File)
		}
	}
}

func TestAWaitOutlastsTheLinksProcess(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	id := w.laptop.id("xfer ask worker@box Review")
	wait := w.laptop.Start(w.laptop.Command("wait", id))
	kill(t, w.laptop.holder("box"))
	w.box.do("xfer reply --name worker " + id + " Done")
	if wait.Wait() != 0 {
		t.Fatal(wait.Output())
	}
}

// A command that has borrowed a name must not keep it while its document is on its way.
func TestTheLargestTaskCanBeCancelledOnItsWay(t *testing.T) {
	w := newWorld(t).link()
	w.box.know("worker")
	w.laptop.Write("large", strings.Repeat("x", handoff.MaxDocument-1000))
	far := w.box.holder("laptop")
	w.box.Suspend(far)
	defer syscall.Kill(far, syscall.SIGCONT) //nolint:errcheck // It runs again, unless the test has failed.
	ask := w.laptop.Start(w.laptop.Command("ask", "worker@box", "Large", "--file", "large"))
	expect.Eventually(t, "the task to be queued", func() bool { return strings.Contains(w.laptop.Run("link", "list", "--json"), `"waiting":1`) })
	var task struct{ ID string }
	expect.OK(t, json.Unmarshal([]byte(w.laptop.Run("tasks", "--json")), &task))
	id := task.ID
	cancel := w.laptop.Start(w.laptop.Command("cancel", id))
	if ask.Wait() != 0 {
		t.Fatal(ask.Output())
	}
	w.laptop.awaitState(id, "cancelled")
	expect.OK(t, syscall.Kill(far, syscall.SIGCONT))
	cancel.Wait()
	w.laptop.do("xfer tell worker@box after")
	w.box.arrived("worker", "after", "cli@laptop", byLink)
	if got := w.box.summaries("worker"); len(got) != 1 {
		t.Errorf("the worker has %q", got)
	}
}

func TestForgettingANameTellsTheFarSideOfItsTasks(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	w.laptop.know("lead")
	owed, asked := w.laptop.id("xfer ask worker@box Owed"), w.box.id("xfer ask lead@laptop Asked --name worker")
	w.box.do("xfer forget worker --force")
	w.laptop.awaitState(owed, "declined")
	w.laptop.awaitState(asked, "cancelled")
}
