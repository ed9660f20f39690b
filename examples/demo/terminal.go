package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// makeRepository creates the project. Its test script runs every file named *_test.sh.
const makeRepository = `git init -q -b main
git config user.name Demo
git config user.email demo@example.com
echo 'for t in *_test.sh; do sh "$t" || exit; done' >test.sh
git add test.sh
git commit -qm "Add the test script"`

// A terminal prints shell commands and runs them in the demo's repository. After the first
// error it runs nothing more, and keeps that error in err.
type terminal struct {
	ctx     context.Context // ends at Ctrl-C, or when the demo has run for too long
	stop    func()
	home    string
	env     []string
	workers []*exec.Cmd
	err     error
}

// newTerminal builds xfer, and makes a home folder with the repository in it.
func newTerminal() (*terminal, error) {
	home, err := os.MkdirTemp("/tmp", "xfer-demo") // $TMPDIR can be too long for a socket's path.
	if err != nil {
		return nil, err
	}
	bin := filepath.Join(home, "bin")
	ctx, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	build := exec.CommandContext(ctx, "go", "build", "-o", bin+"/", "github.com/xferadapterd/xfer-adapterd/cmd/...")
	build.Stderr = os.Stderr
	self, err := os.Executable()
	err = errors.Join(err, build.Run(), os.Symlink(self, filepath.Join(bin, agentName)), os.Mkdir(filepath.Join(home, "app"), 0o700))

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	t := &terminal{ctx: ctx, stop: func() { cancel(); stopSignals() }, home: home, err: err}
	t.env = []string{"HOME=" + home, "PATH=" + bin + ":" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	if t.output(makeRepository); t.err != nil {
		return nil, errors.Join(t.err, t.close())
	}
	return t, nil
}

func (t *terminal) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, "sh", "-ec", line)
	cmd.Dir, cmd.Env = filepath.Join(t.home, "app"), t.env
	cmd.Stderr = new(bytes.Buffer)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func (t *terminal) output(line string) string {
	if t.err != nil {
		return ""
	}
	cmd := t.command(line)
	out, err := cmd.Output()
	if err != nil {
		t.err = fmt.Errorf("%s: %w\n%s%s", line, err, out, cmd.Stderr)
	}
	return string(out)
}

// run prints a command and its output. A command of the form NAME=$(…) sets that variable for later ones.
func (t *terminal) run(line string) {
	fmt.Println("$", line)
	if name, inner, ok := strings.Cut(line, "=$("); ok {
		t.env = append(t.env, name+"="+strings.TrimSpace(t.output(strings.TrimSuffix(inner, ")"))))
		return
	}
	fmt.Print(t.output("exec " + line))
}

// start runs a worker in the background, and waits until it has printed its first line.
func (t *terminal) start(line string) *exec.Cmd {
	fmt.Println("$", line, "&")
	cmd := t.command("exec " + line)
	stdout, err := cmd.StdoutPipe()
	if t.err = errors.Join(t.err, err); t.err == nil {
		t.err = cmd.Start()
	}
	if t.err != nil {
		return nil
	}
	t.workers = append(t.workers, cmd)
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.err = fmt.Errorf("%s: %w\n%s", line, cmd.Wait(), cmd.Stderr)
	}
	return cmd
}

func (t *terminal) kill(worker *exec.Cmd) {
	if t.err == nil {
		t.err = worker.Process.Kill()
		_ = worker.Wait() // It reports the kill.
	}
}

// awaitFile waits until the home folder has a file with this name.
func (t *terminal) awaitFile(name string) {
	for ; t.err == nil; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(t.home, name)); err == nil {
			return
		}
		t.err = t.ctx.Err()
	}
}

// close stops the workers, and deletes the home folder.
func (t *terminal) close() error {
	t.stop()
	for _, worker := range t.workers {
		_ = worker.Wait() // It reports the signal that stopped it.
	}
	return os.RemoveAll(t.home)
}
