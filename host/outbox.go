package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func (d *Daemon) startOutbox() *outbox.Outbox {
	return outbox.Start(outbox.Options{
		Ledger: d.ledger, Queue: ledger.NameQueue(d.name), LongestPause: 2 * time.Second, Log: d.log,
		Transport: func(mail *ledger.Mail) (transport.Transport, error) {
			if !d.claim.Held() { // What we sent would arrive unverified.
				return nil, errors.New("the daemon has lost its socket")
			}
			return d.mailbox.Transport(mail.Route)
		},
	})
}

// keep answers xfer-keep. It holds the frame's Handoff, and reports the first attempt.
func (d *Daemon) keep(peer *identity.Peer, f *wire.Frame, answer *wire.Answer) error {
	mail := &ledger.Mail{Queue: ledger.NameQueue(d.name), Until: cmp.Or(f.Until, time.Now()), AwaitedUntil: time.Now().Add(mailbox.KeptAttempt)}
	if f.Mesh {
		mail.Route = handoff.Mesh
	}
	_, noRoute := d.mailbox.Transport(mail.Route)
	if err := cmp.Or(d.gate.Admit(peer), noRoute); err != nil {
		return err
	}
	if !handoff.IsOurID(f.ID) || f.To == "" || !f.Kind.Valid() {
		return handoff.Refusef("a Handoff to keep needs an id like mjuohs00-k3x9q1, a target and a kind")
	}
	record := &store.Record{ID: f.ID, From: d.name, To: f.To, Kind: f.Kind, ReplyTo: f.ReplyTo, Summary: f.Summary, Hops: f.Hops}
	release, err := d.frames.LoadDocument(record, peer, f)
	if err != nil {
		return err
	}
	defer release()
	if mail.Handoff = record.Handoff(); record.DocumentError != "" {
		return handoff.Refusef("%s", record.DocumentError)
	} else if err := mail.Check(); err != nil {
		return err
	}
	if _, err := d.ledger.RecordSend(mail, nil, false); err != nil {
		return err
	}
	d.outbox.Retry()
	ctx, cancel := context.WithDeadline(context.Background(), mail.AwaitedUntil)
	defer cancel()
	receipt, err := outbox.Await(ctx, d.ledger, mail.ID)
	answer.Outcome, answer.Word, answer.Sender, answer.Notes = receipt.Outcome, receipt.Word, receipt.Label, receipt.Notes
	if err != nil {
		answer.Outcome, answer.Reason = transport.OutcomeOf(err), err.Error()
	}
	return nil
}

// noteStranded warns of kept mail that stays behind as the daemon stops.
func (d *Daemon) noteStranded() {
	if err := outbox.Stranded(d.ledger, d.name); err != nil {
		d.log.Warn(err.Error())
	}
}
