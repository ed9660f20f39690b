// Package courier keeps links to other machines running. Each end of a link has one process, its holder,
// which sends the mail that the ledger holds for the link and delivers the mail that arrives.
//
// Start with [Up], which is the holder at the end that connects, and [Serve], which is the holder at the
// other end. Other processes use functions such as [Wake], [StatusOf] and [Down], which talk to the holder
// over its Unix socket. Package link has the protocol between the two machines.
package courier

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// Wake tells a link's holder that it has new mail, and starts the holder if need be.
func Wake(dir registry.Dir, name string) error {
	s, err := link.Load(dir, name)
	if err != nil {
		return err
	}
	if _, err := startAndAsk(context.Background(), dir, s, opWake, 0); err != nil {
		return errDown(name, err)
	}
	return nil
}

// FirstAttempt returns how long a sender waits for confirmation that a document of size bytes has arrived.
func FirstAttempt(size int) time.Duration { return time.Duration(10+size>>20) * time.Second }

// Connect starts a link's holder if need be, and waits for its attempt to connect. It returns an error unless
// the link is then up.
func Connect(ctx context.Context, dir registry.Dir, s link.Settings) error {
	r, err := startAndAsk(ctx, dir, s, opConnect, wholeAttempt)
	if err == nil {
		err = r.Status.err()
	}
	if err != nil {
		return errDown(s.Name, err)
	}
	return nil
}

func errDown(name string, cause error) error {
	return fmt.Errorf("the link %s is down: %w", name, cause)
}

// Running reports whether a name across a link is running. It returns false if the link is down, and uses the
// cached list of names if the far end is slow to answer.
func Running(dir registry.Dir, a handoff.Address) bool {
	names, up := Names(dir, string(a.Route))
	return up && slices.ContainsFunc(names, func(n link.Name) bool { return n.Name == a.Name && n.Running })
}
