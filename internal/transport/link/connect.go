package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
)

// lastWords is how long a command gets to exit after its stdin is closed. It is also how long we keep reading
// its stdout after it has exited.
const lastWords = 2 * time.Second

// A child is the running command of a link. Its stdin and stdout form the stream.
type child struct {
	stdin  io.WriteCloser
	stdout *os.File
	cmd    *exec.Cmd
	exited chan struct{}
	// stderr holds the last lines of the command's stderr. Read it only after Close has returned.
	stderr []string
	close  sync.Once
}

// Connect runs the command of s with the environment env, and opens a Session over its stdin and stdout. The
// command has no terminal, so it cannot prompt. An error is a [*Fault], which says what is wrong and what to
// do.
//
// The returned function, wait, calls [Session.Wait] and then waits for the command to exit. Its error says
// why the Session ended, and includes the end of the command's stderr.
func Connect(ctx context.Context, s Settings, end End, env []string) (session *Session, wait func() error, err error) {
	c, err := startChild(s.argv(), append(env, "SSH_ASKPASS_REQUIRE=never"))
	if err != nil {
		return nil, nil, &Fault{Lasting: true, Text: fmt.Sprintf("its command cannot start: %v", err)}
	}
	if session, err = Open(ctx, c, end, s.ID); err != nil {
		c.Close()
		return nil, nil, diagnose(s, err, c.stderr, c.cmd.ProcessState.ExitCode())
	}
	return session, func() error {
		err := session.Wait()
		c.Close()
		return fmt.Errorf("%w%s", err, quote(c.stderr))
	}, nil
}

func startChild(command argv.Command, env []string) (*child, error) {
	stdout, theirOut, err := os.Pipe() // Wait would close a StdoutPipe before all of it is read.
	if err != nil {
		return nil, err
	}
	defer theirOut.Close()
	c := &child{cmd: exec.Command(command[0], command[1:]...), stdout: stdout, exited: make(chan struct{})}
	lines := &childout.Lines{Emit: func(line []byte) {
		const kept = 40
		c.stderr = append(c.stderr[max(0, len(c.stderr)-kept):], string(line))
	}}
	c.cmd.Stdout, c.cmd.Stderr = theirOut, lines
	c.cmd.Dir, c.cmd.Env, c.cmd.SysProcAttr = "/", env, &syscall.SysProcAttr{Setsid: true}
	c.cmd.WaitDelay = 200 * time.Millisecond // ssh's ControlPersist master may keep stderr open.
	if c.stdin, err = c.cmd.StdinPipe(); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	go func() {
		_ = c.cmd.Wait() // ProcessState has the exit status.
		lines.Flush()
		close(c.exited)
		_ = stdout.SetReadDeadline(time.Now().Add(lastWords)) // A child of the command may still hold the pipe.
	}()
	return c, nil
}

func (c *child) Read(p []byte) (int, error) {
	n, err := c.stdout.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errHungUp
	}
	return n, err
}

func (c *child) Write(p []byte) (int, error) { return c.stdin.Write(p) }

// Close closes the command's stdin and waits for it to exit. If the command is still running after lastWords,
// Close kills its process group.
func (c *child) Close() error {
	c.close.Do(func() {
		c.stdin.Close()
		defer c.stdout.Close()
		select {
		case <-c.exited:
		case <-time.After(lastWords):
			_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // It may have ended just now.
			<-c.exited
		}
	})
	return nil
}
