package identity

import (
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	callbackTimeout = 250 * time.Millisecond
	// ownCallbackTimeout is for a claim of the receiver's own name. A slow answer
	// is then our own fault, and is worth waiting for.
	ownCallbackTimeout = 3 * time.Second
)

// askHolder asks the holder of the claimed name whether it sent h.
func askHolder(dir registry.Dir, h *handoff.Handoff) (answer Check, shortage error) {
	question := wire.Frame{Type: wire.TypeConfirm, ID: h.ID, To: h.To, Digest: h.Digest()}
	timeout := callbackTimeout
	if h.From == h.To {
		timeout = ownCallbackTimeout
	}
	deadline := time.Now().Add(timeout)
	conn, err := dir.Dial(h.From, timeout)
	if err != nil {
		return Inconclusive, retry.Shortage(err)
	}
	defer conn.Close()
	if err = conn.SetDeadline(deadline); err == nil {
		_, err = wire.Call(conn, question)
	}
	var refusal *handoff.Refusal
	switch {
	case err == nil:
		return Passed, nil
	case errors.As(err, &refusal) && !refusal.Temporary:
		return Failed, nil
	}
	return Inconclusive, nil
}
