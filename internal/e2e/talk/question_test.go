package talk

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
)

const question = `say I looked.\n\nNEEDS INPUT: Which branch?`

func TestAQuestionFreesItsSlotAndIsAnsweredAfterACrash(t *testing.T) {
	o := newOffice(t)
	o.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	app := gittest.New(t, o.Path("app"), gittest.Files{".gitignore": "pid\ncalls\nsession-*\n"})
	o.up("--config", o.agentConfig("dev.toml", "git = 'app'\ncheck = ['sh', '-c', 'echo run >>~/checks']"))
	id := o.ask(steps("write before; " + question))
	expect.Contains(t, o.wait(id, 5), "Which branch?", "I looked.")
	want(t, "the checks", o.Read("checks"), "")
	o.wait(o.ask(steps("write other; say ok")), 0) // It gets the same checkout.

	o.crash()
	want(t, "the state", o.task(id).State, "needs-input")
	o.tell(id, steps(`write between; say NEEDS INPUT: And the tag?`))
	expect.Contains(t, o.wait(id, 5), "And the tag?")
	o.daemon.Stop()
	o.tell(id, steps("write after; say v2"))
	o.up(o.flags...)
	o.wait(id, 0)

	apply := o.Command("apply", id)
	apply.Dir = app.Dir
	applied, _ := apply.CombinedOutput()
	want(t, "the work", string(applied), "added after\nadded before\nadded between\n")
	if thread := o.Run("thread", id); strings.Contains(thread, "new session") {
		t.Errorf("the session was lost:\n%s", thread)
	}
}

func TestACommandsQuestionStaysOpenAndTheAnswerIsItsStdin(t *testing.T) {
	o := withScript(t, `echo run >>runs; [ $XFER_ROUND = 1 ] || exec cat; xfer reply $id "Which branch?" --status needs-input`)
	id := o.ask("Deploy")
	expect.Contains(t, o.wait(id, 5), "Which branch?")
	other := o.ask("Deploy too")
	o.wait(other, 5) // So the first run has ended.
	want(t, "the state", o.task(id).State, "needs-input")
	want(t, "the warnings", o.tell(id, "main"), "")
	want(t, "the answer", o.wait(id, 0), "main\n")

	o.crash()
	o.tell(other, "See the file", "--file", o.Write("answer", "a document"))
	want(t, "the answer", o.wait(other, 0), "a document")
	want(t, "the runs", strings.Count(o.Read("runs"), "run"), 4)
}

func TestACommandMayWaitForItsAnswerByItself(t *testing.T) {
	o := withScript(t, `echo run >>runs; xfer reply $id "Which?" --status needs-input >&2; xfer inbox take --kind notification --wait 2m >&2; echo finished`)
	id := o.ask("Deploy")
	o.wait(id, 5)
	o.tell(id, "main")
	want(t, "the answer", o.wait(id, 0)+o.Read("runs"), "finished\nrun\n")
}

func TestAnAnswerThatComesAsAFollowUpEndsBothTasks(t *testing.T) {
	o := withAgent(t, "")
	id := o.ask(steps(question))
	o.wait(id, 5)
	want(t, "the answer", o.wait(o.ask(steps("say on main"), "--re", id), 0), "on main")
	o.wait(id, 0)
	want(t, "the prompts", o.prompts(), 2)
}

func TestATaskThatWaitsForAnAnswerCanBeCancelledAndBlocksNoPool(t *testing.T) {
	o := withAgent(t, "")
	o.Run("group", "add", "devs", "dev")
	id := o.askOf("@devs", steps(question))
	o.wait(id, 5)
	o.wait(o.askOf("@devs", steps("say ok")), 0)
	o.Run("cancel", id)
	expect.Eventually(t, "an empty backlog", func() bool {
		return strings.Contains(o.Run("handlers", "list", "--json", "--name", "dev"), `"backlog":0`)
	})
	want(t, "the prompts", o.prompts(), 2)
}

func TestARenamedHandlerGetsTheAnswer(t *testing.T) {
	o := withAgent(t, "")
	id := o.ask(steps(question))
	o.wait(id, 5)
	o.daemon.Stop()
	o.Write("dev.toml", strings.Replace(o.Read("dev.toml"), "handlers.work", "handlers.renamed", 1))
	o.up(o.flags...)
	o.tell(id, steps("tool t; say on main"))
	expect.Contains(t, o.wait(id, 0), "on main")
}

func TestQuestionsAndAnswersBetweenProgramsCannotLoop(t *testing.T) {
	o := newOffice(t)
	o.agentConfig("dev.toml", "")
	o.up("--config", o.Write("dev.toml", "max_hops = 4\n"+o.Read("dev.toml")))
	o.Env = append(o.Env, "XFER_HOPS=0")
	id := o.ask(steps(question))
	for range 2 {
		o.wait(id, 5)
		o.tell(id, steps(question))
	}
	o.wait(id, 5)
	expect.Contains(t, o.exits(1, "tell", "dev", "Again", "--re", id).Stderr, "looks like a loop")
}

func TestACommandThatAsksAndThenFailsFailsItsTask(t *testing.T) {
	o := withScript(t, `xfer reply $id "Which?" --status needs-input; exit 1`)
	o.await(o.ask("Deploy"), "to fail", func(r row) bool { return r.State == "failed" })
}

func TestAnAnswerIsOnlyTheStdinOfTheRunAfterItsQuestion(t *testing.T) {
	o := withScript(t, `[ $XFER_ROUND = 1 ] || { cat >answer; exec xfer reply $id No --status declined; }
xfer reply $id "Which?" --status needs-input; exec sleep 600`)
	o.Run("group", "add", "devs", "dev")
	o.Up("next", "--run", "cat")
	id := o.askOf("@devs", "Deploy", "--file", o.Write("plan", "the plan"))
	o.wait(id, 5)
	o.daemon.Kill()
	o.tell(id, "main")
	o.Run("group", "add", "devs", "next")
	o.up(o.flags...)
	want(t, "the stdin of the next member, and of the second round", o.wait(id, 0)+", "+o.Read("answer"), "the plan, main\n")
}

func TestAFollowUpThatComesBeforeTheAskingCommandHasEndedIsItsAnswer(t *testing.T) {
	for _, to := range []string{"dev", "@devs"} {
		t.Run(to, func(t *testing.T) {
			o := withScript(t, `[ ! -e go ] || exit 1; xfer reply $id "Which?" --status needs-input; until [ -e go ]; do sleep 0.02; done`)
			o.Run("group", "add", "devs", "dev")
			id := o.askOf(to, "Deploy")
			o.wait(id, 5)
			answer := o.askOf(to, "main", "--re", id)
			o.Write("go", "")
			expect.Contains(t, o.wait(id, 4), "went on in "+answer)
		})
	}
}

func TestEveryRoundHasTheFilesOfTheEarlierOnes(t *testing.T) {
	o := withScript(t, `[ $XFER_ROUND != 3 ] || exec ls "$XFER_ATTACHMENTS"; xfer reply $id "More?" --status needs-input`)
	id := o.ask("Collect")
	for _, name := range []string{"first", "second"} {
		o.wait(id, 5)
		o.daemon.Stop()
		o.up(o.flags...)
		o.tell(id, "Here", "--attach", o.Write(name, name))
	}
	want(t, "the files", o.wait(id, 0), "first\nsecond\n")
}
