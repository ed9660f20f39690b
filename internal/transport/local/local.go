// Package local carries Handoffs between the names of one directory, over their Unix sockets.
//
// Start with [Transport.Send] for sending. On the receiving side, a [Server] reads frames from a name's
// socket, and a [FrameReceiver] turns them into stored Handoffs. [Borrow] lets a command hold a name that has
// no daemon.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Transport sends to the sockets in Dir.
type Transport struct {
	Dir registry.Dir
	// Verified makes a send fail if the Handoff claims a sender's name and one of our receivers would label
	// it unverified.
	Verified bool
	// AcceptForDown, if set, stores a Handoff directly when its recipient is a known name that is not
	// running, or that a command has only borrowed.
	AcceptForDown transport.Accept
}

// Reach implements [transport.Transport].
func (t *Transport) Reach(name string) (transport.Peer, error) {
	if err := t.Dir.CheckSocket(name); err != nil {
		return transport.Peer{}, transport.Permanent(err)
	}
	err := t.Dir.Probe(name)
	if t.storesFor(name, err) {
		return transport.Peer{Dedupes: true}, nil
	}
	if err != nil {
		return transport.Peer{}, t.explainDial(name, err)
	}
	holder := t.Dir.Metadata(name)
	return transport.Peer{Dedupes: holder.Can(registry.CanDedupe), Unannounced: holder.Name == ""}, nil
}

// Send implements [transport.Transport].
func (t *Transport) Send(ctx context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	if err := t.Dir.CheckSocket(h.To); err != nil {
		return transport.Receipt{}, transport.Permanent(err)
	}
	return t.repeat(ctx, h.To, func(insist bool) (transport.Receipt, error) { return t.try(ctx, h, insist) })
}

// repeat calls try, which sends to name, until the send succeeds or a retry cannot help. If insist is true,
// try should ask the receiver to refuse a vouched Handoff that it cannot verify.
func (t *Transport) repeat(ctx context.Context, name string, try func(insist bool) (transport.Receipt, error)) (receipt transport.Receipt, err error) {
	insist, unverified, sent := true, 0, false
	for range retry.For(control.Timeout, 5*time.Millisecond) {
		receipt, err = try(insist)
		sent = sent || transport.OutcomeOf(err) == handoff.Unknown
		// The receiver could not verify the sender. If our daemon was only slow to answer the receiver's
		// callback, insist again. For any other cause, stop insisting, so that the Handoff is delivered
		// unverified.
		if refusal, ok := errors.AsType[*handoff.Refusal](err); ok && refusal.Label != nil && unverified < 2 {
			insist, unverified = refusal.Label.Reason == handoff.NoAnswer, unverified+1
		} else if ctx.Err() != nil || !t.holderLeft(name, err) {
			break
		}
	}
	if failed, ok := errors.AsType[*transport.Error](err); ok {
		failed.Sent = sent
	}
	return receipt, err
}

func (t *Transport) mustVerify(h *handoff.Handoff) bool {
	return t.Verified && h.From != handoff.Anonymous
}

// holderLeft reports whether a send failed because one of our holders was stopping or died. The name's Inbox
// drops duplicates, so it is safe to send the Handoff again, either to the next holder or straight to the
// Inbox.
func (t *Transport) holderLeft(name string, err error) bool {
	refusal, refused := errors.AsType[*handoff.Refusal](err)
	hungUp := transport.OutcomeOf(err) == handoff.Unknown && !errors.Is(err, control.ErrTimeout)
	if t.AcceptForDown == nil || !hungUp && (!refused || refusal.Reason != ErrStopping.Reason) || !t.Dir.Known(name) {
		return false
	}
	holder := t.Dir.Metadata(name)
	return holder.Name == "" || holder.Can(registry.CanDedupe)
}

