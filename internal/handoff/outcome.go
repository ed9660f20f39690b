package handoff

import "fmt"

// An Outcome is what a sender knows about a Handoff after trying to send it.
type Outcome string

// The outcomes. No others may be added, because pi-xfer's scripts parse these words.
const (
	Delivered    Outcome = "delivered"
	Queued       Outcome = "queued"
	Unknown      Outcome = "unknown"
	NotDelivered Outcome = "not-delivered"
)

// A Refusal is the error with which a receiver rejects a Handoff. It means that the receiver
// stored nothing and did nothing.
type Refusal struct {
	Reason string
	// Temporary is true if the same frame may be accepted later.
	Temporary bool
	// Label is set if the Handoff was refused because its sender asked to be verified and could not be.
	Label *Label
}

func (r *Refusal) Error() string { return r.Reason }

// Refusef returns a Refusal that is not Temporary, with a formatted reason.
func Refusef(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}
