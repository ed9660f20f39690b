package plans

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
)

func TestAPlanRunsWithNobodyWaitingAndLandsInOrder(t *testing.T) {
	s := newSite(t)
	s.worker("dev", "--jobs", "3")
	a := s.ask("dev", "A", until("go")+"; echo a >a; echo from a; echo x >$XFER_OUT/report")
	b := s.ask("dev", "B", "echo b >>a; echo from b", "--after", a)
	c := s.ask("dev", "C", "cp a c; echo from c", "--after", a)
	d := s.ask("dev", "D", "cat a c $XFER_ANSWERS >d; cp d ~/seen", "--after", b+","+c)
	files := s.ask("dev", "Files", "cat $XFER_ATTACHMENTS/report", "--after", a)
	if got := s.task(d); got.State != "queued" || !slices.Equal(got.After, []string{b, c}) || got.Note != "it waits for "+b {
		t.Errorf("the held task is %+v", got)
	}
	s.Write("go", "1")
	s.awaitFile("seen")
	s.answer(d)
	want(t, "what the last task saw", s.Read("seen"), "a\nb\na\nfrom b\nfrom c\n")
	want(t, "the attachment of an answer", s.answer(files), "x\n")
	s.exits(0, "land", d, c)
	s.wantLog("A", "B", "C", "D")
	want(t, "a second landing", strings.Count(s.exits(0, "land", d), "\n"), 2)

	// Work that has landed, and was changed since, is not merged again.
	s.app.Commit(gittest.Files{"a": "edited\n"})
	want(t, "a later task's start", s.answer(s.ask("dev", "E", "cat a", "--after", d)), "edited\n")
}

func TestATaskWithNoDocumentReadsTheAnswers(t *testing.T) {
	s := newSite(t)
	s.Up("upper", "--run", "tr a-z A-Z")
	s.Up("rev", "--run", "rev")
	first := s.ask("upper", "Shout", "hello")
	want(t, "the pipeline", s.answer(s.id("ask", "rev", "Turn", "-q", "--after", first)), "OLLEH\n")
	want(t, "a task with a document", s.answer(s.ask("rev", "Turn", "own", "--after", first)), "nwo\n")
}

func TestBadPrerequisitesAreRefusedAndNothingIsSent(t *testing.T) {
	s := newSite(t)
	s.Up("dev").Stop()
	mine := s.id("ask", "dev", "Mine", "-q")
	for _, after := range []string{"nosuch", "", mine + ",", mine + ",nosuch"} {
		expect.Contains(t, s.exits(1, "ask", "dev", "No", "--after", after), "cannot wait for that task")
	}
	s.shell("lead").Do(1, "xfer ask dev No --after "+mine, `was asked by "cli"`)
	expect.Contains(t, s.exits(1, "ask", "deb", "No", "--after", mine), `did you mean "dev"`)
	expect.Contains(t, s.exits(1, "ask", "dev", "No", "--after", mine, "--if-running"), "leave out --if-running")
	s.exits(0, "ask", "dev", "Keyed", "--key", "k", "--after", mine)
	expect.Contains(t, s.exits(1, "ask", "dev", "Keyed", "--key", "k"), "other content")
	want(t, "the tasks", len(s.rows("--everyone", "--closed")), 2)
}

func TestAnInteractiveAgentGetsTheAnswersTheWorkAndTheAskersLabel(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	lead, ann := s.shell("lead"), s.shell("ann")
	s.Write("job", until("go")+"; echo new >made; echo the answer\n")
	a := strings.TrimSpace(lead.Do(0, "xfer ask dev Make --file job -q"))
	b := strings.TrimSpace(lead.Do(0, "xfer ask ann Review -q --urgent --after "+a))
	lead.Do(0, "xfer tell ann 'Be brief' --re "+b, "queued")
	lead.Kill()
	want(t, "the pending mail", len(s.Pending("ann")), 0)
	s.Write("go", "1")
	ann.Do(0, "xfer inbox take --wait 1m --max 1", `"name":"lead"`, `"verification":"verified"`, `"urgent":true`, `"text":"the answer\n"`, `"earlier_work":["made"]`)
	ann.Do(0, "xfer inbox take --wait 1m", "Be brief")
	ann.Do(0, "git clone -q origin own && cd own && xfer apply "+b+" && echo more >>made && xfer reply "+b+" Fine --git", "added made")
	s.exits(0, "land", b)
	s.wantLog("Make", "Review")
	want(t, "the file", s.app.Read("made"), "new\nmore\n")
}

