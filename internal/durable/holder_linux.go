package durable

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// holder returns the pid of the process that has the lock on path, or 0 if that is unknown.
func holder(path string) (pid int) {
	// The kernel can skip a line of its table if another lock is released while we read, so a miss is tried again.
	for try := 0; try < 5 && pid == 0; try++ {
		pid = findHolder(path)
	}
	return pid
}

func findHolder(path string) (pid int) {
	var stat unix.Stat_t
	table, err := os.ReadFile("/proc/locks")
	if err != nil || unix.Stat(path, &stat) != nil {
		return 0
	}
	device, inode := fmt.Sprintf("%02x:%02x", unix.Major(stat.Dev), unix.Minor(stat.Dev)), fmt.Sprint(":", stat.Ino)
	for line := range strings.Lines(string(table)) {
		// 1: FLOCK  ADVISORY  WRITE 4242 fe:00:1234 0 EOF
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || !strings.HasSuffix(fields[5], inode) {
			continue
		}
		// On btrfs and overlayfs, stat reports a different device from /proc/locks. So a match of the inode alone
		// is accepted, unless another line matches the device too.
		if pid, _ = strconv.Atoi(fields[4]); fields[5] == device+inode {
			break
		}
	}
	return pid
}
