package registry

import (
	"fmt"
	"os"
	"strings"
)

// Apart returns a hint that lists the peers that are running in other, the fixed directory that pi uses. It
// returns "" if other is the same directory as d, or if no peer is running there.
func (d Dir) Apart(other Dir) string {
	ours, _ := os.Stat(string(d))
	if theirs, err := os.Stat(string(other)); err != nil || os.SameFile(ours, theirs) {
		return ""
	}
	var names []string
	peers, _ := other.Peers() // it is only a hint
	for _, peer := range peers {
		if peer.Probe() == nil {
			names = append(names, fmt.Sprintf("%q", peer.Name))
		}
	}
	if names == nil {
		return ""
	}
	const most = 10
	if len(names) > most {
		names = append(names[:most], "and more")
	}
	return fmt.Sprintf("the directory is %s, and pi looks only in %s, where these are running: %s", d, other, strings.Join(names, ", "))
}
