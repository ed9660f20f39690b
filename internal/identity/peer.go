package identity

import (
	"cmp"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A Peer is the process at the other end of a Unix socket. A nil *Peer means that the kernel did not identify the
// process. It is safe to use, and proves nothing.
type Peer struct {
	pid, uid int
	// pidfd refers to this exact process, even if its pid is later reused. If the kernel provides no pidfd, the
	// field is -1, and start is used to detect a reused pid.
	pidfd int
	start int64

	inspected    bool
	exe, command string
	// shortage is the first [retry.Shortage] (a lack of descriptors or memory) that occurred while inspecting the
	// process. Once it is set, p proves nothing, and functions that verify p return this error.
	shortage error
}

// PeerOf returns the process at the other end of conn, whether that process is the client or the listener. It
// returns nil if the kernel does not identify the process. The caller must close the Peer.
func PeerOf(conn *net.UnixConn) *Peer {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	var peer *Peer
	if raw.Control(func(fd uintptr) { peer = peerOnSocket(int(fd)) }) != nil {
		return nil
	}
	return peer
}

// listenerOn returns the process that listens at path. That process sees an
// empty connection, like pi-xfer's own probe.
func listenerOn(path string) (*Peer, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, registry.DialError(path, err)
	}
	holder := peerOnSocket(fd)
	if holder != nil && holder.shortage != nil {
		return nil, holder.shortage
	}
	return holder, nil
}

// pinned returns a Peer that is recognised by its start time.
func pinned(pid, uid int) *Peer {
	p, err := readProc(pid)
	if err != nil {
		return unknown(err)
	}
	return &Peer{pid: pid, uid: uid, pidfd: -1, start: p.start}
}

// unknown returns the Peer for a process that could not be identified because of err. That is nil, unless err is a
// shortage, which the Peer then carries.
func unknown(err error) *Peer {
	if retry.Shortage(err) == nil {
		return nil
	}
	return &Peer{pidfd: -1, inspected: true, shortage: err}
}

// Shortage returns the [retry.Shortage], if any, that kept this process from identifying p. If there is one, the
// caller must not act on anything that p sends.
func (p *Peer) Shortage() error {
	if p == nil {
		return nil
	}
	p.inspect()
	return p.shortage
}

func (p *Peer) note(err error) { p.shortage = cmp.Or(p.shortage, retry.Shortage(err)) }

// lineage returns p and its ancestors, or nothing if p has ended.
func (p *Peer) lineage() (l lineage, shortage error) {
	if p == nil {
		return nil, nil
	}
	l, err := readLineage(p.pid)
	if p.note(err); !p.alive() {
		return nil, p.shortage
	}
	return l, nil
}

// Close releases p.
func (p *Peer) Close() {
	if p != nil && p.pidfd >= 0 {
		unix.Close(p.pidfd)
	}
}

// alive reports whether p is still running. If so, its pid has not been reused, and everything read about that pid
// so far was about p.
func (p *Peer) alive() bool {
	if p == nil || p.shortage != nil {
		return false
	}
	if p.pidfd < 0 {
		now, err := readProc(p.pid)
		p.note(err)
		return err == nil && now.start == p.start
	}
	for {
		exited, err := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0)
		if err != syscall.EINTR { //nolint:errorlint // a bare errno
			return err == nil && exited == 0
		}
	}
}

func (p *Peer) inspect() {
	if !p.inspected {
		var err error
		p.exe, p.command, err = program(p.pid)
		p.note(err)
		p.inspected = true
	}
}

// Relays reports whether p is ssh or sshd. These forward connections from any process on another machine, so they
// prove nothing about the sender.
func (p *Peer) Relays() bool {
	if p == nil {
		return false
	}
	p.inspect()
	return isSSH(p.command) || isSSH(filepath.Base(strings.TrimSuffix(p.exe, " (deleted)")))
}

func isSSH(program string) bool {
	return slices.Contains([]string{"ssh", "sshd", "sshd-session"}, program)
}

func (p *Peer) process() *handoff.Process {
	if p == nil {
		return nil
	}
	p.inspect()
	return &handoff.Process{PID: p.pid, UID: p.uid, Exe: p.exe}
}
