// Package patches tests --git and apply, with the real commands and the system's git.
package patches

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) {
	standin.Main()
	testbed.Main(m)
}

type files = gittest.Files

// A desk is a name and its checkout.
type desk struct {
	*gittest.Repo
	t    *testing.T
	bed  *testbed.Bed
	name string
}

func setUp(t *testing.T) (b *testbed.Bed, lead, worker desk) {
	b = testbed.New(t)
	app := gittest.New(t, b.Path("app"), files{"main.go": "one\n", "sub/keep": "k\n", ".gitignore": "built\n"})
	return b, desk{app, t, b, "lead"}, desk{app.Clone(b.Path("clone")), t, b, "worker"}
}

// try runs a command in a subfolder of the checkout.
func (d desk) try(args ...string) testbed.Result {
	d.t.Helper()
	there := *d.bed
	there.Home = d.Dir + "/sub"
	return there.Try("", append(args, "--name", d.name)...)
}

func (d desk) run(args ...string) string {
	d.t.Helper()
	r := d.try(args...)
	if r.Status != 0 {
		d.t.Fatalf("%q: %+v", args, r)
	}
	return strings.TrimSpace(r.Stdout)
}

func (d desk) fails(want string, args ...string) {
	d.t.Helper()
	if r := d.try(args...); r.Status != 1 || !strings.Contains(r.Stderr, want) {
		d.t.Errorf("%q: %+v, want status 1 and %q", args, r, want)
	}
}

func wantNoPatchText(t *testing.T, shown string, files ...string) {
	t.Helper()
	expect.Contains(t, shown, files...)
	if strings.Contains(shown, "UEFDS") || strings.Contains(shown, "100644") { // the first is PACK, in base64
		t.Errorf("the patch shows in:\n%s", shown)
	}
}

func TestThereAndBack(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	lead.Write(files{"main.go": "two\r\n", "notes": "\x00\xff"})
	id := lead.run("ask", "worker", "Fix it", "--git", "--file", b.Write("task.md", "as given"), "-q")
	lead.fails("no reply to it has a patch yet", "apply", id)

	record := worker.run("inbox", "take")
	wantNoPatchText(t, record, `as given"`, `"files":[{"status":"modified","path":"main.go"},{"status":"added","path":"notes"}]`)
	raw := worker.try("inbox", "show", id, "--raw")
	if wantNoPatchText(t, raw.Stderr, "added notes"); raw.Stdout != "as given" {
		t.Errorf("--raw printed %q", raw.Stdout)
	}
	expect.Contains(t, worker.run("apply", id, "--print"), "diff --git a/main.go b/main.go", "-one\n+two", "GIT binary patch")
	expect.Contains(t, worker.run("apply", id[len(id)-6:]), "modified main.go\nadded notes")
	gittest.Same(t, worker.Tree(), lead.Tree())

	worker.Write(files{"main.go": "three\r\n"})
	worker.fails("carries no patch", "reply", id, "Busy", "--status", "working", "--git")
	worker.run("reply", id, "Fixed", "--git")
	wantNoPatchText(t, lead.run("wait", id), `"status":"done"`, `"files":[{"status":"modified","path":"main.go"}]`)
	wantNoPatchText(t, lead.run("thread", id), "as given", "added notes", "Fixed")
	lead.run("apply", id)
	gittest.Same(t, lead.Tree(), worker.Tree())

	// In a second round, what the worker has already sent is no change of its own.
	lead.Write(files{"main.go": "four\r\n"})
	again := lead.run("ask", "worker", "Once more", "--re", id, "--git", "-q")
	worker.run("apply", again)
	gittest.Same(t, worker.Tree(), lead.Tree())

	lead.Write(files{"main.go": "five\r\n"})
	worker.fails("conflicts in 1 of its 2 files", "apply", lead.run("tell", "worker", "Mine", "--git", "-q"))
	expect.Contains(t, worker.Read("main.go"), "<<<<<<< ours", "four\r\n", "five\r\n", ">>>>>>> theirs")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker")
	outside := b.Try("", "ask", "worker", "Fix it", "--git")
	expect.Contains(t, outside.Stderr, "is not in a git checkout")
	noise := make([]byte, 13<<20)
	rand.Read(noise)
	lead.Write(files{"noise": string(noise)})
	lead.fails("the largest file is noise", "ask", "worker", "Fix it", "--git")
	if tasks := b.Run("tasks", "--everyone", "--closed", "--json"); tasks != "" || len(b.Pending("worker")) > 0 {
		t.Errorf("something was sent: %s", tasks)
	}

	lead.Write(files{"noise": gittest.Gone, "new": "n\n"})
	worker.fails("has no patch", "apply", lead.run("tell", "worker", "Plain", "-q"))
	id := lead.run("tell", "worker", "Changes", "--git", "-q")
	document := b.Pending("worker")[1].Text()
	_, err := b.Call("worker", testbed.Notify("unproven", "lead", strings.Replace(document, id, "unproven", 1)))
	expect.OK(t, err)
	worker.fails("--any-sender", "apply", "unproven")
	if worker.Read("new") != gittest.Gone {
		t.Error("an unverified patch was applied")
	}
	expect.Contains(t, worker.run("apply", "unproven", "--any-sender"), "added new")

	commit := lead.Commit(files{"main.go": "unpushed\n"})
	worker.fails(commit+", which is missing", "apply", lead.run("ask", "worker", "Fix it", "--git", "-q"))
}

