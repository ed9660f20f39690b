package work

// These tests have workers that use git in unexpected ways, and setups and checks that write files.

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
)

// wantPatch checks which files the work of a task changes.
func (s *shop) wantPatch(id string, names ...string) {
	s.t.Helper()
	diff := s.run("apply", id, "--print")
	for _, name := range names {
		expect.Contains(s.t, diff, "diff --git a/"+name+" ")
	}
	if strings.Count(diff, "diff --git ") != len(names) {
		s.t.Errorf("want changes to %q only:\n%s", names, diff)
	}
}

func TestATaskIsNotDoneIfItsWorkerMovesToAnotherBase(t *testing.T) {
	s := newShop(t)
	s.Git("branch", "older")
	s.Commit(files{"mine": "unpushed\n"})
	s.Git("switch", "-qc", "newer")
	s.Commit(files{"unreleased": "u\n"})
	s.Git("switch", "-q", "main")
	s.up(s.Dir, "")

	const fix = "echo fix >fix; git add fix; git commit -qm Fix; "
	older := s.ask("Fix", "git checkout -q -b fix older; "+fix)
	for _, id := range []string{older, s.ask("Fix", fix+"git rebase -q newer")} {
		expect.Contains(t, s.failure(id), "left the commit at which the task began")
	}
	s.run("land", s.do("git rebase -q --onto main older", "--re", older))
	s.want(files{"mine": "unpushed\n", "fix": "fix\n", "unreleased": gittest.Gone})

	for _, script := range []string{
		"echo more >>other; git commit -qa --amend -m Amended",
		"git reset -q --soft HEAD~; echo more >>other",
		"echo more >>other; GIT_COMMITTER_DATE=2000-01-01T00:00:00Z git commit -qam Backdated",
		"git switch -qc topic; echo more >>other; git commit -qam More; git update-ref refs/remotes/origin/topic HEAD",
	} {
		s.wantPatch(s.do(script), "other")
	}
	s.wantPatch(s.do("git rm -q fix; git commit -q --amend --allow-empty -m Amended"), "fix")
}

// withOrigin gives the checkout a remote, and returns that.
func (s *shop) withOrigin() *gittest.Repo {
	s.Git("clone", "-q", ".", s.bed.Path("origin"))
	s.Git("remote", "add", "origin", s.bed.Path("origin"))
	origin := *s.Repo
	origin.Dir = s.bed.Path("origin")
	return &origin
}

func TestCommitsThatAWorkerFetchesAreNotItsWork(t *testing.T) {
	s := newShop(t)
	origin := s.withOrigin()
	s.up(s.Dir, "")
	id := s.ask("Fix", "echo 1 >~/begun; "+until("pushed")+"; echo f >fix; git add fix; git commit -qm Fix; git pull -q --rebase origin main")
	s.awaitFile("begun")
	origin.Commit(files{"theirs": "t\n"})
	s.bed.Write("pushed", "")
	expect.Contains(t, s.failure(id), "left the commit at which the task began")

	origin.Git("tag", "v1", origin.Git("commit-tree", "-m", "Release", "HEAD^{tree}"))
	s.Write(files{"other": "uncommitted\n"})
	for _, script := range []string{
		"git fetch -q origin main:review",
		"git fetch -q --tags origin",
		"git worktree add -q --detach ~/gone; rm -rf ~/gone",
		"git stash -q; git stash apply -q",
		"git commit -qam A; git checkout -q HEAD~; git checkout -q -; git commit -q --amend -m B",
		"git switch -qc topic; git commit -qam A; git push -q origin topic; git fetch -q",
	} {
		if reply := s.run("wait", s.ask("Look", script, "--git"), "--timeout", "2m"); strings.Contains(reply, "is kept in") {
			t.Errorf("%s: %s", script, reply)
		}
	}
}

