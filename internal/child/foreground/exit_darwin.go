package foreground

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitExit returns nil when a process, which need not be a child, has ended.
func awaitExit(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	exit := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	if _, err := unix.Kevent(queue, exit, nil, nil); err != nil {
		return err
	}
	for {
		if _, err := unix.Kevent(queue, nil, exit, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
