package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// printHandoff prints a whole Handoff to stdout: as readable text on a terminal, and as a JSON record otherwise or
// with --json. The output is not buffered, so the Handoff has been written when printHandoff returns.
func printHandoff(e *store.Entry) error {
	if JSON || terminalWidth() == 0 {
		return printRecord(e)
	}
	return writeHandoff(os.Stdout, e)
}

func printRecord(e *store.Entry) error {
	_, err := os.Stdout.Write(append(inert.JSON(e.ShownLine()), '\n'))
	return err
}

func rawFlag(cmd *cobra.Command, raw *bool) {
	cmd.Flags().BoolVar(raw, "raw", false, "print only the document, or the summary of a reply that has none; all else goes to stderr")
}

// printRaw implements --raw. It prints the document to stdout, and the heading and summary to stderr. The document's
// bytes are unchanged, unless stdout is a terminal. For a reply with no document it prints the summary instead,
// unless that is the default summary, which only repeats the task's.
func printRaw(e *store.Entry) error {
	Show(strings.TrimSuffix(heading(e)+quoted(e.Summary, e.Parts().Describe()), "\n"))
	document := e.Body() + string(e.DocumentBytes)
	if document == "" && e.Kind != handoff.Task && e.ReplyTo != "" && !strings.HasPrefix(e.Summary, handoff.DefaultReplyPrefix) {
		document = e.Summary + "\n"
	}
	if terminalWidth() > 0 {
		document = inert.Text(document)
	}
	_, err := os.Stdout.WriteString(document)
	return err
}

func writeHandoff(w io.Writer, e *store.Entry) error {
	_, err := fmt.Fprintln(w, heading(e)+quoted(e.Summary, e.ShownBody()))
	return err
}

// quoted formats a summary and a document with [barred].
func quoted(summary, document string) string { return barred(inert.Line(summary) + "\n\n" + document) }

// barred puts a bar in front of each line of untrusted text, so that the text cannot be mistaken for one of our
// headings. It also escapes control characters.
func barred(text string) string {
	var b strings.Builder
	for line := range strings.Lines(strings.TrimRight(inert.Text(text), "\n") + "\n") {
		b.WriteString("│ " + line)
	}
	return b.String()
}

func heading(e *store.Entry) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s  %s  %s  %s ago  %s\n", inert.Line(e.Sender.String()), senderOf(e.Sender), inert.Line(kindOf(e)), Age(e.ReceivedAt.Time), inert.Line(e.ID))
	if e.ReplyTo != "" {
		fmt.Fprintf(&b, "in reply to %s\n", inert.Line(strings.TrimSuffix(e.ReplyTo+": "+e.Status, ": ")))
	}
	if e.AnsweredBy != "" {
		fmt.Fprintf(&b, "passed on from %s, who answered\n", inert.Short(strconv.Quote(e.AnsweredBy), 80))
	}
	if !e.Deadline.IsZero() {
		fmt.Fprintf(&b, "deadline %s\n", e.Deadline.Local().Format(time.DateTime))
	}
	if e.DocumentError != "" {
		fmt.Fprintf(&b, "no document: %s\n", inert.Line(e.DocumentError))
	}
	if e.Integrity != "" {
		b.WriteString("the document does not match the checksum that came with it\n")
	}
	return b.String()
}

// senderOf formats the sender's name. A proven name is shown as it is, and any other name as: claims "NAME".
func senderOf(l handoff.Label) string {
	if name, ok := l.Proven(); ok {
		return inert.Short(name, 64)
	}
	return "claims " + inert.Short(strconv.Quote(cmp.Or(l.Claimed, handoff.Anonymous)), 40)
}

// glance returns the table cells for a one-line view of a Handoff. The summary is the last cell.
func glance(e *store.Entry) []string {
	return []string{e.Sender.String(), senderOf(e.Sender), kindOf(e), Age(e.ReceivedAt.Time), inert.Short(e.ID, 40), inert.Short(e.Summary, 200)}
}

// printGlances prints rows from [glance] as a table, and truncates the summaries to fit a terminal of the given
// width.
func printGlances(rows [][]string, width int) error {
	const header, summary = "LABEL,SENDER,KIND,AGE,ID,SUMMARY", 5
	for column, title := range strings.Split(header, ",")[:summary] {
		widest := len(title)
		for _, row := range rows {
			widest = max(widest, utf8.RuneCountInString(row[column]))
		}
		width -= widest + 2
	}
	return PrintTable(false, rows, header, func(row []string) []string {
		row[summary] = inert.Short(row[summary], max(width, 24))
		return row
	})
}

// kindOf returns the word for e that a person sees.
func kindOf(e *store.Entry) string {
	switch {
	case e.Kind != handoff.Notification:
		return string(e.Kind)
	case e.ReplyTo != "":
		return "reply"
	}
	return "message"
}
