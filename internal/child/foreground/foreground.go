// Package foreground is how a process behaves in the user's terminal. It tells
// when that closes, and runs a command as if the user's shell had: the command
// gets the signals that are meant for this process, and its status is a shell's.
package foreground

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// The statuses of a command that did not start.
const (
	cannotRun = 126
	NotFound  = 127
)

// Catch keeps the signals that [Run] passes on from ending this process. Under
// nohup it leaves SIGHUP ignored, so that the command ignores it too.
func Catch() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// Run runs child and passes signals on to it. The error says why it did not start.
func Run(child *exec.Cmd, signals <-chan os.Signal) (status int, err error) {
	if err := child.Start(); errors.Is(err, os.ErrNotExist) {
		return NotFound, err
	} else if err != nil {
		return cannotRun, err
	}
	go func() {
		for s := range signals {
			// The terminal has sent these two to the child itself.
			if s != syscall.SIGINT && s != syscall.SIGQUIT || !hasTerminal() {
				_ = child.Process.Signal(s)
			}
		}
	}()
	_ = child.Wait() // the status says it all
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
