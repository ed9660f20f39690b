package work

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestAThreadHasOneChange(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	first := s.do(setLine(5, "buggy") + "; echo n >new; echo t >temp")
	early := s.in(s.Clone(s.bed.Path("early")))
	early.run("apply", first)
	early.Write(files{"new": "mine\n"})
	second := s.do(setLine(5, "right")+"; rm temp", "--re", first)
	want := files{"main": lines(edits{5: "right"}), "new": "n\n", "temp": gittest.Gone}
	for _, id := range []string{first, second} {
		fresh := s.in(s.Clone(s.bed.Path(id)))
		fresh.run("apply", id)
		fresh.want(want)
	}
	early.run("apply", first)
	early.want(files{"main": lines(edits{5: "right"}), "new": "mine\n", "temp": gittest.Gone})

	// Work that was applied and then thrown away is applied again.
	for _, undo := range [][]string{{"status"}, {"checkout", "."}, {"stash", "-u"}} {
		s.Git(undo...)
		s.run("apply", second)
		s.want(want)
	}
	s.Git("stash", "-u")
	s.run("apply", s.do("echo 3 >third", "--re", second))
	s.want(want)
}

func TestAFollowUpWithAPatchKeepsTheWork(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	first := s.do(setLine(5, "work") + "; echo n >new")
	s.Commit(files{"main": lines(edits{15: "mine"})})
	second := s.do("grep -c -e work -e mine main; cat new", "--re", first, "--git")
	if got := s.answer(second); got != "2\nn" {
		t.Errorf("the worker saw %q", got)
	}

	s.Commit(files{"main": lines(edits{5: "ours", 15: "mine"})})
	third := s.do("grep -q '<<<<<<<' main; git checkout -- main; "+setLine(5, "both"), "--re", second, "--git")
	s.run("apply", third)
	s.want(files{"main": lines(edits{5: "both", 15: "mine"}), "new": "n\n"})
}

func TestAConflictIsGitsOwn(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do(setLine(5, "draft"))
	s.do(setLine(5, "theirs")+"; echo n >new", "--re", id)
	s.Write(files{"main": lines(edits{5: "staged"})})
	s.Git("add", "main")
	s.Write(files{"main": lines(edits{5: "ours"})})
	s.fails(args("apply", id), "both staged and unstaged", "nothing was changed")
	s.Git("reset", "-q")

	s.fails(args("apply", id), "conflict main")
	if got := s.Git("status", "--short"); got != "UU main\n?? new" {
		t.Errorf("git status says %q", got)
	}
	for side, want := range map[string]string{"--theirs": "theirs", "--ours": "ours"} {
		s.Git("checkout", side, "--", "main")
		s.want(files{"main": lines(edits{5: want})})
	}
	s.Git("-c", "mergetool.take.cmd=cp \"$REMOTE\" \"$MERGED\"", "-c", "mergetool.take.trustExitCode=true", "mergetool", "--tool=take", "-y")
	s.want(files{"main": lines(edits{5: "theirs"})})
}

func TestTheOwnerActsOnAnAgentsTask(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	start := func(name string) *testbed.Shell { return s.bed.Shell(s.command("up", "--name", name, "--", "sh")) }
	lead, other := start("lead"), start("other")
	s.bed.Write("script", setLine(5, "work"))
	id := strings.TrimSpace(lead.Do(0, "xfer ask dev Work --file ~/script -q"))
	s.answer(id)
	copied := s.in(s.Clone(s.bed.Path("copy")))
	copied.run("apply", id)
	if copied.want(files{"main": lines(edits{5: "work"})}); len(s.bed.Pending("lead")) != 1 {
		t.Errorf("the agent's mail is %+v", s.bed.Pending("lead"))
	}
	for _, verb := range []string{"apply", "wait", "land"} {
		other.Do(1, "xfer "+verb+" "+id, "a shell that proves no name")
	}
	s.run("land", id)
	lead.Do(0, "xfer inbox list", "Your user has landed the task "+id)
}
