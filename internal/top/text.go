package top

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A style is the parameters of an SGR escape sequence. Colour is never the only signal: a word or a mark always
// carries the same meaning.
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	heading style = "1;4"
	reverse style = "7"
	bad     style = "31"
	good    style = "32"
	active  style = "36"
	urgent  style = "1;33"
)

// A span is a piece of text in one style. The text may be untrusted, and is made safe for the terminal when it is
// drawn.
type span struct {
	text  string
	style style
}

// A screen turns spans into lines that fit it.
type screen struct {
	width, height int
	method        ansi.Method
}

// clip returns text made safe for the terminal, and cut to at most width columns.
func (s screen) clip(text string, width int) string {
	// No column takes more bytes than this, unless it has many combining marks.
	const mostBytes = 32
	if width <= 0 {
		return ""
	} else if len(text) > width*mostBytes {
		text = strings.ToValidUTF8(text[:width*mostBytes], "") + "…"
	}
	text = inert.Line(text)
	if first, columns := ansi.FirstGraphemeCluster(text, s.method); first != "" && columns == 0 {
		text = "◌" + text // Otherwise a leading combining mark would join the previous cell.
	}
	if s.method.StringWidth(text) <= width {
		return text
	}
	// We avoid the library's Truncate, because it keeps joined emoji that are too wide as measured by wcwidth.
	rest := text
	for room := width - 1; rest != ""; {
		cluster, columns := ansi.FirstGraphemeCluster(rest, s.method)
		if room -= columns; room < 0 {
			break
		}
		rest = rest[len(cluster):]
	}
	return text[:len(text)-len(rest)] + "…"
}

// measure returns how many columns text needs, up to most.
func (s screen) measure(text string, most int) int { return s.method.StringWidth(s.clip(text, most)) }

// cell returns a span that is exactly width columns wide.
func (s screen) cell(c span, width int) span {
	c.text = s.clip(c.text, width)
	c.text += strings.Repeat(" ", max(0, width-s.method.StringWidth(c.text)))
	return c
}

// line draws spans one after another, as far as there is room. If over is not plain, it replaces the spans' own
// styles and fills the whole width of the screen.
func (s screen) line(over style, spans ...span) string {
	var b strings.Builder
	room := s.width
	for _, c := range spans {
		text := s.clip(c.text, room)
		room -= s.method.StringWidth(text)
		if over == plain {
			text = c.style.paint(text)
		}
		b.WriteString(text)
	}
	if over == plain {
		return b.String()
	}
	return over.paint(b.String() + strings.Repeat(" ", max(room, 0)))
}

// heading draws a title. If only some of total lines are shown, it also says which.
func (s screen) heading(title string, first, shown, total int) string {
	place := ""
	if 0 < shown && shown < total {
		place = fmt.Sprintf(" %d-%d of %d", first+1, first+shown, total)
	}
	return s.line(heading, s.cell(span{text: title}, s.width-len(place)), span{text: place})
}

func (s style) paint(text string) string {
	if s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

// wrap returns text as lines of at most width columns, made safe for the terminal.
func (s screen) wrap(text string, width int) []string {
	text = strings.ReplaceAll(inert.Text(text), "\t", "    ")
	return strings.Split(s.method.Wrap(strings.TrimRight(text, "\n"), max(width, 2), ""), "\n")
}
