package registry

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// Collect removes the files that dead holders left behind, and returns their paths. With dryRun it only returns
// the paths. It never touches an Inbox or a state folder, nor the files of an SSH Link, because pi restores those
// links.
func (d Dir) Collect(dryRun bool) ([]string, error) {
	var removed []string
	var errs []error
	remove := func(path string) {
		if _, err := os.Lstat(path); err != nil {
			return
		}
		if !dryRun {
			if err := os.Remove(path); err != nil {
				errs = append(errs, err)
				return
			}
		}
		removed = append(removed, path)
	}
	for _, s := range d.stems(socketSuffix, metadataSuffix, lockSuffix) {
		d.collectStem(s, remove)
	}
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if abandoned(entry) {
			remove(d.join(entry.Name()))
		}
	}
	return removed, errors.Join(errs...)
}

// abandoned reports whether entry is a temporary metadata file whose writer was killed before it could rename the
// file. pi-xfer puts its pid in the file's name. We do not, so our files are judged by their age.
func abandoned(entry fs.DirEntry) bool {
	if _, writer, staged := strings.Cut(entry.Name(), metadataSuffix+".tmp-"); staged {
		pid, err := strconv.Atoi(writer)
		return err == nil && gone(pid)
	}
	// If anything but digits follows the prefix, the file belongs to a peer with a name such as ".tmp-1".
	random, staged := strings.CutPrefix(entry.Name(), durable.StagedPrefix)
	if !staged || strings.Trim(random, "0123456789") != "" {
		return false
	}
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > time.Minute
}

func (d Dir) collectStem(s string, remove func(path string)) {
	socket := d.join(s + socketSuffix)
	info, err := os.Lstat(socket)
	hasSocket := err == nil && info.Mode()&os.ModeSocket != 0
	m := MetadataBeside(socket)
	if err == nil && !hasSocket || m.PeerKind() == KindLink || !IsDead(probe(socket)) {
		return
	}
	// Without a socket, the JSON file may be unrelated. Remove it only if it has this name and a dead pid.
	if !hasSocket && (stem(m.Name) != s || !gone(m.PID)) {
		return
	}
	// The lock keeps a daemon from starting between the probe and the removal.
	lockPath := d.join(s + lockSuffix)
	_, noLock := os.Lstat(lockPath)
	lock, err := durable.TryLock(lockPath)
	if err != nil {
		return
	}
	if noLock != nil {
		defer lock.Remove()
	} else {
		defer lock.Unlock()
		defer remove(lockPath)
	}
	if IsDead(probeLocked(socket)) {
		remove(socket)
		if stem(m.Name) == s {
			remove(d.join(s + metadataSuffix))
		}
	}
}

func gone(pid int) bool {
	return pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
