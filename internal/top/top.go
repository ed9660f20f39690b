// Package top is the full-screen view of a directory: its names, its open tasks
// and its traffic. It shows what package feed reads, and acts through a Mailbox.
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
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// keptEvents is how far back the traffic can be scrolled.
const keptEvents = 200

// Options say what to show, and as whom to act.
type Options struct {
	// Mailbox is that of the person at the keys.
	Mailbox *mailbox.Mailbox
	// Mute, if set, is why that person may not cancel or answer as its name.
	Mute error
	// Age words how long ago a time was: in seconds for a minute, and no finer
	// than in minutes after that.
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
	// We use only the basic colours, so there is nothing to detect. The library
	// would run tmux to do so, and takes NO_COLOR=yes for no.
	profile := colorprofile.ANSI
	if os.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	program := tea.NewProgram(newModel(o), tea.WithContext(ctx), tea.WithColorProfile(profile))
	go func() {
		_ = view.Watch(ctx, o.Mailbox.Dir(), view.Query{Last: keptEvents}, func(u view.Update) error {
			program.Send(u)
			return nil // and so Watch cannot fail
		})
	}()
	if _, err := program.Run(); !errors.Is(err, tea.ErrInterrupted) {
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
	unread error        // what the feed could not read
	// closed counts the tasks that have closed since began.
	closed int
	began  time.Time

	panes [paneCount]pane
	focus int
	// only is the name to which tasks and traffic are narrowed, if any.
	only string

	// At most one of these takes the keys from the panes. A prompt comes first.
	prompt *prompt
	thread *thread
	// said is the result of the last action, shown until the next key.
	said span
	// due is when the ages on the screen are next drawn.
	due time.Time
}

func newModel(o Options) *model { return &model{Options: o, focus: tasksPane, began: time.Now()} }

// tick asks for the ages to be drawn again.
type tick time.Time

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
		if m.due.Equal(time.Time(msg)) {
			m.due = time.Time{}
		}
		m.fill()
	case outcome:
		m.said = span(msg)
	case *prompt:
		m.prompt = msg
	case turns:
		m.thread.load(msg)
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
	if m.fill(); m.thread == nil || len(u.Events) == 0 {
		return nil
	}
	return m.thread.read
}

// nextTick sets a timer for the first age to change. With no open task there is none.
func (m *model) nextTick() tea.Cmd {
	if len(m.tasks) == 0 {
		return nil
	}
	wait := time.Minute
	for _, t := range m.tasks {
		if age := time.Since(t.CreatedAt.Time); age < time.Minute {
			wait = 0
		} else {
			wait = min(wait, time.Minute-age%time.Minute)
		}
	}
	wait = max(wait, time.Second)
	due := time.Now().Add(wait)
	if !m.due.IsZero() && m.due.Before(due.Add(time.Second)) {
		return nil
	}
	m.due = due
	return tea.Tick(wait, func(time.Time) tea.Msg { return tick(due) })
}
