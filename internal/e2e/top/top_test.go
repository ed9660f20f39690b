package top

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A terminal runs top at 80 by 24, in a tmux server of its own.
type terminal struct {
	bed
}

func (b bed) top(env ...string) terminal {
	testbed.Need(b.t, "tmux")
	term := terminal{b}
	config := b.Write("tmux.conf", "set -g status off\nset -s escape-time 0\n")
	term.tmux(slices.Concat([]string{"-u", "-f", config, "new-session", "-d", "-x", "80", "-y", "24", "env"}, env,
		[]string{"sh", "-c", `xfer-adapterd top; echo "top ended with $?"; read line`})...)
	b.t.Cleanup(func() { term.tmux("kill-server") })
	return term
}

func (term terminal) tmux(args ...string) string {
	term.t.Helper()
	out, err := term.Program("tmux", append([]string{"-S", term.Path("tmux")}, args...)...).CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func (term terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

// await returns the screen once each pattern matches a line of it.
func (term terminal) await(patterns ...string) string {
	term.t.Helper()
	for deadline := time.Now().Add(expect.Patience); ; time.Sleep(30 * time.Millisecond) {
		screen := term.tmux("capture-pane", "-p")
		i := slices.IndexFunc(patterns, func(p string) bool { return !regexp.MustCompile("(?m)" + p).MatchString(screen) })
		if i < 0 {
			return screen
		}
		if time.Now().After(deadline) {
			term.t.Fatalf("the screen never showed %q:\n%s", patterns[i], screen)
		}
	}
}

var colour = regexp.MustCompile(`\x1b\[(\d+;)*3[0-8][;m]`)

func (term terminal) coloured() bool {
	return colour.MatchString(term.tmux("capture-pane", "-p", "-e"))
}

func TestTopShowsWhatNeedsAPerson(t *testing.T) {
	b := newBed(t)
	term := b.top()
	term.await("No names yet", "^q quit")

	w := b.Up("审查员")
	b.Up("broken", "--config", b.Write("broken.toml", "[handlers.job]\nplugin = 'shell'\nconfig = { command = 'false' }\n"))
	b.Run("group", "add", "team", "审查员")
	b.ask("审查员", "请 \x1b[2J "+strings.Repeat("看", 30)+" the end")
	term.await(`^  审查员 +generic +\S+ +running +1 +1 +@team$`, `^  \w{6}  cli +审查员 +delivered +\d+\w +请 \\x1b\[2J 看+…$`)

	w.Kill()
	b.Run("tell", "broken", "Go")
	term.await(`! 2 for you +1 up, 1 down`, `^! broken .* handler job`, `^! \w{6} .* delivered, down`, `审查员 +stopped`)
	expect.Eventually(t, "colour", term.coloured)

	term.tmux("resize-window", "-x", "160", "-y", "12")
	term.await(`delivered, down .*看 the end$`, `\A(.*\n){11}q quit.*\n\z`)
	term.press("q")
	if screen := term.await("top ended with 0"); strings.Contains(screen, "PENDING") {
		t.Errorf("the screen was not put back:\n%s", screen)
	}
	if pending := b.Pending("审查员"); len(pending) != 1 {
		t.Errorf("%d are pending, want 1: top takes nothing", len(pending))
	}
}

func TestTopShowsAHandlerAtWork(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--config", b.Write("w.toml", "[handlers.job]\nplugin = 'shell'\nconfig = { command = 'sleep 600' }\n"))
	term := b.top()
	term.await(`^  w .* running `)
	id := b.ask("w", "Work")
	term.await(`^  w .* busy `)
	b.Run("cancel", id)
	term.await(`^  w .* running `)
}

func TestTopsKeysWithNoColor(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	mine := b.ask("w", "Review")
	b.Run("down", "--name", "w")
	b.Run("reply", mine, "Which branch?", "--status", "needs-input", "--name", "w")
	theirs := b.ask("cli", "May I deploy?", "--name", "w")
	term := b.top("NO_COLOR=yes")
	term.await(`! 2 for you`, `^w asks cli: Which branch\?`)
	if term.coloured() {
		t.Errorf("there is colour:\n%s", term.tmux("capture-pane", "-p", "-e"))
	}

	term.press("Enter")
	term.await("THREAD "+mine, "^│ Review", `w → cli  needs-input`)
	term.press("a", "Use mainn", "BSpace", "Enter")
	term.await("^│ Use main$", "^w has your answer")
	term.press("q")
	term.await(`^w is down, and owes: Review`)

	term.press("Down", "a", "Yes", "Enter")
	expect.Contains(t, b.Run("wait", theirs, "--name", "w"), `"summary":"Yes"`)
	term.await("1 running, 0 waiting, 1 closed", "^w has your answer")

	term.press("c")
	term.await(fmt.Sprintf(`^Cancel %s\?`, mine[len(mine)-6:]))
	term.press("n", "p")
	term.await(`^  w .* down, paused`, "1 closed")
	term.press("c", "y")
	term.await("No open tasks", "2 closed")
	expect.Contains(t, b.Run("tasks", "--closed"), "cancelled")
	if !b.Dir.Paused("w") {
		t.Error("w is not paused")
	}
}

func TestTopShowsWhatIsReadyToLand(t *testing.T) {
	b := newBed(t)
	b.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n")
	app := gittest.New(t, b.Path("app"), gittest.Files{"a": "a\n"})
	b.Up("w", "--run", "touch new", "--git", app.Dir)
	term, id := b.top(), b.ask("w", "Work")
	term.await(`1 ready to land`, `^ready to land`, `^  \w{6}  cli +w +done `)
	land := b.Command("land", id)
	land.Dir = app.Dir
	expect.OK(t, land.Run())
	term.await(`top +1 up`)
}

func TestTopShowsTheWholeRequestBeforeItApproves(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--agent", argv.Join(standin.Command()...), "--approvals")
	id := b.ask("w", "do run \"ls "+strings.Repeat("a ", 1500)+"; rm -rf x\"\ndo run \"second\"\ndo say Refused.")
	term := b.top()
	term.await(`! 1 for you`, `^  w .* needs-approval`, `^! \w{6} .* needs-approval .*command: "ls`, "y review and approve")
	term.press("y")
	term.await("REQUEST ", `^│ command: "ls`)
	term.press("y")
	term.await("scroll to its end first")
	term.press("End")
	term.await(`rm -rf x"`, `kind: "execute"`)
	term.press("y")
	term.await(`command: "second"`)
	if got := b.Read("outcome"); got != "yes" {
		t.Errorf("the first outcome is %q", got)
	}
	term.press("n")
	expect.Contains(t, b.Run("wait", id), "its owner denied")
}
