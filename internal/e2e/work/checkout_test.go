package work

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestEachRunningTaskHasItsOwnCheckout(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "concurrency = 3")
	var ids []string
	for _, name := range []string{"a", "b", "c"} {
		ids = append(ids, s.ask("Meet", fmt.Sprintf("echo %[1]s >%[1]s; touch ~/%[1]s; %s; %s; %s; pwd", name, until("a"), until("b"), until("c"))))
	}
	paths := map[string]bool{}
	for i, id := range ids {
		paths[s.answer(id)] = true
		if got, want := s.run("apply", id), "added "+"abc"[i:i+1]; got != want {
			t.Errorf("apply printed %q, want %q", got, want)
		}
	}
	if len(paths) != 3 {
		t.Errorf("the tasks ran in %v", paths)
	}

	// A thread returns to its own path, and waits for it.
	var first int
	for i, id := range ids {
		if strings.HasSuffix(s.answer(id), "checkout") {
			first = i
		}
	}
	blocker := s.ask("Block", "echo x >~/blocking; "+until("go"))
	s.awaitFile("blocking")
	again := s.ask("Again", "pwd", "--re", ids[first])
	expect.Eventually(t, "the follow-up to wait", func() bool { return strings.Contains(s.run("tasks"), "its thread's checkout") })
	s.bed.Write("go", "")
	if s.answer(blocker); s.answer(again) != s.answer(ids[first]) {
		t.Errorf("the thread moved from %s to %s", s.answer(ids[first]), s.answer(again))
	}
}

func TestAFollowUpWaitsForTheTaskBeforeIt(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "concurrency = 3")
	first := s.ask("First", until("go")+"; echo 1 >log")
	second := s.ask("Second", "echo 2 >>log", "--re", first)
	s.bed.Write("go", "")
	s.answer(second)
	s.run("apply", first)
	s.want(files{"log": "1\n2\n"})
}

func TestACheckoutIsFaithfulAndChangesNothingOfTheUsers(t *testing.T) {
	s := newShop(t)
	s.bed.Write(".gitconfig", fmt.Sprintf("[includeIf \"gitdir:%s/\"]\npath = work.inc\n", s.Dir))
	s.bed.Write("work.inc", "[user]\nname = At Work\nemail = work@example.com\n")
	s.Git("tag", "-am", "first", "v1.0")
	s.Git("remote", "add", "origin", "/nowhere")
	s.Git("config", "xfer.check", "mine")
	s.Write(files{".git/info/exclude": ".env.local\nnotes\n", "other": "stashed\n"})
	s.Git("stash")
	s.Write(files{"notes": "mine\n"})
	before := s.Everything()
	s.up(s.Dir, "")

	id := s.do(`git describe; git remote get-url origin; git config xfer.check; git stash list | wc -l
		echo A=1 >.env.local; echo theirs >notes; echo new >new; git add -A; git commit -qm work; git log -1 --format=%an
		git stash pop || true; git config xfer.check theirs; git branch -f main; git tag -d v1.0; git gc -q --prune=now`)
	expect.Contains(t, strings.Join(strings.Fields(s.answer(id)), " "), "v1.0 /nowhere mine 0 At Work")
	gittest.Same(t, s.Everything(), before)
	s.run("apply", id)
	s.want(files{"new": "new\n", "notes": "mine\n", ".env.local": gittest.Gone})

	// A .git that points at the user's repository must not lead our own commands there.
	before = s.Everything()
	id = s.do("rm -rf .git; echo 'gitdir: " + s.Dir + "/.git' >.git; echo saved >saved")
	s.do("test ! -e saved; test $(git config xfer.check) = mine")
	gittest.Same(t, s.Everything(), before)
	if got := s.run("apply", id); got != "added saved" {
		t.Errorf("apply printed %q", got)
	}
}

func TestACheckoutIsResetAndStaysWarm(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, "setup = ['sh', '-c', 'echo run >>built; echo made >by-setup']")
	first := s.do(`mkdir .claude; echo '{}' >.claude/settings.local.json; echo junk >junk; echo hidden >other
		git update-index --assume-unchanged other; git config core.hooksPath /theirs; touch .git/index.lock .git/MERGE_HEAD
		mkdir -p locked/in; touch locked/in/file; chmod 500 locked/in locked`)
	if diff := s.run("apply", first, "--print"); strings.Contains(diff, "by-setup") {
		t.Errorf("what the setup wrote is in the work:\n%s", diff)
	}
	second := s.do(`ls -A | tr '\n' ' '; find . -name settings.local.json; cat other built; git config core.hooksPath || git commit -q --allow-empty -m x`)
	if got := strings.Join(strings.Fields(s.answer(second)), " "); strings.Contains(got, "settings") || strings.Contains(got, "junk") || strings.Contains(got, "locked") || !strings.HasSuffix(got, " o run run") {
		t.Errorf("the next task saw: %s", got)
	}
	s.do("echo garbage >.git/index; rm -rf .git/objects")
	s.do("git status --short | grep -v by-setup && exit 1; test -f main")
}

