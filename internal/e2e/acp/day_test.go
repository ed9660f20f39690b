package acp

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// day is the working day of the manual, after its first line.
const day = `a=$(xfer ask dev "Add the parser" -q)
b=$(xfer ask dev "Fix this layout" --attach shot.png -q)
c=$(xfer ask dev "Add the command line" --after $a -q)
xfer tell dev "Use commander, not yargs" --re $c        # a correction
xfer thread $a -f                                       # watch it work
xfer tasks --since 8h                                   # what needs me, what is ready, what it cost
xfer land $a $b $c --setup "npm ci" --check "npm test" --fix --wait 8h`

const (
	manifest = `{"name": "app", "version": "1.0.0", "scripts": {"test": "test ! -e cli.json || test -e parser.json"}}`
	lockFile = `{"name": "app", "version": "1.0.0", "lockfileVersion": 3, "packages": {"": {"name": "app", "version": "1.0.0"}}}`
)

func TestAWorkingDay(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			testbed.Need(t, "npm")
			b := &backlog{reviewer: setUp(t, host)}
			b.Bed.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
			b.Bed.Write(".npmrc", "audit=false\nupdate-notifier=false\n")
			b.app = gittest.New(t, b.Bed.Path("repo"), gittest.Files{"package.json": manifest, "package-lock.json": lockFile, ".gitignore": "node_modules\n*.png\n"})
			b.app.Write(gittest.Files{"shot.png": screenshot()})
			up := b.Bed.Command("up", "dev", "--agent", host.Name, "--git", ".", "--setup", "npm ci", "--check", "npm test", "--jobs", "3", "--approvals")
			up.Dir = b.app.Dir
			b.daemon = b.Bed.Start(up)

			corrected := make(chan struct{})
			b.Model.On("Add the parser", modeltest.After(corrected, b.write("parser.json")), modeltest.Say("The parser exports parse()."))
			b.Model.On("Fix this layout", b.write("layout.json"), modeltest.Say("Fixed."))
			last := b.Model.On("Use commander", b.read("parser.json"), b.write("cli.json"), modeltest.Say("Added."))
			sh, printed := b.Bed.Shell(b.Bed.Program("sh")), ""
			sh.Do(0, "cd repo")
			for line := range strings.Lines(day) {
				line, _, _ = strings.Cut(strings.TrimSpace(line), " #")
				if strings.HasPrefix(line, "xfer thread") {
					close(corrected)
				}
				printed += sh.Do(0, line)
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
