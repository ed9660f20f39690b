package handoff

import "fmt"

// An Outcome is what a sender knows about a Handoff after trying to send it.
type Outcome string

// The outcomes. The set is closed: pi-xfer's scripts parse these words.
const (
	Delivered    Outcome = "delivered"
	Queued       Outcome = "queued"
	Unknown      Outcome = "unknown"
	NotDelivered Outcome = "not-delivered"
)

// A Refusal is a receiver's statement that it stored nothing and did nothing.
type Refusal struct {
	Reason string
	// Temporary means that the same frame may be accepted later.
	Temporary bool
	// Label is set if the cause is that the sender asked to be verified, and is not.
	Label *Label
}

func (r *Refusal) Error() string { return r.Reason }

// Refusef returns a lasting Refusal.
func Refusef(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}