func TestAWorkerMayAmendInAShallowClone(t *testing.T) {
	s := newShop(t)
	s.Commit(files{"second": "2\n"})
	s.Git("clone", "-q", "--depth", "1", "file://"+s.Dir, s.bed.Path("shallow"))
	s.up(s.bed.Path("shallow"), "")
	s.wantPatch(s.do("echo more >>other; git commit -qa --amend -m Amended"), "other")
}

func TestWorkThatIsNotInTheFilesIsKeptAndReported(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	const commit = "echo precious >new; git add new; git commit -qm New; "
	for _, script := range []string{
		commit + "git checkout -q main",
		"git switch -qc topic; " + commit + "git checkout -q main",
		"git worktree add -q --detach built; echo precious >built/new",
	} {
		expect.Contains(t, s.failure(s.ask("Work", script)), "none of the work is in the files", "is kept in")
	}

	first := s.do("echo c >earlier")
	swept := s.ask("Work", "git switch -qc topic; echo n >new; git add -A; git commit -qm New; git switch -q main", "--after", first)
	expect.Contains(t, s.failure(swept), "none of the work is in the files")

	s.Write(files{"other": "uncommitted\n"})
	reverted := s.ask("Work", "git switch -qc topic; git commit -qam All; git switch -q main", "--git")
	s.failure(reverted)
	s.run("apply", reverted)
	s.want(files{"other": "uncommitted\n"})

	questioned := s.do("echo x >other; git stash -q; echo n >new")
	s.do("true", "--re", questioned)
	s.do("true", "--re", questioned)

	stopped := s.ask("Rebase", "git switch -qc side; echo a >other; git commit -qam A; git switch -q --detach main; "+
		"echo b >other; git commit -qam B; "+commit+"git rebase side || { git branch -D side; exit 1; }")
	expect.Contains(t, s.failure(stopped), "is kept in")
	s.wantPatch(s.do("git rebase --abort", "--re", stopped), "new", "other")
}

func TestAnIgnoredFileOfTheSetupIsNotSentWhenTheWorkerUnignoresIt(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, `setup = ["sh", "-c", "echo made-up >built"]`)
	id := s.do("echo node_modules >.gitignore; git add -A")
	s.wantPatch(id, ".gitignore")
	s.fails(args("land", id), "also changed built")
	s.wantPatch(s.do("echo n >new", "--re", id), ".gitignore", "new")
	s.wantPatch(s.do("echo '*.log' >>.gitignore; git add -f built"), ".gitignore", "built")
	s.wantPatch(s.do("echo node_modules >.gitignore; rm built; echo mine >built; touch -t 209901010000 built"), ".gitignore", "built")
}

func TestASecretThatTheSetupAddsToATrackedFileIsNotSent(t *testing.T) {
	s := newShop(t)
	const token = "echo //example.com/:_authToken=madeupmadeupmadeup"
	s.up(s.Dir, `setup = ["sh", "-c", "grep -q Token other || `+token+` >>other"]`)
	id := s.do("echo more >>other; echo n >new; git commit -qam More")
	s.wantPatch(id, "new")
	s.fails(args("land", id), "also changed other")
	s.wantPatch(s.do("git add other", "--re", id), "new")

	own := s.do(token + " >>main")
	s.run("land", s.do("echo clean >main", "--re", own))
	s.want(files{"main": "clean\n"})
}

func TestATaskKeepsAllItsWorkWhileAnotherUsesItsCheckout(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, `setup = ["sh", "-c", "echo generated >other; echo $$ >stamp"]`)
	id := s.ask("Ask", `echo precious >built; git add -f built; echo edited >>other
xfer reply "$(cut -d'"' -f4 "$XFER_RECORD")" Which? --status needs-input`)
	if r := s.try("wait", id, "--timeout", "2m"); r.Status != 5 {
		t.Fatalf("%+v", r)
	}
	s.do("true")
	s.run("tell", "dev", "true", "--re", id)
	s.answer(id)
	s.wantPatch(id, "built", "other")
}

