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
		Example: "  xfer version",
		Args:    cli.Operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := struct {
				Version string `json:"version"`
				OS      string `json:"os"`
				Arch    string `json:"arch"`
			}{cmd.Root().Version, runtime.GOOS, runtime.GOARCH}
			return cli.Report(v, "xfer-adapterd %s %s/%s", v.Version, v.OS, v.Arch)
		},
	}
}
