package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func threadCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "thread ID",
		Short:   "show a task's conversation; -f follows its agent live",
		Example: "  xfer thread k3x9q1 -f",
		Args:    Operands(1, 1), ValidArgsFunction: p.completeTask,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "also show what its agent says and does, and go on until the task is closed")
	cmd.RunE = opening(p.Reader, func(cmd *cobra.Command, m *mailbox.Mailbox, args []string) error {
		show := printPost
		if JSON {
			show = func(p view.Post) error { return PrintJSON(p) }
		}
		if *follow {
			return view.FollowThread(cmd.Context(), m, args[0], show)
		}
		posts, err := view.Thread(m, args[0])
		for _, p := range posts {
			err = cmp.Or(err, show(p))
		}
		return err
	})
	return cmd
}

func printPost(p view.Post) (err error) {
	switch p.Kind {
	case "text":
		_, err = fmt.Print(barred(p.Summary))
	case "tool":
		err = Say("▸ %s", p.Summary)
	default:
		what := cmp.Or(string(p.Status), string(p.Kind))
		if p.Guess {
			what += " (a guess)"
		}
		heading := fmt.Sprintf("%s → %s  %s  %s ago  %s", inert.Short(p.From, 64), inert.Short(p.To, 64), what, Age(p.At.Time), p.ID)
		if p.Sender != nil {
			heading += "  " + p.Sender.String()
		}
		_, err = fmt.Println(inert.Line(heading) + "\n" + quoted(p.Summary, p.Document))
	}
	return err
}
