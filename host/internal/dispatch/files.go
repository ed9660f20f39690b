package dispatch

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file gives a plugin the attachments of its Handoff, and attaches its own files to the reply.

// scratchFolder is in a handler's state folder. It has a folder for each attempt that has attachments.
const scratchFolder = "attachments"

// A scratch is the folder for one attempt's attachments. The folder is created when it is first needed.
type scratch struct{ stateDir, dir string }

// save writes the attachments of r.
func (s *scratch) save(r *store.Record) (saved []sdk.Attachment, err error) {
	if s.stateDir == "" {
		return nil, nil
	}
	files, err := r.Attachments()
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	for _, a := range files {
		if s.dir == "" {
			s.dir = filepath.Join(s.stateDir, scratchFolder, rand.Text())
		}
		path, err := attach.Save(s.dir, a.Name, a)
		if err != nil {
			return nil, err
		}
		saved = append(saved, sdk.Attachment{Name: a.Name, Path: path, Size: int64(a.Size)})
	}
	return saved, nil
}

func (s *scratch) remove() {
	if s.dir != "" {
		_ = durable.RemoveTree(s.dir) // The handler's next start tries again.
	}
}

// removeScratch deletes the attachments that a killed daemon left behind.
func (h Handler) removeScratch() {
	if h.StateDir != "" {
		// The files are only copies, so an error does not matter.
		_ = durable.RemoveTree(filepath.Join(h.StateDir, scratchFolder))
	}
}

// outDir returns the folder whose files are attached to the reply to e, or "" if e gets no reply. The folder is
// among the task's files in the ledger, so it survives a crash or a reply that cannot be sent.
func (w *worker) outDir(e *store.Entry) string {
	if !w.d.isOwnTask(e) || w.StateDir == "" {
		return ""
	}
	return w.d.ledger.TaskPath(ledger.KeyOf(&e.Record), "out-"+w.Name)
}

// attachOut adds the files of e's outDir to d. It fails, and leaves d as it is, if they do not fit.
func (w *worker) attachOut(e *store.Entry, d *mailbox.Draft) error {
	with := *d
	files, err := attach.ReadFolder(w.outDir(e))
	if with.Attachments = slices.Concat(d.Attachments, files); err == nil && len(with.Attachments) > 0 {
		err = with.CheckSize()
	}
	if err != nil {
		return sdk.Permanent(fmt.Errorf("its files cannot be sent, and are kept in %s: %w", w.outDir(e), err))
	}
	*d = with
	return nil
}

// clearOut deletes e's outDir. If sent is false, it deletes the folder only if the folder is empty.
func (w *worker) clearOut(e *store.Entry, sent bool) {
	if dir := w.outDir(e); sent && dir != "" {
		_ = durable.RemoveTree(dir) // If this fails, the folder is deleted with the task.
	} else if dir != "" {
		os.Remove(dir)
	}
}
