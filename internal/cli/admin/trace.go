package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func traceCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trace ID",
		Short:   "show everything that has happened to one message",
		Example: "  xfer trace mjuohs00-k3x9q1",
		Args:    cli.Operands(1, 1), ValidArgsFunction: p.CompleteID,
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		m, err := p.Mailbox()
		// If the caller asked this task, use the caller's own Mailbox. The asker may be a shell, which has no daemon.
		if asker, readErr := p.Reader(); readErr == nil {
			if t, noTask := asker.Task(args[0]); noTask == nil && t.From.Name == asker.Name() {
				m, err = asker, nil
			}
		}
		if err != nil {
			return err
		}
		events, err := view.Trace(m, args[0])
		if err != nil {
			return err
		}
		return cli.PrintTable(cli.JSON, events, "TIME,EVENT,HANDLER,DETAIL", func(e view.Step) []string {
			when, handler := "now", e.Handler
			if !e.At.IsZero() {
				when = e.At.Local().Format("Jan 02 15:04:05.000")
			}
			if e.Attempt > 0 {
				handler += fmt.Sprintf(" #%d", e.Attempt)
			}
			return []string{when, e.Event, handler, e.Detail}
		})
	}
	return cmd
}
