package store

import (
	"bytes"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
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

// ShownBody is the same for [Record.Body].
func (r *Record) ShownBody() string { return handoff.Body(r.ID, r.ShownText()) }

// A shownPatch is the key "patch" of a record that is shown.
type shownPatch struct {
	Base    string        `json:"base"`
	Count   int           `json:"count"`
	Files   []shownFile   `json:"files"`
	Commits []shownCommit `json:"commits,omitempty"`
	LeftOut []string      `json:"left_out,omitempty"`
}

type shownCommit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

type shownFile struct {
	Status string `json:"status"`
	Path   string `json:"path"`
	From   string `json:"from,omitempty"`
}

// ShownLine is [Entry.ShownLine] for a line that has not been parsed.
func ShownLine(line []byte) []byte {
	has := func(tag string) bool { return bytes.Contains(line, []byte(tag)) }
	if !has("xfer:patch ") && !has("xfer:files ") && !has("xfer:background ") {
		return line
	}
	r, _ := ParseRecord(line) // The zero Record has no parts to cut.
	return (&Entry{Record: r, Line: line}).ShownLine()
}

// ShownLine returns e's line for a reader, who may be a model. The document ends before its
// blocks, and further keys say what is in those.
func (e *Entry) ShownLine() []byte {
	r, parts := e.Record, e.Parts()
	if len(parts.Text) == len(r.Text()) {
		return e.Line
	}
	shown := struct {
		Record
		Attachments []handoff.Attachment `json:"attachments,omitempty"`
		Patch       *shownPatch          `json:"patch,omitempty"`
		After       []handoff.Post       `json:"after,omitempty"`
		History     []handoff.Post       `json:"history,omitempty"`
		EarlierWork []string             `json:"earlier_work,omitempty"`
	}{Record: r}
	background, _ := r.Background() // A handler, or apply, reports any damage.
	shown.After, shown.History, shown.EarlierWork = background.After, background.History, background.ChangedFiles()
	shown.EarlierWork = shown.EarlierWork[:min(len(shown.EarlierWork), handoff.MaxListed)]
	shown.Attachments, _ = r.Attachments() // Saving them reports any damage.
	shown.Document = &parts.Text
	if p, err := handoff.ParsePatch(parts.Patch); err == nil {
		shown.Patch = &shownPatch{Base: p.Base, Count: len(p.Changes), Files: []shownFile{}}
		for _, c := range p.Commits[:min(len(p.Commits), handoff.MaxListed)] {
			shown.Patch.Commits = append(shown.Patch.Commits, shownCommit(c))
		}
		for _, name := range p.LeftOut[:min(len(p.LeftOut), handoff.MaxListed)] {
			shown.Patch.LeftOut = append(shown.Patch.LeftOut, handoff.ShowPath(name))
		}
		for _, c := range p.Changes[:min(len(p.Changes), handoff.MaxListed)] {
			file := shownFile{Status: c.Status(), Path: handoff.ShowPath(c.Path())}
			if c.Renamed() {
				file.From = handoff.ShowPath(c.Before.Path)
			}
			shown.Patch.Files = append(shown.Patch.Files, file)
		}
	}
	encoded, _ := wire.Encode(shown) // cannot fail: it was decoded from JSON
	return bytes.TrimSuffix(encoded, []byte("\n"))
}
