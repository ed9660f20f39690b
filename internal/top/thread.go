package top

import (
	"cmp"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// mostDocument is how many bytes of each document a thread shows.
const mostDocument = 64 << 10

// A thread is the conversation about a task, or one Handoff in the Inbox of name.
type thread struct {
	dir      registry.Dir
	name, id string
	// request is set if the view shows an approval request instead of a conversation. seenToEnd is true once the
	// last line has been drawn.
	request   *ledger.Approval
	seenToEnd bool

	turns turns
	first int
	// lines caches the wrapped text of turns, for the screen drawnFor.
	lines    []string
	drawnFor screen
}

// turns is the result of reading a thread.
type turns struct {
	id   string
	list []view.Post
	err  error
}

func (t *thread) read() tea.Msg {
	list, err := view.Thread(mailbox.Open(t.dir, t.name), t.id)
	for i, turn := range list {
		if len(turn.Document) > mostDocument {
			list[i].Document = strings.ToValidUTF8(turn.Document[:mostDocument], "") + "\n… for the rest: " + t.dir.Command("thread", t.id, "--name", t.name)
		}
	}
	return turns{t.id, list, err}
}

// draw returns exactly height lines.
func (t *thread) draw(s screen, height int) []string {
	if t.lines == nil || t.drawnFor != s {
		t.lines, t.drawnFor = t.wrap(s), s
	}
	room := max(height-1, 0)
	t.first = max(0, min(t.first, len(t.lines)-room))
	shown := t.lines[t.first:min(t.first+room, len(t.lines))]
	t.seenToEnd = t.seenToEnd || t.first+len(shown) == len(t.lines)
	title := "THREAD "
	if t.request != nil {
		title = "REQUEST "
	}
	lines := []string{s.heading(title+t.id, t.first, len(shown), len(t.lines))}
	return append(append(lines, shown...), make([]string, room-len(shown))...)
}

// wrap lays the thread out as lines. It puts a bar before each line of a sender's text, so that the text cannot be
// mistaken for a heading.
func (t *thread) wrap(s screen) (lines []string) {
	if t.turns.err != nil {
		for _, line := range s.wrap(t.turns.err.Error(), s.width) {
			lines = append(lines, s.line(plain, span{line, bad}))
		}
	}
	for _, turn := range t.turns.list {
		label := ""
		if turn.Sender != nil {
			label = "  " + turn.Sender.String()
		}
		lines = append(lines, s.line(plain,
			span{clock(turn.At.Time) + "  ", faint}, span{s.clip(turn.From, 20) + " → " + s.clip(turn.To, 20) + "  ", bold},
			span{cmp.Or(string(turn.Status), string(turn.Kind)), styleOf(turn.Status)}, span{label, faint}))
		for _, line := range s.wrap(turn.Summary+"\n\n"+turn.Document, s.width-2) {
			lines = append(lines, s.line(plain, span{"│ ", faint}, span{text: line}))
		}
		lines = append(lines, "")
	}
	return lines
}
