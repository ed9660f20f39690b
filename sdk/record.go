package sdk

import (
	"encoding/json"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A record holds the fields of an Inbox line that this file needs.
type record struct {
	ID       string  `json:"id"`
	Document *string `json:"document"`
	// Body is present only if the line is already in the form that commands print.
	Body json.RawMessage `json:"body"`
}

func (h Handoff) record() (r record) {
	_ = json.Unmarshal(h.Record, &r) // The daemon has already parsed it.
	return r
}

// JSON returns Record in the form that "xfer inbox show --json" prints. That form has a "body" key, and
// lists the attachments and the files of a patch without their content.
func (h Handoff) JSON() json.RawMessage {
	r := h.record()
	if r.Body != nil {
		return h.Record
	}
	return handoff.ShownLine(h.Record, r.ID, r.Document)
}

// Changes returns a description of the patch that came with h, for a person or a model to read. If h.Dir
// is empty, it also describes the changes from earlier tasks; otherwise those are already in the
// checkout. It returns "" if there are no changes.
func (h Handoff) Changes() string {
	r := h.record()
	if r.Document == nil {
		return ""
	}
	parts := handoff.Split(r.ID, *r.Document)
	if h.Dir != "" {
		return parts.DescribePatch()
	}
	background, _ := handoff.ParseBackground(parts.Background) // The daemon has already parsed it.
	return parts.DescribePatch() + background.DescribeWork()
}

// Heading returns one line that says who wrote p, and in which task.
func (p Post) Heading() string {
	return handoff.Post{Task: p.Task, Subject: p.Subject, From: p.From, Unverified: p.Unverified, Status: string(p.Status)}.Heading()
}
