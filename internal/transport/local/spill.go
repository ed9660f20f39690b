package local

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	spillPrefix, spillSuffix = "xfer-adapterd-", ".md"
	// spillLifetime is how long a pi agent has to open a document.
	spillLifetime = 7 * 24 * time.Hour
)

// inline puts document into frame, and reports whether it fits. If not, frame is unchanged.
func inline(frame *wire.Frame, document string) bool {
	if len(document) >= wire.MaxFrame {
		return false
	}
	with := *frame
	with.Document, with.DocSHA256 = &document, handoff.HashDocument(document)
	if line, err := with.Line(); err != nil || len(line) > wire.MaxFrame {
		return false
	}
	*frame = with
	return true
}

// isSpill reports whether f names a temporary file that was written by one of our senders. The sender removes
// that file once we have acked.
func isSpill(f *wire.Frame) bool { return filepath.Base(f.File) == spillPrefix+f.ID+spillSuffix }

// spill writes document to a private temporary file. If this process is killed before
// it calls release, the next process deletes the file. Its error is a [*transport.Error].
func spill(id, document string) (path string, release func(), err error) {
	scratch, err := durable.NewScratch()
	if err != nil {
		return "", nil, &transport.Error{Err: fmt.Errorf("write the document: %w", err)}
	}
	dir, draft := filepath.Dir(scratch.Path), filepath.Join(scratch.Path, "document")
	removeOldSpills(dir)
	// Every attempt at one Handoff uses the same path. An earlier receiver may still be
	// reading the file, so it is replaced in one step.
	path = filepath.Join(dir, spillPrefix+id+spillSuffix)
	if err = cmp.Or(os.WriteFile(draft, []byte(document), 0o600), scratch.Track(path)); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		scratch.Remove()
		return "", nil, &transport.Error{Err: fmt.Errorf("write the document: %w", err)}
	}
	return path, scratch.Remove, nil
}

// spillForPi writes a document to a temporary file that outlives this process, because a pi agent may open
// the file long after the ack.
func spillForPi(id, document string) (string, error) {
	path, release, err := spill(id, document)
	if err == nil {
		release()
	}
	return path, err
}

// sendInFile sends a document that is too large for a frame, by passing the path of a temporary file. It
// removes the file if the receiver has read or refused it. Otherwise the file may be the only copy, so it
// stays.
func sendInFile(conn *net.UnixConn, frame wire.Frame, h *handoff.Handoff) (transport.Receipt, error) {
	path, release, err := spill(h.ID, h.Document)
	if err != nil {
		return transport.Receipt{}, err
	}
	defer release()
	frame.File, frame.DocSHA256 = path, handoff.HashDocument(h.Document)
	ack, err := notify(conn, frame, h)
	if err != nil {
		if transport.OutcomeOf(err) == handoff.NotDelivered {
			os.Remove(path)
		}
		return transport.Receipt{}, err
	}
	if ack.Outcome == handoff.Delivered && ack.Integrity == "verified" {
		os.Remove(path)
	}
	return receiptOf(frame, ack), nil
}

func removeOldSpills(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		id, ours := strings.CutPrefix(entry.Name(), spillPrefix)
		if !ours || !strings.HasSuffix(id, spillSuffix) || !handoff.IsOurID(strings.TrimSuffix(id, spillSuffix)) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > spillLifetime && durable.IsOwn(entry) {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