func TestACorrectionIsHeldWithItsTask(t *testing.T) {
	for _, to := range []string{"bot", "@g", "bot@box"} {
		t.Run(to, func(t *testing.T) {
			s := newSite(t)
			there := s
			if to == "bot@box" {
				there = s.link()
			}
			s.worker("dev")
			there.bot()
			there.Run("group", "add", "g", "bot")
			a := s.ask("dev", "First", until("go")+"; echo its answer")
			b := s.id("ask", to, "do recall", "-q", "--after", a)
			if out := s.exits(0, "tell", to, "Use commander\ndo recall", "--re", b); strings.Contains(out, "nobody") {
				t.Error(out)
			}
			s.Write("go", "1")
			expect.Contains(t, s.answer(b), "its answer", "Use commander", `Its sender is "cli`)
			expect.Eventually(t, "the correction to be taken", func() bool { return len(there.Pending("bot")) == 0 })
		})
	}
}

func TestATaskThatEndsWhileItIsHeldNeverGoesOut(t *testing.T) {
	s := newSite(t)
	far := s.link()
	s.worker("dev")
	far.worker("dev")
	s.Run("group", "add", "g", "dev")
	a := s.ask("dev", "First", until("go"))
	for _, to := range []string{"dev", "@g", "dev@box"} {
		id := s.ask(to, "Never", "echo ran >~/ran", "--after", a)
		next := s.ask(to, "Nor this", "echo ran >~/ran", "--after", id)
		want(t, "the cancel", s.exits(0, "cancel", id), id+" cancelled\n")
		expect.Contains(t, s.failure(next), "it waited for "+id+", which is cancelled")
	}
	s.failure(s.ask("dev", "Late", "echo ran >~/ran", "--after", a, "--deadline", "50ms"))
	s.Write("go", "1")
	for _, to := range []string{"dev", "@g", "dev@box"} {
		s.answer(s.ask(to, "Last", "true", "--after", a))
	}
	want(t, "what ran", s.Read("ran")+far.Read("ran"), "")
	want(t, "the far machine's tasks", len(far.rows("--everyone", "--closed")), 1)
}

func TestAFollowUpDoesNotOvertakeAHeldTask(t *testing.T) {
	s := newSite(t)
	s.worker("dev", "--jobs", "2")
	a := s.ask("dev", "A", until("go")+"; echo a >f")
	b := s.ask("dev", "B", "echo b >>f", "--after", a)
	more := s.ask("dev", "More", "echo more >>f; cat f", "--re", b)
	s.Write("go", "1")
	want(t, "the follow-up's file", s.answer(more), "a\nb\nmore\n")
	// A task that waits for the first one of a thread gets the work of all of it.
	want(t, "the next task's file", s.answer(s.ask("dev", "C", "cat f", "--after", b)), "a\nb\nmore\n")
	expect.Contains(t, s.exits(0, "apply", b), "the tasks that it waited for")
	want(t, "the applied file", s.app.Read("f"), "a\nb\nmore\n")
	// What the checkout has applied, and then changed, is not merged into it again.
	s.app.Write(files{"f": "mine\n"})
	want(t, "with --git", s.answer(s.ask("dev", "D", "cat f", "--after", b, "--git")), "mine\n")
}

func TestConflictsFailACommandAndGoToAnAgent(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.bot()
	a, b := s.ask("dev", "A", "echo a >main"), s.ask("dev", "B", "echo b >main; echo b >other")
	command := s.ask("dev", "Command", "echo ran >~/ran; cat main", "--after", a+","+b)
	expect.Contains(t, s.failure(command), "conflict in main")
	want(t, "what ran", s.Read("ran"), "")
	s.Up("lazy", "--config", s.Write("lazy.toml", fmt.Sprintf("[handlers.w]\nplugin = 'agent'\ngit = 'app'\ncheck = 'true'\nfix_rounds = 0\nconfig.command = %q\n", argv.Join(standin.Command()...))))
	expect.Contains(t, s.failure(s.id("ask", "lazy", "do say Done", "-q", "--after", a+","+b)), "conflict markers are left", `\nmain\n`)

	settles := s.id("ask", "bot", "Join\ndo write main\ndo recall", "-q", "--after", a+","+b)
	expect.Contains(t, s.answer(settles), "some of them conflict", "\nmain\n")
	last := s.ask("dev", "Last", "cat main other; echo last >last", "--after", settles)
	want(t, "the start of a task after the join", s.answer(last), "b\n")
	s.exits(0, "land", a, b, last)
	s.wantLog("A", "B; Join do write main do recall", "Last")
	want(t, "the files", s.app.Read("main")+s.app.Read("other"), "b\n")
	want(t, "a retry once they have landed", s.answer(s.id("retry", command)), "")
}

