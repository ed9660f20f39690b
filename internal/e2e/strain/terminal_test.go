package strain_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const up = "xfer-adapterd up --name a --config c.toml"

// A terminal is an interactive shell into which a line that starts the daemon
// "a" has been typed.
type terminal struct {
	*testbed.Bed
	window        *os.File
	shell, daemon int
}

func newTerminal(t *testing.T, line string) terminal {
	t.Helper()
	t.Parallel()
	b := testbed.New(t)
	b.Write("c.toml", "")
	shell := b.Program(testbed.Need(t, "bash"), "--norc", "-i")
	window, err := pty.Start(shell)
	expect.OK(t, err)
	t.Cleanup(func() { window.Close() })
	go shell.Wait() //nolint:errcheck // it is hung up on
	_, err = fmt.Fprintln(window, line)
	expect.OK(t, err)
	awaitServing(t, b, "a")

	daemon, err := os.FindProcess(b.Dir.Metadata("a").PID)
	expect.OK(t, err)
	t.Cleanup(func() { _ = daemon.Kill() })
	return terminal{Bed: b, window: window, shell: shell.Process.Pid, daemon: daemon.Pid}
}

func (term terminal) wantStopped(t *testing.T) {
	t.Helper()
	expect.WaitGone(t, term.daemon)
	if _, err := os.Lstat(term.Dir.Socket("a")); err == nil {
		t.Error("the daemon did not give up its name")
	}
}

func TestClosingTheTerminalStopsTheDaemon(t *testing.T) {
	for name, line := range map[string]string{
		"foreground":     up,
		"background":     up + " </dev/null >log 2>&1 &",
		"session leader": "exec " + up,
	} {
		t.Run(name, func(t *testing.T) {
			term := newTerminal(t, line)
			wantReload(t, term.Bed, term.daemon)
			term.window.Close()
			term.wantStopped(t)
		})
	}
}

func TestATerminalMaySignalItsShellBeforeItCloses(t *testing.T) {
	term := newTerminal(t, up)
	expect.OK(t, syscall.Kill(term.shell, syscall.SIGHUP))
	term.wantStopped(t)
}

func TestADaemonCanBeToldToOutliveItsTerminal(t *testing.T) {
	for name, line := range map[string]string{"nohup": "nohup " + up + " &", "disown": up + " & disown"} {
		t.Run(name, func(t *testing.T) {
			term := newTerminal(t, line)
			term.window.Close()
			expect.WaitGone(t, term.shell)
			time.Sleep(4 * time.Second) // a signal within two seconds counts as the terminal's
			wantReload(t, term.Bed, term.daemon)
		})
	}
}

func TestNohupCoversTheCommandToo(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	out, err := b.Program("nohup", b.Binary, "up", "--name", "a", "--", "sh", "-c", "kill -HUP $PPID $$; echo survived").Output()
	expect.OK(t, err)
	expect.Contains(t, string(out), "survived")
}
