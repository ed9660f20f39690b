package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	// documentMemory limits the total size of the documents that have been read from files and are still in
	// memory. Further senders wait until there is room.
	documentMemory = 3 * handoff.MaxDocument
	// smallDocument is the size up to which a document is exempt from documentMemory. Memory stays bounded,
	// because each connection has at most one such document.
	smallDocument = 64 << 10
	maxPath       = 4096
)

// loadDocument copies the document of f into record, reading it from f.File if that is set. If the file
// cannot be read, the Handoff is still delivered, with DocumentError in place of the document. But if the
// cause is that this process is short of resources, loadDocument returns a temporary refusal. The caller must
// call release when it is done with the record.
func (r *FrameReceiver) loadDocument(record *store.Record, peer *identity.Peer, f *wire.Frame) (release func(), err error) {
	release = func() {}
	switch {
	case f.File == "":
		record.Document = f.Document
		return release, nil
	case len(f.File) > maxPath:
		return nil, handoff.TooLarge("file's path", int64(len(f.File)), maxPath)
	}
	file, size, err := r.openFor(peer, f)
	if retry.Shortage(err) != nil {
		return nil, overloaded(err)
	}
	if err != nil {
		record.DocumentError = err.Error()
		return release, nil
	}
	defer file.Close()
	if size > handoff.MaxDocument {
		return nil, handoff.TooLarge("document", size, handoff.MaxDocument)
	}
	if size > smallDocument {
		_ = r.documents.Acquire(context.Background(), size) // fails only with its context
		release = func() { r.documents.Release(size) }
	}

	// Reading no further than size also keeps a sender from getting the daemon's /proc files, whose size is
	// 0.
	var text strings.Builder
	text.Grow(int(size))
	_, err = io.Copy(&text, io.LimitReader(file, size))
	switch document := text.String(); {
	case retry.Shortage(err) != nil:
		release()
		return nil, overloaded(err)
	case err != nil:
		record.DocumentError = err.Error()
	case !utf8.ValidString(document):
		record.DocumentError, record.DocumentBytes = "the file is not UTF-8; its bytes are in document_base64", []byte(document)
	default:
		record.Document = &document
	}
	return release, nil
}

// openFor opens the file that f names, and returns its size. It refuses if f came from another machine.
func (r *FrameReceiver) openFor(peer *identity.Peer, f *wire.Frame) (*os.File, int64, error) {
	relayed := peer.Relays()
	if peer == nil {
		claimed, err := registry.ReadMetadata(r.dir.Socket(f.From))
		if err != nil {
			return nil, 0, err
		}
		relayed = claimed.PeerKind() == registry.KindLink
	}
	if relayed {
		return nil, 0, errors.New("a file that an SSH Link names is never opened")
	}
	return openDocument(f.File)
}

// openDocument opens only regular files: opening a FIFO or a device can block
// or have effects.
func openDocument(path string) (*os.File, int64, error) {
	before, err := os.Stat(path)
	if err != nil {
		return nil, 0, fmt.Errorf("the file cannot be read: %w", errors.Unwrap(err))
	}
	notRegular := errors.New("the file is not a regular file")
	if !before.Mode().IsRegular() {
		return nil, 0, notRegular
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("the file cannot be read: %w", errors.Unwrap(err))
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, 0, notRegular
	}
	return file, info.Size(), nil
}
