package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func threadCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "thread ID",
		Short:   "show both sides of a task's conversation, in order",
		Example: "  xfer-adapterd thread k3x9q1",
		Args:    Operands(1, 1), ValidArgsFunction: p.completeTask,
	}
	asJSON := JSONFlag(cmd)
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, args []string) error {
		posts, err := view.Thread(m, args[0])
		if err != nil || *asJSON {
			return errors.Join(err, PrintJSON(posts...))
		}
		for _, t := range posts {
			what := cmp.Or(string(t.Status), string(t.Kind))
			if t.Guess {
				what += " (a guess)"
			}
			heading := fmt.Sprintf("%s → %s  %s  %s ago  %s", inert.Short(t.From, 64), inert.Short(t.To, 64), what, Age(t.At.Time), t.ID)
			if t.Sender != nil {
				heading += "  " + t.Sender.String()
			}
			if _, err := fmt.Println(inert.Line(heading) + "\n" + quoted(t.Summary, t.Document)); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}
