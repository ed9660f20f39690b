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

// closingTime is the most by which a closing terminal's SIGHUP comes before or
// after the terminal is gone. Some terminals signal their shell first.
const closingTime = 2 * time.Second

// CatchHangups tells the two meanings of SIGHUP apart. The first channel gets
// the signals that find the terminal open, or this process independent of one.
// The second is closed if a signal turns out to be the terminal closing.
//
// A process is independent if it has no terminal, runs under nohup, or has
// outlived its terminal's shell without a signal, as after disown.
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