func TestWhatACheckWritesIsNeverWork(t *testing.T) {
	s := newShop(t)
	worker := s.up(s.Dir, `check = ["sh", "-c", "echo 1 | tee coverage other ~/checking; `+until("go")+`"]`)
	id := s.ask("Add", "echo n >new")
	s.awaitFile("checking")
	worker.Kill()
	s.bed.Write("go", "")
	s.up(s.Dir, `check = ["sh", "-c", "echo 1 >coverage"]`)
	s.answer(id)
	s.wantPatch(id, "new")

	kept := s.do("echo x >other; git stash -q; echo n >new")
	s.wantPatch(s.do("echo n >second", "--re", kept), "new", "second")
}

func TestAWorkerCanFixASetupThatItsOwnWorkHasBroken(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, `setup = "test ! -e breaks"`)
	id := s.do("touch breaks")
	expect.Contains(t, s.failure(s.ask("No fix", "echo n >new", "--re", id)), "the setup (test")
	s.wantPatch(s.do("rm breaks", "--re", id), "new")
}

func TestAFollowUpDoesNotBeginWithoutASetupThatFailedOnlyOnce(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, `setup = ["sh", "-c", "rm -f built; if rm ~/outage; then exit 1; fi; touch built"]`)
	id := s.do("echo n >new")
	s.bed.Write("outage", "")
	s.do("test -e built", "--re", id)
}

func TestChangesInASubmoduleAreKept(t *testing.T) {
	s := newShop(t)
	library := gittest.New(t, s.bed.Path("library"), files{"lib": "l\n"})
	for _, name := range []string{"sub", "absent"} {
		s.Git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.Dir, name)
	}
	s.Git("commit", "-qm", "Submodules")
	expect.OK(t, cmp.Or(os.RemoveAll(s.Dir+"/absent"), os.Mkdir(s.Dir+"/absent", 0o700)))
	s.up(s.Dir, `setup = "touch sub/lib.o"`)
	s.run("land", s.do("echo n >new; touch sub/more.o"))
	expect.Contains(t, s.run("wait", s.do("echo precious >sub/new.c")), "is kept in")
	s.fails(args("land", s.do("echo precious >>sub/lib; echo n >second")), "also changed sub")
	s.fails(args("land", s.do("echo precious >absent/new; echo n >second")), "also changed absent")
}

func TestATaskFromACheckoutNeverGoesOnInTheUsersFiles(t *testing.T) {
	s := newShop(t)
	worker := s.up(s.Dir, "")
	id := s.ask("Add", "echo n | tee new ~/begun; "+until("go"))
	s.awaitFile("begun")
	worker.Kill()
	s.bed.Write("go", "")
	worker = s.bed.Up("dev", "--config", s.bed.Write("plain.toml", "[handlers.work]\nplugin = 'shell'\nconfig = { command = 'sh -e', reply = true, dir = 'app' }"))
	worker.Await("began in a checkout")
	s.want(files{"new": gittest.Gone})

	worker.Stop()
	s.up(s.Dir, "")
	s.answer(id)
	s.wantPatch(id, "new")
}

func TestAStashSurvivesAMoveOfTheRepository(t *testing.T) {
	s := newShop(t)
	worker := s.up(s.Dir, "")
	id := s.ask("Add", "if [ ! -e ~/begun ]; then echo precious >new; git stash -qu; echo 1 >~/begun; "+until("never")+"; fi; git stash pop")
	s.awaitFile("begun")
	worker.Kill()
	expect.OK(t, os.Rename(s.Dir, s.Dir+"-moved"))
	s.Dir += "-moved"
	s.up(s.Dir, "")
	s.answer(id)
	s.wantPatch(id, "new")
}

func TestAWorkerMayPruneItsCheckout(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "")
	s.run("land", s.do("echo b >>new; git gc -q --prune=now", "--after", s.do("echo a >new")))
	s.want(files{"new": "a\nb\n"})
}

func TestACheckMayPruneItsCheckout(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, `check = "git gc -q --prune=now"`)
	kept := s.do("echo x >other; git stash -q; echo n >new")
	s.wantPatch(s.do("echo 2 >>new", "--re", kept), "new")
}
