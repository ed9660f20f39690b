package foreground

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitExit blocks until the process pid has exited, and then returns nil. The process need not be a
// child.
func awaitExit(pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