// roundTrip has dev run a script, applies its work in a copy of the user's checkout, and then lands it.
func (s *shop) roundTrip(script string, want files, flags ...string) {
	s.t.Helper()
	id := s.do(script, flags...)
	copied := *s.Repo
	copied.Dir = s.bed.Path("copy-" + id)
	expect.OK(s.t, exec.Command("cp", "-a", s.Dir, copied.Dir).Run())
	s.in(&copied).run("apply", id)
	s.in(&copied).want(want)
	s.run("land", id)
	if s.want(want); s.Git("status", "--short") != "" {
		s.t.Errorf("after landing: %s", s.Git("status", "--short"))
	}
}

func TestGitLFS(t *testing.T) {
	testbed.Need(t, "git-lfs")
	s := newShop(t)
	s.Git("lfs", "install", "--local")
	s.Commit(files{".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large\n"})
	theirs := s.Clone(s.bed.Path("theirs"))
	theirs.Git("lfs", "install", "--local")
	theirs.Git("lfs", "pull")
	s.Commit(files{"unpushed.bin": "on no server\n"})
	s.Git("update-ref", "refs/remotes/origin/main", "HEAD~")
	s.up(theirs.Dir, "")
	s.roundTrip("echo more >>a.bin; cp unpushed.bin new.bin; echo more >>new.bin", files{"a.bin": "large\nmore\n", "new.bin": "on no server\nmore\n"}, "--git")
	expect.Contains(t, s.Git("show", "HEAD:new.bin"), "oid sha256:")
	s.Git("lfs", "fsck")
}

func TestGitCrypt(t *testing.T) {
	testbed.Need(t, "git-crypt")
	s := newShop(t)
	s.Git("crypt", "init")
	s.Commit(files{".gitattributes": "*.txt filter=git-crypt diff=git-crypt\n", "a.txt": "plain\n"})
	locked := s.Clone(s.bed.Path("locked"))
	dev := s.up(s.Dir, "")
	s.roundTrip("echo more >>a.txt; echo new >b.txt", files{"a.txt": "plain\nmore\n", "b.txt": "new\n"})
	expect.Contains(t, s.Git("cat-file", "blob", "HEAD:b.txt"), "GITCRYPT")

	// A worker with no key can only damage the ciphertext, and cannot encrypt.
	dev.Stop()
	locked.Git("pull", "-q")
	s.up(locked.Dir, "")
	damaged, before := s.do("echo more >>a.txt"), s.Tree()
	s.fails(args("apply", damaged), "nothing was changed")
	s.fails(args("land", damaged), "did not land")
	gittest.Same(t, s.Tree(), before)
	s.run("land", s.do("echo new >c.txt"))
	expect.Contains(t, s.Git("cat-file", "blob", "HEAD:c.txt"), "GITCRYPT")
}

func TestSubmodules(t *testing.T) {
	s := newShop(t)
	lib := gittest.New(t, s.bed.Path("lib"), files{"code": "lib\n"})
	s.Git("-c", "protocol.file.allow=always", "submodule", "add", "-q", lib.Dir, "lib")
	s.Commit(nil)
	s.up(s.Dir, "")
	s.roundTrip("cp lib/code copy; git submodule update --init", files{"copy": "lib\n"})
	s.run("land", s.do("test -f lib/code; echo 2 >second"), "--check", "test -f lib/code")

	// No patch holds a change inside a submodule, so its checkout is kept.
	inner := s.do("echo changed >>lib/code; echo 3 >third")
	s.fails(args("land", inner), "also changed lib")
	s.do("test $(cat lib/code) = lib")
	again := s.do("grep changed lib/code; git -C lib checkout code", "--re", inner)
	s.run("land", again)
	s.want(files{"third": "3\n", "lib/code": "lib\n"})
}

func TestOtherKindsOfClone(t *testing.T) {
	for name, flags := range map[string][]string{
		"blobless": {"--no-local", "--filter=blob:none", "--no-checkout"}, "bare": {"--bare"}, "shallow": {"--no-local", "--depth=1"}, "sparse": {"--sparse"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.Git("config", "uploadpack.allowFilter", "true")
			s.Commit(files{"deep/file": "d\n"})
			s.up(s.Clone(s.bed.Path("theirs"), flags...).Dir, "")
			s.roundTrip("git log -p >/dev/null; echo more >>deep/file", files{"deep/file": "d\nmore\n"})
		})
	}
}

