package admin

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

func describeCommand(p *cli.Place) *cobra.Command {
	return &cobra.Command{
		Use:   "describe [TEXT…]",
		Short: "set the note that list shows beside your name, or print it",
		Example: `  xfer describe Reviews Go and SQL
  xfer describe ""`,
		Annotations: cli.TakesWords,
		RunE: func(_ *cobra.Command, words []string) error {
			dir, name, err := p.Daemon()
			if err != nil {
				return err
			}
			if err := registry.CheckName(name); err != nil {
				return err
			}
			if len(words) > 0 {
				if err := dir.SetDescription(name, strings.Join(words, " ")); err != nil {
					return err
				}
				if _, err := control.Refresh(dir, name); err != nil {
					return err
				}
			}
			return cli.Report(cli.Text{Text: dir.Description(name)}, "%s", dir.Description(name))
		},
	}
}
