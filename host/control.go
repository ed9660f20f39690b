package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A control handles one type of control frame, which is any frame other than a Handoff. It may add fields to answer.
type control func(d *Daemon, peer *identity.Peer, f *wire.Frame, answer *wire.Answer) error

var controls = map[string]control{
	wire.TypeIntent:  (*Daemon).noteIntent,
	wire.TypeConfirm: (*Daemon).confirm,
	wire.TypeSign:    (*Daemon).sign,
	wire.TypeAttach:  (*Daemon).attach,
	wire.TypeDetach:  (*Daemon).detach,
	wire.TypeStatus:  (*Daemon).status,
	wire.TypeReload:  (*Daemon).reload,
	wire.TypeStop:    (*Daemon).stop,
	wire.TypeDrain:   (*Daemon).beginDrain,
	wire.TypeRefresh: (*Daemon).refresh,
}

// handle answers one frame. As in pi-xfer, a frame of an unknown type gets no answer. Every error that
// handle returns is a refusal.
func (d *Daemon) handle(peer *identity.Peer, f *wire.Frame) (wire.Answer, error) {
	if f.Type == wire.TypeNotify {
		return d.frames.Receive(peer, f)
	}
	do, known := controls[f.Type]
	if !known {
		return wire.Answer{}, nil
	}
	if peer.Relays() {
		return wire.Answer{}, handoff.Refusef("an SSH Link may carry only messages")
	}
	answer := wire.Answer{Type: wire.TypeOK, ID: f.ID}
	err := do(d, peer, f, &answer)
	if _, refused := errors.AsType[*handoff.Refusal](err); err != nil && !refused {
		err = &handoff.Refusal{Reason: err.Error(), Temporary: true}
	}
	return answer, err
}

func (d *Daemon) noteIntent(peer *identity.Peer, f *wire.Frame, _ *wire.Answer) error {
	if err := d.gate.Admit(peer); err != nil {
		return err
	}
	d.sent.Add(f.ID, f.To, f.Digest, time.Now())
	return nil
}

func (d *Daemon) confirm(_ *identity.Peer, f *wire.Frame, _ *wire.Answer) error {
	if !d.sent.Confirm(f.ID, f.To, f.Digest, time.Now()) {
		return handoff.Refusef("not sent from here")
	}
	return nil
}

func (d *Daemon) sign(peer *identity.Peer, f *wire.Frame, answer *wire.Answer) error {
	if err := d.gate.Admit(peer); err != nil {
		return err
	}
	key, err := identity.KeyFor(d.dir, d.name)
	if err != nil {
		return err
	}
	signature := key.Sign(f.ID, d.name, f.To, f.Digest, time.Now())
	answer.SignedAt, answer.Signature = signature.At, signature.Value
	return nil
}

func (d *Daemon) attach(peer *identity.Peer, f *wire.Frame, _ *wire.Answer) error {
	return d.gate.Attach(peer, f.PID)
}

func (d *Daemon) detach(peer *identity.Peer, _ *wire.Frame, _ *wire.Answer) error {
	return d.gate.Detach(peer)
}

func (d *Daemon) status(_ *identity.Peer, _ *wire.Frame, answer *wire.Answer) error {
	status := &wire.Status{PID: os.Getpid(), StartedAt: d.startedAt, Version: cmp.Or(d.options.Version, "unknown"), Handlers: d.dispatcher.Status(), Draining: d.dispatcher.Draining()}
	d.mu.Lock()
	defer d.mu.Unlock()
	status.Config = d.config.Path
	if d.reloadErr != nil {
		status.ConfigError = d.reloadErr.Error()
	}
	status.Mesh = d.meshStatus()
	answer.Status = status
	return nil
}

func (d *Daemon) refresh(_ *identity.Peer, f *wire.Frame, _ *wire.Answer) error {
	retry.Nudge(d.syncNow)
	d.outbox.Retry()
	if !f.Until.IsZero() { // A refresh with a time means that only the ledger has changed.
		return nil
	}
	d.dispatcher.Refresh()
	d.regroup()
	return d.claim.Describe(d.dir.Description(d.name))
}

func (d *Daemon) reload(*identity.Peer, *wire.Frame, *wire.Answer) error {
	if err := d.Reload(); err != nil {
		return handoff.Refusef("the old config stays: %v", err)
	}
	return nil
}

func (d *Daemon) stop(*identity.Peer, *wire.Frame, *wire.Answer) error {
	if err := d.checkStop(); err != nil {
		return err
	}
	d.log.Info("stopping, as down asked")
	d.options.Stop()
	return nil
}

// beginDrain stops the handlers from beginning new attempts. If the frame has an Until time, the handlers resume at
// that time. Otherwise the daemon stops once the attempts in flight have ended.
func (d *Daemon) beginDrain(_ *identity.Peer, f *wire.Frame, _ *wire.Answer) error {
	if err := d.checkStop(); err != nil {
		return err
	}
	if !f.Until.IsZero() {
		d.dispatcher.Drain(f.Until)
		return nil
	}
	d.log.Info("draining: it begins nothing new, and stops when its attempts have ended")
	d.dispatcher.Drain(time.Now().AddDate(100, 0, 0))
	retry.Nudge(d.drain)
	return nil
}

func (d *Daemon) stopWhenDrained(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-d.drain:
		d.dispatcher.AwaitIdle(ctx)
		d.options.Stop()
	}
}

func (d *Daemon) checkStop() error {
	if d.options.Stop == nil {
		return handoff.Refusef("the daemon %q (pid %d) runs for an agent or another program, and ends with it; quit that program", d.name, os.Getpid())
	}
	return nil
}
