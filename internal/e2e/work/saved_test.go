package work

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

const commitAndGoOn = "echo 1 >committed; git add .; git commit -qm wip; echo 2 >loose; echo x >~/begun; "

func (s *shop) wantSavedWork(id string) {
	s.t.Helper()
	s.do("test ! -e loose") // Another task uses the checkout.
	s.run("apply", id)
	s.want(files{"committed": "1\n", "loose": "2\n"})
	s.run("apply", s.do("cat committed loose >both", "--re", id))
	s.want(files{"both": "1\n2\n"})
}

func TestWorkIsSavedHoweverATaskEnds(t *testing.T) {
	t.Parallel()
	t.Run("failed", func(t *testing.T) {
		s := newShop(t)
		s.up(s.Dir, "")
		id := s.ask("Fail", commitAndGoOn+"exit 1")
		s.failure(id)
		s.fails(args("land", id), "is failed", "apply "+id)
		s.wantSavedWork(id)
	})
	t.Run("timed out", func(t *testing.T) {
		s := newShop(t)
		dev := s.up(s.Dir, "timeout = '2s'")
		id := s.ask("Hang", "echo 1 >committed; echo 2 >loose; exec sleep 600")
		expect.Contains(t, s.failure(id), "timed out")
		dev.Stop()
		s.up(s.Dir, "")
		s.wantSavedWork(id)
	})
	t.Run("cancelled", func(t *testing.T) {
		s := newShop(t)
		s.up(s.Dir, "")
		id := s.ask("Hang", "trap 'echo 3 >last-words; exit' TERM; "+commitAndGoOn+"sleep 600 & wait")
		s.awaitFile("begun")
		s.run("cancel", id)
		s.wantSavedWork(id)
		s.want(files{"last-words": "3\n"})
	})
	t.Run("cancelled while the daemon is dead", func(t *testing.T) {
		s := newShop(t)
		dev := s.up(s.Dir, "")
		id := s.ask("Hang", commitAndGoOn+"sleep 600")
		s.awaitFile("begun")
		dev.Kill()
		s.run("cancel", id)
		s.fails(args("apply", id), "when it next starts")
		s.up(s.Dir, "")
		s.wantSavedWork(id)
	})
	t.Run("killed in its only attempt", func(t *testing.T) {
		s := newShop(t)
		dev := s.up(s.Dir, "max_attempts = 1")
		id := s.ask("Hang", commitAndGoOn+"sleep 600")
		s.awaitFile("begun")
		dev.Kill()
		s.up(s.Dir, "max_attempts = 1")
		s.failure(id)
		s.wantSavedWork(id)
	})
	t.Run("killed and resumed", func(t *testing.T) {
		s := newShop(t)
		dev := s.up(s.Dir, "")
		id := s.ask("Hang", "if [ -e loose ]; then git log -1 --format=%s; exit; fi; "+commitAndGoOn+"sleep 600")
		s.awaitFile("begun")
		dev.Kill()
		if s.up(s.Dir, ""); s.answer(id) != "wip" {
			t.Errorf("the second attempt was on the commit %q", s.answer(id))
		}
		s.wantSavedWork(id)
	})
}

func TestWhatIsNotSentIsStillSaved(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo A=made-up >.env; echo n >new")
	if strings.Contains(s.run("apply", id, "--print"), "made-up") {
		t.Error("the secret was sent")
	}
	s.fails(args("land", id), "also changed .env")
	s.fails(args("apply", id), "also changed .env")
	s.do("test ! -e .env")
	s.fails(args("apply", s.do("echo 2 >second", "--re", id, "--git")), "also changed .env")
	s.run("apply", s.do("git add .env", "--re", id))
	s.want(files{".env": "A=made-up\n", "new": "n\n", "second": "2\n"})
}

func TestWorkThatIsTooLargeToSendIsKept(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.ask("Grow", "head -c 13000000 /dev/urandom >noise; echo n >new")
	expect.Contains(t, s.failure(id), "the largest file is noise")
	s.fails(args("apply", id), "also changed new")
	s.do("true")
	s.run("land", s.do("rm noise", "--re", id))
	s.want(files{"new": "n\n"})
}

func TestAStashIsKept(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.ask("Stash", "echo work >other; git stash -q; exit 1")
	expect.Contains(t, s.failure(id), "is kept in")
	s.do(`test -z "$(git stash list)"`)
	s.run("apply", s.do("git stash pop", "--re", id))
	s.want(files{"other": "work\n"})
}

func TestWorkThatNoPatchCanHoldIsKeptEvenIfGitHasPackedTheRefs(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	const commit = "git checkout -q --detach; echo work >other; git commit -qam Aside; "
	for _, script := range []string{
		"echo work >other; git stash -q",
		commit + "git branch aside; git checkout -q HEAD~",
		commit + "git tag aside; git checkout -q HEAD~",
	} {
		expect.Contains(t, s.failure(s.ask("Aside", script+"; git pack-refs --all; exit 1")), "is kept in")
	}
}

func TestABranchThatTheOwnerDeletesDuringATaskIsNotTheWorkersWork(t *testing.T) {
	s := newShop(t)
	s.Git("branch", "old", s.Git("commit-tree", "-m", "Old", "HEAD^{tree}"))
	s.up(s.Dir, "")
	id := s.ask("Wait", "echo 1 >~/begun; "+until("deleted")+"; git branch mine; exit 1")
	s.awaitFile("begun")
	s.Git("branch", "-D", "old")
	s.bed.Write("deleted", "")
	if reply := s.failure(id); strings.Contains(reply, "is kept in") {
		t.Error(reply)
	}
}

func TestARebuiltLedgerStillKnowsOfWorkThatHasNotLanded(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("head -c 20000 /dev/urandom >noise")
	s.run("down", "dev")
	expect.OK(t, os.Remove(s.bed.Dir.Ledger("ledger.db")))
	s.run("doctor", "--rebuild")
	expect.Contains(t, s.run("tasks", "--since", "1h"), "ready to land (1)", "land "+id)
}

func TestAHeldReplyKeepsItsPatch(t *testing.T) {
	s := newShop(t)
	s.bed.Up("plain", "--check", "true", "--run", fmt.Sprintf(
		`sh -c 'cd %s; echo new >new; xfer reply "$(cut -d\" -f4 "$XFER_RECORD")" Done --git; rm new'`, s.Dir))
	id := s.run("ask", "plain", "Add a file", "-q")
	s.run("wait", id, "--timeout", "1m")
	s.run("apply", id)
	s.want(files{"new": "new\n"})
}

func TestForgetRefusesANameWhoseWorkHasNotLanded(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo n >new")
	s.fails(args("forget", "cli"), "1 task with work that was neither landed nor applied")
	s.run("land", id)
	s.run("forget", "cli")
}
