package top

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

var (
	nameColumns    = []column{{"NAME", 8, 18}, {"HOST", 7, 8}, {"PROJECT", 7, 12}, {"STATE", 7, 14}, {"PENDING", 0, 7}, {"OWES", 0, 5}, {title: "NOTE"}}
	taskColumns    = []column{{"TASK", 6, 6}, {"FROM", 4, 11}, {"TO", 8, 14}, {"STATE", 9, 20}, {"AGE", 3, 4}, {title: "SUMMARY"}}
	trafficColumns = []column{{"TIME", 8, 8}, {"FROM", 8, 12}, {"TO", 8, 12}, {"EVENT", 7, 11}, {"ID", 6, 6}, {title: "TEXT"}}
)

// fill rebuilds the panes' rows from the latest update.
func (m *model) fill() {
	names, tasks, traffic := &m.panes[namesPane], &m.panes[tasksPane], &m.panes[trafficPane]
	names.columns, names.empty = nameColumns, "No names yet. Start an agent, or run: xfer up --name worker"
	tasks.columns, tasks.empty = taskColumns, "No open tasks."
	traffic.columns, traffic.empty = trafficColumns, "Nothing has happened yet."
	names.set(m.nameRows())
	tasks.set(m.taskRows())
	traffic.set(m.trafficRows())
}

// nameRows returns the rows of the names pane. Names that need the user's attention come first. Names that are
// down come last, unless they owe tasks.
func (m *model) nameRows() []row {
	owes := map[string]int{}
	for _, t := range m.tasks {
		if t.State.Open() {
			owes[t.To]++
		}
	}
	var ranks [3][]row
	for _, n := range m.names {
		r := row{key: n.Name, name: n.Name, needs: true}
		var groups string
		if len(n.Groups) > 0 {
			groups = "@" + strings.Join(n.Groups, " @")
		}
		note := span{groups, faint}
		switch {
		case n.Trouble != "":
			note, r.detail = span{n.Trouble, bad}, n.Trouble
		case n.Activity == string(activity.NeedsApproval) && !slices.ContainsFunc(m.tasks, func(t view.Task) bool { return t.To == n.Name && t.Approval != nil }):
			r.detail = n.Name + " waits for an approval, in its own terminal"
		default:
			r.needs, r.detail = false, strings.Join(strings.Fields(n.Name+" "+groups), " ")+"  "+n.Cwd
		}
		project := ""
		if n.Cwd != "" && !n.Borrowed {
			project = filepath.Base(n.Cwd)
		}
		r.cells = []span{{text: n.Name}, {text: n.Host}, {text: project}, stateOf(n), count(n.Pending), count(owes[n.Name]), note}
		rank := 2
		if r.needs {
			rank = 0
		} else if n.Running || owes[n.Name] > 0 && !n.Borrowed {
			rank = 1
		}
		ranks[rank] = append(ranks[rank], r)
	}
	return slices.Concat(ranks[:]...)
}

func stateOf(n view.NameState) span {
	switch {
	case n.Activity == string(activity.NeedsApproval):
		return span{n.Activity, urgent}
	case n.Paused && !n.Running:
		return span{"down, paused", faint}
	case n.Paused:
		return span{"paused", bold}
	case n.LinkDown:
		return span{"link down", bad}
	case n.Borrowed:
		return span{"shell", faint}
	case !n.Running:
		return span{"down", bad}
	case n.Activity == string(activity.Busy):
		return span{n.Activity, active}
	}
	return span{text: cmp.Or(n.Activity, "running")}
}

func count(n int) span {
	if n == 0 {
		return span{"-", faint}
	}
	return span{text: strconv.Itoa(n)}
}

// taskRows returns a heading for each section, followed by that section's tasks, oldest first.
func (m *model) taskRows() (rows []row) {
	names := map[string]view.NameState{}
	for _, n := range m.names {
		names[n.Name] = n
	}
	var section view.Section
	for i, t := range m.tasks {
		if m.only != "" && t.From != m.only && t.To != m.only {
			continue
		}
		if t.Section != section {
			rows, section = append(rows, row{heading: t.Section.Title()}), t.Section
		}
		rows = append(rows, m.taskRow(&m.tasks[i], names[t.To]))
	}
	return rows
}

