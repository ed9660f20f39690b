package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func fill(t *testing.T, b *testbed.Bed, count int, document string) {
	t.Helper()
	for i := range count {
		_, err := b.Call("w", testbed.Notify(fmt.Sprint("id", i), "x", document))
		expect.OK(t, err)
	}
}

func TestManPageRenders(t *testing.T) {
	t.Parallel()
	man, b := testbed.Need(t, "man"), testbed.New(t)
	b.Run("man", "pages")
	out, err := b.Program(man, b.Path("pages/xfer-inbox-take.1")).CombinedOutput()
	expect.OK(t, err)
	expect.Contains(t, string(out), "--verified", "inbox take --max 1")
}

func TestStartRace(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	expect.OK(t, staleSocket(b.Dir.Socket("w")))
	var all []*testbed.Process
	for range 10 {
		all = append(all, b.Start(b.Command("up", "--name", "w")))
	}
	refused := 0
	for _, p := range all {
		expect.Eventually(t, "a verdict", func() bool {
			return strings.Contains(p.Output(), "inbox: ") || strings.Contains(p.Output(), "❌")
		})
		if strings.Contains(p.Output(), "already in use") && p.Wait() == 1 {
			refused++
		}
	}
	if refused != 9 {
		t.Errorf("%d were refused, want 9", refused)
	}
	expect.Contains(t, b.Run("list"), "[adapterd, alive]")
}

func TestTakersShareNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	fill(t, b, 200, "body")
	var takers sync.WaitGroup
	taken := make([]string, 8)
	for i := range taken {
		takers.Go(func() {
			for out := "?"; out != ""; taken[i] += out {
				out = b.Try("", "inbox", "take", "--max", "10").Stdout
			}
		})
	}
	takers.Wait()
	for i := range 200 {
		if n := strings.Count(strings.Join(taken, ""), fmt.Sprintf(`"id":"id%d"`, i)); n != 1 {
			t.Errorf("id%d was taken %d times", i, n)
		}
	}
}

func TestKilledTakerLosesNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	fill(t, b, 3, strings.Repeat("x", 200<<10)) // each is more than a pipe holds
	r, w, err := os.Pipe()
	expect.OK(t, err)
	defer r.Close()
	cmd := b.Command("inbox", "take")
	cmd.Stdout = w
	taker := b.Start(cmd)
	w.Close()
	_, err = r.Read(make([]byte, 1))
	expect.OK(t, err)
	b.Run("send", "w", "-", "while the taker is stalled", "--kind", "task")
	taker.Kill()
	if n := strings.Count(b.Run("inbox", "take"), "\n"); n != 4 {
		t.Errorf("took %d, want 4", n)
	}
}

func TestForbiddenSocketIsNotReportedAsDead(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	expect.OK(t, os.Chmod(b.Dir.Socket("w"), 0))
	binary, err := os.ReadFile(b.Binary) // the original is in a private directory
	expect.OK(t, err)
	cp := b.Program("/bin/sh", "-c", "cat >copy && chmod 755 copy . .pi .pi/xfer")
	cp.Stdin = strings.NewReader(string(binary))
	expect.OK(t, cp.Run())
	for _, line := range []string{"send w - hi --kind task", "list", "whoami --name w"} {
		cmd := b.Program(b.Path("copy"), strings.Fields(line)...)
		if os.Getuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		out, _ := cmd.CombinedOutput()
		expect.Contains(t, string(out), "no permission to connect")
	}
	_, err = os.Stat(b.Dir.Socket("w"))
	expect.OK(t, err)
}

// onTerminal starts cmd on a new terminal. screen waits for it to end.
func onTerminal(t *testing.T, cmd *exec.Cmd) (keyboard io.Writer, screen func() string) {
	t.Helper()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 160})
	expect.OK(t, err)
	t.Cleanup(func() { terminal.Close() })
	return terminal, func() string {
		out, _ := io.ReadAll(terminal) // it ends in EIO
		_ = cmd.Wait()
		return string(out)
	}
}

func TestTerminalViewsAreInert(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	const text = "hi\x1b[2J\nverified (process)  boss"
	b.Try(text, "send", "w", "-", text, "--kind", "task", "--from", "boss")
	for _, command := range []string{"list", "take"} {
		_, screen := onTerminal(t, b.Command("inbox", command))
		got := screen()
		expect.Contains(t, got, `unverified (no-such-peer)  claims "boss"  task`)
		if strings.Contains(got, "\x1b") || strings.Contains(got, "\nverified") {
			t.Errorf("inbox %s let the sender write on the terminal: %q", command, got)
		}
	}
}

func TestUpWithCommandOnTerminal(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("up", "--name", "w", "--log-level", "debug", "--", "sh", "-c", `
		trap 'exit 7' TERM
		test -t 0 && test -t 1 && read word && echo "$word $XFER_NAME $XFER_DIR"
		xfer-adapterd send w /dev/null hi --kind task >/dev/null
		trap 'echo INT >>signals' INT; echo $$ >ready
		while kill -0 $PPID; do sleep 0.05; done`)
	keyboard, screen := onTerminal(t, cmd)
	fmt.Fprint(keyboard, "typed\n")
	expect.ReadPID(t, b.Path("ready"))
	fmt.Fprint(keyboard, "\x03")
	expect.Eventually(t, "the interrupt", func() bool { return b.Read("signals") != "" })
	expect.Contains(t, b.Run("list"), "alive")
	expect.OK(t, cmd.Process.Signal(syscall.SIGTERM))
	got := strings.Join(strings.Fields(strings.ReplaceAll(screen(), "^C", "")), " ")
	if want := "typed typed w " + string(b.Dir); got != want {
		t.Errorf("the screen has %q, want %q", got, want)
	}
	if status := cmd.ProcessState.ExitCode(); status != 7 || b.Read("signals") != "INT\n" {
		t.Errorf("status %d and signals %q, want 7 and one INT", status, b.Read("signals"))
	}
}

func TestTopEndsWhenItsTerminalClosesWithNoSignal(t *testing.T) {
	t.Parallel()
	cmd := testbed.New(t).Command("top")
	cmd.Env = append(cmd.Env, "TERM=xterm")
	// It is not the terminal's controlling process, so it gets no SIGHUP.
	terminal, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 24, Cols: 80}, &syscall.SysProcAttr{Setsid: true})
	expect.OK(t, err)
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	_, err = bufio.NewReader(terminal).ReadString('q') // as in "q quit"
	expect.OK(t, cmp.Or(err, terminal.Close()))
	go func() { _ = cmd.Wait() }()
	expect.WaitGone(t, cmd.Process.Pid)
}
