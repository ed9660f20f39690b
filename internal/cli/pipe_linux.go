package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// unreadBytes returns the number of unread bytes in a pipe, or 0 if that is unknown.
func unreadBytes(pipe *os.File) int64 {
	count, _ := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return int64(count)
}
