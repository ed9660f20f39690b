package top

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// A row is one line of a pane, and what the keys act on.
type row struct {
	// heading is set only on a section heading, which has no other field set. The cursor skips such rows.
	heading string
	// key identifies the row, so that the cursor can follow it when the rows change.
	key   string
	cells []span
	// needs is true if the row needs the user's attention, and detail then says why. Otherwise detail has text
	// that may not fit in the cells.
	needs  bool
	detail string

	name   string     // the name to pause, or to narrow the view to
	task   *view.Task // the row's task, if that is among the listed tasks
	thread *thread    // the thread that enter opens, if any
}

// A column is as wide as its widest cell, within these bounds. The last takes
// the rest of the line.
type column struct {
	title       string
	least, most int
}

// A pane is a table with a cursor.
type pane struct {
	columns []column
	rows    []row
	empty   string // shown if there are no rows

	cursor, first int
	// widths never shrink, so that the columns keep still as rows come and go.
	widths []int
	// moved is true if the user has moved the cursor off the first row. The cursor then follows its row.
	moved bool
}

func (p *pane) selected() row {
	if len(p.rows) == 0 {
		return row{}
	}
	return p.rows[p.cursor]
}

func (p *pane) set(rows []row) {
	was := p.selected().key
	if i := slices.IndexFunc(rows, func(r row) bool { return r.key == was }); p.moved && i >= 0 {
		p.cursor = i
	}
	if p.rows = rows; !p.moved {
		p.cursor = 0
	}
	p.put(p.cursor, false)
}

// put moves the cursor to row i. If that row is a heading, the cursor goes to the row above or below it.
func (p *pane) put(i int, upwards bool) {
	if p.cursor = max(0, min(i, len(p.rows)-1)); p.selected().heading == "" {
		return
	}
	if upwards && p.cursor > 0 {
		p.cursor--
	} else {
		p.cursor++
	}
}

func (p *pane) move(by int) {
	p.put(p.cursor+by, by < 0)
	p.moved = p.cursor > slices.IndexFunc(p.rows, func(r row) bool { return r.heading == "" })
}

// draw returns the heading, and exactly height lines under it.
func (p *pane) draw(s screen, height int, focused bool) []string {
	highest := p.cursor
	if highest > 0 && p.rows[highest-1].heading != "" {
		highest--
	}
	p.first = max(0, min(p.first, highest, len(p.rows)-height), p.cursor-max(height, 1)+1)
	shown := p.rows[p.first:min(p.first+height, len(p.rows))]
	widths := p.fit(s, shown)
	lines := []string{s.heading(p.titles(s, widths), countRows(p.rows[:p.first]), countRows(shown), countRows(p.rows))}
	for i, r := range shown {
		if r.heading != "" {
			lines = append(lines, s.line(plain, span{r.heading, bold}))
			continue
		}
		spans, over := []span{{text: "  "}}, plain
		if r.needs {
			spans[0] = span{"! ", urgent}
		}
		for column, width := range widths {
			spans = append(spans, s.cell(r.cells[column], width), span{text: "  "})
		}
		if focused && p.first+i == p.cursor {
			over = reverse
		}
		lines = append(lines, s.line(over, append(spans, r.cells[len(widths)])...))
	}
	if len(p.rows) == 0 && height > 0 {
		over := map[bool]style{true: reverse}[focused]
		lines = append(lines, s.line(over, span{"  " + p.empty, faint}))
	}
	return append(lines, make([]string, height+1-len(lines))...)
}

// countRows counts the rows that are not headings.
func countRows(rows []row) (count int) {
	for _, r := range rows {
		if r.heading == "" {
			count++
		}
	}
	return count
}

// fit returns the width of each column but the last. A column's upper bound is given for a screen 80 wide, and
// scales with the screen's width.
func (p *pane) fit(s screen, shown []row) []int {
	if p.widths == nil {
		p.widths = make([]int, len(p.columns)-1)
	}
	for i := range p.widths {
		c := p.columns[i]
		most := max(c.least, c.most*s.width/80)
		for _, r := range shown {
			if r.heading == "" {
				p.widths[i] = max(p.widths[i], s.measure(r.cells[i].text, most))
			}
		}
		p.widths[i] = max(min(p.widths[i], most), c.least, len(c.title))
	}
	return p.widths
}

// titles returns the columns' titles, lined up with their cells.
func (p *pane) titles(s screen, widths []int) string {
	text := "  "
	for i, width := range widths {
		text += s.cell(span{text: p.columns[i].title}, width).text + "  "
	}
	return text + p.columns[len(widths)].title
}

// share divides lines among the panes. The names pane gets as many as it needs, up to a third of the lines, or up
// to half while it has the focus. The heights of the other panes do not depend on their rows, so that the layout
// stays still as tasks open and close.
func share(lines, names int, focus int) (heights [paneCount]int) {
	if lines < 2*paneCount {
		heights[focus] = max(lines, 0)
		return heights
	}
	most := lines / 3
	if focus == namesPane {
		most = lines / 2
	}
	heights[namesPane] = max(1, min(names, most))
	heights[tasksPane] = (lines - heights[namesPane]) / 2
	heights[trafficPane] = lines - heights[namesPane] - heights[tasksPane]
	return heights
}
