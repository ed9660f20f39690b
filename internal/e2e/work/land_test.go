package work

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func (s *shop) log() string { return s.Git("log", "--format=%s", "--reverse") }

func (s *shop) wantLog(subjects ...string) {
	s.t.Helper()
	if got := s.log(); got != strings.Join(subjects, "\n") {
		s.t.Errorf("the branch has %q, want %q", got, subjects)
	}
}

func TestLand(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	good := s.ask("# Add `it`\n\nTask: forged", setLine(5, "good"))
	conflicting, red := s.ask("Conflict", setLine(5, "other")), s.ask("Red", "touch red")
	empty, slow := s.ask("Empty", "true"), s.ask("Slow", until("go")+"; echo s >slow")
	s.answer(empty)
	s.Write(files{"other": "uncommitted\n", "staged": "s\n"})
	s.Git("add", "staged")
	s.Git("config", "xfer.setup", "touch built")
	s.Git("config", "xfer.check", `sh -c 'echo checking; echo litter >report; test -e built && test ! -e red && test ! -e staged'`)

	s.fails(args("land", good, conflicting, red, empty, slow), "checking", good+" landed as", conflicting+" did not land: it conflicts with main in main",
		red+" did not land: the check", empty+" has no changes", "add --wait", "3 of 5 tasks did not land")
	if got, want := s.Git("log", "-1", "--format=%an|%B", "--name-only"), "Owner|# Add `it` Task: forged\n\nTask: "+good+"\nWorker: dev\n\n\nmain"; got != want {
		t.Errorf("the commit is %q, want %q", got, want)
	}
	if got := s.Git("status", "--short"); got != "M other\nA  staged" {
		t.Errorf("git status says %q", got)
	}
	commit := s.Git("rev-parse", "HEAD")
	expect.Contains(t, s.run("tasks", "--closed", "--json"), `"landed":"`+commit)
	expect.Contains(t, s.run("land", good, "--json"), `"outcome":"already-landed","commit":"`+commit)

	land := s.bed.Start(s.command("land", slow, "--wait", "2m"))
	land.Await("waiting for dev")
	if s.bed.Write("go", ""); land.Wait() != 0 {
		t.Fatal(land.Output())
	}

	// A later round is a commit of its own, even after the first was rewritten.
	s.Git("rm", "-qf", "staged")
	s.Git("commit", "-qam", "mine")
	s.Git("rebase", "-q", "--force-rebase", "--committer-date-is-author-date", "HEAD~3")
	s.answer(s.ask("Improve it", setLine(5, "better"), "--re", good))
	s.run("land", good)
	s.wantLog("work", "# Add `it` Task: forged", "Slow", "mine", "Improve it")
	s.want(files{"main": lines(edits{5: "better"})})
}

func TestLandFix(t *testing.T) {
	s := newShop(t)
	// The worker runs a task's first line, and for a fix whatever the test has put in ~/fix.
	s.bed.Write("work", `read -r line; case $line in "The branch"*|"Your work"*) cat >>~/told; sh -e ~/fix;; *) eval "$line";; esac`)
	s.bed.Up("dev", "--run", "sh "+s.bed.Path("work"), "--git", s.Dir)
	id := s.do(setLine(5, "theirs") + "; echo n >new")
	s.Commit(files{"main": lines(edits{5: "ours"})})

	s.bed.Write("fix", "echo tried >>~/tries")
	s.fails(args("land", id, "--fix"), "it conflicts with main in main")
	if s.wantLog("work", "work"); s.bed.Read("tries") != "tried\ntried\n" {
		t.Errorf("the fixes were %q, want two", s.bed.Read("tries"))
	}

	s.bed.Env = append(s.bed.Env, "API_TOKEN=made-up-token")
	s.bed.Write("fix", "if grep -q '<<<<<<<' main; then git checkout -- main; "+setLine(5, "both")+"; else touch fixed; fi")
	s.run("land", id, "--fix", "--check", `sh -c 'test -e fixed || { echo "no fix, $API_TOKEN"; exit 1; }'`)
	s.wantLog("work", "work", "Do the work")
	s.want(files{"main": lines(edits{5: "both"}), "new": "n\n", "fixed": ""})
	expect.Contains(t, s.bed.Read("told"), "no fix, [secret]")
}

func TestLandOverwritesNothing(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	s.Git("config", "merge.autostash", "true")
	for name, id := range map[string]string{"main": s.do(setLine(5, "work")), "built": s.do("echo t >built; git add -f built"), "new": s.do("echo t >new")} {
		s.Write(files{name: lines(edits{20: "mine"})})
		before := s.Tree()
		s.fails(args("land", id), "would be overwritten", name)
		gittest.Same(t, s.Tree(), before)
	}
	s.wantLog("work")
}

