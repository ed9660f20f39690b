// Package identity decides who sent a Handoff, and which name the current process may send under.
//
// For a receiver, [Gather] collects evidence from the kernel and from the holder of the claimed name, a [Verifier]
// checks signatures, and [Decide] turns the evidence into a label. Start reading at Decide. For a command's own
// name, see [Caller].
package identity

import "github.com/xferadapterd/xfer-adapterd/internal/handoff"

// A Relation is how a connecting process is related to the holder of a name.
type Relation int

// The relations.
const (
	NoHolder  Relation = iota // nobody listens on the name
	Unrelated                 // a process listens on the name, but nothing ties it to the connecting process
	Self                      // the connecting process is the holder
	Descends                  // the holder is its nearest ancestor that holds a name
)

// A Check is the result of a callback or of checking a signature.
type Check int

// The results. Each comment gives the meaning for a callback, and then for a signature.
const (
	NotTried     Check = iota // the holder cannot be asked; there is no signature
	Passed                    // confirmed; signed by the pinned key
	Failed                    // denied; wrong, stale or replayed
	Inconclusive              // no answer; no key is pinned
)

// Evidence is everything that is known about one sender.
type Evidence struct {
	Claim string

	// Mesh is true if the Handoff came over the Mesh. Only Signature can then verify the sender.
	Mesh      bool
	Signature Check

	// Link is true if the Handoff came over a link. We then rely only on what the far machine reports: FarClaim is
	// the name that the sender claimed there, and Vouched is true if the far machine verified that name.
	Link     bool
	FarClaim string
	Vouched  bool
	// EndsInLink is true if Claim is spelled like a name on the far side of one of our links.
	EndsInLink bool

	// Process is the connecting process, or nil if the kernel did not identify it.
	Process *handoff.Process
	// Relayed is true if the frame came through an SSH Link, or claims an SSH Link's name.
	Relayed  bool
	Relation Relation
	Callback Check
	// HolderKind is the kind of program that the holder says it is. It is copied into a verified label, but never
	// makes a sender verified.
	HolderKind string
	// Borrowed is true if the holder is a command that took the name because the name was free.
	Borrowed bool
}

// Decide returns the label that e supports.
func Decide(e Evidence) handoff.Label {
	method, reason := judge(e)
	if method == "" {
		return handoff.Label{Claimed: e.Claim, Verification: handoff.Unverified, Reason: reason, Process: e.Process}
	}
	return handoff.Label{Claimed: e.Claim, Verification: handoff.Verified, Name: e.Claim, Method: method, Kind: e.HolderKind, Process: e.Process}
}

func judge(e Evidence) (handoff.Method, handoff.Reason) {
	switch {
	case e.Relayed:
		return "", handoff.Relayed
	case e.Claim == "" || e.Claim == handoff.Anonymous:
		return "", handoff.NoClaim
	case e.Claim == handoff.NoticeSender: // A program that is not ours can still listen under that name.
		return "", handoff.NoSuchPeer

	case e.Link && (e.FarClaim == "" || e.FarClaim == handoff.Anonymous):
		return "", handoff.NoClaim
	case e.Link && e.Vouched:
		return handoff.ByLink, ""
	case e.Link:
		return "", handoff.Unvouched
	case e.EndsInLink:
		return "", handoff.LinksName

	case e.Mesh && e.Signature == Passed:
		return handoff.BySignature, ""
	case e.Mesh && e.Signature == Failed:
		return "", handoff.BadSignature
	case e.Mesh && e.Signature == Inconclusive:
		return "", handoff.UnknownKey
	case e.Mesh:
		return "", handoff.Unsigned

	case e.Relation == NoHolder:
		return "", handoff.NoSuchPeer
	case e.Process != nil && e.Borrowed && (e.Relation == Self || e.Relation == Descends):
		return handoff.ByBorrowing, ""
	case e.Process != nil && e.Relation == Self:
		return handoff.ByProcess, ""
	case e.Process != nil && e.Relation == Descends:
		return handoff.ByDescendant, ""
	case e.Callback == Passed:
		return handoff.ByCallback, ""
	case e.Callback == Failed:
		return "", handoff.Denied
	case e.Callback == Inconclusive:
		return "", handoff.NoAnswer
	case e.Process == nil:
		return "", handoff.NoCredentials
	}
	return "", handoff.NotHolder
}
