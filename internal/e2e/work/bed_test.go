// Package work tests workers on a repository, and landing their work, with the real
// commands and the system's git. Most workers run a task's document as a shell script.
package work

import (
	"fmt"
	"os/exec"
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

type (
	files = gittest.Files
	edits = map[int]string
)

var lines = gittest.Lines

// A shop is a home with the user's checkout, app, in it.
type shop struct {
	*gittest.Repo
	t   *testing.T
	bed *testbed.Bed
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	app := gittest.New(t, b.Path("app"), files{"main": lines(nil), "other": "o\n", ".gitignore": "built\n.claude/\n"}, "--initial-branch=main")
	return &shop{app, t, b}
}

// in returns the shop with another checkout as the user's.
func (s *shop) in(r *gittest.Repo) *shop { return &shop{r, s.t, s.bed} }

// up starts the worker dev on the repository at dir. keys are more of its handler.
func (s *shop) up(dir, keys string) *testbed.Process {
	s.t.Helper()
	config := fmt.Sprintf("[handlers.work]\nplugin = 'shell'\ngit = %q\nconfig = { command = 'sh -e', reply = true }\n%s\n", dir, keys)
	return s.bed.Up("dev", "--config", s.bed.Write("dev.toml", config))
}

func (s *shop) command(args ...string) *exec.Cmd {
	cmd := s.bed.Command(args...)
	cmd.Dir = s.Dir
	return cmd
}

func (s *shop) try(args ...string) testbed.Result {
	s.t.Helper()
	there := *s.bed
	there.Home = s.Dir
	return there.Try("", args...)
}

func (s *shop) run(args ...string) string {
	s.t.Helper()
	r := s.try(args...)
	if r.Status != 0 {
		s.t.Fatalf("%q: %+v", args, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// fails runs a command that must exit 1 and print each of wants.
func (s *shop) fails(args []string, wants ...string) {
	s.t.Helper()
	r := s.try(args...)
	if expect.Contains(s.t, r.Stdout+r.Stderr, wants...); r.Status != 1 {
		s.t.Errorf("%q: %+v, want status 1", args, r)
	}
}

// ask gives dev a script, and does not wait.
func (s *shop) ask(summary, script string, flags ...string) (id string) {
	s.t.Helper()
	return s.run(append([]string{"ask", "dev", summary, "-q", "--file", s.bed.Write("script", script+"\n")}, flags...)...)
}

// do gives dev a script that must succeed, and returns the task's id.
func (s *shop) do(script string, flags ...string) string {
	s.t.Helper()
	id := s.ask("Do the work", script, flags...)
	s.answer(id)
	return id
}

// answer waits for a task to be done, and returns its reply.
func (s *shop) answer(id string) string {
	s.t.Helper()
	return s.run("wait", id, "--raw", "--timeout", "2m")
}

// failure waits for a task to end badly, and returns all that was said of it.
func (s *shop) failure(id string) string {
	s.t.Helper()
	r := s.try("wait", id, "--timeout", "2m")
	if r.Status != 4 {
		s.t.Fatalf("wait gave %+v, want status 4", r)
	}
	return r.Stdout + r.Stderr
}

func (s *shop) want(want files) {
	s.t.Helper()
	for name, content := range want {
		if got := s.Read(name); got != content {
			s.t.Errorf("%s is %q, want %q", name, got, content)
		}
	}
}

// awaitFile waits for a script to write a file in the home.
func (s *shop) awaitFile(name string) {
	s.t.Helper()
	expect.Eventually(s.t, name+" to be written", func() bool { return s.bed.Read(name) != "" })
}

// until is a script's line that waits for a file in the home.
func until(name string) string { return "until [ -e ~/" + name + " ]; do sleep 0.02; done" }

// setLine is a script's line that replaces a line of main.
func setLine(n int, text string) string {
	return fmt.Sprintf("sed '%ds/.*/%s/' main >main.new; mv main.new main", n, text)
}

func args(words ...string) []string { return words }
