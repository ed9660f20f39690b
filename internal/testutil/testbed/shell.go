package testbed

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
)

// A Shell is a long-lived sh that a test types into.
type Shell struct {
	*Process
	Stdin io.WriteCloser
	lines int
}

// Shell starts cmd, which must be sh, or a program that runs sh and passes its stdin on.
func (b *Bed) Shell(cmd *exec.Cmd) *Shell {
	b.t.Helper()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		b.t.Fatal(err)
	}
	s := &Shell{Process: b.Start(cmd), Stdin: stdin}
	b.t.Cleanup(func() { stdin.Close() })
	s.Do(0, "true")
	return s
}

// Do runs a line in the shell and returns its output. It fails the test unless the line exits with status and
// prints each of wants.
func (s *Shell) Do(status int, line string, wants ...string) string {
	s.t.Helper()
	s.lines++
	before, end := len(s.Output()), fmt.Sprintf(" <end %d>", s.lines)
	fmt.Fprintf(s.Stdin, "{ %s\n} </dev/null 2>&1; echo \"status $?%s\"\n", line, end)
	s.Await(end)
	out := s.Output()[before:]
	for _, want := range append(wants, fmt.Sprint("status ", status, end)) {
		if !strings.Contains(out, want) {
			s.t.Fatalf("$ %s\nprinted no %q:\n%s", line, want, out)
		}
	}
	return out[:strings.LastIndex(out, "status ")]
}

// Kill sends SIGKILL to the program, and closes its stdin so that a shell running under it exits too.
func (s *Shell) Kill() {
	s.Signal(syscall.SIGKILL)
	s.Stdin.Close()
	s.Process.Kill()
}
