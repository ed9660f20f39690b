// Package top is the full-screen live view of a directory: its names, its open tasks and its traffic. It gets its
// data from package view, and performs the user's actions through a Mailbox. Start reading at [Run]; keys.go has
// the actions.
package top

import (
	"context"
	"errors"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// keptEvents is how far back the traffic can be scrolled.
const keptEvents = 200

// Options say which directory to show, and under which name to act.
type Options struct {
	// Mailbox is the Mailbox of the user who runs top.
	Mailbox *mailbox.Mailbox
	// Mute, if set, is the reason why the user may not cancel or answer tasks under the Mailbox's name.
	Mute error
	// Age formats how long ago a time was.
	Age func(time.Time) string
}

// OnTerminal reports whether this process has a terminal that can show the view.
func OnTerminal() bool {
	return term.IsTerminal(os.Stdin.Fd()) && term.IsTerminal(os.Stdout.Fd()) && os.Getenv("TERM") != "dumb"
}

// Run shows the directory on the terminal, until the user quits or ctx ends.
func Run(ctx context.Context, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// We use only the basic colours, so we skip the library's colour detection. That detection would run tmux, and
	// it treats NO_COLOR=yes as false.
	profile := colorprofile.ANSI
	if os.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	program := tea.NewProgram(newModel(o), tea.WithContext(ctx), tea.WithColorProfile(profile))
	go func() {
		_ = view.Watch(ctx, o.Mailbox.Dir(), view.Query{Last: keptEvents}, func(u view.Update) error {
			program.Send(u)
			return nil // Watch fails only if this callback does.
		})
	}()
	go func() { // A terminal can close with no SIGHUP, as after disown.
		for retry.Sleep(ctx, time.Second) && OnTerminal() {
			continue
		}
		stop()
	}()
	if _, err := program.Run(); !errors.Is(err, tea.ErrInterrupted) && ctx.Err() == nil {
		return err
	}
	return nil
}

// The panes, from the top.
const (
	namesPane = iota
	tasksPane
	trafficPane
	paneCount
)

type model struct {
	Options
	screen screen

	loaded bool
	names  []view.NameState
	tasks  []view.Task
	events []view.Event // oldest first
	unread error        // the read error in the latest update, if any
	// closed counts the tasks that have closed since top started, at the time began.
	closed int
	began  time.Time

	panes [paneCount]pane
	focus int
	// only, if set, limits the tasks and the traffic to those of one name.
	only string

	// While prompt or thread is set, it gets the key presses instead of the panes. If both are set, prompt gets
	// them.
	prompt *prompt
	thread *thread
	// said is the result of the last action, shown until the next key.
	said span
	// ticking is true while a tick is scheduled.
	ticking bool
}

func newModel(o Options) *model { return &model{Options: o, focus: tasksPane, began: time.Now()} }

// tick asks for the ages to be drawn again.
type tick struct{}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.screen.width, m.screen.height = msg.Width, msg.Height
	case tea.ModeReportMsg: // we must measure text as the renderer does
		if msg.Mode == ansi.ModeUnicodeCore && (msg.Value.IsSet() || msg.Value == ansi.ModeReset) {
			m.screen.method = ansi.GraphemeWidth
		}
	case view.Update:
		cmd = m.absorb(msg)
	case tick:
		m.ticking = false
		m.fill()
	case outcome:
		m.said = span(msg)
	case *prompt:
		m.prompt = msg
	case turns:
		if m.thread != nil && m.thread.id == msg.id { // Otherwise the user has left that thread.
			m.thread.turns, m.thread.lines = msg, nil
		}
	case tea.PasteMsg:
		m.prompt.add(msg.Content)
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	}
	return m, tea.Batch(cmd, m.nextTick())
}

func (m *model) absorb(u view.Update) tea.Cmd {
	if !m.loaded && len(u.Tasks) == 0 {
		m.focus = namesPane
	}
	m.loaded, m.names, m.tasks, m.unread = true, u.Names, u.Tasks, u.Err
	for _, e := range u.Events {
		if e.State != "" && !e.State.Open() && e.At.After(m.began) {
			m.closed++
		}
	}
	m.events = view.InOrder(append(m.events, u.Events[max(0, len(u.Events)-keptEvents):]...))
	m.events = m.events[max(0, len(m.events)-keptEvents):]
	m.fill()
	if m.thread == nil || m.thread.request != nil || len(u.Events) == 0 {
		return nil
	}
	return m.thread.read
}

// nextTick schedules a redraw of the ages in one second. It returns nil if a tick is already scheduled, or if no
// tasks are listed.
func (m *model) nextTick() tea.Cmd {
	if m.ticking || len(m.tasks) == 0 {
		return nil
	}
	m.ticking = true
	return tea.Tick(time.Second, func(time.Time) tea.Msg { return tick{} })
}
