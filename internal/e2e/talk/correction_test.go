package talk

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestACorrectionIsReadBeforeTheTaskCloses(t *testing.T) {
	o := withAgent(t, "")
	running, waiting := o.ask(steps("tool Working; await go; say yargs")), o.ask(steps("say first"))
	o.awaitNote(running, "Working")
	want(t, "the warnings", o.tell(running, steps("say commander"))+o.tell(waiting, steps("say -corrected")), "")
	o.Write("go", "")

	want(t, "the running task's answer", o.wait(running, 0), "commander")
	want(t, "the waiting task's answer", o.wait(waiting, 0), "first-corrected")
	want(t, "the prompts", o.prompts(), 3)
	want(t, "dev's pending mail", len(o.Pending("dev")), 0)
}

func TestACorrectionDuringTheCheckIsReadAndCheckedToo(t *testing.T) {
	o := withAgent(t, `check = ['sh', '-c', 'echo run >>checks; until [ -e go ]; do sleep 0.02; done']`)
	id := o.ask(steps("say first"))
	o.awaitNote(id, "running the check")
	want(t, "the warnings", o.tell(id, steps("say second")), "")
	o.Write("go", "")
	want(t, "the answer", o.wait(id, 0), "second")
	want(t, "the checks", o.Read("checks"), "run\nrun\n")
}

func TestACorrectionThatRacesTheEndIsReadOrItsSenderIsTold(t *testing.T) {
	o := withAgent(t, "")
	outcomes := map[bool]int{}
	// The pause moves towards the moment at which the task closes.
	for pause, step, n := 300*time.Millisecond, 40*time.Millisecond, 0; n < 24 || len(outcomes) < 2; n++ {
		id := o.ask(steps(fmt.Sprintf("tool Working; await go%d; say unread", n)))
		o.awaitNote(id, "Working")
		o.Write(fmt.Sprint("go", n), "")
		time.Sleep(pause)
		told := strings.Contains(o.tell(id, steps("say read")), "nobody will read")
		if answer := o.wait(id, 0); (answer == "unread") != told {
			t.Fatalf("the answer is %q, and the sender was told that nobody reads the correction: %v", answer, told)
		}
		if outcomes[told]++; told {
			pause, step = pause-step, max(step/2, 2*time.Millisecond)
		} else {
			pause += step
		}
	}
}

func TestOnlyTheVerifiedAskerStartsARound(t *testing.T) {
	o := withAgent(t, "")
	id := o.ask(steps("tool Working; await go; say mine"))
	o.awaitNote(id, "Working")
	expect.Contains(t, o.tell(id, steps("say theirs"), "--name", "other"), "only the task's asker")
	o.Run("send", "dev", "-", steps("say forged"), "--from", "cli", "--reply-to", id, "--kind", "notification")
	o.Write("go", "")
	want(t, "the answer", o.wait(id, 0), "mine")
	expect.Contains(t, o.tell(id, "Too late"), "nobody will read this", "already done", "ask dev TEXT --re "+id)
}

func TestAFailureSaysThatACorrectionWasNotRead(t *testing.T) {
	o := withAgent(t, "")
	id := o.ask(steps("tool Working; await go; crash out of memory"))
	o.awaitNote(id, "Working")
	o.tell(id, "Use commander")
	o.Write("go", "")
	expect.Contains(t, o.wait(id, 4), "did not finish with your last 1 message")
}

func TestACorrectionOutlivesACrash(t *testing.T) {
	o := withAgent(t, "")
	id := o.ask(steps("tool First; await one"))
	o.awaitNote(id, "First")
	o.tell(id, steps("tool Second; await two; say corrected"))
	o.Write("one", "")
	o.awaitNote(id, "Second")
	o.crash()
	o.Write("two", "")
	want(t, "the answer", o.wait(id, 0), "corrected")
}

func TestACommandIsNotRunAgainForACorrection(t *testing.T) {
	o := withScript(t, "echo run >>runs; until [ -e go ]; do sleep 0.02; done")
	id := o.ask("Work")
	expect.Contains(t, o.tell(id, "Differently"), "takes no corrections", "ask dev TEXT --re "+id)
	o.Write("go", "")
	o.wait(id, 0)
	o.wait(o.ask("Work again"), 0)
	want(t, "the runs", o.Read("runs"), "run\nrun\n")
}

func TestACorrectionIsHeldWithATaskThatWaitsInAPool(t *testing.T) {
	o := withAgent(t, "")
	o.Up("human")
	for group, member := range map[string]string{"bots": "dev", "people": "human"} {
		o.Run("group", "add", group, member)
		o.Run("pause", member)
	}
	forBot, forHuman := o.askOf("@bots", steps("say first")), o.askOf("@people", "Review")
	o.Run("tell", "@bots", steps("say -corrected"), "--re", forBot)
	o.Run("tell", "@people", "Only the parser", "--re", forHuman)
	want(t, "the mail before the lease", len(o.Pending("human")), 0)
	o.Run("resume", "dev")
	o.Run("resume", "human")

	want(t, "the answer", o.wait(forBot, 0), "first-corrected")
	expect.Eventually(t, "the task and its correction", func() bool { return len(o.Pending("human")) == 2 })
	name, _ := o.Pending("human")[1].Sender.Proven()
	want(t, "the correction", name+": "+o.Pending("human")[1].Summary, "cli: Only the parser")
}

func TestTheSenderOfAHeldCorrectionIsToldIfACommandGetsTheTask(t *testing.T) {
	o := withScript(t, "true")
	o.Run("group", "add", "devs", "dev")
	o.Run("pause", "dev")
	o.Run("tell", "@devs", "Differently", "--re", o.askOf("@devs", "Work"))
	o.Run("resume", "dev")
	expect.Eventually(t, "a notice", func() bool {
		return slices.ContainsFunc(o.Pending("cli"), func(r store.Record) bool {
			return strings.Contains(r.Summary, `Nobody will read your message "Differently"`)
		})
	})
}
