// Package control sends requests, such as status and reload, to a running daemon over its
// socket. Start reading at [Call].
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

// ErrTimeout means that the process that holds the name did not answer in time.
var ErrTimeout = errors.New("ack timeout")

// ErrNoDaemon means that no process holds the name, or that the holder is not one of our daemons.
var ErrNoDaemon = errors.New("no daemon")

// Call sends a control frame to the daemon that holds name, and waits up to [Timeout] for the answer. If the daemon
// refuses, the error is a [*handoff.Refusal]. If there is no such daemon, the error wraps [ErrNoDaemon].
func Call(dir registry.Dir, name string, frame wire.Frame) (wire.Answer, error) {
	return CallWithin(dir, name, frame, Timeout)
}

// CallWithin is like [Call], but uses limit in place of [Timeout].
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

// AwaitStatus is like [Status], but retries for up to limit while no daemon holds the name,
// since one may be starting.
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

// Blocked wraps an error from connecting to name, whose holder may well be running. For a permission error, it
// adds a hint about sandboxes.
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
