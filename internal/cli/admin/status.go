package admin

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func statusCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "show a name's Inbox and handlers; exit 1 if it is down",
		Example: "  xfer status worker",
		Args:    cli.Operands(0, 1), ValidArgsFunction: p.CompleteName,
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, name, err := namedDaemon(p, args)
		if a := handoff.ParseAddress(name, dir.IsLink); dir.IsLink(string(a.Route)) {
			return farStatus(dir, a)
		}
		if err != nil {
			return err
		}
		s, err := view.StatusOf(dir, name)
		if err != nil {
			return err
		}
		if cli.JSON {
			return exitUnless(s.Running, cli.PrintJSON(s))
		}
		return exitUnless(s.Running, printStatus(dir, s))
	}
	return cmd
}

// farStatus prints whether a name across a link is running. The rest of its status is not available over a link.
func farStatus(dir registry.Dir, a handoff.Address) error {
	s, state := view.Status{Name: a.String()}, "down; start it on its machine"
	names, up := courier.Names(dir, string(a.Route))
	switch i := slices.IndexFunc(names, func(n link.Name) bool { return n.Name == a.Name }); {
	case !up:
		s.Unreachable = fmt.Sprintf("unknown, since the link %s is down; see: %s", a.Route, dir.Command("link", "list"))
	case i < 0:
		s.Unreachable = fmt.Sprintf("the link %s reaches no such name; see: %s", a.Route, dir.Command("list", "--down"))
	case names[i].Running:
		s.Running, state = true, "running, across the link "+string(a.Route)
	}
	if cli.JSON {
		return exitUnless(s.Running, cli.PrintJSON(s))
	}
	t := cli.NewTable(os.Stdout)
	t.Row("name", s.Name)
	t.Row("daemon", cmp.Or(s.Unreachable, state))
	return exitUnless(s.Running, t.Flush())
}

func printStatus(dir registry.Dir, s view.Status) error {
	t := cli.NewTable(os.Stdout)
	row := func(key, format string, args ...any) {
		if value := fmt.Sprintf(format, args...); value != "" {
			t.Row(key, value)
		}
	}
	row("name", "%s", s.Name)
	switch {
	case s.Running:
		row("daemon", "running as pid %d, for %s", s.PID, cli.Age(s.StartedAt.Time))
		if s.Version == cli.Version() {
			row("version", "%s", s.Version)
		} else {
			row("version", "%s, but this command is %s; restart the daemon to upgrade it", cmp.Or(s.Version, "an older one"), cli.Version())
		}
	case s.Unreachable != "":
		row("daemon", "%s", s.Unreachable)
	default:
		row("daemon", "down; start it with: %s", dir.StartCommand(s.Name))
	}
	if s.Paused {
		row("paused", "its messages wait for: %s", dir.Command("resume", s.Name))
	}
	if s.Draining {
		row("draining", "it begins nothing new, and is about to stop")
	}
	row("config", "%s", s.Config)
	row("reload failed", "%s", s.ConfigError)
	row("mesh", "%s", s.Mesh)
	if s.Attached != nil {
		row("attached", "pid %d (%s)", s.Attached.PID, s.Attached.Command)
	}
	row("inbox", "%s", s.Inbox)
	if s.Pending > 0 {
		row("pending", "%d, the oldest %s old", s.Pending, cli.Age(s.OldestPending.Time))
	} else {
		row("pending", "0")
	}
	if s.InboxFull {
		row("full", "%d of %d bytes are pending, so new messages are refused; see: %s", s.InboxBytes, s.InboxLimit, dir.Command("doctor"))
	}
	for _, h := range s.Handlers {
		for _, a := range h.Attempts {
			row("working on", "%s, for %s (attempt %d by %s)", inert.Short(a.ID, 40), cli.Age(a.StartedAt.Time), a.Number, h.Name)
		}
	}
	if s.Damaged > 0 {
		row("damaged", "%d lines; inbox take sets them aside", s.Damaged)
	}
	row("outbox", "%s", s.OutboxError)
	err := t.Flush()

	if len(s.Handlers) > 0 {
		err = errors.Join(err, cli.Say(""), printHandlers(false, s.Handlers))
	}
	if len(s.Outbox) > 0 {
		err = errors.Join(err, cli.Say(""), cli.PrintTable(false, s.Outbox, "OUTBOX,TO,STATE,AGE,LAST ERROR", func(k view.Kept) []string {
			return []string{k.ID, k.To, string(k.State), cli.Age(k.QueuedAt.Time), k.LastError}
		}))
	}
	return err
}
