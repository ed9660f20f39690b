package admin

import (
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
)

func configCommand(p *cli.Place) *cobra.Command {
	const example = "  xfer config check --config adapterd.toml"
	check := &cobra.Command{Use: "check [FILE]", Short: "report the first fault in the config file", Example: example, Args: cli.Operands(0, 1)}
	file := configFlag(check)
	check.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			*file = args[0]
		}
		options, _, err := hostOptions(p, *file)
		if err != nil {
			return err
		}
		if err := host.CheckConfig(cmd.Context(), options); err != nil {
			return err
		}
		c, err := config.Load(*file)
		if err != nil {
			return err
		}
		if c.Path == "" {
			return cli.Report(cli.Effect{Outcome: "valid", Count: new(0)}, "there is no %s, so the defaults apply", config.DefaultPath())
		}
		return cli.Report(cli.Effect{Outcome: "valid", Path: c.Path, Count: new(len(c.Handlers))}, "%s is valid; handlers: %d", c.Path, len(c.Handlers))
	}
	return cli.Group("config", "check the config file", example, check)
}
