package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func tasksCommand(p *Place) *cobra.Command {
	var q ledger.Query
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "list your tasks; --since 8h shows which ones need you",
		Example: `  xfer tasks --everyone
  xfer tasks --since 8h`,
		Args: Operands(0, 0),
	}
	cmd.Flags().BoolVar(&q.Closed, "closed", false, "show the closed tasks too")
	var since time.Duration
	cmd.Flags().Var(durationFlag(&since), "since", "show the open tasks and those that ended in this time, sorted by what they need")
	everyone := cmd.Flags().Bool("everyone", false, "show the tasks of every name")
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, _ []string) error {
		if since > 0 {
			// A plain shell is the directory's owner, so --since also shows it the tasks that the agents have asked.
			q.Since, *everyone = time.Now().Add(-since), *everyone || m.Name() == registry.Shell
		}
		if !*everyone {
			q.Name = m.Name()
		}
		tasks, err := view.Tasks(m, q)
		if errors.Is(err, view.ErrStale) {
			Warn("%v", err)
		} else if err != nil {
			return err
		}
		if since > 0 && !JSON {
			return printSections(tasks)
		}
		if len(tasks) == 0 && !JSON && !*everyone {
			Hint("%q has no tasks to show; --everyone shows those of every name.", m.Name())
		}
		return PrintTable(JSON, tasks, "ID,FROM,TO,STATE,AGE,SUMMARY,NOTE", func(t view.Task) []string {
			to := inert.Short(t.To, 40) + stateSuffix(t.Running, t.Paused)
			return []string{inert.Short(t.ID, 40), inert.Short(t.From, 40), to, t.Standing(Age), Age(t.CreatedAt.Time), inert.Short(t.Summary, 60), inert.Short(t.Note, 200)}
		})
	})
	return cmd
}

// printSections prints tasks under a heading for each section, and then their total usage. The tasks must already be
// sorted by section.
func printSections(tasks []view.Task) error {
	if len(tasks) == 0 {
		Hint("No task is open, and none has ended in that time.")
		return nil
	}
	var b strings.Builder
	var total handoff.Usage
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for i, t := range tasks {
		if i == 0 || t.Section != tasks[i-1].Section {
			count := len(slices.DeleteFunc(slices.Clone(tasks), func(other view.Task) bool { return other.Section != t.Section }))
			fmt.Fprintf(table, "\n%s (%d)\n", t.Section.Title(), count)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", inert.Short(t.ID, 40), inert.Short(t.To, 40)+stateSuffix(t.Running || t.State.Closed(), t.Paused), standing(t), inert.Short(t.Summary, 60))
		for _, line := range []string{detailOf(t), t.Command} {
			if line != "" {
				fmt.Fprintf(table, "      %s\n", line)
			}
		}
		total = total.Plus(t.Usage)
	}
	table.Flush()
	if total != (handoff.Usage{}) {
		fmt.Fprintf(&b, "\nusage in all: %v\n", total)
	}
	_, err := os.Stdout.WriteString(strings.TrimPrefix(b.String(), "\n"))
	return err
}

func standing(t view.Task) string {
	switch {
	case t.Landed != "":
		return "landed"
	case t.RetriedAs != "":
		return string(t.State) + ", retried"
	}
	return t.Standing(Age)
}

// detailOf returns the note to print below a task. It returns "" if that would only be the summary of the reply,
// as for most tasks that are done or finished.
func detailOf(t view.Task) string {
	if (t.State == task.Done && !strings.HasPrefix(t.Note, view.NotLandedPrefix)) || t.Section == view.Finished {
		return ""
	}
	return inert.Short(t.Note, 200)
}
