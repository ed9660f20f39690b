package store

import (
	"bytes"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Patch returns the changes that r carries, or nil.
func (r *Record) Patch() (*handoff.Patch, error) {
	if _, block := handoff.CutPatch(r.ID, r.Text()); block != "" {
		return handoff.ParsePatch(block)
	}
	return nil, nil
}

// ShownText is like [Record.Text], with a list of files in place of a patch.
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

// ShownLine returns a record's line for a reader, who may be a model. If it has
// a patch, the document ends before that, and the key "patch" lists the files.
func ShownLine(line []byte) []byte {
	if !bytes.Contains(line, []byte("xfer:patch ")) {
		return line
	}
	r, err := ParseRecord(line)
	text, block := handoff.CutPatch(r.ID, r.Text())
	if err != nil || block == "" {
		return line
	}
	shown := struct {
		Record
		Patch *shownPatch `json:"patch,omitempty"`
	}{Record: r}
	shown.Document = &text
	if p, err := handoff.ParsePatch(block); err == nil {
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
