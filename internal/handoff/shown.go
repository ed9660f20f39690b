package handoff

import (
	"bytes"
	"encoding/json"
	"slices"
)

// shownKeys are the JSON keys that are added to a stored record when it is printed.
type shownKeys struct {
	Body        *string      `json:"body"`
	Attachments []Attachment `json:"attachments,omitempty"`
	Patch       *shownPatch  `json:"patch,omitempty"`
	After       []Post       `json:"after,omitempty"`
	History     []Post       `json:"history,omitempty"`
	EarlierWork []string     `json:"earlier_work,omitempty"`
}

// A shownPatch is the value of the key "patch" in a printed record.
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

// ShownLine returns a line of an Inbox in the form that commands print. id and document must come from that line.
// The blocks are removed from the document, and extra JSON keys describe their contents.
func ShownLine(line []byte, id string, document *string) []byte {
	var keys shownKeys
	if document != nil {
		parts := Split(id, *document)
		if keys.Body = new(Body(id, *document)); len(parts.Text) < len(*document) {
			keys.describe(parts)
			line = withDocument(line, parts.Text)
		}
	}
	end := bytes.LastIndexByte(line, '}')
	if end < 0 {
		return line
	}
	return slices.Concat(line[:end], []byte(","), encodeJSON(keys)[1:])
}

// describe fills in k from the blocks. It ignores damage, which is reported by the code
// that uses a block's content.
func (k *shownKeys) describe(parts Parts) {
	background, _ := ParseBackground(parts.Background)
	k.After, k.History, k.EarlierWork = background.After, background.History, listed(background.ChangedFiles())
	k.Attachments, _ = ParseAttachments(parts.Attachments)
	p, err := ParsePatch(parts.Patch)
	if err != nil {
		return
	}
	k.Patch = &shownPatch{Base: p.Base, Count: len(p.Changes), Files: []shownFile{}}
	for _, c := range listed(p.Commits) {
		k.Patch.Commits = append(k.Patch.Commits, shownCommit(c))
	}
	for _, name := range listed(p.LeftOut) {
		k.Patch.LeftOut = append(k.Patch.LeftOut, ShowPath(name))
	}
	for _, c := range listed(p.Changes) {
		file := shownFile{Status: c.Status(), Path: ShowPath(c.Path())}
		if c.Renamed() {
			file.From = ShowPath(c.Before.Path)
		}
		k.Patch.Files = append(k.Patch.Files, file)
	}
}

func listed[T any](all []T) []T { return all[:min(len(all), MaxListed)] }

// withDocument returns line with the value of its key "document" replaced. The other keys keep their order.
func withDocument(line []byte, document string) []byte {
	decoder := json.NewDecoder(bytes.NewReader(line))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if end := int(decoder.InputOffset()); err == nil && key == "document" {
			return slices.Concat(line[:end-len(value)], encodeJSON(document), line[end:])
		}
	}
	return line
}

func encodeJSON[T string | shownKeys](value T) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Text and numbers always encode.
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
