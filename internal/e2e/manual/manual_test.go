// Package manual checks the README and the manual, and runs their commands as they are printed. The commands
// that need a real coding agent are in package acp, and those that need systemd in package service.
package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/manualtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// follow types every block of a page, in the bed's home.
func follow(t *testing.T, b *testbed.Bed, page string) {
	manualtest.NewReader(t, b).Follow(manualtest.Blocks(manualtest.Page(t, page))...)
}

func TestTheREADMELeadsFromAnEmptyHomeToALandedCommit(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	blocks := manualtest.Blocks(manualtest.Page(t, "README.md"))
	if first := blocks[0].Commands(); len(first) != 3 {
		t.Errorf("the first answer takes %d commands", len(first))
	}
	r := manualtest.NewReader(t, b)
	r.Follow(slices.DeleteFunc(blocks, func(b manualtest.Block) bool { return strings.Contains(b.Text, "--agent") })...)
	r.Do(0, "git show", "Add a note", "+Ship on Friday")
}

func TestTheGuideForTwoAgents(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".claude/settings.json", "{}")
	b.Env = append(b.Env, "PATH="+filepath.Dir(b.Binary)+":/usr/bin:/bin")
	manualtest.NewReader(t, b).Follow(guide(t, "Two agents that review each other")...)
	expect.Contains(t, b.Read(".claude/settings.json"), "mcp__xfer-adapterd")

	follow(t, b, "docs/agents.md")
	if left := b.Read(".claude/settings.json"); left != "{}" {
		t.Errorf("uninstall left %s", left)
	}
}

func guide(t *testing.T, heading string) []manualtest.Block {
	return manualtest.Blocks(manualtest.Section(t, "docs/guide.md", heading))
}

func TestTheGuideForASecondMachine(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "make")
	b, far := testbed.New(t), testbed.New(t)
	config := sshtest.Setup(t, b, far)
	// ssh reads the real user's config whatever HOME says, so this stands in for an entry there.
	b.Write("bin/ssh", fmt.Sprintf("#!/bin/sh\nfor word; do shift; [ \"$word\" = box ] && word=%s; set -- \"$@\" \"$word\"; done\nexec %s -F %s \"$@\"\n",
		sshtest.Host, testbed.Need(t, "ssh"), config))
	withTools(t, b)
	t.Cleanup(func() { b.Try("", "link", "down", "box") })
	app := gittest.New(t, b.Path("app"), gittest.Files{"Makefile": "test:\n\tcat draft\n"})
	app.Git("clone", "-q", ".", far.Path("app"))
	app.Write(gittest.Files{"draft": "an uncommitted change\n"})

	section := manualtest.Section(t, "docs/guide.md", "A second machine")
	there := manualtest.NewReader(t, far)
	there.Do(0, "cd app")
	there.Type(regexp.MustCompile("xfer up [^`]*").FindString(section) + " &\n")
	here := manualtest.NewReader(t, b)
	here.Do(0, "cd app")
	here.Follow(manualtest.Blocks(section)...)
	expect.Contains(t, here.Output(), "an uncommitted change")
}

func TestTheGuideForAPlugin(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	withTools(t, b)
	manualtest.NewReader(t, b).Follow(guide(t, "A plugin")...)
}

func TestTheExamplesOfTheOtherPages(t *testing.T) {
	t.Parallel()
	const editor = `xfer up dev --run "sh -c 'date >\$\$.txt'" --git . &` + "\n"
	for page, setup := range map[string][]string{
		"tasks":     {"xfer up reviewer -- true", "touch plan.md shot.png review.md"},
		"plans":     {editor},
		"patches":   {editor},
		"groups":    {"xfer up ann --run cat &\n", "xfer up bob --run cat &\n", "xfer up cy --run cat &\n"},
		"handlers":  nil,
		"scripting": {"xfer up dev --run cat &\n"},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			testbed.Need(t, "jq")
			b := testbed.New(t)
			gittest.New(t, b.Path("app"), gittest.Files{"main.go": "package main\n"})
			r := manualtest.NewReader(t, b)
			r.Do(0, "cd app")
			for _, line := range setup {
				r.Type(line)
			}
			r.Follow(manualtest.Blocks(manualtest.Page(t, "docs/"+page+".md"))...)
		})
	}
}