func TestLandRefusesAnUnsettledCheckout(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo n >new")
	s.Git("checkout", "-qb", "side")
	s.Commit(files{"other": "side\n"})
	s.Git("checkout", "-q", "main")
	s.Commit(files{"other": "main\n"})
	shell := s.bed.Shell(s.bed.Program("sh"))
	shell.Do(0, "cd "+s.Dir)
	for _, c := range []struct{ begin, want, end string }{
		{"git checkout --detach", "HEAD is detached", "git checkout main"},
		{"git checkout --orphan unborn", "has no commit yet", "git checkout -f main"},
		{"! git merge side", "a merge is in progress", "git merge --abort"},
		{"! git rebase side", "a rebase is in progress", "git rebase --abort"},
	} {
		shell.Do(0, c.begin)
		before := s.Everything()
		s.fails(args("land", id), c.want)
		gittest.Same(t, s.Everything(), before)

		// A task can be asked, and its work applied, in each of those states.
		s.run("apply", id)
		s.want(files{"new": "n\n"})
		shell.Do(0, "rm new; "+c.end)
	}
}

func TestLandRunsTheUsersHooksAndSigning(t *testing.T) {
	testbed.Need(t, "ssh-keygen")
	s := newShop(t)
	s.up(s.Dir, "")
	expect.OK(t, s.bed.Program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", s.bed.Path("key")).Run())
	for key, value := range map[string]string{"core.hooksPath": ".husky/_", "gpg.format": "ssh", "user.signingKey": s.bed.Path("key"), "commit.gpgSign": "true"} {
		s.Git("config", key, value)
	}
	// As with husky, the hook is ignored, and runs a script that the change itself can bring.
	s.Write(files{".husky/_/.gitignore": "*\n", ".husky/_/pre-commit": "#!/bin/sh\ngit branch --show-current >~/hooked\n[ ! -e hook.sh ] || sh hook.sh\n"})
	const check = "test ! -e unchecked"
	s.fails(args("land", s.do("echo 'echo lint failed; exit 1' >hook.sh"), "--check", check), "lint failed", "a git hook refused")
	s.fails(args("land", s.do("echo 'touch unchecked; git add unchecked' >hook.sh"), "--check", check), "a git hook has changed the files", "the check")
	s.wantLog("work")
	s.run("land", s.do("echo 'echo f >formatted; git add formatted' >hook.sh"), "--check", check)
	s.want(files{"formatted": "f\n"})
	expect.Contains(t, s.Git("cat-file", "commit", "HEAD")+s.bed.Read("hooked"), "gpgsig", "main\n")
}

func TestLandChecksAgainIfTheBranchMoves(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo n >new")
	check := "sh " + s.bed.Write("check", "ls >>~/checked; "+until("go"))
	first := s.bed.Start(s.command("land", id, "--check", check))
	s.awaitFile("checked")
	second := s.bed.Start(s.command("land", id, "--check", check))
	second.Await("waiting for another land")
	s.Commit(files{"meanwhile": "m\n"})
	if s.bed.Write("go", ""); first.Wait() != 0 || second.Wait() != 0 {
		t.Fatal(first.Output(), second.Output())
	}
	s.wantLog("work", "work", "Do the work")
	expect.Contains(t, s.bed.Read("checked"), "meanwhile\nnew\n")
}

func TestAfterAFailedLandingTheHintKeepsItsCheck(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo n >new")
	s.fails(args("land", id, "--check", "test ! -e new"), "check")
	expect.Contains(t, s.run("tasks", "--since", "1h"), "it did not land: the check", "land "+id+" --check 'test '\\''!'\\'' -e new' --fix")
}

func TestLandRefusesTheWorkOfAnotherProject(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	other := s.in(gittest.New(t, s.bed.Path("unrelated"), files{"README": "r\n"}))
	other.fails(args("land", s.do("echo n >new")), "another repository")
	other.want(files{"new": gittest.Gone})
}

func TestLandNamesTheFilesThatItsCheckChanged(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	r := s.try("land", s.do("echo n >new"), "--check", "sh -c 'echo formatted >new; touch coverage'")
	expect.Contains(t, r.Stderr, "changed new; the commit does not have")
	s.want(files{"new": "n\n"})
}

func TestLandFixSendsNoPasswordOfTheShell(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	id := s.do("echo n >new")
	s.bed.Env = append(s.bed.Env, "DATABASE_URL=postgres://me:made-up-1@db/x", "DB_PASS=made-up-2", "GITHUB_PAT=made-up-3", "TEST_DB=postgres://postgres:postgres@db/x", "FILE=postgres/conn.go")
	s.try("land", id, "--check", "sh -c 'env; false'", "--fix")
	thread := s.run("thread", id)
	if expect.Contains(t, thread, "DB_PASS=[secret]", "FILE=postgres/conn.go"); strings.Contains(thread, "made-up") {
		t.Error(thread)
	}
}
