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

// A SentLog is a holder's short memory of what it may vouch for. It holds
// hashes only. The zero SentLog is empty and ready for use.
type SentLog struct {
	mu      sync.Mutex
	entries map[sentKey]sentEntry
	order   []sentKey // oldest first; may name entries that are gone
}

type sentKey [sha256.Size]byte

type sentEntry struct {
	digest  [sha256.Size]byte
	expires time.Time
}

// Add records that the Handoff id is on its way to the receiver to.
func (s *SentLog) Add(id, to, digest string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[sentKey]sentEntry{}
	}
	for len(s.order) >= sentCapacity || len(s.order) > 0 && now.After(s.entries[s.order[0]].expires) {
		delete(s.entries, s.order[0])
		s.order = s.order[1:]
	}
	key := sentKey(sha256.Sum256(handoff.Netstrings(id, to)))
	s.entries[key] = sentEntry{digest: sha256.Sum256([]byte(digest)), expires: now.Add(sentLifetime)}
	s.order = append(s.order, key)
}

// Confirm reports whether exactly this was added and has not expired. It says
// yes once.
func (s *SentLog) Confirm(id, to, digest string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := sentKey(sha256.Sum256(handoff.Netstrings(id, to)))
	entry, ok := s.entries[key]
	if !ok || entry.digest != sha256.Sum256([]byte(digest)) || now.After(entry.expires) {
		return false
	}
	delete(s.entries, key)
	return true
}
