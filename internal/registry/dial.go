package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// CheckSocket returns an error if name's socket path is too long to bind or dial.
func (d Dir) CheckSocket(name string) error { return CheckSocketPath(d.Socket(name)) }

// CheckSocketPath is like [Dir.CheckSocket], given the path.
func CheckSocketPath(path string) error {
	limit := len(syscall.RawSockaddrUnix{}.Path) - 1
	if len(path) > limit {
		return fmt.Errorf("the socket path %s is too long: %d bytes, and the limit is %d; use a shorter --dir or name",
			path, len(path), limit)
	}
	return nil
}

// Dial connects to the holder of name, waiting up to timeout for room in its
// backlog.
func (d Dir) Dial(name string, timeout time.Duration) (conn *net.UnixConn, err error) {
	if err := d.CheckSocket(name); err != nil {
		return nil, err
	}
	for range retry.For(timeout, 5*time.Millisecond) {
		if conn, err = dial(d.Socket(name)); !errors.Is(err, syscall.EAGAIN) {
			break
		}
	}
	return conn, err
}

// IsDead reports whether a failed dial proves that nobody listens. A refusal
// by a sandbox or a full backlog does not.
func IsDead(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTSOCK)
}

// Probe connects to the holder of name and hangs up. It returns nil if the holder is listening, even if its
// backlog is full. Use [IsDead] to interpret an error.
func (d Dir) Probe(name string) error { return probe(d.Socket(name)) }

func probe(socket string) error {
	return probeWith(socket, func(err error) error { return DialError(socket, err) })
}

// probeLocked is like probe, for a caller that holds the name's lock and so knows that none of our processes holds
// the name.
func probeLocked(socket string) error {
	return probeWith(socket, func(err error) error {
		if MetadataBeside(socket).PeerKind() == KindAdapterd {
			return err
		}
		return DialError(socket, err)
	})
}

func probeWith(socket string, interpret func(error) error) error {
	conn, err := net.Dial("unix", socket)
	if err == nil {
		return conn.Close()
	}
	if errors.Is(interpret(err), syscall.EAGAIN) {
		return nil // alive, and busy
	}
	return err
}

func dial(socket string) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	return conn, DialError(socket, err)
}

// system is a variable so that tests on Linux can take the paths of macOS.
var system = runtime.GOOS

// DialError converts the error of a connection to socket into the error that Linux would give. macOS returns
// ECONNREFUSED both for a full backlog and for a dead socket. So on macOS, DialError changes that error to EAGAIN
// if the holder is alive.
func DialError(socket string, err error) error {
	if system == "darwin" && errors.Is(err, syscall.ECONNREFUSED) && holderLives(socket) {
		return fmt.Errorf("dial %s: %w", socket, syscall.EAGAIN)
	}
	return err
}

// holderLives reports whether the socket's holder is alive. For a pi session it checks only the pid. A pid may
// have been reused, so a holder of ours must also hold its lock.
func holderLives(socket string) bool {
	m := MetadataBeside(socket)
	if m.PID <= 0 || gone(m.PID) {
		return false
	}
	if m.PeerKind() != KindAdapterd {
		return m.PeerKind() == KindPi
	}
	return durable.IsLocked(strings.TrimSuffix(socket, socketSuffix) + lockSuffix)
}