func TestAPatchLargerThanAFrame(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker")
	noise := make([]byte, 1<<20)
	rand.Read(noise)
	lead.Write(files{"noise": string(noise)})
	worker.run("apply", lead.run("ask", "worker", "Fix it", "--git", "-q"))
	gittest.Same(t, worker.Tree(), lead.Tree())
}

func TestHandlerWithACheckoutOfItsOwn(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Write(".config/xfer/adapterd.toml", `[handlers.fix]
plugin = "shell"
git = "~/clone"
config = { command = ["sh", "-c", "cat; echo fixed >>main.go; echo x >>built; wc -l <built"], stdin = "body", reply = true }`)
	worker.Write(files{"private": "p\n"})
	before := worker.Everything()
	b.Up("worker")
	ask := func(want string, flags ...string) string {
		t.Helper()
		id := lead.run(append([]string{"ask", "worker", "Fix it", "-q"}, flags...)...)
		wantNoPatchText(t, lead.run("wait", id, "--timeout", "2m"), `"files":[{"status":"modified","path":"main.go"}]`)
		if lead.run("apply", id); lead.Read("main.go") != want {
			t.Errorf("main.go is %q, want %q", lead.Read("main.go"), want)
		}
		return id
	}
	lead.Write(files{"main.go": "a\n", "extra": "e\n"})
	first := ask("a\nfixed\n", "--git")
	if got := lead.run("wait", first, "--raw"); got != "1" {
		t.Errorf("the command's stdin had more than the empty document: %q", got)
	}
	lead.Write(files{"main.go": "b\n", "extra": gittest.Gone})
	ask("b\nfixed\n", "--git")
	lead.Write(files{"main.go": "a\nfixed\n"})
	last := ask("a\nfixed\nfixed\n", "--re", first)
	if got := lead.run("wait", last, "--raw"); got != "3" {
		t.Errorf("an ignored file has %s lines after three tasks", got)
	}
	gittest.Same(t, worker.Everything(), before)

	commit := lead.Commit(nil)
	r := lead.try("ask", "worker", "Fix it", "--git", "--wait", "2m")
	if expect.Contains(t, r.Stdout, commit+", which is missing"); r.Status != 4 {
		t.Errorf("got %+v", r)
	}
}

