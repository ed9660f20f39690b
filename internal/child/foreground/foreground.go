// Package foreground handles signals for a process that runs in the user's terminal.
//
// [Run] runs a command as if the user's shell had started it: the command receives the signals sent to
// this process, and its exit status follows the shell's conventions. [CatchHangups] detects when the
// terminal closes.
package foreground

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// The exit statuses that a shell gives to a command that could not be started.
const (
	cannotRun = 126
	NotFound  = 127
)

// Catch starts catching the signals that [Run] forwards, so that they do not end this process, and
// returns the channel that receives them. Under nohup it leaves SIGHUP ignored, so that the command
// ignores it too.
func Catch() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// Run starts child, forwards signals to it, and waits for it to exit. It returns the exit status, or 128
// plus the signal's number if a signal killed child. The error is non-nil only if child could not be
// started.
func Run(child *exec.Cmd, signals <-chan os.Signal) (status int, err error) {
	if err := child.Start(); errors.Is(err, os.ErrNotExist) {
		return NotFound, err
	} else if err != nil {
		return cannotRun, err
	}
	go func() {
		for s := range signals {
			// A terminal sends SIGINT and SIGQUIT to the child directly, so do not send those a second
			// time.
			if s != syscall.SIGINT && s != syscall.SIGQUIT || !hasTerminal() {
				_ = child.Process.Signal(s)
			}
		}
	}()
	_ = child.Wait() // the error adds nothing to the exit status
	ended := child.ProcessState.Sys().(syscall.WaitStatus)
	if ended.Signaled() {
		return 128 + int(ended.Signal()), nil
	}
	return ended.ExitStatus(), nil
}

// hasTerminal reports whether this process is in its terminal's foreground group.
func hasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
