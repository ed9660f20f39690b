package patch_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
)

type (
	files = gittest.Files
	edits = map[int]string
)

const gone = gittest.Gone

var lines = gittest.Lines

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Setenv("GIT_DIR", "/as/in/a/hook")
	m.Run()
}

func pair(t *testing.T, first files, initFlags ...string) (sender, receiver *gittest.Repo) {
	t.Helper()
	sender = gittest.New(t, t.TempDir(), first, initFlags...)
	return sender, sender.Clone(t.TempDir())
}

func open(t *testing.T, r *gittest.Repo) *patch.Checkout {
	t.Helper()
	c, err := patch.Open(r.Dir)
	expect.OK(t, err)
	t.Cleanup(c.Close)
	return c
}

// take returns r's patch as its receiver reads it.
func take(t *testing.T, r *gittest.Repo) *handoff.Patch {
	t.Helper()
	c := open(t, r)
	found, err := c.ChangesSince(patch.State{Base: c.Head()}, nil)
	expect.OK(t, err)
	p, err := c.Seal(found.Sent, nil)
	expect.OK(t, err)
	p, err = handoff.ParsePatch(p.String())
	expect.OK(t, err)
	return p
}

func tryApply(c *patch.Checkout, p *handoff.Patch) ([]patch.Outcome, error) {
	if err := c.Unpack(p); err != nil {
		return nil, err
	}
	d, err := c.Incoming(p)
	if err != nil {
		return nil, err
	}
	return c.Apply([]patch.Delta{d}, nil)
}

func apply(t *testing.T, r *gittest.Repo, p *handoff.Patch) (conflicts string) {
	t.Helper()
	outcomes, err := tryApply(open(t, r), p)
	expect.OK(t, err)
	for _, o := range outcomes {
		if o.Conflict != "" {
			conflicts += o.Path() + " "
		}
	}
	return strings.TrimSpace(conflicts)
}

func wantChanges(t *testing.T, p *handoff.Patch, want string) {
	t.Helper()
	var got []string
	for _, c := range p.Changes {
		got = append(got, c.String())
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("the changes are %q, want %q", got, want)
	}
}

func TestExact(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ attributes, format, config string }{
		"plain":  {format: "sha1"},
		"sha256": {format: "sha256"},
		"every setting": {"*.crlf text eol=crlf\n*.up filter=up diff=up\n", "sha1", "core.safecrlf=true core.quotePath=true diff.noprefix=true " +
			"diff.external=false diff.renames=false diff.up.textconv=false color.ui=always apply.whitespace=error status.showUntrackedFiles=no " +
			"filter.up.clean=rev filter.up.smudge=rev core.splitIndex=true core.ignoreStat=true merge.renames=false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sender, receiver := pair(t, files{
				".gitignore": "*.log\n", ".gitattributes": c.attributes, "edit": "a\n", "deleted/x": "x\n", "old": lines(nil), "mode": "run\n",
				"bin": "\x00\x01", "ends": "a\nb\n", "a.crlf": "a\r\n", "file": "f\n", "dir/inner": "i\n", "link": "-> edit", "staged": "1\n",
			}, "--object-format="+c.format)
			sender.Write(files{"staged": "2\n"})
			sender.Git("add", "staged")
			for setting := range strings.FieldsSeq(c.config) {
				key, value, _ := strings.Cut(setting, "=")
				sender.Git("config", key, value)
				receiver.Git("config", key, value)
			}
			sender.Write(files{
				"edit": "a \nno end", "deleted": gone, "old": gone, "new/place": lines(edits{3: "x"}), "bin": "\x00\xff\r\n", "ends": "a\r\nb\n",
				"a.crlf": "a\r\nb\r\n", "file": gone, "file/now": "d\n", "dir": "now a file\n", "link": "-> /nowhere", "staged": "3\n",
				"latin1": "caf\xe9\n", "utf16": "\xff\xfea\x00", "empty": "", "run.sh": "#!/bin/sh\n", "x.up": "abc\n",
				"-a b\t\"c\"\n\\交*": "odd\n", ":(top)x": "magic\n", "skipped.log": "ignored\n",
			})
			if runtime.GOOS == "linux" {
				sender.Write(files{"caf\xe9": "a name that is not UTF-8\n"})
			}
			expect.OK(t, os.Chmod(filepath.Join(sender.Dir, "mode"), 0o755))

			before, index := sender.Everything(), receiver.Read(".git/index")
			p := take(t, sender)
			gittest.Same(t, sender.Everything(), before)
			expect.Contains(t, p.Describe(), "renamed old -> new/place", "deleted deleted/x", "modified mode", "added empty")
			want := sender.Tree()
			delete(want, "skipped.log")
			for range 2 {
				if conflicts := apply(t, receiver, p); conflicts != "" {
					t.Errorf("conflicts in %s", conflicts)
				}
				gittest.Same(t, receiver.Tree(), want)
			}
			if _, err := os.Stat(filepath.Join(receiver.Dir, "deleted")); err == nil || receiver.Read(".git/index") != index {
				t.Error("an empty folder is left, or the index has changed")
			}
		})
	}
}

