package top

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func (m *model) View() tea.View {
	var lines []string
	s := m.screen
	switch {
	case !m.loaded:
	case m.thread != nil:
		lines = m.thread.draw(s, s.height-2)
	default:
		lines = []string{m.totals()}
		heights := share(s.height-3-paneCount, len(m.panes[namesPane].rows), m.focus)
		for i, height := range heights {
			lines = append(lines, m.panes[i].draw(s, height, i == m.focus)...)
		}
	}
	if m.loaded {
		lines = append(lines, m.footer()...)
	}
	v := tea.NewView(strings.Join(lines[:min(len(lines), s.height)], "\n"))
	v.AltScreen = true
	return v
}

// totals returns the first line of the screen, which counts the names and the tasks.
func (m *model) totals() string {
	var running, down, inHand, waiting, ready, needs int
	for _, n := range m.names {
		if n.Running {
			running++
		} else if !n.Borrowed {
			down++
		}
	}
	for _, t := range m.tasks {
		switch {
		case t.State.Begun():
			inHand++
		case t.State.Open():
			waiting++
		case t.Section == view.ReadyToLand:
			ready++
		}
	}
	for _, r := range slices.Concat(m.panes[namesPane].rows, m.panes[tasksPane].rows) {
		if r.needs {
			needs++
		}
	}
	spans := []span{{"top", bold}}
	if needs > 0 {
		spans = append(spans, span{fmt.Sprintf("   ! %d for you", needs), urgent})
	}
	if ready > 0 {
		spans = append(spans, span{fmt.Sprintf("   %d ready to land", ready), good})
	}
	if m.only != "" {
		spans = append(spans, span{"   only " + m.screen.clip(m.only, 20), bold})
	}
	return m.screen.line(plain, append(spans, span{text: fmt.Sprintf(
		"   %d up, %d down   tasks: %d running, %d waiting, %d closed", running, down, inHand, waiting, m.closed)})...)
}

// footer returns the last two lines of the screen: details of the selected row, and the available keys.
func (m *model) footer() []string {
	if m.prompt != nil {
		return m.prompt.draw(m.screen)
	}
	r := m.selected()
	detail := span{text: r.detail}
	switch {
	case m.said.text != "":
		// The message can end in a command to type, which must not be cut off.
		lines := append(m.screen.wrap(m.said.text, m.screen.width), "")
		if len(lines) > 2 {
			return []string{m.screen.line(plain, span{lines[0], m.said.style}), m.screen.line(plain, span{strings.Join(lines[1:], " "), m.said.style})}
		}
		detail = m.said
	case m.unread != nil:
		detail = span{m.unread.Error(), bad}
	case r.needs:
		detail.style = urgent
	}
	var keys []span
	for _, k := range m.keys(r) {
		key, does, _ := strings.Cut(k, " ")
		keys = append(keys, span{key, bold}, span{" " + does + "  ", faint})
	}
	return []string{m.screen.line(plain, detail), m.screen.line(plain, keys...)}
}

// keys lists the keys that apply in the current state, with r selected.
func (m *model) keys(r row) []string {
	keys := []string{"q quit", "↑↓ move", "tab pane"}
	switch {
	case m.thread != nil:
		keys = []string{"esc back", "↑↓ scroll"}
	case r.thread != nil:
		keys = append(keys, "enter thread")
	case r.name != "" && r.name != m.only:
		keys = append(keys, "enter narrow")
	}
	if m.only != "" && m.thread == nil {
		keys = append(keys, "esc all")
	}
	if m.thread != nil && m.thread.request != nil {
		keys = append(keys, "y approve", "n deny")
	} else if r.task != nil && r.task.Approval != nil {
		keys = append(keys, "y review and approve", "n deny")
	}
	if r.task != nil && m.mayAnswer(r.task) {
		keys = append(keys, "a answer")
	}
	if r.task != nil && r.task.State.Open() {
		keys = append(keys, "c cancel")
	}
	if m.canPause(r.name) && m.paused(r.name) {
		keys = append(keys, "p resume")
	} else if m.canPause(r.name) {
		keys = append(keys, "p pause")
	}
	return keys
}
