package cli

import (
	"os"

	"github.com/spf13/cobra"
)

func tellCommand(p *Place) *cobra.Command {
	var f messageFlags
	cmd := &cobra.Command{
		Use:   "tell NAME SUMMARY…",
		Short: "send a message that needs no reply; with --re, correct a task",
		Example: `  xfer tell reviewer "Main is green again"
  xfer tell @reviewers "The branch is frozen"
  xfer tell reviewer "Use release/2" --re k3x9q1`,
		Args: Operands(2, -1), Annotations: TakesWords, ValidArgsFunction: p.completeAddress,
	}
	f.register(cmd)
	f.registerRe(cmd, p)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, d, err := f.prepare(cmd, p, args)
		if err != nil {
			return err
		}
		sent, err := m.Tell(cmd.Context(), d)
		return f.report(os.Stdout, sent, err)
	}
	return cmd
}