func TestLandingInAPartialCloneAndAWorktree(t *testing.T) {
	s := newShop(t)
	s.Git("config", "uploadpack.allowFilter", "true")
	s.Commit(files{"main": lines(edits{1: "upstream"})})
	partial := s.in(s.Clone(s.bed.Path("partial"), "--no-local", "--filter=blob:none"))
	partial.Git("worktree", "add", "-q", "-b", "topic", s.bed.Path("tree"), "HEAD~")
	tree := *partial.Repo
	tree.Dir = s.bed.Path("tree")
	s.up(s.Dir, "")
	id := s.do(setLine(20, "work"))
	partial.run("land", id)
	partial.want(files{"main": lines(edits{1: "upstream", 20: "work"})})
	s.in(&tree).run("land", id)
	s.in(&tree).want(files{"main": lines(edits{20: "work"})})
}

func TestLineEndsAreConvertedOnEachSide(t *testing.T) {
	s := newShop(t)
	crlf := func(e edits) string { return strings.ReplaceAll(lines(e), "\n", "\r\n") }
	s.up(s.Dir, "")
	windows := s.in(s.Clone(s.bed.Path("windows"), "-c", "core.autocrlf=true"))
	windows.Write(files{"main": crlf(edits{1: "asked"})})
	id := windows.do(`grep -c "$(printf '\r')" main && exit 1; `+setLine(18, "work"), "--git")
	windows.Write(files{"main": crlf(edits{1: "asked", 3: "since"})})
	windows.run("apply", id)
	windows.want(files{"main": crlf(edits{1: "asked", 3: "since", 18: "work"})})
	windows.Commit(nil)
	windows.roundTrip(setLine(10, "more"), files{"main": crlf(edits{1: "asked", 3: "since", 10: "more", 18: "work"})})
}

func TestUnpushedCommitsTravel(t *testing.T) {
	s := newShop(t)
	s.up(s.Clone(s.bed.Path("theirs")).Dir, "")
	mine := s.in(s.Clone(s.bed.Path("mine")))
	commit := mine.Commit(files{"other": "unpushed\n"})
	r := mine.try("ask", "dev", "Look", "--git", "-q", "--file", s.bed.Write("look", "git rev-parse HEAD; echo more >>other"))
	id := strings.TrimSpace(r.Stdout)
	if expect.Contains(t, r.Stderr, "sent: commit "+commit[:12]+" work"); mine.answer(id) != commit {
		t.Errorf("the worker was on %s", mine.answer(id))
	}
	mine.do("true")
	mine.run("land", mine.do("echo again >>other", "--re", id))
	mine.want(files{"other": "unpushed\nmore\nagain\n"})

	// A repository with no remote sends no commit.
	commit = s.Commit(files{"other": "private\n"})
	expect.Contains(t, s.failure(s.ask("Look", "true", "--git")), commit+", which is missing")
}

func TestARepositoryWithNoCommitIsRefused(t *testing.T) {
	s := newShop(t)
	s.up(gittest.New(t, s.bed.Path("unborn"), nil).Dir, "")
	expect.Contains(t, s.failure(s.ask("Begin", "true")), "no commit yet")
}

func TestUnusedCheckoutsAreCleanedUp(t *testing.T) {
	s := newShop(t)
	dev := s.up(s.Dir, "concurrency = 2")
	open := s.ask("Stay open", "echo w >work; pwd >~/open; "+until("go"))
	s.awaitFile("open")
	id := s.do("pwd; echo n >new")
	idle := s.answer(id)
	s.run("land", id)
	dev.Kill()

	then := time.Now().AddDate(0, 0, -40)
	expect.OK(t, filepath.WalkDir(string(s.bed.Dir), func(path string, _ fs.DirEntry, err error) error { return cmp.Or(err, os.Chtimes(path, then, then)) }))
	s.run("tell", "dev", "This runs the clean-up")
	landing, _ := filepath.Glob(s.bed.Dir.Ledger("landing", "*", "checkout"))
	if durable.Exists(idle) || len(landing) > 0 {
		t.Errorf("left: %s or %v", idle, landing)
	}
	s.bed.Write("go", "")
	if !durable.Exists(strings.TrimSpace(s.bed.Read("open")) + "/work") {
		t.Errorf("the checkout of the open task %s is gone", open)
	}
}
