package identity

import (
	"cmp"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// GatherLink is [Gather] for a Handoff that, according to peer, came over a link. peer is believed only if it is
// the very process that holds the link; a descendant of that process is not enough. Any other peer gets a
// [*handoff.Refusal]. Any other error is a [retry.Shortage].
func GatherLink(dir registry.Dir, peer *Peer, claim string, word wire.LinkWord) (Evidence, error) {
	refusal := &handoff.Refusal{Reason: "only the process that holds a link can deliver for it", Temporary: true}
	if !dir.IsLink(word.Name) {
		return Evidence{}, refusal
	}
	holder, err := listenerOn(dir.LinkSocket(word.Name))
	if holder == nil {
		return Evidence{}, cmp.Or(retry.Shortage(err), error(refusal))
	}
	defer holder.Close()
	holds := peer != nil && holder.pid == peer.pid && holder.alive() && peer.alive() && !peer.Relays()
	if err := cmp.Or(peer.Shortage(), holder.Shortage()); err != nil {
		return Evidence{}, err
	}
	far, suffixed := strings.CutSuffix(claim, "@"+word.Name)
	if !holds || !suffixed {
		return Evidence{}, refusal
	}
	e := Evidence{Claim: claim, Process: peer.process(), Link: true, FarClaim: far, Vouched: word.Vouched, HolderKind: registry.KindAdapterd}
	if word.Kind == registry.KindPi {
		e.HolderKind = registry.KindPi
	}
	return e, nil
}
