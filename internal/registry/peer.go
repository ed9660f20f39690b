package registry

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// A Peer is one socket in the directory.
type Peer struct {
	Name     string
	Metadata Metadata
	Socket   string
}

// Probe is like [Dir.Probe].
func (p Peer) Probe() error { return probe(p.Socket) }

// Peers lists every socket, dead or alive, in pi-xfer's order.
func (d Dir) Peers() ([]Peer, error) {
	l, err := d.List()
	if err != nil {
		return nil, err
	}
	return peersAt(l.Sockets)
}

// PeersAmong is like [Dir.Peers], but leaves out each socket whose metadata
// names a live process that is not one of pids.
func (l Listing) PeersAmong(pids []int) ([]Peer, error) {
	return peersAt(slices.DeleteFunc(slices.Clone(l.Sockets), func(socket string) bool {
		pid := statedPID(socket)
		return pid > 0 && !slices.Contains(pids, pid) && !gone(pid)
	}))
}

func peersAt(sockets []string) ([]Peer, error) {
	var peers []Peer
	for _, socket := range sockets {
		m, err := ReadMetadata(socket)
		if err != nil {
			return nil, err
		}
		s := strings.TrimSuffix(filepath.Base(socket), socketSuffix)
		peer := Peer{Name: decode(s), Metadata: m, Socket: socket}
		if strings.HasPrefix(s, "+") {
			peer.Name = cmp.Or(peer.Metadata.Name, s)
		}
		peers = append(peers, peer)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return compareNames(a.Name, b.Name) })
	return peers, nil
}

// compareNames orders names as the en-US locale does for ASCII: punctuation,
// digits, letters without regard to case, and then lower case first.
func compareNames(a, b string) int {
	const punctuation = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
	weigh := func(r rune) rune {
		if i := strings.IndexRune(punctuation, r); i >= 0 {
			return rune(i)
		}
		return unicode.ToLower(r)
	}
	return cmp.Or(strings.Compare(strings.Map(weigh, a), strings.Map(weigh, b)), strings.Compare(b, a))
}
