package plans

import (
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestARetryGoesOnFromTheWorkAndRevivesThePlan(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	a := s.ask("dev", "A", "echo try >>a; test -e ~/a-works", "--attach", s.Write("note", "n"))
	other := s.ask("dev", "Other", "test -e ~/other-works")
	b := s.ask("dev", "B", "cp a b", "--after", a)
	c := s.ask("dev", "C", "cp a c", "--after", a)
	d := s.ask("dev", "D", "cat b c", "--after", b+","+c)
	both := s.ask("dev", "Both", "echo ran >>~/both", "--after", a+","+other)
	expect.Contains(t, s.failure(d), "which is failed")
	s.failure(other)
	expect.Contains(t, s.exits(1, "retry", d), "retry "+a)

	s.Write("a-works", "1")
	out := s.exits(0, "retry", a)
	again, _, _ := strings.Cut(out, "\n")
	expect.Contains(t, out, b+" had failed", d+" had failed")
	want(t, "the last task's answer", s.answer(s.task(d).RetriedAs), "try\ntry\ntry\ntry\n")
	want(t, "the old task", s.task(a).State+" "+s.task(a).RetriedAs, "failed "+again)
	expect.Contains(t, s.Run("inbox", "show", again, "--name", "dev"), `"attachments":[{"name":"note","size":1}]`)
	expect.Contains(t, s.exits(1, "retry", a), "which is done")

	want(t, "a task with another failed prerequisite", s.task(both).RetriedAs, "")
	s.Write("other-works", "1")
	s.id("retry", other)
	s.answer(s.task(both).RetriedAs)
	want(t, "its runs", s.Read("both"), "ran\n")
	s.exits(0, "land", b, c)
	s.wantLog("A", "B", "C")
	want(t, "the landed file", s.app.Read("a"), "try\ntry\n")
}

func TestARetryHandsAnOpenTaskOverWithItsWork(t *testing.T) {
	for _, c := range []struct{ from, to string }{{"one", "two"}, {"one", "one"}, {"one", "two@box"}, {"two@box", "one"}, {"one", "@g"}} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			s := newSite(t)
			two := s
			if strings.Contains(c.from+c.to, "@box") {
				two = s.link()
			}
			s.worker("one")
			two.worker("two")
			two.Run("group", "add", "g", "two")
			s.app.Write(files{"draft": "d\n"})
			a := s.ask(c.from, "A", "if [ -e half ]; then cat draft half >whole; else echo h >half; echo 1 >"+s.Path("begun")+"; sleep 600; fi", "--git")
			b := s.ask("one", "B", "cat whole", "--after", a)
			s.awaitFile("begun")
			again := s.exits(0, "retry", a, "--to", c.to)
			want(t, "what retry printed", again, s.task(a).RetriedAs+"\n")
			want(t, "the waiting task's answer", s.answer(b), "d\nh\n")
			want(t, "the old task", s.task(a).State, "cancelled")
			s.exits(0, "land", a)
			want(t, "the commit's files", s.app.Git("show", "--name-only", "--format="), "half\nwhole")
		})
	}
}

func TestARetrySaysIfItGoesWithoutTheWorkWhichThenStaysApart(t *testing.T) {
	s := newSite(t)
	one := s.worker("one")
	s.worker("two")
	a := s.ask("one", "A", "echo $XFER_NAME >f; [ $XFER_NAME = two ] || { echo 1 >~/begun; sleep 600; }")
	s.awaitFile("begun")
	one.Kill()
	out := s.exits(0, "retry", a, "--to", "two")
	expect.Contains(t, out, `does not have the changes that "one" made`)
	s.answer(s.task(a).RetriedAs)
	s.worker("one")
	var late string
	expect.Eventually(t, "the late work", func() bool {
		for _, r := range s.Pending("cli") {
			late = r.ID
		}
		return late != ""
	})
	s.exits(0, "land", a)
	want(t, "the landed file", s.app.Read("f"), "two\n")
	expect.Contains(t, s.exits(0, "apply", late, "--print"), "+one")
}

