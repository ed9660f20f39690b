package handoff

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Terms are what a Handoff says about the task that it opens or answers. They
// travel as a stamp, so that digests and signatures cover them.
type Terms struct {
	// Status is the state that a reply gives its task.
	Status string
	// Ended is the state in which one machine has closed a task, when it tells the other.
	Ended string
	// Thread is the id of the Handoff that began the conversation.
	Thread   string
	Deadline time.Time
	// Urgent puts a task before those that have not begun.
	Urgent bool
	// These are the lengths of the blocks at the end of the document. See [Parts].
	AttachedSize, BackgroundSize, PatchSize int
	// Usage is what the task has used so far, in a message from its receiver.
	Usage Usage
	// AnsweredBy is who gave the answer that a reply passes back from a forwarded task.
	AnsweredBy string
}

const termsOpen, termsClose = "<!-- xfer:task ", " -->"

// line returns the stamp of the Handoff id. It names the id so that a document
// that is sent on, or text that imitates a stamp, does not speak for a new Handoff.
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

// parseTerms reads a stamp, and skips keys that a later release may add.
func parseTerms(line string) (id string, t Terms, ok bool) {
	words, opened := strings.CutPrefix(line, termsOpen)
	words, closed := strings.CutSuffix(words, termsClose)
	if !opened || !closed {
		return "", t, false
	}
	values, err := url.ParseQuery(strings.ReplaceAll(words, " ", "&"))
	t = Terms{Status: values.Get("status"), Ended: values.Get("ended"), Thread: values.Get("thread"), Urgent: values.Get("urgent") == "1"}
	t.AnsweredBy = values.Get("by")
	t.Deadline, _ = time.Parse(time.RFC3339, values.Get("deadline")) // most have none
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

// TermsOf returns the terms of the Handoff id, if its document has any.
func TermsOf(id, document string) (Terms, bool) {
	_, below := cutStamps(document)
	line, _ := cutLine(below)
	if stamped, t, ok := parseTerms(line); ok && stamped == id && len(below) < len(document) {
		return t, true
	}
	return Terms{}, false
}
