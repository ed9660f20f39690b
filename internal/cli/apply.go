package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

func applyCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply ID",
		Short: "merge the patch of a task or a reply into this checkout",
		Long: `merge the patch of a task or a reply into this checkout

A patch is the set of changes that --git sends. For a task that you asked, apply merges
all the work of the conversation that this checkout does not have yet. It never writes an
ignored file, or deletes an uncommitted one. It exits 1 if it skips a file or leaves a conflict.
In a shell handler's command, ID can be left out.`,
		Example: `  xfer ask worker "Fix the failing test" --git --wait 1h
  xfer apply k3x9q1`,
		Args: Operands(0, 1), ValidArgsFunction: p.completeTask,
	}
	anySender := cmd.Flags().Bool("any-sender", false, "apply the patch even if its sender is not verified")
	diff := cmd.Flags().Bool("print", false, "print the patch as a diff, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			line, _ := os.ReadFile(os.Getenv("XFER_RECORD")) // XFER_RECORD is set only for a handler's command.
			handled, err := store.ParseRecord(line)
			if err != nil {
				return Usage(cmd)
			}
			args = []string{handled.ID}
		}
		m, err := p.Reader()
		if err != nil {
			return err
		}
		source, err := m.Changes(args[0])
		if err != nil {
			return err
		}
		if err := source.CheckVerified(); err != nil && !*diff && !*anySender {
			return fmt.Errorf("%w; read it with --print, and if you trust it, add --any-sender", err)
		}
		c, err := patch.Open(".")
		if err != nil {
			return err
		}
		defer c.Close()
		if *diff {
			return printDiff(source, c)
		}
		return apply(source, c)
	}
	return cmd
}

func apply(source workspace.Source, c *patch.Checkout) error {
	applied, err := source.Apply(c)
	if err != nil {
		return err
	}
	warnEach(applied.Notes)
	if len(applied.Outcomes)+len(applied.Notes) == 0 {
		Hint("The patch has no changes.")
	}
	if !JSON {
		_, err = os.Stdout.WriteString(inert.Text(applied.String()))
		return cmp.Or(err, applied.Err())
	}
	for _, o := range applied.Outcomes {
		file := appliedFile{Path: handoff.ShowPath(o.Path()), Status: o.Status(), Outcome: "applied", Reason: cmp.Or(o.Conflict, o.Refusal)}
		switch {
		case o.Conflict != "":
			file.Outcome = "conflict"
		case o.Refusal != "":
			file.Outcome = "skipped"
		case o.Present:
			file.Outcome = "unchanged"
		}
		err = cmp.Or(err, PrintJSON(file))
	}
	return cmp.Or(err, applied.Err())
}

// An appliedFile is the JSON that apply prints for each file.
type appliedFile struct {
	Path    string `json:"path"`
	Status  string `json:"status"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
}

func printDiff(source workspace.Source, c *patch.Checkout) error {
	deltas, err := source.Deltas(c)
	if err != nil {
		return err
	}
	diff, err := c.Diff(deltas)
	if err != nil {
		return err
	}
	if JSON {
		return PrintJSON(Text{string(diff)})
	}
	if terminalWidth() > 0 {
		diff = []byte(inert.Text(string(diff)))
	}
	_, err = os.Stdout.Write(diff)
	return err
}