func TestThreeWay(t *testing.T) {
	t.Parallel()
	text := lines(nil)
	sender, receiver := pair(t, files{"apart": text, "same": text, "moved": text + "m\n", "bin": "\x00", "dropped": "d\n", "lost": "l\n"})
	sender.Write(files{
		"apart": lines(edits{2: "theirs"}), "same": lines(edits{5: "theirs"}), "moved": gone, "here": text + "m\n",
		"bin": "\x00theirs", "dropped": gone, "lost": "theirs\n", "both": "theirs\n",
	})
	receiver.Commit(files{"apart": lines(edits{19: "ours"}), "lost": gone})
	receiver.Write(files{"same": lines(edits{5: "ours"}), "moved": text + "ours\n", "bin": "\x00ours", "dropped": "ours\n", "both": "ours\n"})

	if conflicts := apply(t, receiver, take(t, sender)); conflicts != "bin both dropped lost same" {
		t.Errorf("conflicts in %q", conflicts)
	}
	const marked = "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs"
	for name, want := range (files{
		"apart": lines(edits{2: "theirs", 19: "ours"}), "same": lines(edits{5: marked}), "both": marked + "\n", "moved": gone, "here": text + "ours\n",
		"bin": "\x00ours", "dropped": "ours\n", "lost": "theirs\n",
	}) {
		if got := receiver.Read(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	expect.Contains(t, receiver.Git("status", "--short"), "UU bin", "AA both", "UD dropped", "DU lost", "UU same")
	if receiver.Git("checkout", "--theirs", "bin"); receiver.Read("bin") != "\x00theirs" {
		t.Errorf("their side of bin is %q", receiver.Read("bin"))
	}
}

func TestConvertedLineEndsAreNoChange(t *testing.T) {
	t.Parallel()
	crlf := func(e edits) string { return strings.ReplaceAll(lines(e), "\n", "\r\n") }
	origin := gittest.New(t, t.TempDir(), files{"a": lines(nil), "b": lines(nil), "touched": lines(nil)})
	sender, receiver := origin.Clone(t.TempDir(), "-c", "core.autocrlf=true"), origin.Clone(t.TempDir(), "-c", "core.autocrlf=true")
	sender.Write(files{"a": crlf(edits{1: "x"}), "b": crlf(edits{1: "x"}), "touched": crlf(nil)})
	receiver.Write(files{"b": crlf(edits{20: "y"})})
	p := take(t, sender)
	wantChanges(t, p, "modified a, modified b")
	apply(t, receiver, p)
	if a, b := receiver.Read("a"), receiver.Read("b"); a != crlf(edits{1: "x"}) || b != crlf(edits{1: "x", 20: "y"}) {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestASparseCheckoutDeletesNothing(t *testing.T) {
	t.Parallel()
	_, r := pair(t, files{"in/a": "a\n", "out/b": "b\n"})
	r.Git("sparse-checkout", "set", "--sparse-index", "in")
	r.Write(files{"in/a": "fixed\n"})
	wantChanges(t, take(t, r), "modified in/a")
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	sender, receiver := pair(t, files{"a": "a\n"})
	sender.Write(files{"a": "changed\n", "z": "z\n"})
	outside := t.TempDir()
	receiver.Write(files{"out": "-> " + outside, "in": "-> .git", "full/file": "f\n"})
	before := receiver.Everything()
	good := take(t, sender)
	refused := func(edit func(*handoff.Patch), want string) {
		t.Helper()
		p, _ := handoff.ParsePatch(good.String())
		edit(p)
		_, err := tryApply(open(t, receiver), p)
		expect.Error(t, err, want)
	}
	for _, path := range []string{"../x", outside + "/x", "a/../../x", ".git/config", "sub/.GIT/config", ".g\u200cit/x", ".git./x", "GIT~1/x", "x//y", "x/"} {
		refused(func(p *handoff.Patch) { p.Changes[1].After.Path = path }, "outside the checkout")
	}
	for _, path := range []string{"out/x", "in/x", "full"} {
		refused(func(p *handoff.Patch) { p.Changes[1].After.Path = path }, "in the way")
	}
	refused(func(p *handoff.Patch) { p.Base = strings.Repeat("12", 20) }, strings.Repeat("12", 20)+", which is missing")
	refused(func(p *handoff.Patch) { p.Pack = p.Pack[:40] }, "cannot be unpacked")
	refused(func(p *handoff.Patch) { p.Pack = "" }, "neither the patch nor the repository")
	gittest.Same(t, receiver.Everything(), before)
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("written outside: %v", left)
	}
}

func TestSizes(t *testing.T) {
	t.Parallel()
	large := make([]byte, 1<<20)
	rand.Read(large)
	sender, receiver := pair(t, files{"large": string(large)})
	sender.Write(files{"large": string(large) + "more"})
	p := take(t, sender)
	if apply(t, receiver, p); len(p.Pack) > 1000 || receiver.Read("large") != sender.Read("large") {
		t.Errorf("four bytes more make a pack of %d, or do not arrive", len(p.Pack))
	}
	expect.OK(t, os.Truncate(filepath.Join(sender.Dir, "large"), 1<<30))
	_, err := open(t, sender).Snapshot(nil)
	expect.Error(t, err, "too large: with large")
}

func TestNoCommitAndInnerRepositories(t *testing.T) {
	t.Parallel()
	sender, receiver := gittest.New(t, t.TempDir(), nil), gittest.New(t, t.TempDir(), nil)
	sender.Write(files{"a": "a\n"})
	gittest.New(t, filepath.Join(sender.Dir, "inner"), files{"b": "b\n"})
	found, err := open(t, sender).ChangesSince(patch.State{}, nil)
	expect.OK(t, err)
	expect.Contains(t, strings.Join(found.Notes, ""), "inner is a repository of its own")
	apply(t, receiver, take(t, sender))
	gittest.Same(t, receiver.Tree(), files{"a": sender.Tree()["a"]})
}
