package top

import (
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
)

// A prompt asks for a line of text, or for yes or no, in the last two lines.
type prompt struct {
	about, label string
	yesOrNo      bool
	text         string
	// accept acts on the answer. It runs in its own goroutine, so it may block without freezing the screen.
	accept func(text string) tea.Msg
}

// press handles a key. It returns the command to run, if any, and whether the key closes the prompt.
func (p *prompt) press(key tea.KeyPressMsg) (cmd tea.Cmd, over bool) {
	switch name := key.String(); {
	case p.yesOrNo && strings.EqualFold(name, "y"), name == "enter" && strings.TrimSpace(p.text) != "":
		return func() tea.Msg { return p.accept(p.text) }, true
	case p.yesOrNo, name == "esc":
		return nil, true
	case name == "backspace" || name == "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(p.text)
		p.text = p.text[:len(p.text)-size]
	case name == "ctrl+w":
		p.text = p.text[:strings.LastIndexByte(strings.TrimRight(p.text, " "), ' ')+1]
	case name == "ctrl+u":
		p.text = ""
	default:
		p.add(key.Text)
	}
	return nil, false
}

// add appends what was typed or pasted, as one line. p may be nil.
func (p *prompt) add(text string) {
	if p != nil && !p.yesOrNo {
		p.text += strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ", "\t", " ").Replace(text)
	}
}

func (p *prompt) draw(s screen) []string {
	// If the answer is too long to fit, show its end, where the user is typing.
	room, runes := max(s.width-len(p.label)-1, 0), []rune(p.text)
	runes = runes[max(0, len(runes)-room):]
	for len(runes) > 0 && s.measure(string(runes), s.width*2) > room {
		runes = runes[1:]
	}
	spans := []span{{p.label, bold}, {text: string(runes)}, {" ", reverse}}
	if !p.yesOrNo && p.text == "" {
		spans = append(spans, span{" enter sends, esc goes back", faint})
	}
	return []string{s.line(plain, span{p.about, urgent}), s.line(plain, spans...)}
}
