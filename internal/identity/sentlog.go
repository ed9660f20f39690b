package identity

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	sentLifetime = time.Minute
	sentCapacity = 4096
)

// A SentLog remembers for a minute which Handoffs were sent under a holder's name, so that the holder can confirm
// them when a receiver calls back. It stores only hashes. The zero SentLog is empty and ready for use.
type SentLog struct {
	mu      sync.Mutex
	expires map[[sha256.Size]byte]time.Time
	order   [][sha256.Size]byte // oldest first; may name entries that are gone
}

// Add records that the Handoff id is on its way to the receiver to.
func (s *SentLog) Add(id, to, digest string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expires == nil {
		s.expires = map[[sha256.Size]byte]time.Time{}
	}
	for len(s.order) >= sentCapacity || (len(s.order) > 0 && now.After(s.expires[s.order[0]])) {
		delete(s.expires, s.order[0])
		s.order = s.order[1:]
	}
	key := sha256.Sum256(handoff.Netstrings(id, to, digest))
	s.expires[key] = now.Add(sentLifetime)
	s.order = append(s.order, key)
}

// Confirm reports whether a Handoff with exactly this id, receiver and digest was added and has not expired. It
// removes the entry, so it returns true at most once for each call to Add.
func (s *SentLog) Confirm(id, to, digest string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := sha256.Sum256(handoff.Netstrings(id, to, digest))
	if expires, ok := s.expires[key]; !ok || now.After(expires) {
		return false
	}
	delete(s.expires, key)
	return true
}
