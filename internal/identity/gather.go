package identity

import (
	"cmp"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Gather collects the evidence about h, which peer sent over a Unix socket.
// It must run before the ack, while the sender is still there. via is what the
// frame says about its route, which can only count against it.
//
// An error means that this process was short of something, such as descriptors.
// The evidence is then incomplete, and no label may be made from it.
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
		// Its pid may have passed to another process while we were looking.
		e.Relation, e.Process = Unrelated, nil
	}
	if e.Relation == Self {
		return e, nil
	}
	// ssh listens on a Link's name before the marker is written, if it ever is.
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
	// A socket goes on naming the process that called listen after it has died.
	if !holder.alive() {
		return Unrelated, nil
	}
	return r, nil
}
