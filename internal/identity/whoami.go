package identity

import (
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Proof is a name that this process can send as, and how it would be proven.
type Proof struct {
	Name   string         `json:"name"`
	Method handoff.Method `json:"method"`
	// PID is the process that holds the name, or the root of the attached process tree.
	PID int `json:"pid"`
}

// Whoami returns the names that this process can prove. It searches from this process up through its ancestors,
// and returns the names of the first process that holds a name or is attached to one. There is seldom more than
// one name.
func Whoami(dir registry.Dir) []Proof {
	l := lineageOf(os.Getpid())
	names, _ := dir.List()
	attachments, _ := l.attachments(names)
	proofs := l.held(names)
	for _, a := range attachments {
		if !slices.ContainsFunc(proofs, func(p Proof) bool { return p.Name == a.Name && p.PID == a.PID }) {
			proofs = append(proofs, Proof{Name: a.Name, Method: handoff.ByCallback, PID: a.PID})
		}
	}
	if len(proofs) == 0 {
		return nil
	}
	nearest := slices.MinFunc(proofs, func(a, b Proof) int { return l.index(a.PID) - l.index(b.PID) })
	return slices.DeleteFunc(proofs, func(p Proof) bool { return p.PID != nearest.PID })
}

// held returns the names that the processes in l listen on.
//
// Connecting to a socket wakes its holder, so held skips the names whose metadata points to a live process outside
// l. False metadata can therefore hide a name from held. It cannot make a sender verified, because the receiver
// gathers its own evidence.
func (l lineage) held(names registry.Listing) (proofs []Proof) {
	var pids []int
	for _, p := range l {
		pids = append(pids, p.pid)
	}
	peers, _ := names.PeersAmong(pids)
	for _, peer := range peers {
		holder, _ := listenerOn(peer.Socket)
		if holder != nil && l.has(holder.pid) && !holder.Relays() {
			proof := Proof{Name: peer.Name, Method: handoff.ByDescendant, PID: holder.pid}
			if holder.pid == os.Getpid() {
				proof.Method = handoff.ByProcess
			}
			proofs = append(proofs, proof)
		}
		holder.Close()
	}
	return proofs
}
