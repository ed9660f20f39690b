package identity

import (
	"cmp"
	"errors"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// fewSockets is the number of sockets up to which connecting to all of them is faster than using the sightings
// cache.
const fewSockets = 8

// A sighting is the process that was last found listening on a socket file.
type sighting struct {
	file fileID
	pid  int
}

// A fileID distinguishes a file from a later file at the same path, even if the inode is reused.
type fileID struct {
	inode   uint64
	changed unix.Timespec
}

// sightings caches the listener of each socket path, as found by the latest complete search. A map is never
// changed once it is stored.
var sightings atomic.Pointer[map[string]sighting]

// holdsName reports whether a process in l listens on any name, or might.
func (l lineage) holdsName(dir registry.Dir) (holds bool, shortage error) {
	if len(l) == 0 {
		return false, nil
	}
	names, err := dir.List()
	if err != nil {
		return true, retry.Shortage(err)
	}
	return l.holdsOneOf(names)
}

// holdsOneOf is holdsName for a directory that has already been listed.
//
// The only way to learn who listens on a socket is to connect, which wakes the listener. So holdsOneOf skips a
// socket if sightings shows a listener outside l for the same file. That cached answer goes stale only if a
// process that was passed the socket calls listen on it again. So the cache is ignored if any process in l may
// have a listening socket open.
func (l lineage) holdsOneOf(names registry.Listing) (holds bool, shortage error) {
	var before map[string]sighting
	if last := sightings.Load(); last != nil && len(names.Sockets) > fewSockets && !l.mayHaveListener(names.Dir) {
		before = *last
	}
	seen := make(map[string]sighting, len(names.Sockets))
	for _, socket := range names.Sockets {
		var stat unix.Stat_t
		statErr := unix.Stat(socket, &stat)
		file := fileID{stat.Ino, stat.Ctim}
		if s, ok := before[socket]; ok && s.file == file && !l.has(s.pid) {
			seen[socket] = s
			continue
		}
		holder, err := listenerOn(socket)
		holder.Close()
		switch {
		case holder == nil:
			if holds, shortage = l.mayHold(socket, err); holds {
				return true, shortage
			}
		case l.has(holder.pid):
			return true, nil
		case statErr == nil:
			seen[socket] = sighting{file, holder.pid}
		}
	}
	sightings.Store(&seen)
	return false, nil
}

// mayHold reports whether a process in l might hold a socket whose listener the kernel did not identify. dialErr
// is the error from connecting to the socket.
func (l lineage) mayHold(socket string, dialErr error) (holds bool, shortage error) {
	if registry.IsDead(dialErr) {
		return false, nil
	}
	m, err := registry.ReadMetadata(socket)
	if shortage = cmp.Or(retry.Shortage(dialErr), err); shortage != nil {
		return true, shortage
	}
	// Most likely the holder is suspended and its backlog is full. That must not stop every other process from
	// proving its name, so we believe the holder's metadata if it gives a pid outside l.
	return l.has(m.PID) || errors.Is(dialErr, syscall.EAGAIN) && m.PID == 0 && m.PeerKind() != registry.KindLink, nil
}

// listensOn reports whether a process in l listens on the given socket, or might.
func (l lineage) listensOn(socket string) bool {
	holder, err := listenerOn(socket)
	if holder.Close(); holder != nil {
		return l.has(holder.pid)
	}
	holds, _ := l.mayHold(socket, err)
	return holds
}
