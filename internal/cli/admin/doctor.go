package admin

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/doctor"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func doctorCommand(p *cli.Place) *cobra.Command {
	var m cli.MeshFlags
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "find faults and say how to fix them; exit 1 if there is one",
		Example: "  xfer doctor",
		Args:    cli.Operands(0, 0),
	}
	configFile := configFlag(cmd)
	rebuild := cmd.Flags().Bool("rebuild", false, "first rebuild a damaged or missing ledger from the Inboxes")
	m.RegisterHidden(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, dir, err := hostOptions(p, *configFile)
		if err != nil {
			return err
		}
		if *rebuild {
			if err := mailbox.Open(dir, "").Ledger().Rebuild(); err != nil {
				return err
			}
			cli.Hint("The ledger is rebuilt. It has lost progress notes, --key values, and the records of forwarded and landed tasks; check it with: %s", dir.Command("tasks", "--everyone"))
		}
		user, err := currentUser()
		if err != nil {
			return err
		}
		_, configErr := host.ResolveName(options)
		findings := doctor.Examine(cmd.Context(), doctor.Patient{
			Dir: dir, Name: p.GivenName(), ConfigFile: *configFile, User: user, Mesh: meshSource(m),
			ConfigError: configErr,
			StartHandler: func(ctx context.Context, handler string) error {
				_, err := host.TryHandler(ctx, options, handler, nil)
				return err
			},
		})
		faulty := slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fault })
		return exitUnless(!faulty, printFindings(findings))
	}
	return cmd
}

func printFindings(findings []doctor.Finding) error {
	if cli.JSON {
		return cli.PrintJSON(findings...)
	}
	t := cli.NewTable(os.Stdout)
	for _, f := range findings {
		t.Row(string(f.Level), f.Check, f.Detail)
		if f.Fix != "" {
			t.Row("", "", "fix: "+f.Fix)
		}
	}
	return t.Flush()
}
