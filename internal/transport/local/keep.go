package local

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Keep hands h to its sender's own daemon, whose outbox tries route until a
// time. The receipt is that of the first attempt, or says "queued".
//
// Kept mail never goes out directly, where it could overtake what was kept before.
func Keep(dir registry.Dir, h *handoff.Handoff, route handoff.Route, until time.Time) (transport.Receipt, error) {
	frame := wire.FrameFor(wire.TypeKeep, h)
	frame.To, frame.Mesh, frame.Until = h.To, transport.MeshFlag(route), until
	cleanUp, err := attachDocument(&frame, h.Document)
	if err != nil {
		return transport.Receipt{}, &transport.Error{Err: err}
	}
	defer cleanUp()
	answer, err := control.CallWithin(dir, h.From, frame, ackTime(h))
	if err != nil {
		_, certain := errors.AsType[*handoff.Refusal](err)
		return transport.Receipt{}, &transport.Error{Sent: !certain && !errors.Is(err, control.ErrNoDaemon), Err: fmt.Errorf("it could not be kept: %w", err)}
	}
	receipt := transport.Receipt{Outcome: cmp.Or(answer.Outcome, handoff.Queued), Word: answer.Word, Label: answer.Sender, Notes: answer.Notes}
	if answer.Reason != "" {
		return receipt, &transport.Error{Sent: answer.Outcome == handoff.Unknown, Err: errors.New(answer.Reason)}
	}
	return receipt, nil
}

// Kept fills in a daemon's answer to [Keep].
func Kept(answer *wire.Answer, receipt transport.Receipt, err error) {
	answer.Outcome, answer.Word, answer.Sender, answer.Notes = receipt.Outcome, receipt.Word, receipt.Label, receipt.Notes
	if err != nil {
		answer.Outcome, answer.Reason = transport.OutcomeOf(err), err.Error()
	}
}
