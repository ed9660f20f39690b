// Package handoff defines the message that the rest of the program passes around. It has the Handoff itself, its
// address, the label that says whether its sender was verified, and the format of its document. It does no I/O.
//
// Start with [Handoff], [Address] and [Label]. A document consists of stamps (header lines, see [Handoff.Stamp] and
// [Terms]), the sender's text, and encoded blocks (see [Parts]).
package handoff

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Limits, in bytes.
const (
	MaxDocument = 16 << 20
	MaxSummary  = 64 << 10
	MaxID       = 256
	MaxName     = 256
)

// DefaultMaxHops is the maximum length of a chain of Handoffs, unless the config sets another.
const DefaultMaxHops = 32

// NoticeSender is the sender's name on the notices about tasks that we store ourselves. No
// process can hold this name.
const NoticeSender = "xfer-adapterd"

// DefaultReplyPrefix is used if a handler's reply has no summary. The reply's summary is then this prefix,
// followed by the task's summary.
const DefaultReplyPrefix = "Re: "

// A Kind says whether a Handoff expects a reply.
type Kind string

// The kinds.
const (
	Task         Kind = "task"
	Notification Kind = "notification"
)

// Valid reports whether k is one of the kinds.
func (k Kind) Valid() bool { return k == Task || k == Notification }

// A Handoff is a message: a task, a reply or a notification. It is the same on every transport.
type Handoff struct {
	ID       string `json:"id"`
	From     string `json:"from"`
	To       string `json:"to"`
	Kind     Kind   `json:"kind"`
	ReplyTo  string `json:"reply_to,omitempty"`
	Summary  string `json:"summary"`
	Document string `json:"document,omitempty"`
	// Hops counts the Handoffs in the chain that led to this one, each sent in response to the one before.
	Hops int `json:"hops,omitempty"`
}

// Check returns a [*Refusal] if a field of h exceeds its size limit.
func (h *Handoff) Check() error {
	for _, field := range []struct {
		name        string
		size, limit int
	}{
		{"id", len(h.ID), MaxID},
		{"reply_to id", len(h.ReplyTo), MaxID},
		{"claimed name", len(h.From), MaxName},
		{"summary", len(h.Summary), MaxSummary},
		{"document", len(h.Document), MaxDocument},
	} {
		if field.size > field.limit {
			return TooLarge(field.name, int64(field.size), field.limit)
		}
	}
	return nil
}

// TooLarge returns the Refusal for a part of a Handoff that exceeds its size limit.
func TooLarge(part string, size int64, limit int) *Refusal {
	return Refusef("the %s is too large: %d bytes, and the limit is %d", part, size, limit)
}

// Digest returns a hash of h's summary, kind, ReplyTo and document. Callbacks and signatures
// use it to identify the content.
func (h *Handoff) Digest() string {
	sum := sha256.Sum256(Netstrings(h.Summary, string(h.Kind), h.ReplyTo, HashDocument(h.Document)))
	return hex.EncodeToString(sum[:])
}

// HashDocument returns the SHA-256 of a document in hex, which is the value of the field docSha256.
func HashDocument(document string) string {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(document), len(document))) // converting would copy up to 16 MiB
	return hex.EncodeToString(sum[:])
}

// Netstrings joins fields so that no other list of fields gives the same bytes. Each field is written as its length
// in decimal, a colon, its content and a comma.
func Netstrings(fields ...string) []byte {
	out := make([]byte, 0, 256)
	for _, field := range fields {
		out = strconv.AppendInt(out, int64(len(field)), 10)
		out = append(append(append(out, ':'), field...), ',')
	}
	return out
}

// NewID returns a fresh Handoff id in pi-xfer's form.
func NewID() string {
	return DeriveID(time.Now(), rand.Uint64())
}

// DeriveID returns the Handoff id for the time t and the number n. n distinguishes the ids of one millisecond.
func DeriveID(t time.Time, n uint64) string {
	const sixDigits = 36 * 36 * 36 * 36 * 36 * 36
	return fmt.Sprintf("%s-%06s", strconv.FormatInt(t.UnixMilli(), 36), strconv.FormatUint(n%sixDigits, 36))
}

// IsOurID reports whether s begins like an id that DeriveID returns.
func IsOurID(s string) bool {
	millis, rest, _ := strings.Cut(s, "-")
	random, _, _ := strings.Cut(rest, "-")
	_, err := strconv.ParseUint(millis, 36, 64)
	return err == nil && len(millis) >= 8 && len(random) == 6 && IsPlain(s)
}

// IsPlain reports whether s is not empty and consists of ASCII letters, digits and "._-". A shell reads such a
// string as one word, even without quotes.
func IsPlain(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") == ""
}
