package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

func forgetCommand(p *Place) *cobra.Command {
	var idle time.Duration
	cmd := &cobra.Command{
		Use:   "forget NAME… | --idle DUR",
		Short: "remove names that are down, with their Inboxes",
		Example: `  xfer forget agent-old
  xfer forget --idle 24h`,
		ValidArgsFunction: p.completeKnown,
	}
	cmd.Flags().Var(durationFlag(&idle), "idle", "forget every name that is down, and has not been used for this long")
	force := cmd.Flags().Bool("force", false, "delete their messages, decline the tasks that they owe and cancel those that they asked")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if (len(names) > 0) == (idle > 0) {
			return Usage(cmd)
		}
		if idle > 0 {
			dir, err := p.Dir()
			if err != nil {
				return err
			}
			names = slices.DeleteFunc(dir.KnownNames(), func(name string) bool {
				return time.Since(dir.LastUsed(name)) < idle || !registry.IsDead(dir.Probe(name))
			})
			if len(names) == 0 {
				Hint("No name that is down has been unused for %v.", idle)
			}
		}
		return p.forEach(names, "forgotten", func(m *mailbox.Mailbox) error {
			notes, err := m.Forget(*force)
			warnEach(notes)
			return err
		})
	}
	return cmd
}
