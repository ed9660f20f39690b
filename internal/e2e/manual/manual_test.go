// Package manual runs the commands of the README and of some pages of the manual as they are printed.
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
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var (
	block     = regexp.MustCompile("(?s)```(sh|\\w+ file=[\\w.]+)\n(.*?)```")
	command   = regexp.MustCompile(`(?s)[^\n]*<<'END'\n.*?\nEND\n|[^\n]+\n`)
	startsUp  = regexp.MustCompile(`^xfer up (?:--name )?(\w+) .*&\n`)
	printsOut = regexp.MustCompile(`# prints: (.*)`)
)

// follow types each shell block of a page. Every command must succeed, and print
// what its comment says. A block that names a file is saved as that file.
func follow(t *testing.T, b *testbed.Bed, page string) {
	text, err := os.ReadFile(filepath.Join("../../..", page))
	expect.OK(t, err)
	s, checked := b.Shell(b.Program("sh")), 0
	for _, found := range block.FindAllStringSubmatch(string(text), -1) {
		if _, file, ok := strings.Cut(found[1], " file="); ok {
			s.Do(0, fmt.Sprintf("cp %s %s", b.Write("block", found[2]), file))
			continue
		}
		for _, line := range command.FindAllString(found[2], -1) {
			if strings.HasPrefix(line, "go install ") { // scripts/check-installs runs that
				continue
			}
			var wants []string
			if want := printsOut.FindStringSubmatch(line); want != nil {
				wants, checked = want[1:], checked+1
			}
			s.Do(0, line, wants...)
			if up := startsUp.FindStringSubmatch(line); up != nil { // a person types more slowly than a daemon starts
				expect.Eventually(t, up[1]+" to run", func() bool { return b.Try("", "status", up[1]).Status == 0 })
				pid := b.Dir.Metadata(up[1]).PID
				t.Cleanup(func() {
					if b.Dir.Metadata(up[1]).PID == pid {
						b.Run("down", up[1])
					}
				})
			}
		}
	}
	if checked == 0 {
		t.Errorf("%s has no command with a result", page)
	}
}

func TestREADME(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".claude/settings.json", "{}")
	b.Env = append(b.Env, "PATH="+filepath.Dir(b.Binary)+":/usr/bin:/bin")
	follow(t, b, "README.md")
	expect.Contains(t, b.Read(".claude/settings.json"), "mcp__xfer-adapterd")
}

func TestGuide(t *testing.T) {
	t.Parallel()
	b, far := testbed.New(t), testbed.New(t)
	config := sshtest.Setup(t, b, far)
	far.Up("ann", "--config", far.Write("worker.toml", "[handlers.shout]\nplugin = 'shell'\nconfig = { command = 'tr a-z A-Z', reply = true }"))
	// ssh reads the real user's config whatever HOME says, so this stands in for an entry there.
	b.Write("bin/ssh", fmt.Sprintf("#!/bin/sh\nfor word; do shift; [ \"$word\" = box ] && word=%s; set -- \"$@\" \"$word\"; done\nexec %s -F %s \"$@\"\n",
		sshtest.Host, testbed.Need(t, "ssh"), config))
	withTools(t, b)
	t.Cleanup(func() { b.Try("", "link", "down", "box") })
	follow(t, b, "docs/guide.md")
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

func TestRecipes(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "sqlite3")
	testbed.Need(t, "jq")
	b := testbed.New(t)
	withTools(t, b)
	follow(t, b, "docs/recipes.md")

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
	if closed := b.Run("tasks", "--closed", "--json"); strings.Count(closed, `"state":"done"`) < 4 {
		t.Errorf("the backup has lost tasks:\n%s", closed)
	}
	b.Run("doctor")
}

func TestTheGuardOfTheManual(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "jq")
	b := testbed.New(t)
	page, err := os.ReadFile("../../../docs/handlers.md")
	expect.OK(t, err)
	guard := regexp.MustCompile(`(?s)\[handlers.policy\].*?\n\n`).Find(page)
	b.Up("w", "--config", b.Write("c.toml", string(guard)+"[handlers.work]\nplugin = 'shell'\nguards = 'policy'\nconfig = { command = 'echo to Production', reply = true }"))
	first := strings.TrimSpace(b.Run("ask", "w", "Where to?", "-q"))
	b.Run("wait", first, "--timeout", "1m")
	for _, args := range [][]string{{"Wipe production"}, {"Go on", "--after", first}} {
		if r := b.Try("", append([]string{"ask", "w", "--wait", "1m"}, args...)...); r.Status != 4 {
			t.Errorf("ask %q: %+v", args, r)
		}
	}
}

var link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../../docs/*.md")
	for _, page := range append(pages, "../../../README.md", "../../../CHANGELOG.md") {
		text, err := os.ReadFile(page)
		expect.OK(t, err)
		for _, to := range link.FindAllStringSubmatch(string(text), -1) {
			path := page
			if to[1] != "" {
				path = filepath.Join(filepath.Dir(page), to[1])
			}
			if _, err := os.Stat(path); err != nil || to[2] != "" && !slices.Contains(anchors(path), to[2]) {
				t.Errorf("%s links to %s", filepath.Base(page), to[0])
			}
		}
	}
}

func anchors(page string) (all []string) {
	text, _ := os.ReadFile(page)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}
