package identity

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// mayHaveListener is false only if no process in l has a listening Unix socket
// open that could be in dir.
func (l lineage) mayHaveListener(dir registry.Dir) bool {
	open := map[string]bool{}
	for _, p := range l {
		if addUnixSockets(open, p.pid) != nil {
			return true
		}
	}
	if len(open) == 0 {
		return false
	}
	table, _ := os.ReadFile("/proc/net/unix")
	// The columns are described in proc_net(5).
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if len(row) <= inode || !open[row[inode]] {
			continue
		}
		if row[flags] != listening || len(row) == path+1 && boundOutside(dir, row[path]) {
			delete(open, row[inode])
		}
	}
	// A socket that is missing from the table, such as one in another network namespace, counts as a possible
	// listener.
	return len(open) > 0
}

// addUnixSockets adds the inode of each Unix socket that pid has open.
func addUnixSockets(inodes map[string]bool, pid int) error {
	folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		target, err := os.Readlink(folder + entry.Name())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		inode, isSocket := strings.CutPrefix(target, "socket:[")
		if !isSocket {
			continue
		}
		var protocol [32]byte
		if _, err := unix.Getxattr(folder+entry.Name(), "system.sockprotoname", protocol[:]); err != nil || bytes.HasPrefix(protocol[:], []byte("UNIX")) {
			inodes[strings.TrimSuffix(inode, "]")] = true
		}
	}
	return err
}

// boundOutside reports whether the address that a socket was bound to is
// abstract, or is still a file in a folder other than dir.
func boundOutside(dir registry.Dir, address string) bool {
	if !filepath.IsAbs(address) {
		return strings.HasPrefix(address, "@")
	}
	_, fileErr := os.Lstat(address)
	folder, folderErr := os.Stat(filepath.Dir(address))
	ours, ourErr := os.Stat(string(dir))
	return errors.Join(fileErr, folderErr, ourErr) == nil && !os.SameFile(folder, ours)
}
