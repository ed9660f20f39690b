package registry

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const (
	// settle is how long we wait after our files were removed or changed. It lets the other process put its own
	// files in place, or finish removing the directory.
	settle = 100 * time.Millisecond
	// lookAgain is the time between checks if the system has run out of watches, and between repairs that fail.
	lookAgain = 2 * time.Second
)

// Keep watches the socket and the metadata, and repairs them. It blocks until ctx ends, which must happen before
// StopAccepting is called. If the metadata is removed or changed, Keep publishes it again. If the socket is
// removed or replaced and the name is free, Keep binds a new socket and calls rebound. If the name is not free,
// Keep returns the reason.
func (c *Claim) Keep(ctx context.Context, rebound func()) error {
	harmed := func() (done bool, again time.Time, _ error) {
		if system == "darwin" { // macOS does not report the removal of a socket
			again = time.Now().Add(lookAgain)
		}
		return !c.intact(), again, nil
	}
	for pause := settle; watch.Until(ctx, c.changes(), harmed) == nil; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		bound, err := c.repair()
		if bound {
			rebound()
		}
		switch {
		case err == nil:
			pause = settle
		case c.Held() || retry.Shortage(err) != nil: // a temporary failure, such as a full disk
			pause = lookAgain
		default:
			return fmt.Errorf("the socket %s was removed or replaced, and %w", c.dir.Socket(c.name), err)
		}
	}
	return nil
}

// changes returns a Spec for the socket, the metadata, and the directory's parent, which reports a rename of the
// directory. The directory itself is not watched, because it would report every append to every Inbox.
func (c *Claim) changes() watch.Spec {
	dir, socket := string(c.dir), c.dir.Socket(c.name)
	spec := watch.Spec{
		Dirs:  []string{filepath.Dir(dir)},
		Match: func(path string) bool { return path == dir || path == socket },
		Files: []string{socket, metadataPath(socket)},
		Alone: true, Poll: lookAgain,
	}
	if system == "darwin" { // macOS cannot watch a socket
		spec.Files = []string{metadataPath(socket)}
	}
	return spec
}

// Held reports whether the socket at the name's path is ours.
func (c *Claim) Held() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bound()
}

func (c *Claim) intact() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, err := os.ReadFile(metadataPath(c.dir.Socket(c.name)))
	return c.bound() && err == nil && bytes.Equal(data, c.published)
}

// repair publishes the metadata, and first binds a new socket if ours is gone.
func (c *Claim) repair() (rebound bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bound() {
		return false, c.publish()
	}
	old := c.listener
	err = c.bind()
	if rebound = c.listener != old; rebound {
		old.Close()
	}
	return rebound, err
}
