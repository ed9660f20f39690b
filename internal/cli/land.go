package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/land"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func landCommand(p *Place) *cobra.Command {
	o := land.Options{Say: func(line string) { Hint("%s", line) }, Show: Show}
	cmd := &cobra.Command{
		Use:   "land ID…",
		Short: "turn finished tasks into tested commits on this branch",
		Long: `turn finished tasks into tested commits on this branch

Each task's work is merged and checked in a separate checkout, and becomes one commit.
The tasks that it waited for land first. A conflict or a failed check changes nothing,
and the tasks that do not build on that one still land. Your uncommitted changes stay
as they are. It exits 1 if any task did not land.`,
		Example: `  xfer land k3x9q1 --check "go test ./..."
  xfer land k3x9q1 p7m2d8 --setup "npm ci" --check "npm test" --fix --wait 8h`,
		Args: Operands(1, -1), ValidArgsFunction: p.completeTask,
	}
	cmd.Flags().Var(&o.Check, "check", "a `COMMAND` that must pass on the merged files (default: git config xfer.check)")
	cmd.Flags().Var(&o.Setup, "setup", "a `COMMAND` to run before the check (default: git config xfer.setup)")
	cmd.Flags().BoolVar(&o.Fix, "fix", false, "send a conflict or a failed check back to the worker, at most twice")
	cmd.Flags().Var(durationFlag(&o.Wait), "wait", "wait this long for tasks that are still open")
	cmd.RunE = opening(p.speaker, func(cmd *cobra.Command, m *mailbox.Mailbox, ids []string) error {
		var tasks []task.Task
		for _, id := range ids {
			t, err := m.Asked(id)
			if err != nil {
				return err
			}
			tasks = append(tasks, t)
		}
		lander, err := land.New(m, ".", o)
		if err != nil {
			return err
		}
		if lander.Check == nil {
			Hint("No check is set, so the work lands untested. To set one: git config xfer.check COMMAND")
		}
		failed, all := 0, 0
		lander.Land(cmd.Context(), tasks, func(result land.Result) {
			if all++; result.Error != "" {
				failed++
			}
			err = errors.Join(err, printLanding(result))
		})
		if failed > 0 {
			err = errors.Join(err, fmt.Errorf("%d of %s did not land", failed, inert.Count(all, "task")))
		}
		return err
	})
	return cmd
}

func printLanding(r land.Result) error {
	switch summary := inert.Short(r.Summary, 72); {
	case JSON:
		return writeJSON(os.Stdout, r)
	case r.Error != "":
		return Say("%s did not land: %s", inert.Line(r.ID), inert.Text(r.Error))
	case r.Outcome == land.Landed:
		return Say("%s landed as %s %s", inert.Line(r.ID), r.Commit[:12], summary)
	case r.Outcome == land.Already:
		return Say("%s had already landed as %s %s", inert.Line(r.ID), r.Commit[:12], summary)
	}
	return Say("%s has no changes that the branch lacks", inert.Line(r.ID))
}
