// Package transport says what every way of carrying a Handoff has in common. The
// ways themselves are its subpackages, and transporttest holds the suite that
// each of them passes.
package transport

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Transport sends Handoffs by one route.
type Transport interface {
	// Reach returns what is known of a name without sending to it, or why a send
	// would fail just now. It does not wait for a network.
	Reach(name string) (Peer, error)
	// Send makes one attempt to deliver h. Its errors are of type [*Error].
	Send(ctx context.Context, h *handoff.Handoff) (Receipt, error)
}

// A Peer is what a Transport knows of a receiver.
type Peer struct {
	// Dedupes says that it is safe to send the peer what it may have already.
	Dedupes bool
	// Unannounced says that the peer has yet to say what it can do, as when it is starting.
	Unannounced bool
}

// A Receipt is what is known of a Handoff that was not lost.
type Receipt struct {
	Outcome handoff.Outcome
	// Word is what pi-xfer's commands call the outcome, where that differs.
	Word handoff.Outcome
	// Label is what the receiver made of the sender, if it says.
	Label *handoff.Label
	// Notes are things that the sender would want to know.
	Notes []string
	// StoredBySender is true if this process appended the Handoff to the Inbox itself.
	StoredBySender bool
}

// An Error is a failed send.
type Error struct {
	// Sent is false only if it is certain that nothing arrived.
	Sent bool
	// Permanent says that sending the same Handoff later cannot help.
	Permanent bool
	// Absent says that the far end of a link has nobody to give it to just now.
	Absent bool
	// Elsewhere says that the Handoff must wait for the link's next connection. It is about
	// a task that another machine asked, or the far end needs an upgrade.
	Elsewhere bool
	Err       error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent returns the error of a Handoff that can never be sent.
func Permanent(err error) *Error { return &Error{Permanent: true, Err: err} }

// IsPermanent reports whether err is an [*Error] that a later attempt cannot mend.
func IsPermanent(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Permanent
}

// OutcomeOf returns what came of a send that failed with err.
func OutcomeOf(err error) handoff.Outcome {
	if failed, ok := errors.AsType[*Error](err); ok && failed.Sent {
		return handoff.Unknown
	}
	return handoff.NotDelivered
}

// An Arrival is a Handoff that a transport has read, and has yet to ack.
type Arrival struct {
	// Record lacks only its label.
	Record *store.Record
	// Evidence is what the transport could learn about the sender.
	Evidence identity.Evidence
	// Verified says that the sender would rather be refused than be unverified.
	Verified bool
	// ClockAhead is how far our clock is ahead of the sender's.
	ClockAhead time.Duration
}

// Accept checks, labels and stores an Arrival. When it returns nil, the Handoff
// may be acked. An error that is not a [*handoff.Refusal] is the disk's.
type Accept func(Arrival) (duplicate bool, err error)

// LogRefusal notes that the Handoff id was not stored.
func LogRefusal(log hclog.Logger, id string, refusal *handoff.Refusal) {
	log.Warn("refused a message", "id", inert.Short(id, 64), "reason", inert.Line(refusal.Reason))
}
