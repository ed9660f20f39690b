// Package courier runs links. One process holds each end of a link, with [Up] or [Serve].
// It sends the mail that the ledger holds for the link, and delivers what arrives. Other
// processes use the functions here to start that holder and to ask how the link stands.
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

// FirstAttempt is how long the sender of a document waits to hear that it has arrived.
func FirstAttempt(size int) time.Duration { return time.Duration(10+size>>20) * time.Second }

// Connect starts a link if need be, and returns an error unless it is then up.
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

// Running reports whether a name across a link is running, as far as can be told.
func Running(dir registry.Dir, a handoff.Address) bool {
	names, up := Names(dir, string(a.Route))
	return up && slices.ContainsFunc(names, func(n link.Name) bool { return n.Name == a.Name && n.Running })
}
