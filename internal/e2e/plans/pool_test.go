package plans

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestAnUrgentTaskGoesBeforeThoseThatHaveNotBegun(t *testing.T) {
	for _, to := range []string{"dev", "@g"} {
		for _, hold := range []string{"busy", "paused", "killed"} {
			t.Run(to+" "+hold, func(t *testing.T) {
				s := newSite(t)
				up := func() *testbed.Process { return s.Up("dev", "--run", "sh -e") }
				dev := up()
				s.Run("group", "add", "g", "dev")
				ask := func(name string, flags ...string) string { return s.ask(to, name, "echo "+name+" >>order", flags...) }
				if hold == "busy" {
					s.ask(to, "Block", "echo 1 >begun; "+until("go"))
					s.awaitFile("begun")
				} else {
					s.Run("pause", "dev")
				}
				first := ask("a")
				ask("b")
				ask("urgent", "--urgent")
				last := ask("c")
				s.ask(to, "Second", "echo 1 >second; "+until("on")+"; echo second >>order", "--urgent")
				followUp := ask("follow-up", "--urgent", "--re", first)
				s.Write("go", "1")
				s.Run("resume", "dev")
				if s.awaitFile("second"); hold == "killed" { // The tasks that were passed over must not be lost.
					dev.Kill()
					s.Write("on", "1")
					up()
				}
				s.Write("on", "1")
				s.answer(last)
				s.answer(followUp)
				// The task that was in hand at the kill may have written its line twice.
				want(t, "the order", strings.Join(slices.Compact(strings.Fields(s.Read("order"))), " "), "urgent second a follow-up b c")
			})
		}
	}
}

func TestAMemberTakesAsManyTasksAsItHasFreeJobs(t *testing.T) {
	s := newSite(t)
	s.Up("three", "--run", "sh -e", "--jobs", "3")
	s.Run("group", "add", "g", "three")
	s.ask("three", "By name", "echo 1 >named; "+until("go"))
	s.awaitFile("named")
	var ids []string
	for i := range 3 {
		ids = append(ids, s.ask("@g", "Pooled", fmt.Sprintf("echo 1 >%d; %s", i, until("end"))))
	}
	s.awaitFile("0")
	s.awaitFile("1")
	s.Up("one", "--run", "sh -e")
	s.Run("group", "add", "g", "one")
	s.awaitFile("2")
	want(t, "the third task's member", s.task(ids[2]).To, "one")
	next := s.ask("@g", "Next", "echo $XFER_NAME")
	s.Write("go", "1")
	want(t, "the member whose task by name has ended", s.answer(next), "three\n")
}

func TestAnAgentThatOwesATaskByNameIsNotFree(t *testing.T) {
	s := newSite(t)
	ann, bob := s.shell("ann"), s.shell("bob")
	s.Run("group", "add", "g", "ann", "bob")
	owed := s.id("ask", "ann", "By name", "-q")
	s.Run("ask", "@g", "First")
	s.Run("ask", "@g", "Second")
	bob.Do(0, "xfer inbox take --wait 1m", "First")
	ann.Do(0, "xfer reply "+owed+" Done")
	ann.Do(0, "xfer inbox take --wait 1m", "Second")
}

func TestANameWithNobodyBehindItComesLastAndLosesWhatItDoesNotTake(t *testing.T) {
	s := newSite(t)
	s.Up("empty")
	s.Run("group", "add", "g", "empty")
	stuck := s.ask("@g", "Stuck", "echo $XFER_NAME", "--lease", "100ms")
	expect.Eventually(t, "the lease", func() bool { return len(s.Pending("empty")) > 0 })
	s.Up("dev", "--run", "sh -e")
	s.Run("group", "add", "g", "dev")
	want(t, "the member", s.answer(stuck), "dev\n")
	for range 5 {
		want(t, "the member", s.answer(s.ask("@g", "Next", "echo $XFER_NAME")), "dev\n")
	}
}

func TestAThreadStaysWithItsMemberUntilThatIsGone(t *testing.T) {
	s := newSite(t)
	daemons := map[string]*testbed.Process{"ann": s.worker("ann"), "bob": s.worker("bob")}
	s.Run("group", "add", "g", "ann", "bob")
	const step = "echo $XFER_NAME >>log; cat log"
	s.app.Write(files{"log": "asker\n"})
	first := s.ask("@g", "First", until("go")+"; "+step, "--git")
	early := s.ask("@g", "Early", step, "--re", first)
	s.Write("go", "1")
	s.answer(first)
	holder := s.task(first).To
	other := map[string]string{"ann": "bob", "bob": "ann"}[holder]
	log := "asker\n" + holder + "\n" + holder + "\n"
	want(t, "a follow-up that was asked early", s.answer(early), log)

	// It waits for its member, and holds up no other task.
	s.ask(holder, "Busy", "echo 1 >~/begun; "+until("free"))
	s.awaitFile("begun")
	waits := s.ask("@g", "Waits", step, "--re", first)
	want(t, "another task's member", s.answer(s.ask("@g", "Other", "echo $XFER_NAME")), other+"\n")
	s.Write("free", "1")
	log += holder + "\n"
	want(t, "a follow-up to a busy member", s.answer(waits), log)

	daemons[holder].Kill()
	moved := s.ask("@g", "Moved", step, "--re", first)
	log += other + "\n"
	want(t, "a follow-up to a member that is gone", s.answer(moved), log)
	expect.Contains(t, s.Run("inbox", "show", moved, "--name", other), `"history":[{"task":"`+first+`","subject":"First"`)
	s.worker(holder)
	daemons[other].Stop()
	log += holder + "\n"
	want(t, "a follow-up that comes back", s.answer(s.ask("@g", "Back", step, "--re", first)), log)
	s.exits(0, "apply", first)
	want(t, "the thread's work", s.app.Read("log"), log)
}

