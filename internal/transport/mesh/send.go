package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

const (
	// engineMaxBody is the largest request that the engine's gateway passes on.
	engineMaxBody = 20 << 20
	// The timeout of a send is sendTimeout, plus the time that its body would take at slowestRate bytes a
	// second.
	sendTimeout = 30 * time.Second
	slowestRate = 128 << 10
)

// send returns once the Node named m.To has stored m. If preflight is true, it first asks the engine whether
// that Node is live. Every error is a [*transport.Error]. A retry after an error that has Sent set must use
// the same ID.
func (c *Client) send(ctx context.Context, m Message, preflight bool) (transport.Receipt, error) {
	body, err := prepare(m)
	if err != nil {
		return transport.Receipt{}, transport.Permanent(err)
	}
	s, err := c.open(ctx)
	var peer Peer
	if err == nil && preflight {
		peer, err = s.preflight(ctx, m.To)
	}
	if err != nil {
		return transport.Receipt{}, &transport.Error{Err: err}
	}
	header, err := s.deliver(ctx, m.To, body)
	if err != nil {
		return transport.Receipt{}, err
	}
	receipt := transport.Receipt{Outcome: handoff.Delivered, Word: handoff.Queued, Label: s.label(m.From, header)}
	if warning := c.Warning(); warning != "" {
		receipt.Notes = append(receipt.Notes, warning)
	}
	if peer.Verdict == mismatch {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf("pool %q has a runner, but the engine has not placed %q on it", peer.Pool, m.To))
	}
	return receipt, nil
}

// label reads, from a Node's response headers, the label that the Node gave to the sender. It returns nil for
// a duplicate, and for a rivetkit Node, which gives no labels.
func (s *session) label(from string, header http.Header) *handoff.Label {
	label := &handoff.Label{
		Claimed:      from,
		Verification: s.quote(header.Get(headerVerification)),
		Method:       handoff.Method(s.quote(header.Get(headerMethod))),
		Reason:       handoff.Reason(s.quote(header.Get(headerReason))),
	}
	switch label.Verification {
	case "":
		return nil
	case handoff.Verified:
		label.Name = from
	}
	return label
}

func prepare(h Message) ([]byte, error) {
	if err := checkName(h.To); err != nil {
		return nil, err
	}
	for _, field := range []string{h.ID, h.From, h.Summary, h.Document, h.ReplyTo, h.SignedAt, h.Signature} {
		if !utf8.ValidString(field) {
			return nil, errors.New("the message is not UTF-8 text, which is all that the Mesh carries; convert it, with iconv or base64")
		}
	}
	body := encodeHandoff(h)
	if len(body) > engineMaxBody {
		return nil, tooLarge(len(body), "an xfer-adapterd Node takes a document of 16 MiB and a rivetkit Node one of 64 KiB")
	}
	return body, nil
}

func tooLarge(size int, limit string) error {
	return fmt.Errorf("the message is too large (%d bytes): %s; send a shorter document, or a link to it", size, limit)
}

// checkName refuses a name that the gateway cannot route to.
func checkName(name string) error {
	const maxName = 256
	var why string
	switch {
	case name == "":
		why = "is empty"
	case strings.Contains(name, ","):
		why = "holds a comma"
	case !utf8.ValidString(name):
		why = "is not UTF-8"
	case len(name) > maxName:
		why = fmt.Sprintf("is over %d bytes long", maxName)
	default:
		return nil
	}
	return &problem{what: fmt.Sprintf("the Mesh cannot reach the name %q, which %s", name, why), fix: "use another name", lasting: true}
}

// deliver posts an encoded Handoff, and retries while the Node answers that it is busy.
func (s *session) deliver(ctx context.Context, name string, body []byte) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout+time.Duration(len(body)/slowestRate)*time.Second)
	defer cancel()
	for {
		var wrote atomic.Bool
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { wrote.Store(true) }}
		reply, header, err := s.gateway(httptrace.WithClientTrace(ctx, trace), name, pathQueue, body)
		switch {
		case err == nil && isCompleted(reply):
			return header, nil
		case err == nil:
			return nil, &transport.Error{Sent: true, Err: s.notAnEngine()}
		case !wrote.Load():
			return nil, &transport.Error{Err: err}
		case errorName(err) != errorGroup+"."+codeBusy || !retry.Sleep(ctx, rand.N(time.Second)):
			return nil, judge(err, name, len(body))
		}
	}
}

// judge classifies the error of a request that may have left this machine. It decides whether the Handoff may
// have arrived, and whether a retry can help.
func judge(err error, name string, size int) *transport.Error {
	silent := &problem{what: fmt.Sprintf("timeout waiting for mesh node %q", name), fix: "see `xfer mesh list`", cause: err}
	e, ok := errors.AsType[*remoteError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return &transport.Error{Sent: true, Err: silent}
	case !ok:
		return &transport.Error{Sent: true, Err: err}
	case e.Group == errorGroup && e.Code == codeFailed:
		return &transport.Error{Sent: true, Err: fmt.Errorf("mesh node %q: %s", name, e.Message)}
	case e.Group == errorGroup:
		return &transport.Error{Permanent: e.status < 500 && e.Code != codeBusy, Err: fmt.Errorf("mesh node %q refused it: %s", name, e.Message)}
	case e.name() == "message.incoming_too_long", e.name() == "queue.message_too_large":
		return &transport.Error{Permanent: true, Err: tooLarge(size, fmt.Sprintf("%q is a rivetkit Node, which takes 64 KiB", name))}
	case e.status == http.StatusRequestEntityTooLarge:
		return &transport.Error{Permanent: true, Err: tooLarge(size, "the engine, or a proxy in front of it, takes less")}
	case e.name() == "actor.not_found":
		return &transport.Error{Err: notFound(name)}
	case e.name() == "queue.full", isLasting(err):
		return &transport.Error{Err: err}
	case e.name() == "guard.actor_ready_timeout", e.name() == "guard.request_timeout":
		// The engine also returns these errors when a Node stored the Handoff and then died.
		return &transport.Error{Sent: true, Err: silent}
	}
	return &transport.Error{Sent: true, Err: err}
}
