package view

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

const linkDown = "link down"

// Far lists the names at the far end of every link, as NAME@LINK. Names that are not running are left out, unless
// down is true. For a link that is down, Far uses the last known list of names.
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
					peer.Status = new(linkDown)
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

// readFar reads the names across the links, unless it has done so recently.
func (f *feed) readFar() {
	if !f.withNames || time.Now().Before(f.farAgain) {
		return
	}
	if f.far, f.farAgain = nil, (time.Time{}); len(f.dir.Links()) == 0 {
		return
	}
	for _, peer := range Far(f.dir, true) {
		if !strings.HasPrefix(peer.Name, registry.Shell+"@") {
			f.far = append(f.far, NameState{Name: peer.Name, Host: peer.Link, Running: *peer.Alive, Far: true, LinkDown: peer.Status != nil && *peer.Status == linkDown})
		}
	}
	f.farAgain = time.Now().Add(askAgain)
}
