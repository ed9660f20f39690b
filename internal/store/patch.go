package store

import (
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Parts returns the parts of r's document.
func (r *Record) Parts() handoff.Parts { return handoff.Split(r.ID, r.Text()) }

// Attachments returns the files that r carries.
func (r *Record) Attachments() ([]handoff.Attachment, error) {
	return handoff.ParseAttachments(r.Parts().Attachments)
}

// Background returns what r carries from earlier tasks.
func (r *Record) Background() (handoff.Background, error) {
	return handoff.ParseBackground(r.Parts().Background)
}

// Patch returns the changes that r carries, or nil.
func (r *Record) Patch() (*handoff.Patch, error) {
	if block := r.Parts().Patch; block != "" {
		return handoff.ParsePatch(block)
	}
	return nil, nil
}

// ShownText is like [Record.Text], with lists of files in place of attachments and a patch.
func (r *Record) ShownText() string { return handoff.Shown(r.ID, r.Text()) }

// ShownBody is like [Record.ShownText], but without the stamps.
func (r *Record) ShownBody() string { return handoff.Body(r.ID, r.ShownText()) }

// ShownLine returns e's line as commands print it.
func (e *Entry) ShownLine() []byte { return handoff.ShownLine(e.Line, e.ID, e.Document) }
