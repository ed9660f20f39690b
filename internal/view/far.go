package view

import (
	"slices"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Far lists the names across every link, as NAME@LINK. Those that are not running
// are left out, unless down is set. A link that is down shows what it last had.
func Far(dir registry.Dir, down bool) []Peer {
	links := dir.Links()
	peers := make([][]Peer, len(links))
	var asking sync.WaitGroup
	for i, link := range links {
		asking.Go(func() {
			names, up := courier.Names(dir, link)
			for _, name := range names {
				peer := Peer{Name: name.Name + "@" + link, Link: link, Kind: name.Kind, Description: name.Description, Alive: new(up && name.Running), Activity: activity.Unknown}
				if !up {
					peer.Status = new("link down")
				} else if !name.Running {
					peer.Status = new("down")
				}
				if name.Running || down {
					peers[i] = append(peers[i], peer)
				}
			}
		})
	}
	asking.Wait()
	return slices.Concat(peers...)
}
