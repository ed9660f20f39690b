package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// ErrInUse means that a live process holds the name.
var ErrInUse = errors.New("already in use")

// A Claim is this process's hold on a name.
type Claim struct {
	dir  Dir
	name string

	mu        sync.Mutex
	metadata  Metadata
	published []byte // what the metadata file should contain
	lock      *durable.Lock
	listener  *net.UnixListener
	socket    fs.FileInfo // the file that listener is bound to
	stopped   bool
}

// Claim makes this process the holder of m.Name. If the name already has a live holder, the error wraps
// [ErrInUse]. Our daemons exclude each other with a lock. pi takes no lock, so Claim also never replaces a socket
// that accepts connections.
func (d Dir) Claim(m Metadata) (*Claim, error) {
	if err := CheckName(m.Name); err != nil {
		return nil, err
	}
	if err := d.CheckSocket(m.Name); err != nil {
		return nil, err
	}
	c := &Claim{dir: d, name: m.Name, metadata: m}
	var err error
	// If a daemon is killed while it starts a child, the child keeps the daemon's lock and socket open until it
	// calls exec. So retry for a short time if the previous holder is dead.
	for range retry.For(2*time.Second, 10*time.Millisecond) {
		if err = c.bind(); !errors.Is(err, ErrInUse) {
			break
		}
		if old := d.Metadata(m.Name); old.Kind != KindAdapterd || !gone(old.PID) {
			break
		}
	}
	if err != nil {
		c.Release()
		return nil, err
	}
	return c, nil
}

func (c *Claim) bind() error {
	if err := c.lockName(); err != nil {
		return err
	}
	path := c.dir.Socket(c.name)
	switch err := probeLocked(path); {
	case err == nil:
		return c.inUse()
	case !IsDead(err):
		return fmt.Errorf("cannot tell whether the name %q is free: %w", c.name, err)
	case !errors.Is(err, fs.ErrNotExist):
		if err := os.Remove(path); err != nil {
			return fmt.Errorf("remove the dead socket: %w", err)
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	c.listener = listener
	if c.socket, err = os.Lstat(path); err != nil {
		return err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	return c.publish()
}

func (c *Claim) lockName() error {
	if c.lock != nil {
		if c.lock.Intact() {
			return nil
		}
		c.lock.Unlock()
		c.lock = nil
	}
	if err := durable.MkdirAll(string(c.dir)); err != nil {
		return err
	}
	if err := os.Chmod(string(c.dir), 0o700); err != nil {
		return err
	}
	var err error
	c.lock, err = durable.TryLock(c.dir.join(stem(c.name) + lockSuffix))
	if errors.Is(err, durable.ErrLocked) {
		return c.inUse()
	}
	return err
}

func (c *Claim) inUse() error {
	if m := c.dir.Metadata(c.name); m.PID > 0 && m.PID != os.Getpid() {
		return fmt.Errorf("the name %q is %w by pid %d (%s)", c.name, ErrInUse, m.PID, m.PeerKind())
	}
	return fmt.Errorf("the name %q is %w", c.name, ErrInUse)
}

// publish writes the metadata file. It does not sync, because metadata means nothing once its holder is gone.
func (c *Claim) publish() error {
	data, err := json.MarshalIndent(c.metadata, "", "  ")
	if err != nil {
		return err
	}
	c.published = append(data, '\n')
	return durable.Replace(metadataPath(c.dir.Socket(c.name)), c.published, 0o600)
}

// Describe publishes a new description of the holder in the metadata file.
func (c *Claim) Describe(description string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metadata.Description == description || !c.bound() {
		return nil
	}
	c.metadata.Description = description
	return c.publish()
}

// Accept waits for the next connection, on whichever socket is bound now. It
// returns [net.ErrClosed] after StopAccepting.
func (c *Claim) Accept() (*net.UnixConn, error) {
	for {
		c.mu.Lock()
		listener, stopped := c.listener, c.stopped
		c.mu.Unlock()
		if stopped {
			return nil, net.ErrClosed
		}
		if conn, err := listener.AcceptUnix(); !errors.Is(err, net.ErrClosed) {
			return conn, err
		}
	}
}

// bound reports whether the socket at the name's path is still ours.
func (c *Claim) bound() bool {
	current, err := os.Lstat(c.dir.Socket(c.name))
	return err == nil && c.socket != nil && !c.stopped && os.SameFile(current, c.socket)
}

// StopAccepting removes the socket and the metadata, if they are still ours.
// No other daemon of ours can claim the name until Release.
func (c *Claim) StopAccepting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bound() {
		os.Remove(metadataPath(c.dir.Socket(c.name)))
		os.Remove(c.dir.Socket(c.name))
	}
	if c.listener != nil && !c.stopped {
		c.listener.Close()
	}
	c.stopped = true
}

// Release releases the name, and removes only the files that are still ours.
func (c *Claim) Release() {
	c.StopAccepting()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lock != nil {
		c.lock.Remove()
		c.lock = nil
	}
}
