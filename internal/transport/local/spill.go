package local

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	spillPrefix, spillSuffix = "xfer-adapterd-", ".md"
	// lateKeys is room for what a frame may gain after its document.
	lateKeys = len(`,"verified":true`)
	// spillLifetime is how long a pi agent has to open a document.
	spillLifetime = 7 * 24 * time.Hour
)

func inline(frame *wire.Frame, document string) bool {
	if len(document) >= wire.MaxFrame {
		return false
	}
	with := *frame
	with.Document, with.DocSHA256 = &document, handoff.HashDocument(document)
	if line, err := with.Line(); err != nil || len(line) > wire.MaxFrame-lateKeys {
		return false
	}
	*frame = with
	return true
}

// isSpill reports whether f names the temporary file of one of our senders, which
// that removes once we have acked.
func isSpill(f *wire.Frame) bool { return filepath.Base(f.File) == spillPrefix+f.ID+spillSuffix }

// A spill is a document in a temporary file, for a frame that cannot carry it inline.
// The nil spill is no file.
type spill struct {
	path    string
	scratch *durable.Scratch
}

// newSpill writes document to a private file. If this process is killed before it calls
// keep or remove, the next process deletes the file.
func newSpill(id, document string) (*spill, error) {
	scratch, err := durable.NewScratch()
	if err != nil {
		return nil, fmt.Errorf("write the document: %w", err)
	}
	dir, draft := filepath.Dir(scratch.Path), filepath.Join(scratch.Path, "document")
	removeOldSpills(dir)
	// Every attempt at one Handoff uses the same path. An earlier receiver may still be
	// reading the file, so it is replaced in one step.
	s := &spill{filepath.Join(dir, spillPrefix+id+spillSuffix), scratch}
	if err = cmp.Or(os.WriteFile(draft, []byte(document), 0o600), scratch.Track(s.path)); err == nil {
		err = os.Rename(draft, s.path)
	}
	if err != nil {
		s.keep()
		return nil, fmt.Errorf("write the document: %w", err)
	}
	return s, nil
}

// keep leaves the file for a receiver that may still read it.
func (s *spill) keep() {
	if s != nil {
		s.scratch.Remove()
	}
}

func (s *spill) remove() {
	if s != nil {
		os.Remove(s.path)
	}
}

// spillForPi writes a document that pi's agent will open long after the ack.
func spillForPi(id, document string) (path string, err error) {
	s, err := newSpill(id, document)
	if err != nil {
		return "", err
	}
	s.keep()
	return s.path, nil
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
