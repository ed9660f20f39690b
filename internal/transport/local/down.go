package local

import (
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// ErrUnknown is wrapped by the error for a name that is neither running nor known from an earlier run.
var ErrUnknown = errors.New("not found")

// storesFor reports whether Send would write a Handoff directly to name's Inbox. dialErr is the result of
// dialling the name. A borrowed name is treated as not running, because its holder is there only briefly.
func (t *Transport) storesFor(name string, dialErr error) bool {
	if t.AcceptForDown == nil {
		return false
	}
	return registry.IsDead(dialErr) && t.Dir.Known(name) || dialErr == nil && t.Dir.Metadata(name).Can(registry.Borrowed)
}

// store delivers to a name that is not running. This process does the work of the name's daemon, and gathers
// the same evidence about itself that the daemon would gather.
func (t *Transport) store(h *handoff.Handoff, insist bool) (transport.Receipt, error) {
	vouched, err := t.vouch(h)
	if err != nil {
		return transport.Receipt{}, err
	}
	evidence, err := identity.Gather(t.Dir, identity.Me(), h, "")
	if err != nil {
		return transport.Receipt{}, &transport.Error{Err: err}
	}
	return t.deposit(transport.Arrival{Record: store.RecordOf(h, store.Local), Verified: t.mustVerify(h) || insist && vouched, Evidence: evidence})
}

func (t *Transport) deposit(a transport.Arrival) (transport.Receipt, error) {
	record := a.Record
	duplicate, err := t.AcceptForDown(a)
	if refusal, ok := errors.AsType[*handoff.Refusal](unwritable(err)); ok {
		return transport.Receipt{}, refused(refusal)
	}
	receipt := transport.Receipt{Outcome: handoff.Delivered, StoredBySender: true}
	if !duplicate {
		receipt.Label = &record.Sender
	}
	if !t.Dir.Settings(record.To).Borrowed {
		receipt.Notes = []string{fmt.Sprintf("%q is not running; it gets this when it is back", record.To)}
	}
	return receipt, nil
}

// LabelOf returns the label that a daemon here would give h, if this process sent it.
func LabelOf(dir registry.Dir, h *handoff.Handoff) (handoff.Label, error) {
	if _, err := (&Transport{Dir: dir}).vouch(h); err != nil {
		return handoff.Label{}, err
	}
	evidence, err := identity.Gather(dir, identity.Me(), h, "")
	evidence.EndsInLink = dir.EndsInLink(h.From)
	return identity.Decide(evidence), err
}