func (t *Transport) try(ctx context.Context, h *handoff.Handoff, insist bool) (transport.Receipt, error) {
	conn, err := t.Dir.Dial(h.To, control.Timeout)
	if err == nil {
		defer conn.Close()
	}
	if t.storesFor(h.To, err) {
		return t.store(h, insist)
	}
	if err != nil {
		return transport.Receipt{}, t.explainDial(h.To, err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	target, frame := t.holder(h.To), wire.FrameFor(wire.TypeNotify, h)
	if target.Can(registry.CanCallback) || target.Can(registry.CanTasks) {
		vouched, err := t.vouch(h)
		if err != nil {
			return transport.Receipt{}, err
		}
		frame.Verified = t.mustVerify(h) || (insist && vouched)
	}
	switch {
	case isRelay(target, conn):
		frame.Via, frame.ASCII = wire.ViaSSH, true
		if !inline(&frame, h.Document) {
			return transport.Receipt{}, transport.Permanent(fmt.Errorf("the message is too large for an SSH Link, whose limit is %d bytes, with six or twelve for each character outside ASCII", wire.MaxFrame))
		}
	case !target.Can(registry.CanInline):
		frame.ASCII = true
		if frame.File, err = spillForPi(h.ID, h.Document); err != nil {
			return transport.Receipt{}, err
		}
	case !inline(&frame, h.Document):
		return sendInFile(conn, frame, h)
	}
	ack, err := notify(conn, frame, h)
	if err != nil {
		return transport.Receipt{}, err
	}
	return receiptOf(frame, ack), nil
}

// isRelay reports whether conn leads to one of pi-xfer's SSH Links.
func isRelay(target registry.Metadata, conn *net.UnixConn) bool {
	listener := identity.PeerOf(conn)
	defer listener.Close()
	return target.PeerKind() == registry.KindLink || listener.Relays()
}

// notify sends the frame that carries h, and returns its ack. The timeout grows by two seconds for each MiB
// of the document.
//
// In the receiving daemon, Daemon.handle (host/control.go) passes the frame to [FrameReceiver.Receive].
func notify(conn *net.UnixConn, frame wire.Frame, h *handoff.Handoff) (wire.Answer, error) {
	answer, err := control.Exchange(conn, frame, control.Timeout+2*time.Second*time.Duration(len(h.Document)>>20))
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		return wire.Answer{}, refused(refusal)
	}
	if err != nil {
		return wire.Answer{}, &transport.Error{Sent: true, Err: err}
	}
	return answer, nil
}

// receiptOf converts the ack of a frame to a Receipt. It adds a note if the document did not arrive intact.
func receiptOf(frame wire.Frame, ack wire.Answer) transport.Receipt {
	if ack.Outcome != handoff.Delivered {
		return transport.Receipt{Outcome: handoff.Unknown}
	}
	receipt := transport.Receipt{Outcome: handoff.Delivered, Label: ack.Sender}
	switch {
	case frame.DocSHA256 == "" || ack.Integrity == "verified":
	case frame.File != "":
		receipt.Notes = []string{"the receiver got the summary, but could not read the document, which stays at " + frame.File + "; set TMPDIR to a directory that it can read"}
	case ack.Integrity == "":
		receipt.Notes = []string{"the receiver got the summary, but did not confirm the document; pi-xfer's own daemon drops one that comes over an SSH Link"}
	default:
		receipt.Notes = []string{"the document was damaged on its way, and is stored so; send it again"}
	}
	return receipt
}

// holder returns the metadata of a name that has just accepted a connection. It may wait briefly, because our
// holders publish their metadata a moment after they begin to listen.
func (t *Transport) holder(name string) (m registry.Metadata) {
	for range retry.For(100*time.Millisecond, time.Millisecond) {
		if m = t.Dir.Metadata(name); m.Name != "" || !t.Dir.Locked(name) {
			break
		}
	}
	return m
}

func refused(refusal *handoff.Refusal) error {
	return &transport.Error{Permanent: !refusal.Temporary, Err: fmt.Errorf("refused: %w", refusal)}
}

// vouch tells the sender's own daemon that h is about to be sent, and reports whether that daemon will
// confirm h to the receiver. If the daemon declines, h is still sent, and its label shows that.
//
// A slow daemon must not cause an attached sender to be labelled unverified. For such a sender, vouch tries
// again with a longer timeout, and returns an error if that fails too.
func (t *Transport) vouch(h *handoff.Handoff) (bool, error) {
	if !t.Dir.Metadata(h.From).Can(registry.CanCallback) {
		return false, nil
	}
	_, err := control.CallWithin(t.Dir, h.From, control.Intent(h), time.Second)
	if !errors.Is(err, control.ErrTimeout) {
		return err == nil, nil
	}
	if proof, _ := identity.NewCaller(t.Dir, "").Proof(h.From); proof.Method != handoff.ByCallback {
		return false, nil
	}
	if _, err := control.Call(t.Dir, h.From, control.Intent(h)); err != nil {
		return false, &transport.Error{Err: fmt.Errorf("your own daemon %q does not vouch for it (%w), so nothing was sent; see %s", h.From, err, t.Dir.Command("status", "--name", h.From))}
	}
	return true, nil
}

func (t *Transport) explainDial(name string, err error) *transport.Error {
	switch {
	case !registry.IsDead(err):
		err = control.Blocked(name, err)
	case t.Dir.Known(name):
		err = fmt.Errorf("peer %q is not running (ask and tell, without --if-running, store a message for it anyway)", name)
	case !errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("peer %q is not running (its socket is stale)", name)
	default:
		hint := "xfer list --down shows every name; for another machine, write NAME@LINK"
		if near, ok := t.Dir.Nearest(name); ok {
			hint = fmt.Sprintf("did you mean %q?", near)
		}
		if _, err := t.Dir.Group(name); err == nil {
			hint = fmt.Sprintf("did you mean the group %q?", "@"+name)
		} else if links := t.Dir.Links(); len(links) > 0 && !strings.HasPrefix(hint, "did") {
			bare, _, _ := strings.Cut(name, "@")
			hint = fmt.Sprintf("xfer list --down shows every name; across a link it would be %q", bare+"@"+links[0])
		}
		if pis, err := registry.Default(); err == nil && os.Getenv("XFER_DIR") != "" { // users forget that it is set
			if apart := t.Dir.Apart(pis); apart != "" {
				hint = apart + "; to reach them, unset XFER_DIR"
			}
		}
		err = fmt.Errorf("peer %q %w (%s)", name, ErrUnknown, hint)
	}
	return &transport.Error{Err: err}
}
