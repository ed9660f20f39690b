package view

import (
	"maps"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

// A Section is a heading under which tasks are listed. It tells a user who has been away what to do about a task.
type Section string

// The sections.
const (
	NeedsYou    Section = "needs-you"
	ReadyToLand Section = "ready-to-land"
	Failed      Section = "failed"
	Running     Section = "running"
	Waiting     Section = "waiting"
	// Finished is for a closed task that leaves nothing to do.
	Finished Section = "finished"
)

// Sections lists the sections in the order in which they are shown.
var Sections = []Section{NeedsYou, ReadyToLand, Failed, Running, Waiting, Finished}

// Title returns s as a heading.
func (s Section) Title() string { return strings.ReplaceAll(string(s), "-", " ") }

// sortIntoSections sets each row's Section and Command, and sorts the rows by section. rows[i] must
// have been made from tasks[i].
func sortIntoSections(m *mailbox.Mailbox, rows []Task, tasks []ledger.Row) {
	s := sorter{m: m, failedBy: map[string]string{}, shells: map[handoff.Address]bool{}}
	superseded := map[string]bool{}
	for _, t := range tasks {
		s.failedBy[t.ID], superseded[t.ID] = t.FailedBy, t.Superseded
	}
	maps.DeleteFunc(s.failedBy, func(_, cause string) bool { return superseded[cause] })
	for i := range rows {
		s.place(&rows[i], tasks[i])
	}
	slices.SortStableFunc(rows, func(a, b Task) int { return slices.Index(Sections, a.Section) - slices.Index(Sections, b.Section) })
}

type sorter struct {
	m        *mailbox.Mailbox
	failedBy map[string]string
	shells   map[handoff.Address]bool
}

// isUser reports whether a is the name of the user who asked for the listing, or a name
// that only shell commands use.
func (s sorter) isUser(a handoff.Address) bool {
	if _, known := s.shells[a]; !known {
		s.shells[a] = a.Here() && (a.Name == s.m.Name() || s.m.Dir().Settings(a.Name).Borrowed)
	}
	return s.shells[a]
}

// as returns a command's words, with --name if it must be run as another name.
func (s sorter) as(name string, words ...string) []string {
	if name != s.m.Name() {
		return append(words, "--name", name)
	}
	return words
}

// NotLandedPrefix begins the note of a done task whose last landing failed.
const NotLandedPrefix = "it did not land: "

// place sets a row's Section and Command.
func (s sorter) place(row *Task, t ledger.Row) {
	var words []string
	row.Section, words = s.sort(*row, t)
	if row.Section == ReadyToLand {
		if f := s.m.Ledger().FailedLanding(task.Key{ID: t.ID, From: t.From}); f != nil {
			row.Note, words = NotLandedPrefix+f.Why, slices.Concat(words, f.Flags, []string{"--fix"})
		}
	}
	if row.Section == NeedsYou && words == nil {
		row.Command = inert.Line(s.m.Dir().StartCommand(t.To.Name))
	} else if words != nil {
		row.Command = inert.Line(s.m.Dir().Command(words...))
	}
}

// sort returns a task's section, and the words of its command. A task that needs the user has none only if
// its receiver must be started again.
func (s sorter) sort(row Task, t ledger.Row) (Section, []string) {
	switch {
	case t.HasWork && t.State == task.Done:
		return ReadyToLand, []string{"land", t.ID}
	case t.HasWork:
		return Failed, []string{"apply", t.ID}
	case t.State == task.Done || t.State == task.Cancelled || t.Superseded:
		return Finished, nil
	case t.State.Closed() && !t.From.Here():
		return Failed, nil
	case t.State.Closed():
		first := t.ID
		for s.failedBy[first] != "" {
			first = s.failedBy[first]
		}
		return Failed, []string{"retry", first}
	case row.Approval != nil:
		return NeedsYou, []string{"approve", row.Approval.ID}
	case t.State == task.NeedsInput && s.isUser(t.From):
		return NeedsYou, s.as(t.From.Name, "tell", row.To, "TEXT", "--re", t.ID)
	case t.State == task.NeedsInput: // Only the asker can answer, and it may need a reminder.
		return NeedsYou, []string{"thread", t.ID}
	case t.Blocked:
		return Waiting, nil
	case s.isUser(t.To):
		return NeedsYou, s.as(t.To.Name, "reply", t.ID, "TEXT")
	case !row.Running && t.To.OverLink():
		return NeedsYou, []string{"link", "list"}
	case !row.Running && t.To.Here() && s.m.Dir().Settings(t.To.Name).StartCommand != "":
		return NeedsYou, nil
	case !row.Running && t.From.Here():
		return NeedsYou, []string{"retry", t.ID, "--to", "NAME"}
	case !row.Running:
		return NeedsYou, []string{"status", "--name", t.To.Name}
	case t.State.Begun():
		return Running, nil
	case row.Paused:
		return Waiting, []string{"resume", t.To.Name}
	}
	return Waiting, nil
}