// withTools puts our programs, Go and the bed's own bin on the PATH.
func withTools(t *testing.T, b *testbed.Bed) {
	goEnv, err := exec.Command("go", "env", "GOMODCACHE", "GOCACHE").Output()
	expect.OK(t, err)
	caches := strings.Split(string(goEnv), "\n")
	b.Env = append(b.Env, "PATH="+b.Path("bin")+":"+filepath.Dir(b.Binary)+":"+os.Getenv("PATH"),
		"GOMODCACHE="+caches[0], "GOCACHE="+caches[1], "GOPROXY=off", "CGO_ENABLED=0")
}

func TestTheFirstPluginIsBuiltFromItsPageAlone(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	withTools(t, b)
	follow(t, b, "docs/plugins.md")
	for _, file := range []string{"checker/main.go", "checker/main_test.go"} {
		if example, _ := os.ReadFile("../../../examples/" + file); string(example) != b.Read(file) {
			t.Errorf("the page and examples/%s differ", file)
		}
	}
}

func TestTheAlertAndTheBackup(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "sqlite3")
	testbed.Need(t, "jq")
	b := testbed.New(t)
	withTools(t, b)
	follow(t, b, "docs/service.md")

	// The backup is taken again while tasks come and go, and each of its open tasks must then end.
	worker := b.Up("dev", "--run", "wc -w")
	asking := b.Start(b.Program("sh", "-c", "until [ -e enough ]; do xfer ask dev Count -q; xfer ask dev Count --wait 1m --raw; done"))
	asking.Await("0\n")
	const state = ".pi/xfer/dev.state/handlers/worker/"
	b.Write(state+"checkout-2/.git/config", "left out")
	b.Write(state+"tickets/checkout-service.json", "kept")
	expect.OK(t, b.Program("sh", "backup.sh").Run())
	b.Write("enough", "")
	asking.Wait()
	worker.Stop()
	expect.OK(t, b.Program("sh", "-c", "rm -r .pi/xfer/* && tar -xf xfer-backup.tar -C .pi/xfer").Run())
	if got := b.Read(state+"checkout-2/.git/config") + b.Read(state+"tickets/checkout-service.json"); got != "kept" {
		t.Errorf("of a checkout and a plugin's file, the backup has %q", got)
	}
	b.Up("dev", "--run", "wc -w")
	expect.Eventually(t, "the open tasks to end", func() bool { return b.Run("tasks", "--json") == "" })
	if closed := b.Run("tasks", "--closed", "--json"); strings.Count(closed, `"state":"done"`) < 3 {
		t.Errorf("the backup has lost tasks:\n%s", closed)
	}
	b.Run("doctor")
}

func TestTheGuardOfTheManual(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "jq")
	b := testbed.New(t)
	guard := regexp.MustCompile(`(?s)\[handlers.policy\].*?\n\n`).FindString(manualtest.Page(t, "docs/handlers.md"))
	b.Up("w", "--config", b.Write("c.toml", guard+"[handlers.work]\nplugin = 'shell'\nguards = 'policy'\nconfig = { command = 'echo to Production', reply = true }"))
	first := strings.TrimSpace(b.Run("ask", "w", "Where to?", "-q"))
	b.Run("wait", first, "--timeout", "1m")
	for _, args := range [][]string{{"Wipe production"}, {"Go on", "--after", first}} {
		if r := b.Try("", append([]string{"ask", "w", "--wait", "1m"}, args...)...); r.Status != 4 {
			t.Errorf("ask %q: %+v", args, r)
		}
	}
}
