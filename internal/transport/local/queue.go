package local

import (
	"context"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A Queue sends to groups, which have no holder: a Handoff is labelled and stored
// as for a name that is down, and always verified.
type Queue struct {
	Dir    registry.Dir
	Accept transport.Accept
}

// Reach implements [transport.Transport].
func (q *Queue) Reach(group string) (transport.Peer, error) {
	_, err := q.Dir.Group(group)
	return transport.Peer{Dedupes: true}, err
}

// Send implements [transport.Transport].
func (q *Queue) Send(_ context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	receipt, err := (&Transport{Dir: q.Dir, Verified: true, Down: q.Accept}).store(h, true)
	if err != nil {
		return receipt, err
	}
	return transport.Receipt{Outcome: handoff.Queued, Label: receipt.Label}, nil
}
