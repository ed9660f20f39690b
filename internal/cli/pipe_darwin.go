package cli

import "os"

// unreadBytes returns the number of unread bytes in a pipe, or 0 if that is unknown. macOS reports 0 once the reader
// has exited, so on macOS one unread Handoff can be counted as read.
func unreadBytes(pipe *os.File) int64 {
	info, err := pipe.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}
