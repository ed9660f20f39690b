package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// The exit statuses of a wait, besides exitTimeout.
const (
	exitNotDone    = 4
	exitNeedsInput = 5
)

const waitStatuses = `A wait exits 0 if every task is done, and 5 if one needs input. It exits 4 if one failed,
was declined, was cancelled or expired, and 3 if one is still open.`

// waitFlags are shared by wait and ask --wait.
type waitFlags struct {
	timeout  time.Duration
	any, raw bool
	saver
}

func waitCommand(p *Place) *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait ID…",
		Short: "wait for your tasks, and print their replies",
		Long:  "wait for your tasks, and print their replies\n\nIf you run it again, it prints the same replies.\n" + waitStatuses,
		Example: `  xfer wait k3x9q1 --timeout 10m
  xfer wait k3x9q1 --raw | git apply`,
		Args: Operands(1, -1), ValidArgsFunction: p.completeTask,
		RunE: opening(p.Reader, func(cmd *cobra.Command, m *mailbox.Mailbox, ids []string) error {
			return f.finish(f.wait(cmd.Context(), m, ids))
		}),
	}
	cmd.Flags().Var(durationFlag(&f.timeout), "timeout", "give up after this long (default: never)")
	cmd.Flags().BoolVar(&f.any, "any", false, "end with the first task that is closed or needs input")
	rawFlag(cmd, &f.raw)
	f.registerSave(cmd)
	return cmd
}

func (f *waitFlags) wait(ctx context.Context, m *mailbox.Mailbox, ids []string) error {
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	var printed []task.State
	tasks, err := m.Wait(ctx, mailbox.Wait{IDs: ids, Any: f.any, InOrder: f.raw, Note: func(text string) { Hint("%s", text) },
		Deliver: func(t task.Task, e *store.Entry) error {
			printed = append(printed, t.State)
			return f.print(t, e)
		},
	})
	exit := &Exit{Status: exitTimeout, Err: err}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		exit.Err = f.errTimeout(m, tasks)
	case errors.Is(err, mailbox.ErrTaskPending):
		exit.Err = fmt.Errorf("%w: %s", err, m.Dir().Command("inbox", "take", "--name", m.Name()))
	case err != nil:
		return err
	}
	switch {
	case slices.Contains(printed, task.NeedsInput):
		exit.Status = exitNeedsInput
	case slices.ContainsFunc(printed, func(s task.State) bool { return s != task.Done }):
		exit.Status = exitNotDone
	case err == nil:
		return nil
	}
	return exit
}

func (f *waitFlags) print(t task.Task, e *store.Entry) (err error) {
	if e != nil {
		if err := f.save(e); err != nil {
			return err
		}
	}
	switch {
	case e == nil && f.raw && t.State == task.Done && t.Answer != nil:
		err = fmt.Errorf("%s is done, but its reply is no longer in the Inbox of %q; ask again", t.ID, t.From)
	case e == nil:
		Hint("%s", t.Ending())
	case !f.raw:
		err = printHandoff(e)
	case t.State == task.Done:
		err = printRaw(e)
	default:
		Show(heading(e) + quoted(e.Summary, e.ShownBody()))
	}
	if t.State == task.NeedsInput {
		Hint("To answer: xfer %s", argv.Join("tell", t.To.String(), "TEXT", "--re", t.ID, "--name", t.From.Name))
	}
	return err
}

func (f *waitFlags) errTimeout(m *mailbox.Mailbox, tasks []task.Task) error {
	var states []string
	again := []string{"wait"}
	for _, t := range tasks {
		if t.Settled() {
			continue
		}
		state := fmt.Sprintf("%s is %s", t.ID, t.State)
		if !m.Running(t.To) {
			state += fmt.Sprintf(", and %q is not running", t.To)
		}
		states, again = append(states, state), append(again, t.ID)
	}
	return fmt.Errorf("no reply within %v: %s; to go on waiting: %s", f.timeout, strings.Join(states, "; "), m.Dir().Command(append(again, "--name", m.Name())...))
}
