package admin

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
)

func gcCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "remove the files that killed names left; Inboxes stay",
		Example: "  xfer gc --dry-run",
		Args:    cli.Operands(0, 0),
	}
	dryRun := dryRunFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		verb := "removed"
		if *dryRun {
			verb = "would remove"
		}
		paths, err := dir.Collect(*dryRun)
		for _, path := range paths {
			err = errors.Join(err, cli.Report(cli.Effect{Outcome: verb, Path: path}, "%s %s", verb, path))
		}
		if err == nil && len(paths) == 0 {
			cli.Hint("Nothing is stale.")
		}
		return err
	}
	return cmd
}
