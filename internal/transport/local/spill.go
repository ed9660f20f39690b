package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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

// attachDocument gives frame its document: inline if that fits, and otherwise
// as a temporary file, which cleanUp removes.
func attachDocument(frame *wire.Frame, document string) (cleanUp func(), err error) {
	if inline(frame, document) {
		return func() {}, nil
	}
	path, err := spill(frame.ID, document)
	frame.File, frame.DocSHA256 = path, handoff.HashDocument(document)
	return func() { os.Remove(path) }, err
}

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

// spill writes document to a private temporary file, and clears out old ones.
func spill(id, document string) (string, error) {
	dir, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	clearSpills(dir, time.Now().Add(-spillLifetime))
	// Each attempt at one Handoff uses one file. An earlier receiver may still be
	// reading it, so it is replaced whole.
	path := filepath.Join(dir, spillPrefix+id+spillSuffix)
	if err := durable.WriteFile(path, []byte(document), 0o600); err != nil {
		return "", fmt.Errorf("write the document: %w", err)
	}
	return path, nil
}

func clearSpills(dir string, cutoff time.Time) {
	entries, _ := os.ReadDir(dir) // writing will report a bad directory
	for _, entry := range entries {
		id, ours := strings.CutPrefix(entry.Name(), spillPrefix)
		if !ours || !strings.HasSuffix(id, spillSuffix) || !handoff.IsOurID(strings.TrimSuffix(id, spillSuffix)) {
			continue
		}
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() && info.ModTime().Before(cutoff) && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
