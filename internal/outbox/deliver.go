package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// deliver makes one attempt to deliver mail, and records the result. It returns errNotYet if
// the mail must be retried.
func (o *Outbox) deliver(ctx context.Context, h ledger.Held, mail *ledger.Mail) error {
	a := ledger.Attempt{State: ledger.Waiting, Doubt: h.Doubt, Error: h.Error}
	var peer transport.Peer
	t, err := o.Transport(mail)
	if err == nil {
		peer, err = t.Reach(mail.To)
	}
	switch {
	case err != nil:
		a.Error = err.Error()
	case h.Doubt && !peer.Dedupes: // A second attempt could store a second copy.
		if !peer.Unannounced {
			a.State = ledger.Unknown
		}
	default:
		if !peer.Dedupes {
			if err := o.Ledger.NoteDoubt(h); err != nil {
				return err
			}
		}
		var receipt transport.Receipt
		receipt, err = t.Send(ctx, &mail.Handoff)
		a = resultOf(receipt, err, h.Doubt, peer)
	}
	if failed, ok := errors.AsType[*transport.Error](err); ok && failed.Elsewhere {
		return o.Ledger.Park(h, a.Error)
	} else if ok && isFinal(failed, h, mail) {
		a.State = ledger.Refused
	}
	if err := o.Ledger.NoteAttempt(h, mail, o.Peer, a); err != nil {
		return err
	}
	if a.State == ledger.Waiting {
		return errNotYet
	}
	if a.State != ledger.Delivered {
		o.Log.Warn("gave up on a message in the outbox", "id", inert.Line(h.ID), "to", inert.Line(mail.To), "state", a.State, "error", inert.Line(a.Error))
	}
	return nil
}

func resultOf(receipt transport.Receipt, err error, doubted bool, peer transport.Peer) ledger.Attempt {
	if err == nil {
		a := ledger.Attempt{State: ledger.Delivered, Word: receipt.Word, Label: receipt.Label, Notes: receipt.Notes}
		if receipt.Outcome == handoff.Unknown {
			a.State = ledger.Unknown
		}
		return a
	}
	mayHaveArrived := transport.OutcomeOf(err) == handoff.Unknown
	a := ledger.Attempt{State: ledger.Waiting, Doubt: doubted || mayHaveArrived, Error: err.Error()}
	if mayHaveArrived && !peer.Dedupes {
		a.State = ledger.Unknown
	}
	return a
}

// isFinal reports whether a failure must not be retried. A permanent failure is always final. For mail with Once
// set that cannot have arrived earlier, a temporary refusal is final too, if the sender is still waiting for the
// result or the recipient is absent.
func isFinal(failed *transport.Error, h ledger.Held, mail *ledger.Mail) bool {
	_, refused := errors.AsType[*handoff.Refusal](failed)
	senderWaits := h.Error == "" && time.Now().Before(h.AwaitedUntil)
	return failed.Permanent || (refused && mail.Once && !h.Doubt && (senderWaits || failed.Absent))
}

// Await is called by the sender of held mail. It blocks until there has been one attempt to deliver that mail,
// or mail ahead of it, and returns the result. The outcome is "queued" if the mail still waits after that
// attempt, or if ctx ends first.
func Await(ctx context.Context, l *ledger.Ledger, id string) (transport.Receipt, error) {
	// Poll, because the wait is short and setting up a watch would cost more than a few queries.
	for began := time.Now(); ; {
		h, err := l.Held(id)
		switch {
		case err != nil:
			return queued(fmt.Sprintf("it is in the outbox, which cannot be read just now: %v", err)), nil
		case h.State == ledger.Delivered:
			return transport.Receipt{Outcome: handoff.Delivered, Word: h.Word, Label: h.Label, Notes: h.Notes}, nil
		case h.State == ledger.Unknown && h.Error == "":
			return transport.Receipt{Outcome: handoff.Unknown}, nil
		case h.State == ledger.Expired:
			return StillHeld(h.Queue, h.Until, h.Error), nil
		case h.Lost():
			return transport.Receipt{}, &transport.Error{Sent: h.Doubt, Err: errors.New(h.Error)}
		case h.State != ledger.Waiting:
			return queued("the task was withdrawn on its way"), nil
		case h.Behind != "":
			return queued(fmt.Sprintf("%s; it waits in the outbox behind %s", h.Error, h.Behind)), nil
		case h.Error != "" || !retry.Sleep(ctx, time.Millisecond+min(time.Since(began)/8, 100*time.Millisecond)):
			return StillHeld(h.Queue, h.Until, cmp.Or(h.Error, "it has not been acked yet")), nil
		}
	}
}

// StillHeld returns the "queued" receipt for mail that waits in q. until is when the mail expires, and why
// is the reason for the wait.
func StillHeld(q ledger.Queue, until time.Time, why string) transport.Receipt {
	keeper := strconv.Quote(q.Name)
	if q.IsLink() {
		keeper = "the link"
	}
	return queued(fmt.Sprintf("%s; %s keeps it in its outbox for %v", why, keeper, max(0, time.Until(until)).Round(time.Second)))
}

func queued(note string) transport.Receipt {
	return transport.Receipt{Outcome: handoff.Queued, Notes: []string{note}}
}

// Stranded returns an error if mail waits in the outbox of name. Call it for a name whose daemon has stopped, since
// nothing delivers that mail then.
func Stranded(l *ledger.Ledger, name string) error {
	held, _ := l.Undelivered(ledger.NameQueue(name)) // doctor reports a ledger that cannot be read.
	if held = slices.DeleteFunc(held, ledger.Held.Lost); len(held) > 0 {
		return fmt.Errorf("messages that were sent with --keep still wait (%d), the first for %q; to send them, run: %s", len(held), held[0].Recipient, l.Dir.Command("up", "--name", name))
	}
	return nil
}
