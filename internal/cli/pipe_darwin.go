package cli

import "os"

// unreadBytes returns how much is in a pipe, or 0 if that is unknown. macOS says 0 once
// the reader has gone, so there one unread Handoff can count as read.
func unreadBytes(pipe *os.File) int64 {
	info, err := pipe.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}
