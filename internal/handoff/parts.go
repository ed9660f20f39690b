package handoff

import (
	"fmt"
	"strings"
)

// blockClose ends each kind of block.
const blockClose = "-->\n"

// Parts are the parts of a document, in order: its text, and then up to three encoded blocks. The document's
// [Terms] give the length of each block.
type Parts struct {
	// Text has the stamps and the body.
	Text string
	// These are blocks for [ParseAttachments], [ParseBackground] and [ParsePatch]. Any may be "".
	Attachments, Background, Patch string
}

// Split divides a document into its parts. id is the id of the document's Handoff.
func Split(id, document string) (p Parts) {
	terms, _ := TermsOf(id, document)
	p.Text, p.Patch = cutBlock(document, patchTag, terms.PatchSize)
	p.Text, p.Background = cutBlock(p.Text, backgroundTag, terms.BackgroundSize)
	p.Text, p.Attachments = cutBlock(p.Text, attachmentsTag, terms.AttachedSize)
	return p
}

// Replace replaces the blocks of h's document, and updates their lengths in its terms. It keeps the other stamps
// and the body. h must have terms.
func (h *Handoff) Replace(files []Attachment, background, patch string) {
	terms, _ := TermsOf(h.ID, h.Document)
	text := Split(h.ID, h.Document).Text
	_, below := cutStamps(text)
	_, body := cutLine(below)
	blocks := terms.Measure(files, background, patch)
	h.Document = strings.Join(append([]string{text[:len(text)-len(below)], terms.line(h.ID), "\n", body}, blocks...), "")
}

// Measure records in t the lengths of a document's blocks. It returns the pieces of those blocks, in the order in
// which they follow the body.
func (t *Terms) Measure(files []Attachment, background, patch string) (pieces []string) {
	pieces, t.AttachedSize, t.BackgroundSize, t.PatchSize = AttachmentBlock(files), 0, len(background), len(patch)
	for _, piece := range pieces {
		t.AttachedSize += len(piece)
	}
	return append(pieces, background, patch)
}

func cutBlock(document, tag string, size int) (before, block string) {
	if at := len(document) - size; size > 0 && at > 0 && strings.HasPrefix(document[at:], tag) {
		return document[:at], document[at:]
	}
	return document, ""
}

// DescribePatch returns [Patch.Describe] for p's patch, or "" if p has no patch.
func (p Parts) DescribePatch() string {
	if p.Patch == "" {
		return ""
	}
	patch, err := ParsePatch(p.Patch)
	if err != nil {
		return "Attached: " + err.Error() + ".\n"
	}
	return patch.Describe()
}

// Describe returns p's background as text, followed by lists of its attachments and of the files in its patch.
func (p Parts) Describe() string {
	var b strings.Builder
	if background, err := ParseBackground(p.Background); err != nil {
		fmt.Fprintf(&b, "Attached: %v.\n", err)
	} else {
		b.WriteString(background.Describe())
	}
	if files, err := ParseAttachments(p.Attachments); err != nil {
		fmt.Fprintf(&b, "Attached: %v.\n", err)
	} else if len(files) > 0 {
		b.WriteString("Attached: files, which \"xfer inbox show ID --save DIR\" writes to a folder:\n")
		describeEach(&b, files)
	}
	return b.String() + p.DescribePatch()
}

// Shown returns a document as a person or a model should see it, with lists of files in place of its blocks. The
// encoded blocks are for programs, and would only fill a model's context. id is the id of the document's Handoff.
func Shown(id, document string) string {
	p := Split(id, document)
	if len(p.Text) < len(document) && Body(id, document) != "" {
		p.Text = strings.TrimSuffix(p.Text, "\n") + "\n\n"
	}
	return p.Text + p.Describe()
}

// Format is the latest version of the document format that this release reads and writes.
const Format = 3

// FormatOf returns the Format that a reader must support in order to read a document. It returns 0 if any
// release can read the document.
func FormatOf(id, document string) int {
	if p := Split(id, document); p.Attachments != "" || p.Background != "" || strings.HasPrefix(p.Patch, patchOpen) {
		return Format
	}
	return 0
}