func TestAnotherMemberGoesOnFromAKilledMembersWork(t *testing.T) {
	s := newSite(t)
	ann := s.worker("ann")
	s.Run("group", "add", "g", "ann")
	id := s.ask("@g", "Work", "echo $XFER_NAME >>log; [ $XFER_NAME = bob ] || { echo 1 >~/begun; sleep 600; }", "--lease", "1ms")
	s.awaitFile("begun")
	s.worker("bob")
	s.Run("group", "add", "g", "bob")
	ann.Kill()
	s.exits(0, "land", id, "--wait", "2m")
	want(t, "the work", s.app.Read("log"), "ann\nbob\n")
}

func TestAFollowUpToAnotherWorkerStartsFromTheWork(t *testing.T) {
	s := newSite(t)
	s.worker("one")
	s.worker("two")
	first := s.ask("one", "First", "echo 1 >f")
	s.answer(first)
	want(t, "its file", s.answer(s.ask("two", "Second", "echo 2 >>f; cat f", "--re", first)), "1\n2\n")
}

// TestThirtyTasksLandOnceThoughAMemberDiesAndTheLinkIsCut runs six chains of five tasks.
// Each task adds a line to its chain's file, and the last ones also wait for another chain.
func TestThirtyTasksLandOnceThoughAMemberDiesAndTheLinkIsCut(t *testing.T) {
	s := newSite(t)
	far := s.link()
	daemons := map[string]*testbed.Process{"ann": s.worker("ann"), "bob": s.worker("bob")}
	far.worker("dev", "--jobs", "2")
	s.Run("group", "add", "g", "ann", "bob")
	var ids, subjects []string
	for i := range 30 {
		to, flags := "@g", []string{"--lease", "200ms"}
		if (i+i/6)%3 == 0 {
			to, flags = "dev@box", nil
		}
		if i >= 6 {
			flags = append(flags, "--after", ids[i-6])
		}
		if i >= 24 {
			flags = append(flags, "--after", ids[18+(i+1)%6])
		}
		// A task that is taken up again finds its own line.
		script := fmt.Sprintf("touch chain%d; grep -qx %d chain%[1]d || echo %[2]d >>chain%[1]d; [ $(wc -l <chain%[1]d) = %[3]d ]", i%6, i, i/6+1)
		if i == 13 || i == 14 { // The first is the far worker's, and the second the pool's.
			script += fmt.Sprintf("; echo $XFER_NAME >%s; until [ -e %s ]; do sleep 0.02; done", s.Path(fmt.Sprint("midway", i)), s.Path("go"))
		}
		subjects = append(subjects, fmt.Sprint("Task ", i))
		ids = append(ids, s.ask(to, subjects[i], script, flags...))
	}
	land := s.Command(append([]string{"land", "--wait", "4m", "--check", "test -s chain0"}, ids...)...)
	land.Dir = s.app.Dir
	landing := s.Start(land)

	s.awaitFile("midway13")
	s.awaitFile("midway14")
	daemons[strings.TrimSpace(s.Read("midway14"))].Kill()
	expect.OK(t, syscall.Kill(expect.ReadPID(t, s.Path("ssh.pid")), syscall.SIGKILL))
	s.Write("go", "1")
	if landing.Wait() != 0 {
		t.Fatalf("%s\n%s", landing.Output(), s.Run("tasks", "--closed"))
	}
	s.wantLog(subjects...)
	for chain := range 6 {
		want(t, "a chain's file", s.app.Read(fmt.Sprint("chain", chain)), fmt.Sprintf("%d\n%d\n%d\n%d\n%d\n", chain, chain+6, chain+12, chain+18, chain+24))
	}
	want(t, "the far worker's tasks", len(far.rows("--everyone", "--closed")), 10)
}

func TestUrgencyCrossesALinkAndTopListsTheFarName(t *testing.T) {
	s := newSite(t)
	far := s.link()
	far.Up("dev", "--run", "sh -e")
	far.Run("pause", "dev")
	last := s.ask("dev@box", "Plain", "echo plain >>order")
	s.ask("dev@box", "Urgent", "echo urgent >>order", "--urgent")
	far.Run("resume", "dev")
	s.answer(last)
	want(t, "the order", far.Read("order"), "urgent\nplain\n")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	listed := errors.New("listed")
	err := view.Watch(ctx, s.Dir, view.Query{Last: 1}, func(u view.Update) error {
		if slices.ContainsFunc(u.Names, func(n view.NameState) bool { return n.Name == "dev@box" && n.Running }) {
			return listed
		}
		return nil
	})
	if !errors.Is(err, listed) {
		t.Errorf("the far name was never listed: %v", err)
	}
}

func TestAnUrgentTaskOfAPoolGoesBeforeAMembersOwnBacklog(t *testing.T) {
	s := newSite(t)
	s.Up("dev", "--run", "sh -e")
	s.Run("group", "add", "g", "dev")
	s.ask("dev", "Block", "echo 1 >begun; "+until("go"))
	s.awaitFile("begun")
	last := s.ask("dev", "Plain", "echo plain >>order")
	urgent := s.ask("@g", "Urgent", "echo urgent >>order", "--urgent")
	expect.Eventually(t, "the lease", func() bool { return s.task(urgent).State == "delivered" })
	s.Write("go", "1")
	s.answer(last)
	want(t, "the order", s.Read("order"), "urgent\nplain\n")
}
