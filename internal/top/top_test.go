package top

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override it
	m.Run()
}

// testModel returns a model whose commands nobody runs, so that it touches no file.
func testModel(width, height int) *model {
	m := newModel(Options{Mailbox: mailbox.Open(registry.Dir("/nonexistent"), "cli"), Age: func(time.Time) string { return "1s" }})
	m.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return m
}

var ourStyles = regexp.MustCompile(`\x1b\[[0-9;]*m`)

func TestAnyTextFitsAnyScreen(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		pieces := []string{"a", " ", "看", "👩‍👩‍👧", "❤️", "e\u0301", "\x1b[2J", "\x1b]0;x\a", "\u009b", "\n", "\r", "\t", "\u202e", "\xff", strings.Repeat("看w", 40)}
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
	})
	keys := []rune{tea.KeyTab, tea.KeyDown, tea.KeyEnd, tea.KeyUp, tea.KeyEnter, tea.KeyEscape, 'a', 'c'}
	rapid.Check(t, func(t *rapid.T) {
		m := testModel(rapid.IntRange(1, 130).Draw(t, "width"), rapid.IntRange(1, 40).Draw(t, "height"))
		m.screen.method = rapid.SampledFrom([]ansi.Method{ansi.WcWidth, ansi.GraphemeWidth}).Draw(t, "method")
		var u view.Update
		for range rapid.IntRange(0, 4).Draw(t, "rows") {
			a, b := text.Draw(t, "a"), text.Draw(t, "b")
			u.Names = append(u.Names, view.NameState{Name: a, Host: b, Cwd: a, Activity: b, Running: true, Trouble: b, Groups: []string{a}})
			u.Tasks = append(u.Tasks, view.Task{ID: b, From: "cli", To: a, Summary: a, Note: b, State: task.NeedsInput})
			u.Events = append(u.Events, view.Event{Type: view.Arrived, ID: a, From: b, To: a, Summary: b})
		}
		m.Update(u)
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 6).Draw(t, "keys") {
			m.Update(tea.KeyPressMsg{Code: key})
			m.Update(tea.PasteMsg{Content: text.Draw(t, "pasted")})
			if m.thread != nil {
				m.Update(turns{id: m.thread.id, list: []view.Post{{From: text.Draw(t, "from"), Summary: "s", Document: text.Draw(t, "document")}}})
			}
			lines := strings.Split(ourStyles.ReplaceAllString(m.View().Content, ""), "\n")
			if len(lines) != m.screen.height {
				t.Fatalf("%d lines: %q", len(lines), lines)
			}
			for _, line := range lines {
				if m.screen.method.StringWidth(line) > m.screen.width || inert.Line(line) != line {
					t.Fatalf("a line is too wide, or not inert: %q", line)
				}
			}
		}
	})
}

func TestTheCursorStaysWithItsTask(t *testing.T) {
	open := func(ids ...string) (u view.Update) {
		for _, id := range ids {
			u.Tasks = append(u.Tasks, view.Task{ID: id, State: task.Taken, Running: true, CreatedAt: store.Now()})
		}
		return u
	}
	m := testModel(80, 24)
	m.Update(open("one", "two", "three"))
	m.Update(tea.KeyPressMsg{Code: tea.KeyDown})
	m.Update(open("two", "three"))
	m.Update(tea.KeyPressMsg{Code: 'c', Text: "c"})
	m.Update(open("three"))
	expect.Contains(t, m.View().Content, "Cancel two?")
}

func TestWhatWaitsForAPersonIsMarked(t *testing.T) {
	m := testModel(80, 24)
	m.Update(view.Update{
		Names: []view.NameState{{Name: "a", Groups: []string{"off"}}, {Name: "b", Running: true, Activity: "needs-approval", Groups: []string{"on"}}},
		Tasks: []view.Task{
			{ID: "stuck", To: "@off", Group: "off", State: task.Queued, Section: view.NeedsYou},
			{ID: "served", To: "@on", Group: "on", State: task.Queued, Running: true, Section: view.Waiting},
		},
	})
	expect.Contains(t, ansi.Strip(m.View().Content), "! 2 for you", "\n! b ", "\n! stuck ", "\n  served ", "no member of @off is running", "\nneeds you", "\nwaiting")
	for _, step := range []struct{ key, want string }{{"j", "served"}, {"j", "served"}, {"k", "stuck"}, {"k", "stuck"}} {
		if m.Update(tea.KeyPressMsg{Code: rune(step.key[0]), Text: step.key}); m.selected().task.ID != step.want {
			t.Errorf("after %s the cursor is on %+v, want %s", step.key, m.selected(), step.want)
		}
	}
}

func TestNoTimerRunsWithoutAnOpenTask(t *testing.T) {
	m := testModel(80, 24)
	if _, cmd := m.Update(view.Update{Names: []view.NameState{{Name: "a", Running: true}}}); cmd != nil {
		t.Error("an idle screen has something to do")
	}
	old := store.Time{Time: time.Now().Add(-time.Hour)}
	if _, cmd := m.Update(view.Update{Tasks: []view.Task{{ID: "a", CreatedAt: old}}}); cmd == nil {
		t.Error("the age of a task will never be drawn again")
	}
}
