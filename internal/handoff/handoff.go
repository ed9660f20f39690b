// Package handoff is the domain: a Handoff, its address, its sender's label and
// the stamps on its document. It does no I/O.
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

// DefaultMaxHops is how long a chain of Handoffs may grow, unless the config says.
const DefaultMaxHops = 32

// NoticeSender is the name under which our own notices about tasks are stored.
// Nobody can hold it.
const NoticeSender = "xfer-adapterd"

// DefaultReplyPrefix goes before a task's summary, to make the summary of a handler's
// reply that was given none.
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

// A Handoff is a message, apart from the way it travels.
type Handoff struct {
	ID       string `json:"id"`
	From     string `json:"from"`
	To       string `json:"to"`
	Kind     Kind   `json:"kind"`
	ReplyTo  string `json:"reply_to,omitempty"`
	Summary  string `json:"summary"`
	Document string `json:"document,omitempty"`
	// Hops counts the Handoffs that led to this one, each answering the last.
	Hops int `json:"hops,omitempty"`
}

// Check returns a [*Refusal] if h is past a limit.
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

// TooLarge returns the Refusal for a part of a Handoff that is past its limit.
func TooLarge(part string, size int64, limit int) *Refusal {
	return Refusef("the %s is too large: %d bytes, and the limit is %d", part, size, limit)
}

// Digest identifies the content of h, for callbacks and signatures.
func (h *Handoff) Digest() string {
	sum := sha256.Sum256(Netstrings(h.Summary, string(h.Kind), h.ReplyTo, HashDocument(h.Document)))
	return hex.EncodeToString(sum[:])
}

// HashDocument returns the docSha256 of a document.
func HashDocument(document string) string {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(document), len(document))) // converting would copy up to 16 MiB
	return hex.EncodeToString(sum[:])
}

// Netstrings joins fields so that no other list of fields gives the same bytes:
// each is written as its length in decimal, a colon, itself and a comma.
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

// DeriveID returns the id for a time and a number that tells it from others.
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

// IsPlain reports whether s consists of ASCII letters, digits and "._-", and so
// stays one word even unquoted in a shell line.
func IsPlain(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") == ""
}
