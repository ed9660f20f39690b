// Package plans tests tasks that wait for others, retry, urgency and the choices of a pool,
// with the real commands and the system's git. Most workers run a task's document as a shell script.
package plans

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) {
	standin.Main()
	testbed.Main(m)
}

type files = gittest.Files

// A site is a home with the user's checkout, app, in it.
type site struct {
	*testbed.Bed
	t   *testing.T
	app *gittest.Repo
}

func newSite(t *testing.T) *site {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	origin := gittest.New(t, b.Path("origin"), files{"main": "base\n"}, "--initial-branch=main")
	return &site{b, t, origin.Clone(b.Path("app"))}
}

// link adds the machine box, which has a clone of its own, and returns it.
func (s *site) link() *site {
	far := testbed.New(s.t)
	s.Run("link", "add", "box", "--ssh", sshtest.Host, "--peer", "laptop", "--ssh-config", sshtest.Setup(s.t, s.Bed, far))
	s.t.Cleanup(func() { s.Run("link", "down", "box") })
	s.app.Git("clone", "--quiet", s.Path("origin"), far.Path("app"))
	return &site{Bed: far, t: s.t}
}

// worker starts a worker that runs scripts in a checkout of app.
func (s *site) worker(name string, flags ...string) *testbed.Process {
	s.t.Helper()
	return s.Up(name, append([]string{"--run", "sh -e", "--git", s.Path("app"), "--timeout", "10m"}, flags...)...)
}

// bot starts the worker of that name, which has the stand-in agent in a checkout of app.
func (s *site) bot() {
	s.t.Helper()
	s.Write("app/.git/info/exclude", "pid\ncalls\nsession-*\n")
	s.Up("bot", "--agent", argv.Join(standin.Command()...), "--git", s.Path("app"))
}

// shell starts a shell that speaks as a name, as an interactive agent's does.
func (s *site) shell(name string) *testbed.Shell {
	return s.Shell(s.Command("up", "--name", name, "--", "sh"))
}

// exits runs a command in app, and returns all that it prints.
func (s *site) exits(status int, args ...string) string {
	s.t.Helper()
	there := *s.Bed
	there.Home = s.Path("app")
	r := there.Try("", args...)
	if r.Status != status {
		s.t.Fatalf("%.300q: %+v, want status %d\n%s", args, r, status, s.Run("tasks", "--everyone", "--closed"))
	}
	return r.Stdout + r.Stderr
}

// id runs a command that prints an id first.
func (s *site) id(args ...string) string {
	s.t.Helper()
	id, _, _ := strings.Cut(s.exits(0, args...), "\n")
	return id
}

// ask gives a name a script, and does not wait.
func (s *site) ask(to, summary, script string, flags ...string) string {
	s.t.Helper()
	return s.id(append([]string{"ask", to, summary, "-q", "--file", s.Write("script", script+"\n")}, flags...)...)
}

// answer waits for a task to be done, and returns its reply.
func (s *site) answer(id string) string {
	s.t.Helper()
	r := s.Try("", "wait", id, "--raw", "--timeout", "2m")
	if r.Status != 0 {
		s.t.Fatalf("%s: %+v\n%s", id, r, s.Run("tasks", "--everyone", "--closed"))
	}
	return r.Stdout
}

// failure waits for a task to end badly, and returns all that was said of it.
func (s *site) failure(id string) string {
	s.t.Helper()
	return s.exits(4, "wait", id, "--timeout", "2m")
}

// A row is a line of tasks --json.
type row struct {
	ID, From, To, State, Summary, Note, Section, Command, Landed string
	After                                                        []string
	RetriedAs                                                    string `json:"retried_as"`
}

func (s *site) rows(flags ...string) (all []row) {
	s.t.Helper()
	for line := range strings.Lines(s.Run(append([]string{"tasks", "--json"}, flags...)...)) {
		all = append(all, row{})
		expect.OK(s.t, json.Unmarshal([]byte(line), &all[len(all)-1]))
	}
	return all
}

func (s *site) task(id string) row {
	s.t.Helper()
	all := s.rows("--everyone", "--closed")
	return append(slices.DeleteFunc(all, func(r row) bool { return r.ID != id }), row{})[0]
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	expect.Eventually(s.t, name+" to be written", func() bool { return s.Read(name) != "" })
}

// wantLog checks the subjects of the commits that have landed.
func (s *site) wantLog(subjects ...string) {
	s.t.Helper()
	want(s.t, "the log", s.app.Git("log", "--format=%s", "--reverse", "origin/main.."), strings.Join(subjects, "\n"))
}

// until is a script's line that waits for a file in the home.
func until(name string) string { return "until [ -e ~/" + name + " ]; do sleep 0.02; done" }

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.2000q, want %.2000q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