func TestARetryOfATaskThatChangedNothingHasNothingToWaitFor(t *testing.T) {
	s := newSite(t)
	s.worker("one")
	s.worker("two")
	a := s.ask("one", "A", "[ $XFER_NAME = two ] || { echo 1 >~/begun; sleep 600; }")
	s.awaitFile("begun")
	want(t, "what retry printed", s.exits(0, "retry", a, "--to", "two"), s.task(a).RetriedAs+"\n")
	s.answer(s.task(a).RetriedAs)
	want(t, "the asker's mail", len(s.Pending("cli")), 0)
}

func TestAnAgentThatTakesOverGetsTheConversation(t *testing.T) {
	s := newSite(t)
	s.Up("ann")
	s.bot()
	a := s.id("ask", "ann", "Build it\ndo recall", "-q")
	s.Run("tell", "ann", "Use commander", "--re", a)
	expect.Contains(t, s.answer(s.id("retry", a, "--to", "bot")), "continues a thread", "Use commander")
}

func TestTheOwnerRetriesAnAgentsTaskAsItselfAndTheAgentHears(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.worker("two")
	lead := s.shell("lead")
	s.Write("job", "echo $XFER_NAME >>f; [ $XFER_NAME = two ]\n")
	a := strings.TrimSpace(lead.Do(0, "xfer ask dev A --file job -q"))
	b := strings.TrimSpace(lead.Do(0, "echo 'cat f' | xfer ask dev B --file - -q --after "+a))
	s.failure(b)
	s.shell("other").Do(1, "xfer retry "+a, `was asked by "lead"`)
	again := s.id("retry", a, "--to", "two")
	next := s.task(b).RetriedAs
	want(t, "the askers", s.task(again).From+" "+s.task(next).From, "cli lead")
	lead.Do(0, "xfer wait --raw "+next, "dev\ntwo\n")
	lead.Do(0, "xfer inbox take", "has asked the task "+a+" again, as "+again, b+" is now "+next)
	s.exits(0, "land", a)
	want(t, "the landed file", s.app.Read("f"), "dev\ntwo\n")
}

func TestARetryThatCannotGoOutChangesNothing(t *testing.T) {
	s := newSite(t)
	s.Up("ann")
	a := s.id("ask", "ann", "A", "-q")
	for to, why := range map[string]string{"nobody": "is not known", "@none": "no group", "": "--to"} {
		expect.Contains(t, s.exits(1, "retry", a, "--to", to), why)
	}
	want(t, "the task", s.task(a).State, "delivered")
}

func TestTasksSinceSortsTheDay(t *testing.T) {
	s := newSite(t)
	s.worker("dev", "--jobs", "3")
	s.bot()
	ready := s.ask("dev", "Ready", "touch f")
	failed := s.ask("dev", "Failed", "false")
	fell := s.ask("dev", "Fell", "true", "--after", failed)
	running := s.ask("dev", "Running", "echo 1 >~/begun; sleep 600")
	waiting := s.ask("dev", "Waiting", "true", "--after", running)
	question := s.id("ask", "bot", "do say NEEDS INPUT: Which?\ndo use 100 20", "-q")
	done := s.id("ask", "bot", "do say Fine\ndo use 1000 3", "-q")
	s.answer(ready)
	s.answer(done)
	s.failure(fell)
	s.exits(5, "wait", question)
	s.awaitFile("begun")
	var got []string
	for _, r := range s.rows("--since", "1h") {
		got = append(got, strings.TrimSpace(r.ID+" "+r.Section+" "+strings.TrimPrefix(r.Command, "xfer ")))
	}
	want(t, "the rows", strings.Join(got, "\n"), strings.Join([]string{
		question + " needs-you tell bot TEXT --re " + question, ready + " ready-to-land land " + ready, failed + " failed retry " + failed,
		fell + " failed retry " + failed, running + " running", waiting + " waiting", done + " finished",
	}, "\n"))
	text := s.Run("tasks", "--since", "1h")
	t.Log(text)
	expect.Contains(t, text, "needs you (1)\n", "\nready to land (1)\n", "\nfailed (2)\n", "\nrunning (1)\n", "\nwaiting (1)\n", "Which?\n", "land "+ready+"\n", "1123 tokens\n")
	want(t, "the tasks of the last moment", len(s.rows("--since", "1ms")), 3)
	s.Run("retry", failed)
	for _, r := range s.rows("--since", "1h") {
		if r.ID == failed || r.ID == fell {
			want(t, "the section of a task that was retried", r.Section, "finished")
		}
	}
}

