package top

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// An outcome is the message that reports the result of an action.
type outcome span

// selected returns what the keys act on.
func (m *model) selected() row {
	if m.thread == nil {
		return m.panes[m.focus].selected()
	}
	if i := slices.IndexFunc(m.tasks, func(t view.Task) bool { return t.ID == m.thread.id }); i >= 0 {
		return row{task: &m.tasks[i]}
	}
	return row{}
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	m.said = span{}
	switch key.String() {
	case "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	}
	if m.prompt != nil {
		cmd, over := m.prompt.press(key)
		if over {
			m.prompt = nil
		}
		return cmd
	}
	if by, ok := m.distance(key.String()); ok && m.thread != nil {
		m.thread.first += by
	} else if ok {
		m.panes[m.focus].move(by)
	}
	return m.command(key.String(), m.selected())
}

// distance returns how many lines a key moves by.
func (m *model) distance(key string) (by int, ok bool) {
	page, all := max(1, m.screen.height/4), math.MaxInt32/2
	if m.thread != nil {
		page = max(1, m.screen.height-4)
	}
	by, ok = map[string]int{
		"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -page, "pgdown": page, "space": page,
		"home": -all, "g": -all, "end": all, "G": all,
	}[key]
	return by, ok
}

func (m *model) command(key string, r row) tea.Cmd {
	switch {
	case m.thread != nil && (key == "esc" || key == "q"):
		m.thread = nil
	case key == "q":
		return tea.Quit
	case (key == "y" || key == "n") && m.thread != nil && m.thread.request != nil:
		return m.decide(m.thread.request, key == "y")
	case key == "y" && r.task != nil && r.task.Approval != nil:
		m.review(*r.task)
	case key == "n" && r.task != nil && r.task.Approval != nil:
		return m.decide(r.task.Approval, false)
	case key == "esc":
		m.narrow("")
	case key == "tab" && m.thread == nil:
		m.focus = (m.focus + 1) % paneCount
	case key == "shift+tab" && m.thread == nil:
		m.focus = (m.focus + paneCount - 1) % paneCount
	case key == "enter" && r.thread != nil:
		m.thread = new(*r.thread)
		return m.thread.read
	case key == "enter" && r.name != "":
		m.narrow(r.name)
	case key == "p" && m.canPause(r.name):
		return m.togglePause(r.name)
	case (key == "a" || key == "c") && r.task != nil && m.Mute != nil:
		m.said = span{m.Mute.Error(), bad}
	case key == "a" && r.task != nil && r.task.State.Open():
		m.askForAnswer(*r.task)
	case key == "c" && r.task != nil && r.task.State.Open():
		m.askToCancel(*r.task)
	}
	return nil
}

func (m *model) narrow(name string) {
	m.only = name
	m.fill()
}

// canPause reports whether name can be paused, which is true for names on this machine.
func (m *model) canPause(name string) bool {
	return name != "" && !slices.ContainsFunc(m.names, func(n view.NameState) bool { return n.Name == name && n.Far })
}

func (m *model) paused(name string) bool {
	return slices.ContainsFunc(m.names, func(n view.NameState) bool { return n.Name == name && n.Paused })
}

func (m *model) togglePause(name string) tea.Cmd {
	dir, paused := m.Mailbox.Dir(), m.paused(name)
	return func() tea.Msg {
		if paused {
			return result(name+" is resumed", nil, dir.SetPaused(name, false))
		}
		return result(name+" is paused: its messages are stored, and wait", nil, dir.SetPaused(name, true))
	}
}

// askToCancel asks the user to confirm cancelling t. It keeps a copy of t, because the rows may move before the
// user answers.
func (m *model) askToCancel(t view.Task) {
	m.prompt = &prompt{
		about: fmt.Sprintf("%s → %s: %s", t.From, t.To, t.Summary), label: fmt.Sprintf("Cancel %s? y/n ", short(t.ID)), yesOrNo: true,
		accept: func(string) tea.Msg {
			_, notes, err := m.Mailbox.Cancel(context.Background(), t.ID, true)
			return result(short(t.ID)+" is cancelled", notes, err)
		},
	}
}

// mayAnswer reports whether t is waiting for an answer from the user.
func (m *model) mayAnswer(t *view.Task) bool {
	if t.State == task.NeedsInput {
		return t.From == m.Mailbox.Name()
	}
	return t.To == m.Mailbox.Name() && t.State.Open()
}

func (m *model) askForAnswer(t view.Task) {
	box, from, to, question := m.Mailbox, t.From, t.To, t.Summary
	if t.State == task.NeedsInput {
		from, to, question = t.To, t.From, t.Note
	}
	if !m.mayAnswer(&t) {
		m.said = span{fmt.Sprintf("only %q can answer that, and you are %q", to, box.Name()), bad}
		return
	}
	p := &prompt{about: fmt.Sprintf("%s asks: %s", from, question), label: "Answer: "}
	p.accept = func(text string) tea.Msg {
		var sent mailbox.Sent
		var err error
		if t.State == task.NeedsInput {
			sent, err = box.Tell(context.Background(), mailbox.Draft{To: box.Address(t.To), Re: t.ID, Summary: text})
		} else {
			sent, err = box.Reply(context.Background(), t.ID, "", mailbox.Draft{Summary: text})
		}
		if err != nil { // Reopen the prompt, so that the typed text is not lost.
			return &prompt{about: "Not sent: " + err.Error(), label: p.label, text: text, accept: p.accept}
		}
		return result(from+" has your answer", sent.Notes, nil)
	}
	m.prompt = p
}

func result(done string, notes []string, err error) outcome {
	if err != nil {
		return outcome{err.Error(), bad}
	}
	return outcome{strings.Join(append([]string{done}, notes...), "; "), good}
}
