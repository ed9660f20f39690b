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

// SendFromLink is like [Transport.Send] for a Handoff that arrived over a link. Only the process that holds
// that link can use it. It does not send under any local name, and never forwards h to another machine.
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
		// One of our commands is just borrowing or releasing the name, and would store h as unverified.
		return transport.Receipt{}, refused(ErrStopping)
	}
	return t.toPi(h, word, send)
}

type exchange func(wire.Frame) (transport.Receipt, error)

// toDaemon delivers h to one of our daemons. A large document goes through a file in the link's folder, which
// the daemon can read even if it has a private /tmp.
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

// toPi delivers h to a pi-xfer peer. Such a peer does not drop duplicates, so toPi does that for it. A link
// resends only the last Handoff or the last cancel for each name, so toPi records just those two, in the
// link's folder.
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
	frame.ASCII = true
	var err error
	// The file name includes the link's name, so that a remote id cannot overwrite the file of a local
	// Handoff.
	if frame.File, err = spillForPi(h.ID+"-"+word.Name, h.Document); err != nil {
		return transport.Receipt{}, err
	}
	receipt, err := send(frame)
	if err == nil {
		_ = durable.WriteFile(last, []byte(this), 0o600) // h has arrived even if this fails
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

// overLink marks an Arrival as having come over the link that word describes. If word is nil, it changes
// nothing.
func overLink(a transport.Arrival, word *wire.LinkWord) transport.Arrival {
	if word != nil {
		a.Record.Transport, a.Record.File, a.Record.LinkID = store.Link, "", word.ID
		a.ClockAhead = time.Duration(word.ClockAhead) * time.Millisecond
	}
	return a
}

// gather collects the evidence about who sent a frame. Any error is a [*handoff.Refusal].
func (r *FrameReceiver) gather(record *store.Record, peer *identity.Peer, f *wire.Frame) (evidence identity.Evidence, err error) {
	if f.Link == nil {
		evidence, err = identity.Gather(r.dir, peer, new(record.Handoff()), f.Via)
	} else {
		evidence, err = identity.GatherLink(r.dir, peer, f.From, *f.Link)
		if err == nil && record.DocumentError != "" { // refuse, so that the far end resends the document
			err = errors.New(record.DocumentError)
		}
	}
	if _, refused := errors.AsType[*handoff.Refusal](err); err != nil && !refused {
		err = overloaded(err)
	}
	return evidence, err
}
