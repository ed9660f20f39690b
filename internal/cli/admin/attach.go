package admin

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func attachCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "attach",
		Short: "make this shell a verified sender for a running name",
		Example: `  xfer attach --name lead
  xfer attach --name lead --pid $PPID   # from a shell that an agent started`,
		Args: cli.Operands(0, 0),
	}
	pid := cmd.Flags().Int("pid", 0, "the `PID` to attach, which must be an ancestor (default: the parent)")
	cmd.RunE = func(*cobra.Command, []string) error {
		root := cmp.Or(*pid, os.Getppid())
		name, err := askDaemon(p, wire.Frame{Type: wire.TypeAttach, PID: root})
		if err != nil {
			return err
		}
		return cli.Report(cli.Effect{Outcome: "attached", Name: name, PID: root}, "pid %d and its descendants now send as %q", root, name)
	}
	return cmd
}

func detachCommand(p *cli.Place) *cobra.Command {
	return &cobra.Command{
		Use:     "detach",
		Short:   "undo attach; run it in the attached shell",
		Example: "  xfer detach",
		Args:    cli.Operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			name, err := askDaemon(p, wire.Frame{Type: wire.TypeDetach})
			if err != nil {
				return err
			}
			return cli.Report(cli.Effect{Outcome: "detached", Name: name}, "nothing is attached to %q now", name)
		},
	}
}

func askDaemon(p *cli.Place, frame wire.Frame) (name string, err error) {
	dir, name, err := p.Daemon()
	if err == nil {
		_, err = control.Call(dir, name, frame)
	}
	if errors.Is(err, control.ErrNoDaemon) {
		err = fmt.Errorf("%w; start one with: %s", err, dir.StartCommand(name))
	}
	return name, err
}