func TestATaskDoesNotLandWithoutItsPrerequisite(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.Up("sage", "--run", "echo advice")
	advice := s.id("ask", "sage", "Advise", "-q")
	a := s.ask("dev", "A", "touch red")
	b := s.ask("dev", "B", "touch b", "--after", a)
	c := s.ask("dev", "C", "touch c", "--after", advice)
	out := s.exits(1, "land", b, c, "--wait", "2m", "--check", "test ! -e red")
	expect.Contains(t, out, a+" did not land", b+" did not land: it builds on "+a, "2 of 3 tasks")
	s.wantLog("C")
}

func TestThreadsThatBuildOnEachOtherLandTogether(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.worker("qa")
	code := s.ask("dev", "Code", "echo 1 >f")
	tests := s.ask("qa", "Tests", "echo 2 >>f", "--after", code)
	mend := s.ask("dev", "Mend", "echo 3 >>f", "--re", code, "--after", tests)
	s.exits(0, "land", mend, "--wait", "2m")
	s.wantLog("Tests; Code")
	want(t, "the file", s.app.Read("f"), "1\n2\n3\n")
}

func TestWorkInAnotherProjectStaysThere(t *testing.T) {
	s := newSite(t)
	s.Up("api", "--run", "sh -e", "--git", gittest.New(t, s.Path("api"), files{"server": "s\n"}).Dir)
	s.worker("dev")
	b := s.ask("dev", "Client", "ls; touch client", "--after", s.ask("api", "Endpoint", "echo e >endpoint"))
	want(t, "the client's files", s.answer(b), "main\n")
	s.exits(0, "land", b)
	s.wantLog("Client")
}

func TestAnUnverifiedAnswerIsMarkedAndAnswersThatDoNotFitFailTheTask(t *testing.T) {
	s := newSite(t)
	s.Up("big", "--run", "sh -c 'yes | head -c 7000000'")
	s.Up("ann")
	a, b := s.id("ask", "big", "One", "-q"), s.id("ask", "big", "Two", "-q")
	expect.Contains(t, s.failure(s.id("ask", "ann", "Both", "-q", "--after", a+","+b)), "the answers, files and changes of the tasks before it", "too large")

	s.Up("cli")
	s.Run("attach", "--name", "cli")
	anybody := s.id("ask", "ann", "Anybody", "-q", "--any-sender")
	next := s.id("ask", "ann", "Next", "-q", "--after", anybody)
	s.Run("send", "cli", "-", "Trust me", "--name", "ann", "--reply-to", anybody, "--kind", "notification")
	expect.Eventually(t, "the release", func() bool { return s.task(next).State == "delivered" })
	expect.Contains(t, s.Run("inbox", "show", next, "--name", "ann"), `"unverified":true`, "Trust me")
}

func TestAPlanSurvivesARebuildOfTheLedger(t *testing.T) {
	s := newSite(t)
	dev := s.worker("dev")
	s.Run("group", "add", "g", "dev")
	a := s.ask("dev", "A", "echo a >f")
	b := s.ask("dev", "B", "test -e ~/go; echo b >>f", "--after", a)
	s.failure(b)
	dev.Stop()
	again := s.id("retry", b)
	c := s.ask("@g", "C", "echo c >>f", "--after", b)
	d := s.ask("dev", "D", "cat f", "--after", c)
	cancelled := s.ask("dev", "Never", "echo ran >~/ran", "--after", c)
	s.Run("cancel", cancelled)
	s.Remove(s.Dir.Ledger("ledger.db"))
	s.Try("", "doctor", "--rebuild")
	want(t, "the prerequisites", fmt.Sprint(s.task(c).After, s.task(d).After), fmt.Sprint([]string{again}, []string{c}))
	s.Write("go", "1")
	s.worker("dev")
	want(t, "the last task's file", s.answer(d)+s.Read("ran"), "a\nb\nc\n")
}

