// Package childout processes a child process's output in bounded memory. [Lines] splits the output into
// lines for a log, and [Tail] keeps its end for an error message.
package childout

import (
	"bytes"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

const (
	maxLine  = 16 << 10
	tailSize = 1 << 10
)

// Lines is a writer that calls Emit for each line written to it. The line has no line ending, and is
// truncated to 16 KiB. Emit must not keep the slice. Lines is not safe for concurrent use.
type Lines struct {
	Emit func(line []byte)
	line []byte
}

func (l *Lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		text, complete := bytes.CutSuffix(piece, []byte("\n"))
		l.line = append(l.line, text[:min(len(text), maxLine-len(l.line))]...)
		if complete {
			l.emit()
		}
	}
	return len(p), nil
}

// Flush emits a last line that has no line ending.
func (l *Lines) Flush() {
	if len(l.line) > 0 {
		l.emit()
	}
}

func (l *Lines) emit() {
	l.Emit(bytes.TrimSuffix(l.line, []byte("\r")))
	l.line = l.line[:0]
}

// A Tail keeps the last KiB of a series of lines. It is not safe for concurrent use.
type Tail struct {
	text []byte
	// crash is the "panic:" or "fatal error:" line of a Go program. It is kept separately, because the
	// stack traces that follow would push it out of text.
	crash []byte
}

// Add appends a line.
func (t *Tail) Add(line []byte) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return
	}
	if bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")) {
		t.crash = append(t.crash[:0], line[:min(len(line), tailSize/4)]...)
	}
	t.text = append(append(t.text, line...), '\n')
	if len(t.text) > 4*tailSize {
		t.text = append(t.text[:0], t.text[len(t.text)-2*tailSize:]...)
	}
}

// Suffix is [Tail.SuffixAs] for the tail of stderr.
func (t *Tail) Suffix() string { return t.SuffixAs("stderr") }

// SuffixAs formats the tail for appending to a one-line error message, and labels it with the name
// stream. It returns "" if the tail is empty. The result is safe to show on a terminal.
func (t *Tail) SuffixAs(stream string) string {
	text := strings.TrimSpace(string(t.text))
	if text == "" {
		return ""
	}
	if len(text) > tailSize {
		text = "…" + strings.ToValidUTF8(text[len(text)-tailSize:], "")
	}
	if !strings.Contains(text, string(t.crash)) {
		text = string(t.crash) + "\n" + text
	}
	return "; " + stream + ": " + inert.Line(strings.ReplaceAll(text, "\n", " | "))
}
