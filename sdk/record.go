package sdk

import (
	"encoding/json"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A record has the keys of an Inbox line that this file reads.
type record struct {
	ID       string  `json:"id"`
	Document *string `json:"document"`
	// Body is present only in a line that is in its printed form already.
	Body json.RawMessage `json:"body"`
}

func (h Handoff) record() (r record) {
	_ = json.Unmarshal(h.Record, &r) // The daemon has read it already.
	return r
}

// JSON returns Record as "xfer inbox show --json" prints it. It has the key body, and
// it lists the attachments and the files of a patch without their content.
func (h Handoff) JSON() json.RawMessage {
	r := h.record()
	if r.Body != nil {
		return h.Record
	}
	return handoff.ShownLine(h.Record, r.ID, r.Document)
}

// Changes describes, for a person or a model, the patch that came with h. Unless h.Dir
// has the work of earlier tasks already, it describes that too. It is empty if there
// are no changes.
func (h Handoff) Changes() string {
	r := h.record()
	if r.Document == nil {
		return ""
	}
	parts := handoff.Split(r.ID, *r.Document)
	if h.Dir != "" {
		return parts.DescribePatch()
	}
	background, _ := handoff.ParseBackground(parts.Background) // The daemon has read it already.
	return parts.DescribePatch() + background.DescribeWork()
}

// Heading returns one line that says who said p, and in which task.
func (p Post) Heading() string {
	return handoff.Post{Task: p.Task, Subject: p.Subject, From: p.From, Unverified: p.Unverified, Status: string(p.Status)}.Heading()
}
