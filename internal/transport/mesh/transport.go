package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Transport sends Handoffs to the Nodes of a Mesh, and signs them when it can.
type Transport struct {
	Client *Client
	// NoPreflight sends without first asking the engine whether the target is live.
	NoPreflight bool
	// Dir is the directory of the sender's daemon, which is asked for the signature unless Key is set.
	Dir registry.Dir
	Key *identity.Key
	// MustSign makes the send fail if the Handoff cannot be signed. Otherwise the Handoff is sent unsigned.
	MustSign bool
}

// Reach implements [transport.Transport]. Every Node drops duplicates, though pi-xfer's Nodes remember only
// their last three Handoffs.
func (t *Transport) Reach(string) (transport.Peer, error) { return transport.Peer{Dedupes: true}, nil }

// Send implements [transport.Transport].
func (t *Transport) Send(ctx context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	if err := t.checkWayBack(h); err != nil {
		return transport.Receipt{}, transport.Permanent(err)
	}
	signature, signErr := t.sign(h)
	if signErr != nil && t.MustSign {
		return transport.Receipt{}, &transport.Error{Err: fmt.Errorf("it cannot be signed: %w", signErr)}
	}
	m := Message{
		ID: h.ID, From: h.From, To: h.To, Summary: h.Summary, Document: h.Document, ReplyTo: h.ReplyTo,
		SignedAt: signature.At, Signature: signature.Value,
	}
	if h.Hops > 0 {
		m.Hops = strconv.Itoa(h.Hops)
	}
	receipt, err := t.Client.send(ctx, m, !t.NoPreflight)
	if err == nil && signErr != nil {
		receipt.Notes = slices.Insert(receipt.Notes, 0, fmt.Sprintf("sent unsigned: %v; see whoami, or pass --key", signErr))
	}
	return receipt, err
}

// checkWayBack refuses a task from the ask command if the sender is not on the Mesh, since no reply could
// reach it.
func (t *Transport) checkWayBack(h *handoff.Handoff) error {
	if _, asked := handoff.TermsOf(h.ID, h.Document); !asked || h.Kind != handoff.Task {
		return nil
	}
	if status, err := control.Status(t.Dir, h.From); errors.Is(err, control.ErrNoDaemon) || err == nil && status.Mesh == "" {
		return fmt.Errorf("%q is not on the Mesh, so no reply could reach it; ask from under: %s", h.From, t.Dir.Command("up", "--mesh", "--name", "NAME"))
	}
	return nil
}

func (t *Transport) sign(h *handoff.Handoff) (identity.Signature, error) {
	if t.Key != nil && h.From != handoff.Anonymous {
		return t.Key.Sign(h.ID, h.From, h.To, h.Digest(), time.Now()), nil
	}
	answer, err := control.Call(t.Dir, h.From, wire.Frame{Type: wire.TypeSign, ID: h.ID, To: h.To, Digest: h.Digest()})
	return identity.Signature{At: answer.SignedAt, Value: answer.Signature}, err
}

// A Receiver turns the Messages that come to one Node into Arrivals. Only a signature can prove who sent a
// Message. A local peer that has the claimed name is unrelated to the sender.
type Receiver struct {
	Name     string
	Verifier *identity.Verifier
	Accept   transport.Accept
	Log      hclog.Logger
}

// Receive verifies m's signature and stores m. It is meant for use as [NodeOptions].Receive.
func (r *Receiver) Receive(m Message) (*handoff.Label, error) {
	record := &store.Record{
		ID: m.ID, From: m.From, To: r.Name, Summary: m.Summary, Document: &m.Document,
		Transport: store.Mesh, Kind: handoff.KindOf(m.Document), ReplyTo: m.ReplyTo,
	}
	record.Hops, _ = strconv.Atoi(m.Hops) // most have none
	signature := identity.Signature{At: m.SignedAt, Value: m.Signature}
	check := r.Verifier.Check(new(record.Handoff()), signature, time.Now())
	evidence := identity.Evidence{Claim: m.From, Mesh: true, Signature: check, HolderKind: registry.KindAdapterd}
	duplicate, err := r.Accept(transport.Arrival{Record: record, Evidence: evidence})
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		transport.LogRefusal(r.Log, m.ID, refusal)
	}
	if err != nil || duplicate {
		return nil, err
	}
	if _, ok := record.Sender.Proven(); ok {
		r.Verifier.Spend(signature, time.Now())
	}
	return &record.Sender, nil
}
