// Package identity decides who sent a Handoff. It gathers evidence from the
// kernel, from the claimed holder and from signatures, and [Decide] turns that
// evidence into a label.
package identity

import "github.com/xferadapterd/xfer-adapterd/internal/handoff"

// A Relation is how a connecting process stands to the holder of a name.
type Relation int

// The relations.
const (
	NoHolder  Relation = iota // nobody listens on the name
	Unrelated                 // somebody does, and nothing ties it to the process
	Self                      // the process is the holder
	Descends                  // the holder is its nearest ancestor that holds a name
)

// A Check is the result of a callback or of checking a signature.
type Check int

// The results.
const (
	NotTried     Check = iota // the holder cannot be asked; there is no signature
	Passed                    // confirmed; signed by the pinned key
	Failed                    // denied; wrong, stale or replayed
	Inconclusive              // no answer; no key is pinned
)

// Evidence is everything that is known about one sender.
type Evidence struct {
	Claim string

	// Mesh says that the Handoff came over the Mesh, where only Signature counts.
	Mesh      bool
	Signature Check

	// Link says that it came over a link, where only the far end's word counts:
	// the name that was claimed there, and whether that was verified.
	Link     bool
	FarClaim string
	Vouched  bool
	// EndsInLink says that Claim is spelled like a name across one of our links.
	EndsInLink bool

	// Process is the connecting process, or nil if the kernel named none.
	Process *handoff.Process
	// Relayed says that the frame came through an SSH Link, or claims a Link's name.
	Relayed  bool
	Relation Relation
	Callback Check
	// HolderKind is what the holder says it is. It colours a label but never raises one.
	HolderKind string
	// Borrowed says that the holder is a command, which took the name because it was free.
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
