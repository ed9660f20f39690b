package patches

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const madeUpKey = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nmade-up\n"

func TestGitListsItsFilesAndLeavesSecretsOut(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	lead.Git("update-index", "--assume-unchanged", "main.go")
	lead.Git("update-index", "--skip-worktree", "sub/keep")
	private := files{".env": "A=made-up\n", "sub/.env.local": "A=made-up\n", "deploy": madeUpKey, "main.go": "made-up\n", "sub/keep": "made-up\n"}
	lead.Write(private)
	lead.Write(files{".env.example": "A=\n", "new.go": "n\n"})

	r := lead.try("ask", "worker", "Fix it", "--git", "-q")
	expect.Contains(t, r.Stderr, "sent: added .env.example", "sent: added new.go", "git add", "--no-assume-unchanged", "--no-skip-worktree")
	for name := range private {
		expect.Contains(t, r.Stderr, name+" is left out")
	}
	if diff := worker.run("apply", strings.TrimSpace(r.Stdout), "--print"); strings.Contains(diff, "made-up") {
		t.Errorf("a secret was sent:\n%s", diff)
	}

	lead.Git("add", ".env")
	expect.Contains(t, worker.run("apply", lead.run("tell", "worker", "With it", "--git", "-q")), "added .env\n")
}

func TestAReplyLeavesSecretsOutAndApplySaysSo(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	worker.Write(files{".env": "A=made-up\n", ".env.old": "A=made-up\n", ".env.same": "A=made-up\n"})
	id := lead.run("ask", "worker", "Fix it", "--git", "-q")
	worker.run("apply", id)
	worker.Write(files{"main.go": "fixed\n", ".env": "A=made-up\nB=2\n", ".env.old": gittest.Gone})
	worker.run("reply", id, "Fixed", "--git")

	if diff := lead.run("apply", id, "--print"); strings.Contains(diff, "made-up") {
		t.Errorf("a secret was sent:\n%s", diff)
	}
	r := lead.try("apply", id)
	if r.Status != 1 || !strings.Contains(r.Stderr, "also changed .env,") || strings.Contains(r.Stderr, ".env.same") || lead.Read("main.go") != "fixed\n" {
		t.Errorf("apply gave %+v", r)
	}
}

func TestTheHomeFolderIsNoProject(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("worker").Stop()
	gittest.New(t, b.Home, files{".profile": "p\n"})
	expect.Contains(t, b.Try("", "ask", "worker", "Fix it", "--git").Stderr, "holds your home folder")
}

func TestApplyKeepsWhatGitCouldNotBringBack(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	lead.Write(files{"draft": "my draft\n", "built": "mine\n", ".git/info/exclude": ".envrc\n"})
	id := lead.run("ask", "worker", "Fix it", "--git", "-q")
	worker.run("apply", id)
	worker.Write(files{"main.go": "fixed\n", "draft": gittest.Gone, "built": "theirs\n", ".envrc": "run this\n", "helper": "h\n"})
	worker.Git("add", "-f", "built", ".envrc")
	worker.run("reply", id, "Fixed", "--git")

	r := lead.try("apply", id)
	expect.Contains(t, r.Stdout, "skipped draft: ", "skipped built: ", "skipped .envrc: ")
	for name, want := range (files{"draft": "my draft\n", "built": "mine\n", ".envrc": gittest.Gone, "main.go": "fixed\n", "helper": "h\n"}) {
		if got := lead.Read(name); got != want || r.Status != 1 {
			t.Errorf("after exit status %d, %s is %q, want %q", r.Status, name, got, want)
		}
	}

	// A file that this thread has delivered may go again.
	again := lead.run("ask", "worker", "Drop the helper", "--re", id, "--git", "-q")
	worker.try("apply", again)
	worker.Write(files{"helper": gittest.Gone})
	worker.run("reply", again, "Dropped", "--git")
	expect.Contains(t, lead.run("apply", again), "deleted helper")
}

func TestApplyFailsRatherThanLeaveACommitOut(t *testing.T) {
	t.Parallel()
	b, lead, _ := setUp(t)
	b.Up("worker").Stop()
	lead.Git("worktree", "add", "-q", b.Path("tree"))
	tree := *lead.Repo
	tree.Dir = b.Path("tree")
	worker := desk{&tree, t, b, "worker"}

	id := lead.run("ask", "worker", "Fix it", "-q")
	fix := worker.Commit(files{"main.go": "fixed\n"})
	worker.Write(files{"notes": "n\n"})
	worker.run("reply", id, "Fixed", "--git")
	lead.fails("git merge "+fix, "apply", id)
	lead.fails("git merge "+fix, "apply", worker.run("tell", "lead", "Also", "--git", "-q"))
	lead.Git("merge", "-q", fix)
	lead.run("apply", id)
	gittest.Same(t, lead.Tree(), worker.Tree())
}
