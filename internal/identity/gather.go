package identity

import (
	"cmp"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Gather collects the evidence about who sent h, which peer delivered over a Unix socket. It must run before the
// ack, while the sender is still there. via is the route that the frame claims to have taken. It can make the
// sender unverified, but never verified.
//
// An error means that this process ran short of a resource, such as descriptors. The evidence is then incomplete,
// and the caller must not make a label from it.
func Gather(dir registry.Dir, peer *Peer, h *handoff.Handoff, via string) (e Evidence, shortage error) {
	e = Evidence{Claim: h.From, Process: peer.process(), Relayed: peer.Relays() || via == wire.ViaSSH}
	if err := peer.Shortage(); err != nil || e.Relayed || h.From == "" || h.From == handoff.Anonymous {
		return e, err
	}
	metadata, err := registry.ReadMetadata(dir.Socket(h.From))
	if err != nil {
		return e, err
	}
	if e.HolderKind = metadata.PeerKind(); e.HolderKind == registry.KindLink {
		e.Relayed = true
		return e, nil
	}
	if e.Borrowed = metadata.Can(registry.Borrowed); metadata.Name == "" && dir.Locked(h.From) { // pi takes no lock
		e.HolderKind = registry.KindAdapterd
	}
	holder, err := listenerOn(dir.Socket(h.From))
	if retry.Shortage(err) != nil || registry.IsDead(err) || dir.CheckSocket(h.From) != nil {
		return e, retry.Shortage(err)
	}
	defer holder.Close()

	e.Relation, err = relate(dir, peer, holder)
	if !peer.alive() {
		// The peer has exited, so another process may have reused its pid while we were checking.
		e.Relation, e.Process = Unrelated, nil
	}
	if e.Relation == Self {
		return e, nil
	}
	// ssh listens on an SSH Link's name before the metadata marks the name as a Link, and that mark may never be
	// written. So check the listening process too.
	e.Relayed = holder.Relays()
	err = cmp.Or(err, peer.Shortage(), holder.Shortage())
	if err == nil && e.Relation == Unrelated && !e.Relayed && metadata.Can(registry.CanCallback) {
		e.Callback, err = askHolder(dir, h)
	}
	if e.Callback == Inconclusive && h.From == h.To {
		return e, errors.New("it could not answer its own callback")
	}
	return e, err
}

func relate(dir registry.Dir, peer, holder *Peer) (r Relation, shortage error) {
	if peer == nil || holder == nil {
		return Unrelated, nil
	}
	r = Self
	if peer.pid != holder.pid {
		l, err := readLineage(peer.pid)
		between, ok := l.below(holder.pid)
		if !ok {
			return Unrelated, err
		}
		if holds, err := between.holdsName(dir); holds {
			return Unrelated, err
		}
		r = Descends
	}
	// The kernel still reports the process that called listen after that process has exited.
	if !holder.alive() {
		return Unrelated, nil
	}
	return r, nil
}
