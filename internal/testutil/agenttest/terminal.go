package agenttest

import (
	"crypto/rand"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// Each look at the screen starts a process, so looks are spaced out.
const lookEvery = 100 * time.Millisecond

// A screen says how to read and work a host's terminal interface.
type screen struct {
	ready, busy *regexp.Regexp    // it is idle if it shows the first and not the second
	resumed     *regexp.Regexp    // an old session has loaded, where the prompt shows before that
	review      *regexp.Regexp    // a dialog at the start that asks to trust new hooks
	reviews     func(*Agent) bool // whether that dialog is sure to come
	accept      []string          // the keys that answer it
	interrupt   []string
	quit        string
}

// A Terminal is one interactive session, in a tmux server of its own.
type Terminal struct {
	agent  *Agent
	t      testing.TB
	socket string
}

// Open starts a session in a project, and waits until it is idle. If the host
// asks whether to trust its hooks, Open says yes, as a user would.
func (a *Agent) Open(project string) *Terminal {
	a.t.Helper()
	testbed.Need(a.t, "tmux")
	term := &Terminal{agent: a, t: a.t, socket: a.Bed.Path("tmp/tmux-" + rand.Text()[:6])}
	config := a.Bed.Write("tmp/tmux.conf", "set -g remain-on-exit on\nset -g status off\nset -s escape-time 0\n")
	term.tmux(slices.Concat(
		[]string{"-u", "-f", config, "new-session", "-d", "-x", "160", "-y", "60", "-c", a.Bed.Path(project), "env"},
		a.env, a.argv(nil))...)
	a.t.Cleanup(func() {
		if a.t.Failed() {
			screen, _ := a.Bed.Program("tmux", "-S", term.socket, "capture-pane", "-p").Output()
			a.t.Logf("%s in %s shows:\n%s", a.Name, project, strings.TrimSpace(string(screen)))
		}
	})
	if a.screen.reviews != nil && a.screen.reviews(a) { // its prompt shows first, for as long as it takes to find them
		term.until("the hooks' review", a.screen.review.MatchString)
	}
	idleLooks := 0 // a prompt can show for a moment before a dialog does
	term.until("the host to start", func(screen string) bool {
		if review := a.screen.review; review != nil && review.MatchString(screen) {
			term.Press(a.screen.accept...)
			term.until("the dialog to close", func(screen string) bool { return !review.MatchString(screen) })
			screen = ""
		}
		idleLooks++
		if !term.idle(screen) || a.resumes && a.screen.resumed != nil && !a.screen.resumed.MatchString(screen) {
			idleLooks = 0
		}
		return idleLooks == 5
	})
	return term
}

func (term *Terminal) tmux(args ...string) string {
	term.t.Helper()
	out, err := term.agent.Bed.Program("tmux", append([]string{"-S", term.socket}, args...)...).CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// Screen returns the text on the screen.
func (term *Terminal) Screen() string {
	term.t.Helper()
	return term.tmux("capture-pane", "-p", "-J")
}

// PID returns the id of the process that the terminal started.
func (term *Terminal) PID() int {
	term.t.Helper()
	pid, _ := strconv.Atoi(strings.TrimSpace(term.tmux("display-message", "-p", "#{pane_pid}")))
	return pid
}

func (term *Terminal) until(what string, ok func(screen string) bool) {
	term.t.Helper()
	for deadline := time.Now().Add(expect.Patience); !ok(term.Screen()); time.Sleep(lookEvery) {
		if time.Now().After(deadline) {
			term.t.Fatalf("%s: gave up waiting for %s", term.agent.Name, what)
		}
	}
}

// Await waits until the screen shows text.
func (term *Terminal) Await(text string) {
	term.t.Helper()
	term.until(strconv.Quote(text), func(screen string) bool { return strings.Contains(screen, text) })
}

func (term *Terminal) idle(screen string) bool {
	return term.agent.screen.ready.MatchString(screen) && !term.agent.screen.busy.MatchString(screen)
}

// AwaitIdle waits until the host shows its prompt and no turn is running. The screen looks the same before a
// turn has begun, so the caller should first wait for a sign that the turn has started.
func (term *Terminal) AwaitIdle() {
	term.t.Helper()
	term.until("it to be idle", term.idle)
}

// Press presses keys, named as for tmux's send-keys.
func (term *Terminal) Press(keys ...string) {
	term.t.Helper()
	for _, key := range keys {
		term.tmux("send-keys", key)
	}
}

// Type replaces what is at the prompt with one short line, and submits it.
func (term *Terminal) Type(line string) {
	term.t.Helper()
	term.Press("C-u") // an interrupt can put the last prompt back
	time.Sleep(lookEvery)
	term.tmux("send-keys", "-l", "--", line)
	term.Await(line)
	// Hosts take an Enter that follows other keys closely for part of a paste,
	// and some ignore it while they start.
	time.Sleep(3 * lookEvery)
	drafted, looks := term.Screen(), 0
	term.until("the line to be submitted", func(screen string) bool {
		if looks%20 == 0 && (looks == 0 || screen == drafted) {
			term.Press("Enter")
		}
		looks++
		return looks > 1 && screen != drafted
	})
}

// Turn types a prompt, and waits until the model has seen it and the turn is over.
func (term *Terminal) Turn(prompt string) {
	term.t.Helper()
	term.Type(prompt)
	term.agent.Model.Await(prompt)
	term.AwaitIdle()
}

// Interrupt ends the running turn as a user would, and waits until the host is idle.
func (term *Terminal) Interrupt() {
	term.t.Helper()
	term.until("a turn to run", term.agent.screen.busy.MatchString)
	for _, key := range term.agent.screen.interrupt {
		term.Press(key)
		time.Sleep(3 * lookEvery) // or two Escapes read as one other key
	}
	term.AwaitIdle()
}

// Quit leaves the host by its own command, and waits until it has exited.
func (term *Terminal) Quit() {
	term.t.Helper()
	term.Type(term.agent.screen.quit)
	term.until("it to exit", func(string) bool { return term.tmux("display-message", "-p", "#{pane_dead}") == "1\n" })
}