func TestAHeldFollowUpComesAfterTheRetryThatItWaitsFor(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	a := s.ask("dev", "A", "[ -e ~/begun ] || { echo 1 >~/begun; sleep 600; }; echo a >f")
	more := s.ask("dev", "More", "echo 1 >~/more; "+until("go")+"; echo more >>f", "--re", a, "--after", a)
	s.awaitFile("begun")
	s.id("retry", a)
	s.awaitFile("more")
	expect.Contains(t, s.exits(1, "land", a), more+" is still")
	s.Write("go", "1")
	s.answer(more)
	want(t, "the task to land", s.rows("--since", "1h")[0].ID, more)
	s.exits(0, "land", a)
	s.wantLog("A")
	want(t, "the file", s.app.Read("f"), "a\nmore\n")
}

func TestAFollowUpToAnEarlierWorkerGetsTheWorkDoneSince(t *testing.T) {
	s := newSite(t)
	s.worker("one")
	s.worker("two")
	s.link().worker("far")
	a := s.ask("one", "A", "echo $XFER_NAME >>f; [ $XFER_NAME = two ]")
	s.failure(a)
	s.answer(s.id("retry", a, "--to", "two"))
	want(t, "its file", s.answer(s.ask("one", "More", "echo more >>f; cat f", "--re", a)), "one\ntwo\nmore\n")
	expect.Contains(t, s.exits(0, "ask", "far@box", "Look", "--re", a), "add --git")
	s.exits(0, "land", a, "--wait", "2m")
}

func TestLateWorkStaysApartAfterTwoRetries(t *testing.T) {
	s := newSite(t)
	one := s.worker("one")
	s.worker("two")
	a := s.ask("one", "A", "echo $XFER_NAME >f; [ $XFER_NAME = two ] || { echo 1 >~/begun; sleep 600; }")
	s.awaitFile("begun")
	one.Kill()
	s.answer(s.id("retry", s.id("retry", a), "--to", "two"))
	s.worker("one")
	expect.Eventually(t, "the late work", func() bool { return len(s.Pending("cli")) > 0 })
	s.exits(0, "land", a)
	want(t, "the landed file", s.app.Read("f"), "two\n")
}

func TestARetryThatIsKilledStillWaitsForTheWork(t *testing.T) {
	s := newSite(t)
	one := s.worker("one")
	s.worker("two")
	a := s.ask("one", "A", "echo $XFER_NAME >>f; cat f; [ $XFER_NAME = two ] || { echo 1 >~/begun; sleep 600; }")
	s.awaitFile("begun")
	s.Suspend(one.PID())
	retry := s.Start(s.Command("retry", a, "--to", "two"))
	l := upgrade.Open(s.Dir)
	expect.Eventually(t, "the retry to be recorded", func() bool {
		found, _ := l.Find(a)
		return len(found) == 1 && found[0].RetriedAs != 0
	})
	retry.Kill()
	again := s.task(a).RetriedAs
	one.Signal(syscall.SIGCONT)
	want(t, "the new worker's file", s.answer(again), "one\ntwo\n")
}

func TestATaskCanBeRetriedOnceAFollowUpHasMendedItsPrerequisite(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	a := s.ask("dev", "A", "echo a >f; false")
	b := s.ask("dev", "B", "cat f", "--after", a)
	s.failure(b)
	s.answer(s.ask("dev", "Mend", "echo mended >>f", "--re", a))
	expect.Contains(t, s.Run("tasks", "--since", "1h"), "retry "+b)
	want(t, "its file", s.answer(s.id("retry", b)), "a\nmended\n")
}
