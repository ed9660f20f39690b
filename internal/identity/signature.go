package identity

import (
	"crypto/ed25519"
	"encoding/base64"
	"maps"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// signatureWindow is how far the time of signing may be from the receiver's
// clock, either way.
const signatureWindow = 5 * time.Minute

// A Signature travels beside a Handoff on the Mesh. The zero value is none.
type Signature struct {
	At    string // RFC 3339
	Value string // base64
}

// Sign signs the Handoff's id, sender, receiver and digest, together with the time now.
func (k *Key) Sign(id, from, to, digest string, now time.Time) Signature {
	at := now.UTC().Format(time.RFC3339Nano)
	value := ed25519.Sign(k.private, signedBytes(id, from, to, at, digest))
	return Signature{At: at, Value: base64.StdEncoding.EncodeToString(value)}
}

func signedBytes(id, from, to, at, digest string) []byte {
	return handoff.Netstrings("xfer-signature-v1", id, from, to, at, digest)
}

// A Verifier checks signatures against pinned keys. The zero Verifier has none.
type Verifier struct {
	mu    sync.Mutex
	trust map[string]PublicKey
	spent map[Signature]time.Time // used signatures, and when each can be forgotten
	// pruneAt is the size of spent at which expired entries are next dropped.
	pruneAt int
}

// Pin replaces the pinned keys.
func (v *Verifier) Pin(trust map[string]PublicKey) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trust = trust
}

// Check verifies s against the key that is pinned for h.From. h.To must be the receiver's own name. Check does not
// mark s as used; see [Verifier.Spend].
func (v *Verifier) Check(h *handoff.Handoff, s Signature, now time.Time) Check {
	v.mu.Lock()
	key, known := v.trust[h.From]
	_, replayed := v.spent[s]
	v.mu.Unlock()
	if s.Value == "" {
		return NotTried
	}
	if !known {
		return Inconclusive
	}
	at, timeErr := time.Parse(time.RFC3339, s.At)
	value, _ := base64.StdEncoding.DecodeString(s.Value)
	// Accept only the canonical base64 encoding. Otherwise a replay could be re-encoded to pass as a new
	// signature.
	if replayed || timeErr != nil || now.Sub(at).Abs() > signatureWindow || base64.StdEncoding.EncodeToString(value) != s.Value ||
		!ed25519.Verify(key[:], signedBytes(h.ID, h.From, h.To, s.At, h.Digest()), value) {
		return Failed
	}
	return Passed
}

// Spend marks s as used, so that [Verifier.Check] rejects it from then on. Call it only after the Handoff is
// stored, so that the signature still verifies when the Mesh engine retries a failed request.
func (v *Verifier) Spend(s Signature, now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.spent == nil {
		v.spent = map[Signature]time.Time{}
	}
	if len(v.spent) >= v.pruneAt {
		maps.DeleteFunc(v.spent, func(_ Signature, until time.Time) bool { return now.After(until) })
		v.pruneAt = 2*len(v.spent) + 64
	}
	v.spent[s] = now.Add(2 * signatureWindow)
}
