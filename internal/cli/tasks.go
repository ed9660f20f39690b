package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func tasksCommand(p *Place) *cobra.Command {
	var q ledger.Query
	cmd := &cobra.Command{
		Use:     "tasks",
		Short:   "show what you have asked for and what you owe",
		Example: "  xfer-adapterd tasks --everyone",
		Args:    Operands(0, 0),
	}
	asJSON := JSONFlag(cmd)
	cmd.Flags().BoolVar(&q.Closed, "closed", false, "show the closed tasks too")
	everyone := cmd.Flags().Bool("everyone", false, "show the tasks of every name")
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, _ []string) error {
		if !*everyone {
			q.Name = m.Name()
		}
		tasks, err := view.Tasks(m, q)
		if errors.Is(err, view.ErrStale) {
			Warn("%v", err)
		} else if err != nil {
			return err
		}
		if len(tasks) == 0 && !*asJSON && !*everyone {
			Hint("%q has no tasks to show; --everyone shows those of every name.", m.Name())
		}
		return PrintTable(*asJSON, tasks, "ID,FROM,TO,STATE,AGE,SUMMARY,NOTE", func(t view.Task) []string {
			to := inert.Short(t.To, 40) + stateSuffix(t.Running, t.Paused)
			return []string{inert.Short(t.ID, 40), inert.Short(t.From, 40), to, t.Standing(Age), Age(t.CreatedAt.Time), inert.Short(t.Summary, 60), inert.Short(t.Note, 200)}
		})
	})
	return cmd
}
