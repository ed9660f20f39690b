package host

import (
	"context"
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// firstAttempt is how long the sender of kept mail waits to hear that it arrived.
const firstAttempt = 3 * time.Second

// keep puts the Handoff of a frame in the outbox.
func (d *Daemon) keep(peer *identity.Peer, f *wire.Frame, answer *wire.Answer) error {
	item, err := d.readKept(peer, f)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), firstAttempt)
	defer cancel()
	receipt, err := d.outbox.Send(ctx, item)
	if _, attempted := errors.AsType[*transport.Error](err); err != nil && !attempted {
		return err
	}
	local.Kept(answer, receipt, err)
	return nil
}

func (d *Daemon) readKept(peer *identity.Peer, f *wire.Frame) (item outbox.Item, err error) {
	if err := d.gate.Admit(peer); err != nil {
		return item, err
	}
	if _, err := d.mailbox.Transport(transport.RouteOf(f.Mesh)); err != nil {
		return item, err
	}
	if !handoff.IsOurID(f.ID) || f.To == "" || !f.Kind.Valid() {
		return item, handoff.Refusef("a Handoff to keep needs an id like mjuohs00-k3x9q1, a target and a kind")
	}
	record := &store.Record{ID: f.ID, From: d.name, To: f.To, Kind: f.Kind, ReplyTo: f.ReplyTo, Summary: f.Summary, Hops: f.Hops}
	release, err := d.frames.LoadDocument(record, peer, f)
	if err != nil {
		return item, err
	}
	defer release()
	if record.DocumentError != "" {
		return item, handoff.Refusef("%s", record.DocumentError)
	}
	item = outbox.Item{Handoff: record.Handoff(), Mesh: f.Mesh, Until: f.Until, Doubt: f.Outcome == handoff.Unknown}
	return item, item.Handoff.Check()
}

func (d *Daemon) outboxOptions() outbox.Options {
	return outbox.Options{
		Folder: outbox.Of(d.dir, d.name), Routes: d.mailbox.Transport, Holding: d.claim.Held,
		Withdrawn: d.mailbox.Withdrawn, Ended: d.mailbox.Ended, Logger: d.log,
	}
}

// noteStranded warns of kept mail that stays behind as the daemon stops.
func (d *Daemon) noteStranded() {
	if err := d.outbox.Folder.Stranded(d.dir, d.name); err != nil {
		d.log.Warn(err.Error())
	}
}
