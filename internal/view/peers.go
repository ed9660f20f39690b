package view

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A Peer is a row of pi-xfer's listing, followed by our own keys. Only Name and Alive are checked. The other fields
// are what the peer says about itself.
type Peer struct {
	Name        string  `json:"name"`
	SessionName *string `json:"sessionName"`
	Cwd         *string `json:"cwd"`
	Status      *string `json:"status"`
	Via         string  `json:"via,omitempty"`
	Description string  `json:"description,omitempty"`

	Kind string  `json:"kind"`
	Host *string `json:"host"`
	// Link is set for a name on another machine.
	Link string `json:"link,omitempty"`
	// Alive is null if this process may not connect to find out.
	Alive *bool `json:"alive"`
	// Activity is what the peer's agent or handlers are doing.
	Activity activity.State `json:"activity"`
	Paused   bool           `json:"paused,omitempty"`
}

// Liveness returns Alive in words.
func (p Peer) Liveness() string {
	switch {
	case p.Alive == nil:
		return "no permission to connect"
	case *p.Alive:
		return "alive"
	}
	return "dead"
}

// Peers lists and probes every socket in dir.
func Peers(dir registry.Dir) ([]Peer, error) {
	found, err := dir.Peers()
	peers := make([]Peer, len(found))
	for i, peer := range found {
		m := peer.Metadata
		peers[i] = Peer{
			Name: peer.Name, SessionName: orNull(m.SessionName), Cwd: orNull(m.Cwd), Status: orNull(m.Status),
			Description: strings.TrimSpace(m.Description), Kind: m.PeerKind(), Host: orNull(m.Host),
			Activity: Activity(dir, peer.Name), Paused: dir.Paused(peer.Name),
		}
		if peers[i].Activity == activity.Busy && awaitsApproval(dir, peer.Name) {
			peers[i].Activity = activity.NeedsApproval
		}
		if m.Via == wire.ViaSSH {
			peers[i].Via = m.Via
		}
		if err := peer.Probe(); !errors.Is(err, fs.ErrPermission) {
			peers[i].Alive = new(err == nil)
		}
	}
	return peers, err
}

// Names returns every name that has a socket, an Inbox or a state folder in dir, sorted.
func Names(dir registry.Dir) ([]string, error) {
	peers, err := dir.Peers()
	names := append(dir.KnownNames(), dir.InboxNames()...)
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// Down lists the known names that have no socket, as Peers that are not alive.
func Down(dir registry.Dir) []Peer {
	var peers []Peer
	for _, name := range dir.KnownNames() {
		if _, err := os.Lstat(dir.Socket(name)); err != nil {
			peers = append(peers, Peer{
				Name: name, Cwd: orNull(dir.LastCwd(name)), Status: new("down"), Description: dir.Description(name),
				Kind: registry.KindAdapterd, Alive: new(false), Activity: activity.Unknown, Paused: dir.Paused(name),
			})
		}
	}
	return peers
}
