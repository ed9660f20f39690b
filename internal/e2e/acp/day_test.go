package acp

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/manualtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const (
	manifest = `{"name": "app", "version": "1.0.0", "scripts": {"test": "test ! -e cli.json || test -e parser.json"}}`
	lockFile = `{"name": "app", "version": "1.0.0", "lockfileVersion": 3, "packages": {"": {"name": "app", "version": "1.0.0"}}}`
)

// reader returns a shell in the repository.
func (b *backlog) reader() *manualtest.Reader {
	b.Bed.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	r := manualtest.NewReader(b.t, b.Bed)
	r.Do(0, "cd repo")
	return r
}

func TestTheGuideForWorkersOnARepository(t *testing.T) {
	testbed.Need(t, "make")
	b := &backlog{reviewer: setUp(t, agenttest.Claude)}
	b.app = gittest.New(t, b.Bed.Path("repo"), gittest.Files{"Makefile": "test:\n\ttest -e export.json\n"})
	b.Model.On("Document the export command", b.write("manual.json"), modeltest.Say("Documented."))
	b.Model.On("Add an export command", modeltest.Say("NEEDS INPUT: Which format?"))
	b.Model.On("Use CSV", b.write("export.json"), modeltest.Say("Added."))

	b.reader().Follow(manualtest.Blocks(manualtest.Section(t, "docs/guide.md", "Workers on a repository"))...)
	if log := b.app.Git("log", "--format=%s", "--reverse"); log != "work\nAdd an export command\nDocument the export command" {
		t.Errorf("the branch has %q", log)
	}
}

func TestTheWorkingDayOfTheREADME(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			testbed.Need(t, "npm")
			b := &backlog{reviewer: setUp(t, host)}
			b.Bed.Write(".npmrc", "audit=false\nupdate-notifier=false\n")
			b.app = gittest.New(t, b.Bed.Path("repo"), gittest.Files{"package.json": manifest, "package-lock.json": lockFile, ".gitignore": "node_modules\n*.png\n"})
			b.app.Write(gittest.Files{"shot.png": screenshot()})

			corrected := make(chan struct{})
			b.Model.On("Add the parser", modeltest.After(corrected, b.write("parser.json")), modeltest.Say("The parser exports parse()."))
			b.Model.On("Fix this layout", b.write("layout.json"), modeltest.Say("Fixed."))
			last := b.Model.On("Use commander", b.read("parser.json"), b.write("cli.json"), modeltest.Say("Added."))
			reader, printed := b.reader(), ""
			for _, line := range manualtest.Blocks(manualtest.Page(t, "README.md"))[1].Commands() {
				if strings.HasPrefix(line, "xfer thread") {
					close(corrected)
				}
				printed += reader.Type(strings.Replace(line, "--agent claude", "--agent "+host.Name, 1))
			}
			t.Log(printed)
			expect.Contains(t, printed, "The parser exports parse().", "ready to land (")
			expect.Contains(t, last.Request(0).New, "Add the command line", "The parser exports parse().", "Use commander, not yargs")
			expect.Contains(t, last.Result(0), "{}")
			if log := b.app.Git("log", "--format=%s", "--reverse") + b.app.Git("status", "--short"); log != "work\nAdd the parser\nFix this layout\nAdd the command line" {
				t.Errorf("the branch has %q", log)
			}
		})
	}
}
