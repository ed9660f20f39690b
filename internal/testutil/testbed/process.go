package testbed

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A Process runs in the background until it is stopped or the test ends.
type Process struct {
	t    testing.TB
	cmd  *exec.Cmd
	done chan struct{}

	mu      sync.Mutex
	output  bytes.Buffer
	written chan struct{}
}

// Start starts cmd in the background, and captures its stdout and stderr unless cmd already sets them.
func (b *Bed) Start(cmd *exec.Cmd) *Process {
	b.t.Helper()
	p := &Process{t: b.t, cmd: cmd, done: make(chan struct{}), written: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = (*output)(p)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = (*output)(p)
	}
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports the status
		close(p.done)
	}()
	b.t.Cleanup(func() {
		p.Kill()
		if out := p.Output(); strings.Contains(out, "DATA RACE") {
			b.t.Errorf("%q:\n%s", cmd.Args, out)
		}
	})
	return p
}

// Up starts a daemon, and returns once it serves.
func (b *Bed) Up(name string, args ...string) *Process {
	b.t.Helper()
	p := b.Start(b.Command(append([]string{"up", "--name", name}, args...)...))
	p.Await("inbox: ")
	return p
}

type output Process

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.written)
	o.written = make(chan struct{})
	return o.output.Write(data)
}

// Output returns what p has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await returns once p has printed text.
func (p *Process) Await(text string) {
	p.t.Helper()
	deadline := time.After(expect.Patience)
	for ended := false; ; {
		p.mu.Lock()
		found, written := bytes.Contains(p.output.Bytes(), []byte(text)), p.written
		p.mu.Unlock()
		if found {
			return
		}
		if ended {
			p.t.Fatalf("%q never printed %q:\n%s", p.cmd.Args, text, p.Output())
		}
		select {
		case <-written:
		case <-p.done:
			ended = true
		case <-deadline:
			ended = true
		}
	}
}

// PID returns p's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends p a signal, unless it has ended.
func (p *Process) Signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

// Wait waits for p to exit and returns its exit status, which is -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(expect.Patience):
		p.t.Fatalf("%q does not end:\n%s", p.cmd.Args, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL, and returns once p has exited.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM, and fails the test unless p exits with status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%q: exit status %d\n%s", p.cmd.Args, status, p.Output())
	}
}

// Call sends one frame from the test's own process to the holder of a name.
func (b *Bed) Call(name string, frame wire.Frame) (wire.Answer, error) {
	conn, err := b.Dir.Dial(name, expect.Patience)
	if err != nil {
		return wire.Answer{}, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(expect.Patience)); err != nil {
		return wire.Answer{}, err
	}
	return wire.Call(conn, frame)
}

// Notify returns a frame with an inline document.
func Notify(id, from, document string) wire.Frame {
	return wire.Frame{Type: wire.TypeNotify, ID: id, From: from, Summary: "about " + id, Document: &document}
}

// Suspend sends SIGSTOP to a process at a moment when it holds none of the ledger's locks. A process that was
// stopped with such a lock would block all the others.
func (b *Bed) Suspend(pid int) {
	b.t.Helper()
	expect.OK(b.t, durable.MkdirAll(b.Dir.Ledger()))
	unlock, err := durable.LockForLongWork(b.Dir.Ledger("build.lock"))
	expect.OK(b.t, err)
	defer unlock()
	lock, err := durable.LockFile(b.Dir.Ledger("lock"))
	expect.OK(b.t, err)
	defer lock.Unlock()
	expect.OK(b.t, syscall.Kill(pid, syscall.SIGSTOP))
	expect.Eventually(b.t, "the process to stop", func() bool {
		state, _ := exec.Command("ps", "-o", "state=", "-p", fmt.Sprint(pid)).Output()
		return strings.HasPrefix(string(state), "T")
	})
}
