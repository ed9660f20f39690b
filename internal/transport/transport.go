// Package transport defines the interface for sending a Handoff, and the types that all transports share. The
// implementations are its subpackages: local (Unix sockets), link (a stream to another machine) and mesh (a
// Rivet engine). Each must pass the test suite in transporttest.
//
// Start with [Transport] for sending, and with [Accept] for receiving.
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
	// Reach returns what is known about a receiver, without sending to it. It returns an error if it can tell
	// that a send would fail at the moment. It does not wait for a network.
	Reach(name string) (Peer, error)
	// Send makes one attempt to deliver h. Its errors are of type [*Error].
	Send(ctx context.Context, h *handoff.Handoff) (Receipt, error)
}

// A Peer is what a Transport knows of a receiver.
type Peer struct {
	// Dedupes is true if the peer drops duplicates, so that it is safe to send it the same Handoff twice.
	Dedupes bool
	// Unannounced is true if the peer has not yet published its capabilities, as when it is starting.
	Unannounced bool
}

// A Receipt is the result of a send that did not fail.
type Receipt struct {
	Outcome handoff.Outcome
	// Word is the name that pi-xfer's commands print for the outcome. It is empty if that is the same as
	// Outcome.
	Word handoff.Outcome
	// Label is the receiver's verdict on who sent the Handoff. It is nil if the receiver did not report one.
	Label *handoff.Label
	// Notes are warnings and remarks to show to the sender.
	Notes []string
	// StoredBySender is true if this process appended the Handoff to the Inbox itself.
	StoredBySender bool
}

// An Error is a failed send.
type Error struct {
	// Sent is true if the Handoff may have arrived. It is false only if it is certain that nothing arrived.
	Sent bool
	// Permanent is true if sending the same Handoff again would fail too.
	Permanent bool
	// Absent is true if the recipient is unknown or not running at the far end of a link.
	Absent bool
	// Elsewhere is true if the Handoff must wait for the link's next connection. Either it is about a task
	// that was asked by a different machine from the one that is connected, or the far end needs an upgrade.
	Elsewhere bool
	Err       error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent wraps err in an [*Error] for a Handoff that can never be sent.
func Permanent(err error) *Error { return &Error{Permanent: true, Err: err} }

// IsPermanent reports whether err is an [*Error] that a retry cannot fix.
func IsPermanent(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Permanent
}

// OutcomeOf returns the outcome of a send that failed with err: [handoff.Unknown] if the Handoff may have
// arrived, and otherwise [handoff.NotDelivered].
func OutcomeOf(err error) handoff.Outcome {
	if failed, ok := errors.AsType[*Error](err); ok && failed.Sent {
		return handoff.Unknown
	}
	return handoff.NotDelivered
}

// An Arrival is a Handoff that a transport has received but not yet acked.
type Arrival struct {
	// Record is complete except for its label, which [Accept] fills in.
	Record *store.Record
	// Evidence is what the transport could learn about the sender.
	Evidence identity.Evidence
	// Verified is true if the sender wants the Handoff to be refused rather than labelled unverified.
	Verified bool
	// ClockAhead is how far our clock is ahead of the sender's.
	ClockAhead time.Duration
}

// Accept checks, labels and stores an Arrival. When it returns a nil error, the transport may ack the
// Handoff. duplicate is true if the Handoff was already stored. An error that is not a [*handoff.Refusal] is
// a disk error.
type Accept func(Arrival) (duplicate bool, err error)

// LogRefusal logs that the Handoff with the given id was refused, and why.
func LogRefusal(log hclog.Logger, id string, refusal *handoff.Refusal) {
	log.Warn("refused a message", "id", inert.Short(id, 64), "reason", inert.Line(refusal.Reason))
}
