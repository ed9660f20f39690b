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
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

func replyCommand(p *Place) *cobra.Command {
	var f messageFlags
	var status statusFlag
	cmd := &cobra.Command{
		Use:   "reply ID SUMMARY",
		Short: "answer a task, ask a question about it, or report progress",
		Long: `answer a task, ask a question about it, or report progress

Put the summary in quotes. With more operands and no --file, they are read as
ID FILE|- SUMMARY…, which only claims your name.`,
		Example: `  xfer-adapterd reply k3x9q1 "Two things to fix" --file review.md
  xfer-adapterd reply k3x9q1 "Which branch?" --status needs-input`,
		Args: Operands(2, -1), Annotations: TakesWords, ValidArgsFunction: p.CompleteID,
	}
	f.register(cmd)
	f.engine.Register(cmd)
	cmd.Flags().Var(&status, "status", "done (the default), failed, declined, needs-input or working")
	CompleteFlag(cmd, "status", cobra.FixedCompletions([]string{"done", "failed", "declined", "needs-input", "working"}, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 2 && !cmd.Flags().Changed("file") {
			return f.replyLong(cmd, p, args, status.State)
		}
		d, err := f.draft(cmd, args[1:])
		if err != nil {
			return err
		}
		m, err := p.speaker()
		if err != nil {
			return err
		}
		m.Remote, d.Status = f.engine.Routes(mesh.Transport{Dir: m.Dir()}), status.State
		sent, err := m.Reply(cmd.Context(), args[0], d)
		return f.report(os.Stdout, sent, err)
	}
	return cmd
}

// replyLong reads the operands ID FILE SUMMARY….
func (f *messageFlags) replyLong(cmd *cobra.Command, p *Place, args []string, status task.State) error {
	open := p.Mailbox
	if status == task.Working { // progress is never just a claim
		open = p.speaker
	}
	m, err := open()
	if err != nil {
		return err
	}
	d := mailbox.Draft{Keep: f.keep.Duration, IfRunning: f.ifRunning, Status: status, Git: f.checkout()}
	if _, err := os.Stat(args[1]); args[1] != "-" && errors.Is(err, os.ErrNotExist) {
		return cmp.Or(checkDashes(cmd, args[1:]),
			fmt.Errorf("handoff file not found: %s; if that is the first word of the summary, put the summary in quotes", args[1]))
	}
	if d.Summary, d.Document, err = readMessage(cmd, args[1:]); err != nil {
		return err
	}
	m.Remote = f.engine.Routes(mesh.Transport{Dir: m.Dir()})
	sent, err := m.Answer(cmd.Context(), args[0], d)
	if t, _ := m.Task(args[0]); err == nil && t.Manner == task.Asked && t.State.Open() && sent.Label != nil && sent.Label.Verification != handoff.Verified {
		Warn("%q was sent as the document, and the task is still %s; to answer it, put the whole summary in quotes, and give any document with --file", args[1], t.State)
	}
	if err == nil && (f.quiet || f.asJSON) {
		return f.report(os.Stdout, sent, nil)
	}
	return printSent(sent, err)
}

type statusFlag struct {
	task.State
}

func (s *statusFlag) Type() string   { return "STATUS" }
func (s *statusFlag) String() string { return string(s.State) }

func (s *statusFlag) Set(text string) (err error) {
	s.State, err = task.ParseStatus(text)
	return err
}
