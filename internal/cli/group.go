package cli

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func groupCommand(p *Place) *cobra.Command {
	return Group("group", "manage groups of names, which you address as @GROUP",
		`  xfer group add reviewers ann bob cy
  xfer ask @reviewers "Review the plan" --file plan.md`,
		groupAddCommand(p), groupRemoveCommand(p), groupListCommand(p))
}

func groupAddCommand(p *Place) *cobra.Command {
	return &cobra.Command{
		Use:     "add GROUP NAME…",
		Short:   "put names in a group, and make the group if it is new",
		Example: "  xfer group add reviewers ann bob cy",
		Args:    Operands(2, -1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return p.groupNames(""), cobra.ShellCompDirectiveNoFileComp
			}
			return p.completeKnown(cmd, args[1:], prefix)
		},
		RunE: opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, args []string) error {
			g, notes, err := pool.AddMembers(m.Dir(), args[0], args[1:])
			if err != nil {
				return err
			}
			warnEach(notes)
			return sayMembers(g)
		}),
	}
}

func sayMembers(g registry.Group) error {
	g.Members = append([]string{}, g.Members...) // In JSON, an empty group must have [] and not null.
	return Report(g, "@%s: %s", g.Name, cmp.Or(strings.Join(g.Members, ", "), "no members"))
}

func groupRemoveCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove GROUP [NAME…]",
		Short: "remove names from a group, or remove the whole group",
		Example: `  xfer group remove reviewers cy
  xfer group remove reviewers`,
		Args: Operands(1, -1), ValidArgsFunction: p.completeMembers,
	}
	force := cmd.Flags().Bool("force", false, "remove the group even if tasks wait in it; they fail")
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, args []string) error {
		if len(args) == 1 {
			if err := pool.Remove(m.Ledger(), args[0], *force); err != nil {
				return err
			}
			name := strings.TrimPrefix(args[0], "@")
			return Report(Effect{Outcome: "removed", Name: name}, "@%s removed", name)
		}
		g, err := pool.RemoveMembers(m.Ledger(), args[0], args[1:])
		if err != nil {
			return err
		}
		return sayMembers(g)
	})
	return cmd
}

func groupListCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [GROUP]",
		Short:   "show the groups, their members, and how many tasks wait",
		Example: "  xfer group list",
		Args:    Operands(0, 1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return p.groupNames(""), cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, args []string) error {
		groups, unread := m.Dir().Groups()
		if len(args) > 0 {
			g, err := pool.Group(m.Dir(), args[0])
			if err != nil {
				return err
			}
			groups, unread = []registry.Group{g}, nil
		}
		if len(groups) == 0 && unread == nil && !JSON {
			Hint("There are no groups; to make one: %s", m.Dir().Command("group", "add", "GROUP", "NAME"))
		}
		rows := make([]view.Group, len(groups))
		for i, g := range groups {
			var err error
			if rows[i], err = view.GroupOf(m, g); err != nil {
				return err
			}
		}
		return errors.Join(PrintTable(JSON, rows, "GROUP,WAITING,MEMBERS", groupRow), unread)
	})
	return cmd
}

func groupRow(g view.Group) []string {
	members := slices.Clone(g.Members)
	for i, name := range g.Members {
		members[i] += stateSuffix(slices.Contains(g.Running, name), slices.Contains(g.Paused, name))
	}
	return []string{"@" + g.Name, strconv.Itoa(g.Waiting), strings.Join(members, ", ")}
}

// stateSuffix returns the text to put after a name in a table to show that it is down or paused, or "" if it is
// neither.
func stateSuffix(running, paused bool) string {
	switch {
	case !running && paused:
		return " (down and paused)"
	case !running:
		return " (down)"
	case paused:
		return " (paused)"
	}
	return ""
}

// groupNames returns the names of the groups for shell completion, with prefix in front of each.
func (p *Place) groupNames(prefix string) (names []string) {
	dir, _ := p.Dir()
	groups, _ := dir.Groups()
	for _, g := range groups {
		names = append(names, prefix+g.Name)
	}
	return offer(names, nil)
}

// completeAddress completes the first operand of ask and tell.
func (p *Place) completeAddress(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	names, directive := p.completeTarget(cmd, args, prefix)
	if len(args) == 0 {
		names = append(names, p.groupNames("@")...)
	}
	return names, directive
}

// completeMembers completes the operands GROUP NAME….
func (p *Place) completeMembers(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return p.groupNames(""), cobra.ShellCompDirectiveNoFileComp
	}
	dir, _ := p.Dir()
	g, _ := dir.Group(strings.TrimPrefix(args[0], "@"))
	return offer(g.Members, args[1:]), cobra.ShellCompDirectiveNoFileComp
}

// completeKnown completes the operands NAME….
func (p *Place) completeKnown(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	dir, _ := p.Dir()
	return offer(dir.KnownNames(), args), cobra.ShellCompDirectiveNoFileComp
}

// offer filters names for shell completion. It drops the names that are in typed, and those that are not safe to
// print on a terminal.
func offer(names, typed []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return inert.Line(name) != name || slices.Contains(typed, name) })
}
