package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func retryCommand(p *Place) *cobra.Command {
	var f messageFlags
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "ask a task again, starting from its work so far",
		Long: `ask a task again, starting from its work so far

It prints the new task's id. A task that is still open is cancelled first. Tasks that
wait for it now wait for the new one, and those that failed because of it are asked again.`,
		Example: `  xfer retry k3x9q1
  xfer retry k3x9q1 --to dev@build`,
		Args: Operands(1, 1), ValidArgsFunction: p.completeTask,
	}
	to := cmd.Flags().String("to", "", "ask `NAME` this time")
	CompleteFlag(cmd, "to", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return p.completeAddress(cmd, nil, typed)
	})
	cmd.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "print only the id")
	cmd.RunE = opening(p.speaker, func(cmd *cobra.Command, m *mailbox.Mailbox, args []string) error {
		var receiver handoff.Address
		if cmd.Flags().Changed("to") {
			if receiver = m.Address(*to); receiver.Name == "" {
				return errors.New("--to needs a name")
			}
		}
		if t, _ := m.Task(args[0]); p.checkMesh(t.To, receiver) != nil {
			return errNeedsMesh
		}
		r, err := m.Retry(cmd.Context(), args[0], receiver)
		if err != nil {
			return f.report(os.Stdout, r.Sent, err)
		}
		return printRetry(f, r)
	})
	return cmd
}

// A retried is the JSON that retry prints for each new task.
type retried struct {
	receipt
	RetryOf string `json:"retry_of"`
}

// printRetry prints the new task's id on stdout, and mentions on stderr the dependent tasks that were asked again
// too. With --json it prints one object on stdout for each new task.
func printRetry(f messageFlags, r mailbox.Retried) (err error) {
	warnAbout(r.Sent)
	for i, one := range append([]mailbox.Retried{r}, r.Again...) {
		switch {
		case JSON:
			err = cmp.Or(err, writeJSON(os.Stdout, retried{receipt{ID: one.ID, To: one.To.String(), Outcome: one.Outcome, Sender: one.Label}, one.Of}))
		case i == 0:
			err = Say("%s", inert.Line(one.ID))
		case !f.quiet:
			Hint("%s had failed because of it, and is asked again as %s.", inert.Line(one.Of), inert.Line(one.ID))
		}
	}
	return err
}
