package admin

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "print the version",
		Example: "  xfer-adapterd version",
		Args:    cli.Operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cli.Say("xfer-adapterd %s %s/%s", cmd.Root().Version, runtime.GOOS, runtime.GOARCH)
		},
	}
}
