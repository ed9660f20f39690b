// Package control asks things of a running daemon, over its socket.
package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Timeout is how long pi-xfer's senders wait to connect, and again for an answer.
const Timeout = 5 * time.Second

// ErrTimeout means that a holder did not answer in time.
var ErrTimeout = errors.New("ack timeout")

// ErrNoDaemon means that nobody holds the name, or somebody who is not one of
// our daemons.
var ErrNoDaemon = errors.New("no daemon")

// Call sends a control frame to the daemon that holds name. The daemon's "no"
// is a [*handoff.Refusal].
func Call(dir registry.Dir, name string, frame wire.Frame) (wire.Answer, error) {
	return CallWithin(dir, name, frame, Timeout)
}

// CallWithin is like [Call], with a time limit of the caller's.
func CallWithin(dir registry.Dir, name string, frame wire.Frame, limit time.Duration) (wire.Answer, error) {
	if name == handoff.Anonymous {
		return wire.Answer{}, fmt.Errorf("the sender has no name, and so %w", ErrNoDaemon)
	}
	conn, err := dir.Dial(name, limit)
	if registry.IsDead(err) {
		return wire.Answer{}, fmt.Errorf("%w %q is running", ErrNoDaemon, name)
	}
	if err != nil {
		return wire.Answer{}, Blocked(name, err)
	}
	defer conn.Close()
	// pi would ignore the frame, and leave us waiting.
	if !dir.Metadata(name).Can(registry.CanControl) {
		return wire.Answer{}, fmt.Errorf("%w of ours holds %q", ErrNoDaemon, name)
	}
	return Exchange(conn, frame, limit)
}

// Status asks the daemon that holds name about itself.
func Status(dir registry.Dir, name string) (wire.Status, error) {
	answer, err := Call(dir, name, wire.Frame{Type: wire.TypeStatus})
	if err == nil && answer.Status == nil {
		err = fmt.Errorf("the daemon %q gave no status", name)
	}
	if err != nil {
		return wire.Status{}, err
	}
	return *answer.Status, nil
}

// AwaitStatus is like [Status], but gives a daemon that is starting some time.
func AwaitStatus(dir registry.Dir, name string, limit time.Duration) (status wire.Status, err error) {
	for range retry.For(limit, 20*time.Millisecond) {
		if status, err = Status(dir, name); !errors.Is(err, ErrNoDaemon) {
			break
		}
	}
	return status, err
}

// Refresh tells the daemon that holds name, if one runs, that its description
// or its handlers' marks have changed on disk.
func Refresh(dir registry.Dir, name string) (running bool, err error) {
	if _, err = Call(dir, name, wire.Frame{Type: wire.TypeRefresh}); errors.Is(err, ErrNoDaemon) {
		return false, nil
	}
	return err == nil, err
}

// Exchange sends frame on conn, and waits up to limit for its answer.
func Exchange(conn *net.UnixConn, frame wire.Frame, limit time.Duration) (wire.Answer, error) {
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return wire.Answer{}, err
	}
	answer, err := wire.Call(conn, frame)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = ErrTimeout
	}
	return answer, err
}

// Blocked explains a failure to reach a holder that may well be running.
func Blocked(name string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("no permission to connect to %q (a sandbox may forbid Unix sockets; allow this one, or use the MCP server): %w", name, err)
	}
	return fmt.Errorf("cannot connect to %q: %w", name, err)
}

// Intent returns the frame that tells a sender's own daemon to vouch for h.
func Intent(h *handoff.Handoff) wire.Frame {
	return wire.Frame{Type: wire.TypeIntent, ID: h.ID, To: h.To, Digest: h.Digest()}
}
