package cli

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

var errUnread = errors.New("the program that reads stdout has ended, so the rest stays pending")

// untilRead makes write wait until the reader of a pipe has read each Handoff. Otherwise
// "take | head -1" would take everything that fits into the pipe.
//
// It stops waiting after the first hundred, to keep a large take quick. It also stops
// once the reader is a second late, since some programs read only after we have exited.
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
		for range 1000 { // No event says that a pipe is empty, so look each millisecond.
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
