// Package courier runs links. Senders use a [Transport], which labels a Handoff and
// leaves it in the link's outbox. One process holds each end of the link, with [Up]
// or [Serve]: it sends what is in that outbox, and delivers what arrives.
package courier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// Transport sends over one link, and starts it if need be.
type Transport struct {
	Dir  registry.Dir
	Link string
	// Label returns what this machine makes of a Handoff's sender.
	Label func(*handoff.Handoff) (handoff.Label, error)
	// Verified fails a Handoff whose sender that leaves unverified.
	Verified bool
	// IfRunning fails, where the Handoff would wait for the link or for a name that is down.
	IfRunning bool
}

// Reach implements [transport.Transport]. Only a send shows whether name exists.
func (t *Transport) Reach(string) (transport.Peer, error) { return transport.Peer{Dedupes: true}, nil }

// Send implements [transport.Transport].
func (t *Transport) Send(ctx context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	await, err := t.Keep(h, 0)
	if err != nil {
		return transport.Receipt{}, err
	}
	receipt, err := await(ctx)
	if receipt.Outcome == handoff.Queued && ctx.Err() != nil {
		return transport.Receipt{}, &transport.Error{Sent: true, Err: ctx.Err()}
	}
	return receipt, err
}

// Keep implements [transport.Keeper].
func (t *Transport) Keep(h *handoff.Handoff, limit time.Duration) (await func(context.Context) (transport.Receipt, error), err error) {
	settings, err := link.Load(t.Dir, t.Link)
	if err != nil {
		return nil, &transport.Error{Err: err}
	}
	terms, stamped := handoff.TermsOf(h.ID, h.Document)
	if h.Kind == handoff.Task && stamped && !settings.Connects() && !settings.Allows(h.From) {
		return nil, transport.Permanent(fmt.Errorf("no reply could reach %q, since the link %s has --allow for %q only", h.From, t.Link, settings.Allow))
	}
	label, err := t.label(h)
	if err == nil && t.IfRunning {
		err = t.checkUp(settings)
	}
	if err == nil {
		err = outbox.OfLink(t.Dir, t.Link).Add(outbox.Item{
			Handoff: *h, Link: t.Link, Sender: &label, Until: time.Now().Add(cmp.Or(limit, transport.KeeperLifetime)),
			Once: limit == 0, IfRunning: t.IfRunning, Cancels: terms.Status == string(task.Cancelled),
		})
	}
	if err != nil {
		return nil, &transport.Error{Err: err}
	}
	id, size := h.ID, len(h.Document)
	return func(ctx context.Context) (transport.Receipt, error) { return t.await(ctx, settings, id, size) }, nil
}

// await has the link's holder send a Handoff that is in its outbox. That is safe
// there, so whatever fails on this machine only makes it wait.
func (t *Transport) await(ctx context.Context, settings link.Settings, id string, size int) (transport.Receipt, error) {
	question := request{Op: opSend, ID: id, Size: size, Agent: agentSocket()}
	if ctx.Err() != nil {
		question.Op = opPickUp
	}
	var r response
	c, err := reach(t.Dir, settings)
	if err == nil {
		r, err = c.ask(ctx, question, firstAttempt(size))
	}
	switch {
	case ctx.Err() != nil && r.Outcome == "" && r.Error == "":
		return transport.Receipt{Outcome: handoff.Queued}, nil
	case err != nil:
		return transport.Receipt{Outcome: handoff.Queued, Notes: []string{fmt.Sprintf("%v; the link keeps it in its outbox", errDown(t.Link, err))}}, nil
	case r.Error != "":
		return transport.Receipt{}, &transport.Error{Sent: r.Sent, Permanent: r.Permanent, Err: errors.New(r.Error)}
	}
	return transport.Receipt{Outcome: r.Outcome, Label: r.Sender, Notes: r.Notes}, nil
}

// label gives a daemon that was slow to vouch for h two more chances.
func (t *Transport) label(h *handoff.Handoff) (label handoff.Label, err error) {
	for range 3 {
		if label, err = t.Label(h); err != nil || label.Reason != handoff.NoAnswer {
			break
		}
	}
	if _, proven := label.Proven(); err == nil && t.Verified && !proven {
		err = fmt.Errorf("this process cannot prove %q: %s; see %s", h.From, label.Explain(), t.Dir.Command("whoami"))
	}
	return label, err
}

func (t *Transport) checkUp(settings link.Settings) error {
	status, err := connect(context.Background(), t.Dir, settings)
	if err == nil && status.State != StateUp {
		err = errors.New(cmp.Or(status.Error, "it is still connecting"))
	}
	if err != nil {
		return errDown(t.Link, err)
	}
	return nil
}

func errDown(name string, cause error) error {
	return fmt.Errorf("the link %s is down: %w", name, cause)
}

// Running implements [transport.Keeper].
func (t *Transport) Running(name string) bool {
	names, up := Names(t.Dir, t.Link)
	return up && slices.ContainsFunc(names, func(n link.Name) bool { return n.Name == name && n.Running })
}
