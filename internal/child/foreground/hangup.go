package foreground

import (
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// closingTime is the longest expected gap, in either order, between a closing terminal's SIGHUP and the
// terminal disappearing. Some terminals signal their shell first.
const closingTime = 2 * time.Second

// CatchHangups catches SIGHUP, and distinguishes a closing terminal from a signal that was sent on
// purpose. The channel others receives each SIGHUP that arrives while the terminal is still open, or
// while this process is independent of a terminal. The channel closed is closed if a SIGHUP turns out to
// come from the terminal closing.
//
// A process is independent if it has no terminal, runs under nohup, or has outlived its terminal's shell
// without getting a SIGHUP, as happens after disown.
func CatchHangups() (others <-chan os.Signal, closed <-chan struct{}) {
	nohup := signal.Ignored(syscall.SIGHUP)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	if nohup || terminalGone() {
		return caught, nil
	}

	var outlived atomic.Bool
	go func() {
		if shell, err := unix.Getsid(0); err == nil && awaitExit(shell) == nil {
			time.Sleep(closingTime)
			outlived.Store(true)
		}
	}()
	passed, hungUp := make(chan os.Signal, 1), make(chan struct{})
	hangUp := sync.OnceFunc(func() { close(hungUp) })
	go func() {
		for s := range caught {
			if outlived.Load() {
				passed <- s
				continue
			}
			go ifTerminalGoes(hangUp)
			if !terminalGone() {
				passed <- s
			}
		}
	}()
	return passed, hungUp
}

func ifTerminalGoes(then func()) {
	for range retry.For(closingTime, 20*time.Millisecond) {
		if terminalGone() {
			then()
			return
		}
	}
}

// terminalGone reports whether this process has no controlling terminal. It does
// not keep the terminal open, since ssh would then wait for it at logout.
func terminalGone() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	return err != nil && retry.Shortage(err) == nil
}
