package registry

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the peer or known name that is most like name, if one is close
// enough to be what a person meant.
func (d Dir) Nearest(name string) (string, bool) {
	peers, _ := d.Peers()
	names := d.KnownNames()
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	return Nearest(name, names)
}

// Nearest is like [Dir.Nearest], among the given names.
func Nearest(name string, names []string) (string, bool) {
	best, bestDistance := "", min(3, len(name)/2+1)
	for _, other := range names {
		typed, whole := strings.ToLower(name), strings.ToLower(other)
		distance := levenshtein.ComputeDistance(typed, whole)
		if strings.HasSuffix(whole, "-"+typed) { // as w1 for agent-app-w1
			distance = min(distance, 1)
		}
		if distance < bestDistance && other != name {
			best, bestDistance = other, distance
		}
	}
	return best, best != ""
}