func TestAgentHandler(t *testing.T) {
	t.Parallel()
	b, lead, _ := setUp(t)
	command, _ := json.Marshal(standin.Command())
	b.Write(".config/xfer/adapterd.toml", fmt.Sprintf("[handlers.fix]\nplugin = 'agent'\nfrom = 'lead'\ngit = '~/clone'\nconfig = { command = %s, dir = 'sub' }", command))
	b.Up("worker")
	lead.Write(files{"main.go": "a\n"})
	id := lead.run("ask", "worker", "do recall", "--git", "-q")
	wantNoPatchText(t, lead.run("wait", id, "--raw", "--timeout", "2m"), "modified main.go")
	// The stand-in keeps its notes where it works.
	expect.Contains(t, lead.run("apply", id), "added sub/calls")
}

func TestHandlerThatRunsApply(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Write(".config/xfer/adapterd.toml", fmt.Sprintf(`[handlers.fix]
plugin = "shell"
config = { command = ["sh", "-c", "cat; xfer apply && echo fixed >>main.go"], dir = %q, stdin = "record", reply = true }`, worker.Dir))
	b.Up("worker")
	lead.Write(files{"main.go": "a\n"})
	var reply struct {
		ReplyTo  string `json:"reply_to"`
		Document string
	}
	expect.OK(t, json.Unmarshal([]byte(lead.run("ask", "worker", "Fix it", "--git", "--wait", "2m")), &reply))
	wantNoPatchText(t, reply.Document, `"path":"main.go"`)
	if lead.run("apply", reply.ReplyTo); lead.Read("main.go") != "a\nfixed\n" {
		t.Errorf("main.go is %q", lead.Read("main.go"))
	}
	if left, _ := os.ReadDir(b.Path("tmp")); strings.Contains(fmt.Sprint(left), "xfer-patch") {
		t.Errorf("left behind: %v", left)
	}
}

func TestApplyNeverOverwritesWorkThatItsSenderHasNotSeen(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	id := lead.run("ask", "worker", "Fix it", "--git", "-q")
	worker.run("apply", id)
	worker.Write(files{"main.go": "the worker's\n", "logo": "\x00ours"})
	worker.fails("not running", "reply", id, "Fixed", "--git", "--if-running")

	lead.Write(files{"main.go": "the lead's\n", "logo": "\x00theirs"})
	worker.try("apply", lead.run("ask", "worker", "Again", "--re", id, "--git", "-q"))
	expect.Contains(t, worker.Read("main.go"), "the worker's", "<<<<<<<")
	if worker.Read("logo") != "\x00ours" || worker.Git("show", ":3:logo") != "\x00theirs" {
		t.Errorf("logo is %q", worker.Read("logo"))
	}
}

func TestALaterRoundLeavesTheWorkerWithWhatTheAskerHas(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	lead.Write(files{"main.go": "two\n", "junk": "j\n", "plan": "first\n"})
	first := lead.run("ask", "worker", "Fix it", "--git", "-q")
	worker.run("apply", first)
	worker.Write(files{".gitignore": gittest.Gone, "sub/keep": "bad\n", "extra": "e\n", "good": "g\n"})
	worker.run("reply", first, "Fixed", "--git")
	lead.run("apply", first)
	round := func(verb, re string, edits files) string {
		t.Helper()
		lead.Write(edits)
		id := lead.run(verb, "worker", "Again", "--re", re, "--git", "-q")
		worker.run("apply", id)
		gittest.Same(t, worker.Tree(), lead.Tree())
		return id
	}

	// The asker undoes changes of both sides, and rewrites a line of its own.
	round("ask", first, files{"main.go": "one\n", "junk": gittest.Gone, "plan": "second\n", ".gitignore": "built\n", "sub/keep": "k\n", "extra": gittest.Gone})
	// It names the first task again, and then follows an open one up.
	third := round("ask", first, files{"plan": "third\n", "more": "m\n"})
	round("tell", third, files{"plan": "fourth\n", "more": gittest.Gone})

	worker.Write(files{"good": "not sent yet\n"})
	lead.Write(files{"good": gittest.Gone})
	worker.fails("conflicts in 1", "apply", lead.run("tell", "worker", "Drop it", "--re", third, "--git", "-q"))
	if got := worker.Read("good"); got != "not sent yet\n" {
		t.Errorf("work that the asker has never seen is now %q", got)
	}
}

