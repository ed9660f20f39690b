package local

import (
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A FrameReceiver turns the frames that come to one name into Arrivals.
type FrameReceiver struct {
	dir    registry.Dir
	name   string
	accept transport.Accept
	// documents limits the memory for documents that have been read from a file but not yet stored in the
	// Inbox.
	documents *semaphore.Weighted
}

// NewFrameReceiver returns a FrameReceiver for the holder of name.
func NewFrameReceiver(dir registry.Dir, name string, accept transport.Accept) *FrameReceiver {
	return &FrameReceiver{dir: dir, name: name, accept: accept, documents: semaphore.NewWeighted(documentMemory)}
}

// Receive loads the document of the Handoff in f, gathers evidence about its sender, passes it to the accept
// function, and returns the ack. Any error is a [*handoff.Refusal], and the ack must then not be sent.
func (r *FrameReceiver) Receive(peer *identity.Peer, f *wire.Frame) (wire.Answer, error) {
	record := &store.Record{
		ID: f.ID, From: f.From, To: r.name, Summary: f.Summary, File: f.File,
		Transport: store.Local, Kind: f.Kind, ReplyTo: f.ReplyTo, Hops: f.Hops,
	}
	release, err := r.loadDocument(record, peer, f)
	if err != nil {
		return wire.Answer{}, err
	}
	defer release()
	if !record.Kind.Valid() {
		record.Kind = handoff.KindOf(record.Text())
	}
	ack := wire.Answer{Type: wire.TypeAck, ID: f.ID, Outcome: handoff.Delivered}
	if f.DocSHA256 != "" && record.Document != nil {
		if ack.Integrity = "verified"; f.DocSHA256 != handoff.HashDocument(*record.Document) {
			ack.Integrity, record.Integrity = "mismatch", "mismatch"
		} else if isSpill(f) {
			record.File = ""
		}
	}
	evidence, err := r.gather(record, peer, f)
	if err != nil {
		return wire.Answer{}, err
	}
	ack.Duplicate, err = r.accept(overLink(transport.Arrival{Record: record, Verified: f.Verified, Evidence: evidence}, f.Link))
	if !ack.Duplicate {
		ack.Sender = &record.Sender
	}
	return ack, unwritable(err)
}

// unwritable turns a disk error into a temporary refusal. It returns nil and refusals unchanged.
func unwritable(err error) error {
	if _, refused := errors.AsType[*handoff.Refusal](err); err != nil && !refused {
		return &handoff.Refusal{Reason: fmt.Sprintf("the Inbox cannot be written: %v", err), Temporary: true}
	}
	return err
}
