package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func replyCommand(p *Place) *cobra.Command {
	var f messageFlags
	var status task.State
	cmd := &cobra.Command{
		Use:   "reply ID SUMMARY",
		Short: "answer a task, ask a question about it, or report progress",
		Long: `answer a task, ask a question about it, or report progress

Put the summary in quotes. With more operands and no --file, they are read as
ID FILE|- SUMMARY…, and that form is not verified from a plain shell.`,
		Example: `  xfer reply k3x9q1 "Two things to fix" --file review.md
  xfer reply k3x9q1 "Which branch?" --status needs-input`,
		Args: Operands(2, -1), Annotations: TakesWords, ValidArgsFunction: p.CompleteID,
	}
	f.register(cmd)
	f.engine.RegisterHidden(cmd)
	cmd.Flags().Var(parsedFlag[task.State]{&status, "STATUS", task.ParseStatus}, "status", "done (the default), failed, declined, needs-input or working")
	CompleteFlag(cmd, "status", cobra.FixedCompletions([]string{"done", "failed", "declined", "needs-input", "working"}, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		isLongForm := len(args) > 2 && !cmd.Flags().Changed("file") && f.attach == nil
		open := p.speaker
		// The long form (ID FILE SUMMARY…) claims a name without proving it. A progress report is the exception,
		// because it needs a verified sender.
		if isLongForm && status != task.Working {
			open = p.Mailbox
		}
		m, err := open()
		if err != nil {
			return err
		}
		// If the reply goes over the Mesh, xfer must hand the command over to xfer-adapterd before it reads stdin.
		p.useMesh(m, f.engine)
		if found, _ := m.Find(args[0]); len(found) > 0 && p.checkMesh(found[0].Origin()) != nil {
			return errNeedsMesh
		}
		if isLongForm {
			return f.replyLong(cmd, m, args, status)
		}
		d, err := f.draft(cmd, args[1:])
		if err != nil {
			return err
		}
		sent, err := m.Reply(cmd.Context(), args[0], status, d)
		return f.report(os.Stdout, sent, err)
	}
	return cmd
}

// replyLong sends a reply that was given in the long form, whose operands are ID FILE SUMMARY….
func (f *messageFlags) replyLong(cmd *cobra.Command, m *mailbox.Mailbox, args []string, status task.State) (err error) {
	d, _ := f.draftOfFlags() // This cannot fail, because the long form has no attachments to read.
	if _, err := os.Stat(args[1]); args[1] != "-" && errors.Is(err, os.ErrNotExist) {
		return cmp.Or(checkDashes(cmd, args[1:]),
			fmt.Errorf("handoff file not found: %s; if that is the first word of the summary, put the summary in quotes", args[1]))
	}
	if d.Summary, d.Document, err = readMessage(cmd, args[1:]); err != nil {
		return err
	}
	e, err := m.ToAnswer(args[0])
	if err != nil {
		return err
	}
	sent, err := m.ReplyClaiming(cmd.Context(), e, status, d)
	if t, _ := m.Task(args[0]); err == nil && t.Verb == task.Ask && t.State.Open() && sent.Label != nil && sent.Label.Verification != handoff.Verified {
		Warn("%q was sent as the document, and the task is still %s; to answer it, put the whole summary in quotes, and give any document with --file", args[1], t.State)
	}
	if err == nil && (f.quiet || JSON) {
		return f.report(os.Stdout, sent, nil)
	}
	return printSent(sent, err)
}
