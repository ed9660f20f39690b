package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// SendFromLink is like [Transport.Send], for the process that holds the link by
// which h came. It claims no name of this machine, and passes h to no other.
func (t *Transport) SendFromLink(h *handoff.Handoff, word wire.LinkWord) (transport.Receipt, error) {
	if err := errors.Join(registry.CheckName(h.To), t.Dir.CheckSocket(h.To)); err != nil {
		return transport.Receipt{}, transport.Permanent(err)
	}
	return t.repeat(context.Background(), h.To, func(bool) (transport.Receipt, error) { return t.tryFromLink(h, word) })
}

var errOnward = errors.New("a link passes nothing on to a further machine")

func (t *Transport) tryFromLink(h *handoff.Handoff, word wire.LinkWord) (transport.Receipt, error) {
	conn, err := t.Dir.Dial(h.To, control.Timeout)
	if err == nil {
		defer conn.Close()
	}
	switch {
	case t.storesFor(h.To, err):
		return t.storeFromLink(h, word)
	case registry.IsDead(err) && !t.Dir.Known(h.To) && handoff.ParseAddress(h.To, t.Dir.IsLink).Route != handoff.Local:
		return transport.Receipt{}, transport.Permanent(errOnward)
	case registry.IsDead(err) && t.Dir.Known(h.To):
		return transport.Receipt{}, &transport.Error{Absent: true, Err: fmt.Errorf("peer %q is not running", h.To)}
	case registry.IsDead(err): // no hint, which could give away a name that the link may not reach
		return transport.Receipt{}, &transport.Error{Absent: true, Err: fmt.Errorf("peer %q %w (xfer list --down shows every name)", h.To, ErrUnknown)}
	case err != nil:
		return transport.Receipt{}, &transport.Error{Err: control.Blocked(h.To, err)}
	}
	send := func(frame wire.Frame) (transport.Receipt, error) {
		ack, err := notify(conn, frame, h)
		if err != nil {
			return transport.Receipt{}, err
		}
		return transport.Receipt{Outcome: handoff.Delivered, Label: ack.Sender}, nil
	}
	switch target := t.holder(h.To); {
	case isRelay(target, conn):
		return transport.Receipt{}, transport.Permanent(errOnward)
	case target.Can(registry.CanLinks):
		return t.toDaemon(h, word, send)
	case target.Can(registry.CanInline), target.Name == "" && t.Dir.Known(h.To):
		// One of our commands is just taking the name or giving it up. It would store h unverified.
		return transport.Receipt{}, refused(ErrStopping)
	}
	return t.toPi(h, word, send)
}

type exchange func(wire.Frame) (transport.Receipt, error)

// toDaemon passes a large document through the link's folder, which a daemon can
// read even if it has a /tmp of its own.
func (t *Transport) toDaemon(h *handoff.Handoff, word wire.LinkWord, send exchange) (transport.Receipt, error) {
	frame := wire.FrameFor(wire.TypeNotify, h)
	frame.Link = &word
	if !inline(&frame, h.Document) {
		frame.File = t.Dir.Link(word.Name, durable.StagedPrefix+rand.Text())
		defer os.Remove(frame.File)
		if err := os.WriteFile(frame.File, []byte(h.Document), 0o600); err != nil {
			return transport.Receipt{}, &transport.Error{Err: err}
		}
	}
	return send(frame)
}

// toPi delivers to a peer that would store a repeat. A link repeats only the last
// Handoff for each name, or the last cancel, so that is all it has to remember.
func (t *Transport) toPi(h *handoff.Handoff, word wire.LinkWord, send exchange) (transport.Receipt, error) {
	terms, _ := handoff.TermsOf(h.ID, h.Document)
	if terms.BackgroundSize > 0 {
		return transport.Receipt{}, transport.Permanent(fmt.Errorf("%q does not run xfer-adapterd, so it cannot read what a task carries from earlier ones", h.To))
	}
	if terms.PatchSize > 0 {
		return transport.Receipt{}, transport.Permanent(fmt.Errorf("%q does not run xfer-adapterd, so it cannot apply a patch; send git diff as the document", h.To))
	}
	if terms.Status == string(task.Taken) || terms.Status == string(task.Working) {
		return transport.Receipt{Outcome: handoff.Delivered}, nil // Progress is never mail, and would wake pi.
	}
	last, this := t.Dir.Link(word.Name, "last-"+handoff.HashDocument(fmt.Sprint(h.To, terms.Status == string(task.Cancelled)))[:16]), h.ID+" "+h.Digest()
	if before, _ := os.ReadFile(last); string(before) == this {
		return transport.Receipt{Outcome: handoff.Delivered}, nil
	}
	frame := wire.FrameFor(wire.TypeNotify, h)
	var err error
	// With the link's name, no id from afar can replace the file of a local Handoff.
	if frame.File, err = spillForPi(h.ID+"-"+word.Name, h.Document); err != nil {
		return transport.Receipt{}, err
	}
	receipt, err := send(frame)
	if err == nil {
		_ = durable.WriteFile(last, []byte(this), 0o600) // it has arrived either way
	}
	return receipt, err
}

func (t *Transport) storeFromLink(h *handoff.Handoff, word wire.LinkWord) (transport.Receipt, error) {
	evidence, err := identity.GatherLink(t.Dir, identity.Me(), h.From, word)
	if err != nil {
		return transport.Receipt{}, &transport.Error{Err: err}
	}
	return t.deposit(overLink(transport.Arrival{Record: store.RecordOf(h, store.Local), Evidence: evidence}, &word))
}

// overLink adds to an Arrival what a link's holder says about it. word may be nil.
func overLink(a transport.Arrival, word *wire.LinkWord) transport.Arrival {
	if word != nil {
		a.Record.Transport, a.Record.File, a.Record.LinkID = store.Link, "", word.ID
		a.ClockAhead = time.Duration(word.ClockAhead) * time.Millisecond
	}
	return a
}

// gather collects the evidence about a frame's record.
func (r *FrameReceiver) gather(record *store.Record, peer *identity.Peer, f *wire.Frame) (evidence identity.Evidence, err error) {
	if f.Link == nil {
		evidence, err = identity.Gather(r.dir, peer, new(record.Handoff()), f.Via)
	} else {
		evidence, err = identity.GatherLink(r.dir, peer, f.From, *f.Link)
		if err == nil && record.DocumentError != "" { // refused, since the far end still has the document
			err = errors.New(record.DocumentError)
		}
	}
	if _, refused := errors.AsType[*handoff.Refusal](err); err != nil && !refused {
		err = overloaded(err)
	}
	return evidence, err
}
