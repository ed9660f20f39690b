package cli

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

var errUnread = errors.New("the program that reads stdout has ended, so the rest stays pending")

// untilRead wraps write so that, if stdout is a pipe, each call waits until the pipe's reader has read the Handoff.
// Otherwise "take | head -1" would mark as taken everything that fits into the pipe's buffer. If the reader exits
// without reading the Handoff, the call returns errUnread.
//
// The wrapper stops waiting after the first hundred Handoffs, to keep a large take fast. It also stops once a wait
// has lasted a second, because some programs read only after this process has exited.
func untilRead(write func(*store.Entry) error) func(*store.Entry) error {
	if stdout, err := os.Stdout.Stat(); err != nil || stdout.Mode()&os.ModeNamedPipe == 0 {
		return write
	}
	waits := 100
	return func(e *store.Entry) error {
		if err := write(e); err != nil || waits == 0 {
			return err
		}
		waits--
		for range 1000 { // No event signals that a pipe is empty, so poll every millisecond.
			stdout := []unix.PollFd{{Fd: int32(os.Stdout.Fd()), Events: unix.POLLHUP}}
			_, _ = unix.Poll(stdout, 1)
			switch {
			case unreadBytes(os.Stdout) == 0:
				return nil
			case stdout[0].Revents != 0:
				return errUnread
			}
		}
		waits = 0
		return nil
	}
}
