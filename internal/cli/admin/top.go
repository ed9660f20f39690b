package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/top"
)

func topCommand(p *cli.Place) *cobra.Command {
	return &cobra.Command{
		Use:   "top",
		Short: "watch all names, tasks and messages, full screen",
		Long: `watch all names, tasks and messages, full screen

A ! marks what needs a person. Tab changes pane, Enter opens a thread, c cancels
a task, p pauses or resumes a name, a answers a question put to you, and q quits.`,
		Example: "  xfer top",
		Args:    cli.Operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			caller, err := p.Caller()
			if err != nil {
				return err
			}
			if cli.JSON {
				return fmt.Errorf("top draws a screen; for the same events as JSON: %s", caller.Dir.Command("log", "-f", "--json"))
			}
			if !top.OnTerminal() {
				return fmt.Errorf("top needs a terminal; for the same events as lines: %s", caller.Dir.Command("log", "-f"))
			}
			m, err := p.Reader()
			if err != nil {
				return err
			}
			_, mute := caller.Speaker()
			return top.Run(cmd.Context(), top.Options{Mailbox: m, Mute: mute, Age: cli.Age})
		},
	}
}