func (m *model) taskRow(t *view.Task, worker view.NameState) row {
	r := row{key: t.From + "\x00" + t.ID, task: t, name: worker.Name, needs: t.Section == view.NeedsYou, thread: &thread{dir: m.Mailbox.Dir(), name: t.From, id: t.ID}}
	state, text := span{t.Standing(m.Age), styleOf(t.State)}, t.Summary
	if t.Note != "" && t.Note != handoff.DefaultReplyPrefix+t.Summary {
		text += " · " + t.Note
	}
	switch r.detail = text; {
	case t.Section == view.ReadyToLand:
		r.detail = "to commit its work, run in your checkout: xfer land " + short(t.ID)
	case t.State.Closed() && t.Command != "":
		r.detail = "to go on, run: " + t.Command
	case t.State.Closed():
	case t.Approval != nil:
		state.style, text = urgent, strings.ReplaceAll(t.Approval.Text, "\n", "; ")
		r.detail = fmt.Sprintf("%s wants approval for %s", t.To, text)
	case t.State == task.NeedsInput:
		text, r.detail = t.Note, fmt.Sprintf("%s asks %s: %s", t.To, t.From, t.Note)
	case worker.Borrowed:
		r.name = "" // a shell has nothing to pause
		state.style, r.detail = urgent, fmt.Sprintf("%s asks %s: %s", t.From, t.To, t.Summary)
	case t.To == "@"+t.Group && !t.Running:
		state, r.detail = span{state.text + ", down", bad}, "no member of "+t.To+" is running, to take: "+text
	case !t.Running:
		state, r.detail = span{string(t.State) + ", down", bad}, t.To+" is down, and owes: "+text
	case t.Paused:
		state.text += ", paused"
	}
	r.cells = []span{{short(t.ID), faint}, {text: t.From}, {text: t.To}, state, {text: m.Age(t.CreatedAt.Time)}, {text: text}}
	return r
}

func styleOf(s task.State) style {
	switch s {
	case task.Taken, task.Working:
		return active
	case task.NeedsInput:
		return urgent
	case task.Done:
		return good
	case task.Failed, task.Declined, task.Cancelled, task.Expired:
		return bad
	}
	return plain
}

// trafficRows returns the rows of the traffic pane, newest event first.
func (m *model) trafficRows() (rows []row) {
	open := map[string]*view.Task{}
	for i, t := range m.tasks {
		open[t.ID] = &m.tasks[i]
	}
	for _, e := range slices.Backward(m.events) {
		if m.only != "" && !e.Concerns(m.only) {
			continue
		}
		r := row{key: fmt.Sprint(e.At, e.Type, e.Name, e.About(), e.State), name: e.Name, detail: e.Text(), task: open[e.Task]}
		if e.About() != "" {
			r.thread = &thread{dir: m.Mailbox.Dir(), name: e.To, id: e.About()}
		}
		actor, to := e.Parties()
		from, word, text := span{text: actor}, span{e.Word(), styleOf(e.State)}, span{text: e.Text()}
		if e.Unverified() {
			from.style, text.style = faint, faint
		} else if e.Type == view.Stopped {
			word.style = bad
		}
		r.cells = []span{{clock(e.At.Time), faint}, from, {text: to}, word, {short(e.About()), faint}, text}
		rows = append(rows, r)
	}
	return rows
}

// clock formats t as a time of day if it is within the last 12 hours, and otherwise as a date.
func clock(t time.Time) string {
	if time.Since(t) > 12*time.Hour {
		return t.Local().Format("Jan 2")
	}
	return t.Local().Format(time.TimeOnly)
}

// short returns the short form of an id, which is its last characters. Commands accept this form.
func short(id string) string {
	runes := []rune(id)
	return string(runes[max(0, len(runes)-ledger.ShortID):])
}
