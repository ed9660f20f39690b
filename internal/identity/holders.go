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

// fewSockets is how many holders it is quicker to ask than to rule out.
const fewSockets = 8

// A sighting is the process that was last found listening on a socket file.
type sighting struct {
	file fileID
	pid  int
}

// A fileID tells a file from one that takes its place, and perhaps its inode.
type fileID struct {
	inode   uint64
	changed unix.Timespec
}

// sightings maps each socket's path to what the latest whole search saw there.
// A map is never changed once it is stored.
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

// holdsOneOf is holdsName for a directory that has been read.
//
// Only a connection says who listens, and it wakes that process. So a socket is
// passed over if the kernel has named a process outside l for this very file.
// That answer changes only when a process that was handed the socket listens
// on it again, so all are asked anew if any process in l may have one open.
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

// mayHold is the verdict on a socket for which the kernel named no listener,
// with dialErr as the reason.
func (l lineage) mayHold(socket string, dialErr error) (holds bool, shortage error) {
	if registry.IsDead(dialErr) {
		return false, nil
	}
	m, err := registry.ReadMetadata(socket)
	if shortage = cmp.Or(retry.Shortage(dialErr), err); shortage != nil {
		return true, shortage
	}
	// Most likely the holder is suspended and its backlog is full. That must not
	// cost everyone else their name, so its own word that it is another process
	// is enough.
	return l.has(m.PID) || errors.Is(dialErr, syscall.EAGAIN) && m.PID == 0 && m.PeerKind() != registry.KindLink, nil
}

// listensOn reports whether a process in l listens on one socket, or might.
func (l lineage) listensOn(socket string) bool {
	holder, err := listenerOn(socket)
	if holder.Close(); holder != nil {
		return l.has(holder.pid)
	}
	holds, _ := l.mayHold(socket, err)
	return holds
}