func TestRoundsByHandMakeOneChange(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	id := lead.run("ask", "worker", "Fix it", "-q")
	worker.Write(files{"main.go": "buggy\n", "new": "n\n"})
	worker.run("reply", id, "Fixed", "--git")
	for _, version := range []string{"better\n", "right\n"} {
		again := lead.run("ask", "worker", "Again", "--re", id, "-q")
		worker.Commit(files{"main.go": version})
		worker.run("reply", again, "Fixed", "--git")
	}
	lead.Write(files{"test": "t\n"})
	last := lead.run("ask", "worker", "Pass this", "--re", id, "--git", "-q")
	worker.run("apply", last)
	worker.Write(files{"test": "passes\n"})
	worker.run("reply", last, "Half", "--git", "--status", "needs-input")
	lead.run("apply", id)
	worker.Write(files{"test": "t\n", "more": "m\n"})
	worker.run("reply", last, "Done", "--git")
	lead.run("apply", id)
	if gittest.Same(t, lead.Tree(), worker.Tree()); lead.Read("main.go") != "right\n" {
		t.Errorf("main.go is %q", lead.Read("main.go"))
	}
}

func TestAReplyCarriesOnlyTheWork(t *testing.T) {
	t.Parallel()
	b, lead, ahead := setUp(t)
	b.Up("worker").Stop()
	careless := desk{lead.Clone(b.Path("careless")), t, b, "worker"}
	ahead.Commit(files{"upstream": "u\n"})
	ahead.Write(files{"private": "p\n"})
	lead.Write(files{"main.go": "asked\n", "draft": "d\n"})
	inTheSameCheckout := desk{lead.Repo, t, b, "worker"}
	for i, worker := range []desk{ahead, careless, inTheSameCheckout} {
		id := lead.run("ask", "worker", "Fix it", "--git", "-q")
		if i == 0 {
			worker.run("apply", id)
		}
		worker.Write(files{"sub/keep": "fixed\n"})
		worker.Git("commit", "-qm", "fix", "sub")
		worker.run("reply", id, "Fixed", "--git")
		expect.Contains(t, lead.run("wait", id), `"files":[{"status":"modified","path":"sub/keep"}]`)
	}
}

func TestApplyMergesTheCommitsThatAPatchCarries(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	id := lead.run("ask", "worker", "Fix it", "-q")
	fix := worker.Commit(files{"main.go": "fixed\n"})
	worker.Write(files{"notes": "n\n"})
	worker.run("reply", id, "Fixed", "--git")
	expect.Contains(t, lead.run("wait", id), `"commits":[{"id":"`+fix)
	lead.run("apply", id)
	gittest.Same(t, lead.Tree(), worker.Tree())

	third := desk{lead.Clone(b.Path("third")), t, b, "lead"}
	third.run("apply", worker.run("tell", "lead", "Mine", "--git", "-q"))
	gittest.Same(t, third.Tree(), worker.Tree())
	third.Git("cat-file", "-e", fix)
}

func TestAReplyUndoesNothingThatItLeavesOut(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	var re []string
	for _, name := range []string{"first", "second"} {
		id := lead.run(append([]string{"ask", "worker", "Add a file", "--git", "-q"}, re...)...)
		worker.run("apply", id)
		worker.Write(files{name: "n\n"})
		worker.run("reply", id, "Half done", "--git", "--status", "failed")
		expect.Contains(t, lead.try("apply", id).Stderr, "closed as failed")
		gittest.Same(t, lead.Tree(), worker.Tree())
		re = []string{"--re", id}
	}
}

func TestApplyingAConflictAgainChangesNothing(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	lead.Write(files{"main.go": "the lead's\n"})
	worker.Write(files{"main.go": "the worker's\n"})
	id := lead.run("tell", "worker", "Mine", "--git", "-q")
	worker.fails("conflicts in 1", "apply", id)
	marked := worker.Tree()
	worker.fails("has a conflict already", "apply", id)
	gittest.Same(t, worker.Tree(), marked)
}
