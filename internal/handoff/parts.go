package handoff

import (
	"fmt"
	"strings"
)

// blockClose ends the block of a patch, and that of attachments.
const blockClose = "-->\n"

// Parts are the parts of a document, in order. The terms give the length of each block.
type Parts struct {
	// Text has the stamps and the body.
	Text string
	// Attachments and Patch are blocks for [ParseAttachments] and [ParsePatch]. Either may be "".
	Attachments, Patch string
}

// Split returns the parts of the document of the Handoff id.
func Split(id, document string) (p Parts) {
	terms, _ := TermsOf(id, document)
	p.Text, p.Patch = cutBlock(document, patchTag, terms.PatchSize)
	p.Text, p.Attachments = cutBlock(p.Text, attachmentsTag, terms.AttachedSize)
	return p
}

func cutBlock(document, tag string, size int) (before, block string) {
	if at := len(document) - size; size > 0 && at > 0 && strings.HasPrefix(document[at:], tag) {
		return document[:at], document[at:]
	}
	return document, ""
}

// DescribePatch is [Patch.Describe] for p's patch. It is "" if there is none.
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

// Describe lists p's attachments and the files of its patch.
func (p Parts) Describe() string {
	var b strings.Builder
	if files, err := ParseAttachments(p.Attachments); err != nil {
		fmt.Fprintf(&b, "Attached: %v.\n", err)
	} else if len(files) > 0 {
		b.WriteString("Attached: files, which \"xfer inbox show ID --save DIR\" writes to a folder:\n")
		describeEach(&b, files)
	}
	return b.String() + p.DescribePatch()
}

// Shown returns the document of the Handoff id with lists of files in place of its
// blocks. Those are for programs, and would only fill a model's context.
func Shown(id, document string) string {
	p := Split(id, document)
	if len(p.Text) < len(document) && Body(id, document) != "" {
		p.Text = strings.TrimSuffix(p.Text, "\n") + "\n\n"
	}
	return p.Text + p.Describe()
}

// Format is the latest form of document that this release reads and writes.
const Format = 3

// FormatOf returns the Format that a reader of a document must know. It is 0 if any release can read it.
func FormatOf(id, document string) int {
	if p := Split(id, document); p.Attachments != "" || strings.HasPrefix(p.Patch, patchOpen) {
		return Format
	}
	return 0
}