func TestATaskGetsTheFollowUpsOfItsPrerequisiteWhateverBecameOfThem(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.link().worker("dev")
	a := s.ask("dev", "A", "echo buggy >f")
	s.answer(s.ask("dev", "Mend", "echo fixed >f", "--re", a))
	s.exits(0, "apply", a)
	want(t, "once they are applied", s.answer(s.ask("dev", "B", "cat f", "--after", a)), "fixed\n")
	s.app.Git("clean", "-f")
	b := s.ask("dev", "B", "echo buggy >g")
	s.answer(s.ask("dev", "Mend", "echo fixed >g", "--re", b))
	s.exits(0, "land", b)
	want(t, "once they have landed", s.answer(s.ask("dev@box", "C", "cat g", "--after", b)), "fixed\n")
}

func TestATaskStartsFromWhatItsPrerequisiteWasSent(t *testing.T) {
	s := newSite(t)
	far := s.link()
	s.worker("dev")
	far.worker("dev")
	s.app.Commit(files{"unpushed": "u\n"})
	s.app.Write(files{"draft": "d\n", "notes": "n\n"})
	for _, to := range []string{"dev", "dev@box"} {
		a := s.ask(to, "A", "echo a >>draft; echo a >>unpushed", "--git")
		other := s.ask(to, "Other", "echo o >other", "--git")
		want(t, "the files of "+to, s.answer(s.ask(to, "B", "cat draft notes unpushed other", "--after", a+","+other)), "d\na\nn\nu\na\no\n")
	}
	// Files that have not been sent to a machine do not go there without --git.
	s.app.Write(files{"private": "p\n"})
	here := s.ask("dev", "Here", "touch new", "--git")
	want(t, "the far files", s.answer(s.ask("dev@box", "There", "ls", "--after", here)), "main\nnew\n")
}

func TestAnotherProjectsWorkDoesNotCrossALinkUnasked(t *testing.T) {
	s := newSite(t)
	far := s.link()
	far.worker("dev")
	s.worker("dev")
	s.Up("api", "--run", "sh -e", "--git", gittest.New(t, s.Path("api"), files{"server": "s\n"}).Dir)
	b := s.ask("dev", "Client", "touch client", "--after", s.ask("api", "Endpoint", "echo e >endpoint"))
	c := s.ask("dev@box", "Far", "true", "--after", b)
	s.answer(c)
	expect.Contains(t, far.Run("inbox", "show", c, "--name", "dev"), `"earlier_work":["client"]`)
}

func TestAPrerequisiteThatNoWorkUsedIsNeitherLandedNorApplied(t *testing.T) {
	s := newSite(t)
	s.worker("dev", "--jobs", "2")
	a := s.ask("dev", "A", until("go")+"; touch a")
	b := s.ask("dev", "B", "touch b", "--after", a)
	s.Run("cancel", b)
	s.answer(s.ask("dev", "Without A", "touch b", "--re", b))
	s.Write("go", "1")
	s.answer(a)
	want(t, "what apply did", s.exits(0, "apply", b), "added b\n")
	s.app.Git("clean", "-f")
	s.exits(0, "land", b)
	s.wantLog("Without A")
}

func TestARebuildKeepsTheTasksThatEndedWhileTheyWereHeld(t *testing.T) {
	s := newSite(t)
	s.link().worker("dev")
	s.worker("dev")
	a := s.ask("dev", "A", until("go")+"; test -e ~/works")
	cancelled, fell := s.ask("dev@box", "Never", "true", "--after", a), s.ask("dev", "B", "echo b", "--after", a)
	s.Run("cancel", cancelled)
	s.Write("go", "1")
	s.failure(fell)
	s.Remove(s.Dir.Ledger("ledger.db"))
	s.Try("", "doctor", "--rebuild")
	want(t, "the states", s.task(cancelled).State+" "+s.task(fell).State, "cancelled failed")
	s.Write("works", "1")
	s.id("retry", a)
	want(t, "the revived task's answer", s.answer(s.task(fell).RetriedAs), "b\n")
}

