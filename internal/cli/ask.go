package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func askCommand(p *Place) *cobra.Command {
	var f messageFlags
	var w waitFlags
	var o mailbox.AskOptions
	cmd := &cobra.Command{
		Use:   "ask NAME SUMMARY…",
		Short: "give a task to a name, even one that is not running",
		Long: `give a task to a name, even one that is not running

It prints the task's id, which other commands take. With --wait it prints the reply.
Write NAME@LINK for a name on another machine, and @GROUP for any member that is free.
` + waitStatuses,
		Example: `  xfer ask reviewer "Check the token refresh" --file plan.md --deadline 30m
  git diff | xfer ask reviewer "Review this" --file - --wait 10m
  xfer ask dev "Add the command line" --after k3x9q1`,
		Args: Operands(2, -1), Annotations: TakesWords, ValidArgsFunction: p.completeAddress,
	}
	f.register(cmd)
	f.registerRe(cmd, p)
	after := cmd.Flags().StringArray("after", nil, "hold it until the tasks `ID[,ID]` are done, and start from their answers and changes")
	CompleteFlag(cmd, "after", p.completeTask)
	cmd.Flags().BoolVar(&o.Urgent, "urgent", false, "put it before the tasks that have not begun")
	cmd.Flags().StringVar(&o.Key, "key", "", "if you have asked this name with the same `KEY` before, reuse that task")
	cmd.Flags().BoolVar(&o.AnySender, "any-sender", false, "let a reply close the task even if it is not verified")
	cmd.Flags().Var(parsedFlag[time.Time]{&o.Deadline, "WHEN", parseDeadline}, "deadline", "when the task expires: a duration, or a time such as 2027-01-31T18:00:00Z")
	cmd.Flags().Var(durationFlag(&w.timeout), "wait", "wait this long for the reply, and print it")
	cmd.Flags().BoolVar(&o.Each, "each", false, "give every member of @GROUP a task of its own")
	cmd.Flags().Var(durationFlag(&o.Lease), "lease", "how long a member of @GROUP may be down before another gets the task (default 10m)")
	rawFlag(cmd, &w.raw)
	w.registerSave(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		waits := w.timeout > 0
		if w.raw && !waits {
			return errors.New("--raw prints the reply, so it needs --wait")
		}
		if w.dir != "" && !waits {
			return errors.New("--save writes the reply's attachments, so it needs --wait")
		}
		o.After = *after
		m, d, err := f.prepare(cmd, p, args)
		if err != nil {
			return err
		}
		if !waits {
			sent, err := m.Ask(cmd.Context(), d, o)
			return f.report(os.Stdout, sent, err)
		}
		if err := m.CheckWait(d.To); err != nil {
			return err
		}
		audience, _ := m.Audience(d.To) // If the group is invalid, Ask returns the error.
		defer m.Listen(audience...)()
		sent, err := m.Ask(cmd.Context(), d, o)
		if err = f.report(os.Stderr, sent, err); err != nil && (sent.Each == nil || sent.IDs() == nil) {
			return err
		}
		return afterWait(w.finish(w.wait(cmd.Context(), m, sent.IDs())), err)
	}
	return cmd
}

func parseDeadline(text string) (time.Time, error) { return config.ParseDeadline(text, time.Now()) }

// afterWait returns the final error of "ask --wait". waited is the result of the wait, and unreached is the error for
// the members of a group that the task did not reach. If unreached is not nil, both errors are reported, and the
// wait's own exit status is discarded.
func afterWait(waited, unreached error) error {
	if unreached == nil {
		return waited
	}
	if exit, ok := errors.AsType[*Exit](waited); ok {
		waited = exit.Err
	}
	return errors.Join(waited, unreached)
}
