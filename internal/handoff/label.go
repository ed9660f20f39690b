package handoff

import "strings"

// A Method is the way in which a claimed name was proven.
type Method string

// The methods.
const (
	ByProcess    Method = "process"
	ByDescendant Method = "descendant"
	ByCallback   Method = "callback"
	BySignature  Method = "signature"
	ByBorrowing  Method = "borrowed"
	ByLink       Method = "link"
	// ByLedger is the method of the notices that we store ourselves.
	ByLedger Method = "ledger"
)

// A Reason says why a claimed name was not proven.
type Reason string

// The reasons. [Reason.Explain] gives the meaning of each.
const (
	NoClaim       Reason = "no-claim"
	NoSuchPeer    Reason = "no-such-peer"
	NotHolder     Reason = "not-holder"
	NoCredentials Reason = "no-credentials"
	Relayed       Reason = "relayed"
	Denied        Reason = "denied"
	NoAnswer      Reason = "no-answer"
	Unsigned      Reason = "unsigned"
	UnknownKey    Reason = "unknown-key"
	BadSignature  Reason = "bad-signature"
	Unvouched     Reason = "unvouched"
	LinksName     Reason = "links-name"
	Legacy        Reason = "legacy"
)

// The values of Label.Verification.
const (
	Verified   = "verified"
	Unverified = "unverified"
)

// Anonymous is the claim of a sender that has no name.
const Anonymous = "unknown"

// A Label is the receiver's verdict on who sent a Handoff: whether the claimed name was proven, and how. The
// zero Label is unverified.
type Label struct {
	Claimed      string `json:"claimed"`
	Verification string `json:"verification"`

	// Name, Method and Kind are set only if the sender was verified. Reason is set only if it was not.
	Name   string `json:"name,omitempty"`
	Method Method `json:"method,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Reason Reason `json:"reason,omitempty"`

	// Process is the process that connected, as the kernel reported it.
	Process *Process `json:"process,omitempty"`
}

// A Process identifies the process that connected, as the kernel reported it.
type Process struct {
	PID int    `json:"pid"`
	UID int    `json:"uid"`
	Exe string `json:"exe,omitempty"`
}

// Proven returns the sender's name, if it was proven.
func (l Label) Proven() (name string, ok bool) {
	if l.Verification != Verified || l.Name == "" || l.Method == "" {
		return "", false
	}
	return l.Name, true
}

// IsPlainSender is like [IsPlain], for a name that was proven by method. It allows
// the one @ that a link adds.
func IsPlainSender(name string, method Method) bool {
	if method == ByLink {
		name = strings.Replace(name, "@", "-", 1)
	}
	return IsPlain(name)
}

// String returns the verdict with its method or reason. It includes no text that the sender chose.
func (l Label) String() string {
	if _, ok := l.Proven(); ok {
		return Verified + " (" + string(l.Method) + ")"
	}
	return Unverified + " (" + string(l.Reason) + ")"
}

// Explain describes the evidence for the label, or the evidence that was missing.
func (l Label) Explain() string {
	if _, ok := l.Proven(); ok {
		return l.Method.Explain()
	}
	return l.Reason.Explain()
}

// Explain returns m in words, or "" if m is not a method.
func (m Method) Explain() string {
	return map[Method]string{
		ByProcess:    "the connecting process listens on the name's socket",
		ByDescendant: "the connecting process descends from the name's holder",
		ByCallback:   "the name's holder confirmed this message when asked",
		BySignature:  "it is signed by the key pinned for the name",
		ByBorrowing:  "some process of this user took the name while it was free",
		ByLink:       "the far end of the link verified it among its own processes",
		ByLedger:     "it is a notice about a task, from xfer-adapterd itself",
	}[m]
}

// Explain returns r in words, or "" if r is not a reason.
func (r Reason) Explain() string {
	return map[Reason]string{
		NoClaim:       "the sender gave no name",
		NoSuchPeer:    "nobody holds the claimed name",
		NotHolder:     "another process holds the claimed name",
		NoCredentials: "the kernel could not say which process connected",
		Relayed:       "an SSH Link relays anyone on the far machine",
		Denied:        "the holder of the claimed name does not vouch for it",
		NoAnswer:      "the holder of the claimed name did not answer in time",
		Unsigned:      "it came over the Mesh with no signature",
		UnknownKey:    "the receiver has pinned no key for the claimed name",
		BadSignature:  "its signature is wrong, stale or replayed",
		Unvouched:     "it came over a link whose far end did not verify it",
		LinksName:     "the claimed name ends in @ and a link's name, and it did not come over that link",
		Legacy:        "pi-xfer's daemon stored it, and checks no sender",
	}[r]
}

// Verdict is like [Label.String], for a label that a receiver sent back in its answer. The receiver chose the text
// of that label, so Verdict leaves out a method or reason that we do not know.
func (l Label) Verdict() string {
	if l.Explain() != "" {
		return l.String()
	}
	if _, ok := l.Proven(); ok {
		return Verified
	}
	return Unverified
}
