package handoff

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Terms are the metadata in a Handoff about the task that it opens or answers. They travel as a stamp in the
// document, so that digests and signatures cover them.
type Terms struct {
	// Status is the state that a reply gives its task.
	Status string
	// Ended is set when one machine tells the other that it has closed a task. It is the task's final state.
	Ended string
	// Thread is the id of the Handoff that began the conversation.
	Thread   string
	Deadline time.Time
	// Urgent puts a task ahead of the tasks that have not begun.
	Urgent bool
	// These are the lengths of the blocks at the end of the document. See [Parts].
	AttachedSize, BackgroundSize, PatchSize int
	// Usage is set in a message from a task's receiver. It is the task's total usage so far.
	Usage Usage
	// AnsweredBy is set if a reply passes back the answer to a forwarded task. It names who gave that answer.
	AnsweredBy string
}

const termsOpen, termsClose = "<!-- xfer:task ", " -->"

// line returns the terms stamp for the Handoff with the given id. The stamp includes the id, so that the stamp of a
// forwarded document, or text that imitates a stamp, is not taken for the terms of a new Handoff.
func (t *Terms) line(id string) string {
	words := []string{"id=" + url.QueryEscape(id)}
	if t.Status != "" {
		words = append(words, "status="+url.QueryEscape(t.Status))
	}
	if t.Ended != "" {
		words = append(words, "ended="+url.QueryEscape(t.Ended))
	}
	if t.Thread != "" {
		words = append(words, "thread="+url.QueryEscape(t.Thread))
	}
	if !t.Deadline.IsZero() {
		words = append(words, "deadline="+t.Deadline.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	if t.Urgent {
		words = append(words, "urgent=1")
	}
	if t.Usage != (Usage{}) {
		words = append(words, fmt.Sprintf("usage=%d,%d,%.6f", t.Usage.InputTokens, t.Usage.OutputTokens, t.Usage.CostUSD))
	}
	if t.AnsweredBy != "" {
		words = append(words, "by="+url.QueryEscape(t.AnsweredBy))
	}
	if t.AttachedSize > 0 {
		words = append(words, "files="+strconv.Itoa(t.AttachedSize))
	}
	if t.BackgroundSize > 0 {
		words = append(words, "background="+strconv.Itoa(t.BackgroundSize))
	}
	if t.PatchSize > 0 {
		words = append(words, "patch="+strconv.Itoa(t.PatchSize))
	}
	return termsOpen + strings.Join(words, " ") + termsClose
}

// parseTerms parses a terms stamp. It ignores unknown keys, because a later release may add some.
func parseTerms(line string) (id string, t Terms, ok bool) {
	words, opened := strings.CutPrefix(line, termsOpen)
	words, closed := strings.CutSuffix(words, termsClose)
	if !opened || !closed {
		return "", t, false
	}
	values, err := url.ParseQuery(strings.ReplaceAll(words, " ", "&"))
	t = Terms{Status: values.Get("status"), Ended: values.Get("ended"), Thread: values.Get("thread"), Urgent: values.Get("urgent") == "1"}
	t.AnsweredBy = values.Get("by")
	t.Deadline, _ = time.Parse(time.RFC3339, values.Get("deadline")) // Most stamps have no deadline.
	if u := new(Usage); values.Has("usage") {
		if _, err := fmt.Sscanf(values.Get("usage"), "%d,%d,%f", &u.InputTokens, &u.OutputTokens, &u.CostUSD); err == nil && u.valid() {
			t.Usage = *u
		}
	}
	t.AttachedSize, _ = strconv.Atoi(values.Get("files"))
	t.BackgroundSize, _ = strconv.Atoi(values.Get("background"))
	t.PatchSize, _ = strconv.Atoi(values.Get("patch"))
	return values.Get("id"), t, err == nil && values.Has("id")
}

// TermsOf returns the terms in a document, and whether it has any. Terms count only if their stamp names id, the id
// of the document's Handoff.
func TermsOf(id, document string) (Terms, bool) {
	_, below := cutStamps(document)
	line, _ := cutLine(below)
	if stamped, t, ok := parseTerms(line); ok && stamped == id && len(below) < len(document) {
		return t, true
	}
	return Terms{}, false
}