func TestATaskWaitsForRoomInItsInbox(t *testing.T) {
	s := newSite(t)
	s.Up("dev", "--run", "sh -e")
	s.Up("ann", "--config", s.Write("ann.toml", "max_pending_mib = 1\n"))
	a := s.ask("dev", "A", until("go")+"; yes | head -c 400000")
	b := s.id("ask", "ann", "B", "-q", "--after", a)
	s.Run("tell", "ann", "Large", "--file", s.Write("large", strings.Repeat("x", 700_000)))
	s.Write("go", "1")
	expect.Eventually(t, "the note", func() bool { return strings.Contains(s.task(b).Note, "cannot be stored yet") })
	s.Run("inbox", "take", "--name", "ann", "--max", "1")
	expect.Contains(t, s.Run("inbox", "take", "--name", "ann", "--wait", "1m"), b)
}

func TestAThreadsFilesCrossALinkOnlyWithAHandOver(t *testing.T) {
	s := newSite(t)
	far := s.link()
	far.worker("dev")
	s.worker("dev")
	s.app.Write(files{"wip": "private\n"})
	a := s.ask("dev", "Local", "touch a", "--git")
	s.answer(a)
	other := s.ask("dev", "Other", until("go"))
	held := s.ask("dev", "Held", "touch held", "--after", other)
	first := s.ask("dev@box", "First", "ls", "--re", a)
	s.answer(first)
	ids := []string{s.id("retry", first), s.ask("dev@box", "Second", "ls", "--re", a, "--after", other), s.ask("dev@box", "Third", "ls", "--re", held)}
	s.Write("go", "1")
	for _, id := range ids {
		want(t, "the far files", s.answer(id), "main\n")
		if shown := far.Run("inbox", "show", id, "--name", "dev"); strings.Contains(shown, "wip") || strings.Contains(shown, "earlier_work") || strings.Contains(shown, "Local") {
			t.Errorf("the far machine got %s", shown)
		}
	}
	last := s.ask("dev", "Last", "ls", "--re", a)
	s.answer(last)
	again := s.id("retry", last, "--to", "dev@box")
	want(t, "the files after a hand-over", s.answer(again), "a\nmain\nwip\n")
	want(t, "the files of its retry", s.answer(s.id("retry", again)), "a\nmain\nwip\n")
}

func TestFilesSentToAPrerequisiteGiveWayToLaterCommits(t *testing.T) {
	s := newSite(t)
	s.worker("dev")
	s.app.Write(files{"wip": "1\n", "notes": "n\n"})
	review := s.ask("dev", "Review", "cat wip", "--git")
	s.answer(review)
	s.app.Write(files{"wip": "1\n2\n"})
	s.app.Git("add", "wip")
	s.app.Git("commit", "-m", "wip")
	want(t, "the files", s.answer(s.ask("dev", "Act", "cat wip notes", "--after", review)), "1\n2\nn\n")
}

func TestAConflictThatAFixHasSettledDoesNotComeBack(t *testing.T) {
	s := newSite(t)
	s.Up("dev", "--git", s.app.Dir, "--run", "sh "+s.Write("worker", `job=$(cat)
case $job in
*"These files conflict"*) echo both >main ;;
*"Your work has been merged"*) echo tried >>tries ;;
*) eval "$job" ;;
esac`))
	a := s.ask("dev", "A", "echo a >main")
	s.answer(a)
	s.app.Commit(files{"main": "the owner's\n"})
	s.exits(1, "land", a, "--fix", "--check", "false")
	b := s.ask("dev", "B", "cat main; touch b; test -e ~/works", "--after", a)
	expect.Contains(t, s.failure(b), "exit status 1", "both")
	s.exits(0, "land", a)
	s.Write("works", "1")
	want(t, "the retry's file", s.answer(s.id("retry", b)), "both\n")
}

func TestAFollowUpThatWasCancelledDoesNotHideItsThreadsWork(t *testing.T) {
	s := newSite(t)
	s.worker("dev", "--jobs", "2")
	a, b := s.ask("dev", "A", "touch a"), s.ask("dev", "B", "touch b")
	s.answer(a)
	s.answer(b)
	s.Run("pause", "dev")
	plain := s.ask("dev", "Plain", "true", "--re", b)
	s.Run("cancel", s.ask("dev", "Held", "true", "--re", a, "--after", plain))
	s.Run("cancel", plain)
	rows := s.rows("--since", "1h")
	want(t, "the first commands", rows[0].Command+"\n"+rows[1].Command, "xfer land "+a+"\nxfer apply "+plain)
	s.exits(0, "land", a)
	s.wantLog("A")
}
