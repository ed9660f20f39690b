package cli

import (
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func cancelCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel ID",
		Short:   "cancel a task that you asked, and stop the work on it",
		Example: "  xfer cancel k3x9q1",
		Args:    Operands(1, 1), ValidArgsFunction: p.completeTask,
	}
	force := cmd.Flags().Bool("force", false, "cancel anybody's task; this works only from a plain shell")
	cmd.RunE = opening(p.speaker, func(cmd *cobra.Command, m *mailbox.Mailbox, args []string) error {
		if t, _ := m.Task(args[0]); p.checkMesh(t.From, t.To) != nil {
			return errNeedsMesh
		}
		t, notes, err := m.Cancel(cmd.Context(), args[0], *force)
		if err != nil {
			return err
		}
		warnEach(notes)
		return Report(Effect{Outcome: string(t.State), ID: t.ID}, "%s %s", t.ID, t.State)
	})
	return cmd
}
