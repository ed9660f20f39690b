package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// JSON is the value of the --json flag. If it is true, everything that a command prints is JSON, including on stderr.
var JSON bool

// Say prints one line of data to stdout. It escapes control characters, so the arguments may be untrusted text.
func Say(format string, args ...any) error {
	_, err := fmt.Println(inert.Line(fmt.Sprintf(format, args...)))
	return err
}

// Report prints a command's result to stdout. With --json it prints v, and otherwise it passes format and args to
// [Say].
func Report[T any](v T, format string, args ...any) error {
	if JSON {
		return PrintJSON(v)
	}
	return Say(format, args...)
}

// An Effect is the JSON output of a command that only reports an action. Outcome says what the command did, and the
// other fields say what it acted on.
type Effect struct {
	Outcome string `json:"outcome"`
	Name    string `json:"name,omitempty"`
	ID      string `json:"id,omitempty"`
	Path    string `json:"path,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Count   *int   `json:"count,omitempty"`
}

// Text is the JSON output of a command whose result is a piece of text.
type Text struct {
	Text string `json:"text"`
}

// A diagnostic is one line of stderr under --json. Only one of Error, Warning and Note is set.
type diagnostic struct {
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
	Note    string `json:"note,omitempty"`
	// Status is the exit status that goes with an error. Outcome is set if the error comes from a failed send.
	Status  int             `json:"exit_status,omitempty"`
	Outcome handoff.Outcome `json:"outcome,omitempty"`
}

// diagnose writes to stderr: d with --json, and text otherwise.
func diagnose(d diagnostic, text string) {
	if JSON {
		_ = writeJSON(os.Stderr, d) // There is nowhere to report an error.
	} else {
		fmt.Fprintln(os.Stderr, text)
	}
}

// Warn prints a one-line warning to stderr, with control characters escaped.
func Warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	diagnose(diagnostic{Warning: text}, "⚠️  "+inert.Line(text))
}

func warnEach(notes []string) {
	for _, note := range notes {
		Warn("%s", note)
	}
}

// Hint prints one line of information or advice to stderr, with control characters escaped.
func Hint(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	diagnose(diagnostic{Note: text}, inert.Line(text))
}

// Show is like [Hint], but text may have several lines. Show does not escape text, so the caller must already have
// made it safe for a terminal with package inert.
func Show(text string) { diagnose(diagnostic{Note: text}, text) }

// PrintJSON prints each value as one line of JSON.
func PrintJSON[T any](values ...T) error {
	for _, v := range values {
		if err := writeJSON(os.Stdout, v); err != nil {
			return err
		}
	}
	return nil
}

func writeJSON[T any](w io.Writer, v T) error {
	line, err := wire.Encode(v)
	if err == nil {
		_, err = w.Write(inert.JSON(line))
	}
	return err
}

// PrintTable prints values to stdout: as lines of JSON if asJSON is true, and otherwise as a table. header holds the
// column titles, separated by commas, and row returns the cells for one value. If values is empty, it prints nothing.
func PrintTable[T any](asJSON bool, values []T, header string, row func(T) []string) error {
	if asJSON {
		return PrintJSON(values...)
	}
	if len(values) == 0 {
		return nil
	}
	out := bufio.NewWriter(os.Stdout)
	t := NewTable(out)
	t.Row(strings.Split(header, ",")...)
	for _, v := range values {
		t.Row(row(v)...)
	}
	return cmp.Or(t.Flush(), out.Flush())
}

// A Table aligns rows of text in columns. Call Flush to print it.
type Table struct {
	*tabwriter.Writer
}

// NewTable returns an empty Table that prints to w.
func NewTable(w io.Writer) Table { return Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// Row adds a row, and escapes the control characters in its cells.
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = inert.Line(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// terminalWidth returns the width of stdout, or 0 if it is not a terminal.
func terminalWidth() int {
	size, err := unix.IoctlGetWinsize(int(os.Stdout.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0
	}
	return cmp.Or(int(size.Col), 80)
}

// Age returns the time since t as a whole number of one unit, such as "5m" or "3d". It returns "?" if t is zero.
func Age(t time.Time) string {
	switch d := max(time.Since(t), 0); {
	case t.IsZero():
		return "?"
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
