package doctor

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// This file looks for tasks that are stuck because nothing is running to do them.

// owed counts the open tasks that only a name's handlers would do. An agent's tasks do not count, because it is
// normal for an agent not to be running.
func (x *exam) owed(s view.Status) int {
	settings := x.Dir.Settings(s.Name)
	hasBacklog := slices.ContainsFunc(s.Handlers, func(h view.Handler) bool { return h.Backlog > 0 })
	if settings.Agent || settings.RunsCommand || (!settings.Answers && !hasBacklog) {
		return 0
	}
	count, _ := x.ledger.CountOpen(s.Name) // The ledger has a check of its own.
	return count
}

// start returns the command line that starts the daemon of name again.
func (x *exam) start(name string) string {
	if x.installed[name].Installed {
		return x.Dir.Command("service", "restart", "--name", name)
	}
	return x.Dir.StartCommand(name)
}

func (x *exam) handlers(s view.Status) {
	m := mailbox.Open(x.Dir, s.Name)
	dead, _ := m.Inbox().DeadJobs() // view.StatusOf has already read these, so an error is unlikely.
	for _, h := range s.Handlers {
		if h.State == "failing" {
			x.note(Fault, "plugin", "correct that, then run: "+x.Dir.Command("reload", s.Name), "%q: %s cannot run: %s", s.Name, h.Name, h.LastError)
		}
		if h.Warning != "" {
			x.note(Warning, "usage", "change or remove daily_tokens, then run: "+x.Dir.Command("reload", "--name", s.Name), "%q: %s", s.Name, h.Warning)
		}
		// Count only the dead jobs that nobody has been told about. A task that has failed is left to its asker.
		untold := 0
		for _, job := range dead {
			if _, closed := view.ClosedTask(m, job); job.Handler == h.Name && !closed {
				untold++
			}
		}
		if untold > 0 {
			x.note(Warning, "handlers", x.Dir.Command("handlers", "retry", "--all", "--handler", h.Name, "--name", s.Name),
				"%q: %s has %d dead messages; its last error: %s", s.Name, h.Name, untold, h.LastError)
		}
	}
}

// groups looks for pools whose tasks wait because every member is down or paused.
func (x *exam) groups() {
	groups, _ := x.Dir.Groups() // A group that cannot be read has no tasks to count.
	for _, g := range groups {
		state, _ := view.GroupOf(mailbox.Open(x.Dir, ""), g)
		isActive := func(name string) bool { return !slices.Contains(state.Paused, name) }
		if state.Waiting == 0 || slices.ContainsFunc(state.Running, isActive) || (x.Name != "" && !g.Has(x.Name)) {
			continue
		}
		waiting := inert.Count(state.Waiting, "waiting task")
		switch worker := slices.IndexFunc(g.Members, func(name string) bool { return x.Dir.Settings(name).Answers }); {
		case len(state.Running) > 0:
			x.note(Warning, "group", x.Dir.Command("resume", "@"+g.Name), "@%s has %s, and its running members are paused", g.Name, waiting)
		case len(g.Members) == 0:
			x.note(Fault, "group", x.Dir.Command("group", "add", g.Name, "NAME"), "@%s has %s, and no member", g.Name, waiting)
		case worker >= 0:
			x.note(Fault, "group", x.start(g.Members[worker]), "@%s has %s, and all its members are down", g.Name, waiting)
		default:
			x.note(Warning, "group", "start one of them", "@%s has %s, and all its members are down", g.Name, waiting)
		}
	}
}
