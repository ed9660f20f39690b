package handoff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Background is what a task carries from earlier tasks: their answers, their conversation and their work. The
// asker's machine adds it to the document when the task is sent, so it is as trustworthy as the task's sender.
type Background struct {
	// After has the answers of the tasks that this one waited for.
	After []Post `json:"after,omitempty"`
	// History is the thread so far, for a receiver that may not have seen it.
	History []Post `json:"history,omitempty"`
	// Work has the earlier tasks' changes, in the order in which they must be merged.
	Work []Piece `json:"work,omitempty"`
	// Covers lists the tasks that have no Piece in Work, because a later patch already includes their work.
	Covers []string `json:"covers,omitempty"`
	// HasThread is true if the task's patch and Work together contain all the work of the task's thread.
	HasThread bool `json:"has_thread,omitempty"`
	// Continues lists the tasks of the thread whose saved work the receiver may use as its starting point.
	Continues []string `json:"continues,omitempty"`
}

// A Post is a message from an earlier task.
type Post struct {
	// Task is the id of the earlier task, and Subject is that task's summary.
	Task    string `json:"task"`
	Subject string `json:"subject"`
	From    string `json:"from"`
	// Unverified is true if the name in From was not proven.
	Unverified bool   `json:"unverified,omitempty"`
	Status     string `json:"status,omitempty"`
	// Text is the document, or the summary if there is none.
	Text string `json:"text"`
}

// Heading returns one line that gives p's task, subject, sender and status.
func (p Post) Heading() string {
	from := fmt.Sprintf("%q", p.From)
	if p.Unverified {
		from += " (unverified)"
	}
	return fmt.Sprintf("Task %s, %q. From %s, %s:", ShowPath(p.Task), p.Subject, from, ShowPath(cmp.Or(p.Status, "message")))
}

// A Piece is the work of one task. Patch is a block for [ParsePatch].
type Piece struct {
	Task  string `json:"task"`
	Patch string `json:"patch"`
	// Start is true if Patch is the patch that the task was sent with, and not work done for the task.
	Start bool `json:"start,omitempty"`
}

const backgroundTag, backgroundOpen = "\n<!-- xfer:background ", backgroundTag + "1\n"

// String encodes b as a block of a document. It returns "" if b has nothing to carry.
func (b Background) String() string {
	if len(b.After)+len(b.History)+len(b.Work) == 0 && !b.HasThread {
		return ""
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(b) // This cannot fail for strings.
	return backgroundOpen + text.String() + blockClose
}

// ParseBackground parses a block that [Background.String] encoded. An empty block gives the zero Background.
func ParseBackground(block string) (b Background, _ error) {
	text, opened := strings.CutPrefix(block, backgroundOpen)
	text, closed := strings.CutSuffix(text, blockClose)
	if block != "" && (!opened || !closed || json.Unmarshal([]byte(text), &b) != nil) {
		return Background{}, errors.New("what it carries from earlier tasks is damaged, or is from a later version of xfer-adapterd")
	}
	return b, nil
}

// ChangedFiles returns the paths that b's work changes, sorted.
func (b Background) ChangedFiles() (paths []string) {
	for _, piece := range b.Work {
		if p, err := ParsePatch(piece.Patch); err == nil { // Any damage is reported when the patch is merged.
			for _, c := range p.Changes {
				paths = append(paths, ShowPath(c.Path()))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Describe returns b as text for a person or a model.
func (b Background) Describe() string {
	var text strings.Builder
	list := func(heading string, posts []Post) {
		if len(posts) > 0 {
			text.WriteString(heading + "\n\n")
		}
		for _, p := range posts {
			text.WriteString(p.Heading() + "\n" + strings.TrimSuffix(p.Text, "\n") + "\n\n")
		}
	}
	list("This task waited for others. These are their answers.", b.After)
	list("This task continues a thread. This is what has been said in it.", b.History)
	return text.String() + b.DescribeWork()
}

// DescribeWork returns a list of the files that b's work changes, or "" if there are none.
func (b Background) DescribeWork() string {
	var text strings.Builder
	if paths := b.ChangedFiles(); len(paths) > 0 {
		text.WriteString("Attached: the changes of earlier tasks, which \"xfer apply ID\" merges into a checkout:\n")
		describeEach(&text, paths)
	}
	return text.String()
}
