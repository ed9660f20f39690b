package admin

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// stopTime is how long down waits for a daemon to stop. It is much longer than the time that a stopping daemon allows
// its handlers and its outbox.
const stopTime = 30 * time.Second

func downCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down [NAME]",
		Short: "stop a name; --drain lets its running tasks finish first",
		Long: `stop a name; --drain lets its running tasks finish first

Running tasks get ten seconds to end, and the next start resumes any that did not. With
--drain they get as long as they need. The name keeps its Inbox, and you can still send to it.`,
		Example: "  xfer down worker\n  xfer down worker --drain",
		Args:    cli.Operands(0, 1), ValidArgsFunction: p.CompleteName, SuggestFor: []string{"stop", "kill"},
	}
	drains := cmd.Flags().Bool("drain", false, "start no new task, and stop when the running ones have ended")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, name, err := namedDaemon(p, args)
		if err != nil {
			return err
		}
		status, err := control.Status(dir, name)
		switch {
		case errors.Is(err, control.ErrNoDaemon) && dir.Known(name) && registry.IsDead(dir.Probe(name)):
			return cli.Report(cli.Effect{Outcome: "unchanged", Name: name}, "%q is already down", name)
		case err != nil:
			return fmt.Errorf("%w; see: %s", err, dir.Command("list"))
		case status.Version == "":
			return fmt.Errorf("the daemon %q is too old to be asked; stop it with: kill %d", name, status.PID)
		}
		stop := wire.Frame{Type: wire.TypeStop}
		if *drains {
			if !dir.Metadata(name).Can(registry.CanDrain) {
				return errCannotDrain(dir, name)
			}
			stop.Type = wire.TypeDrain
		}
		if _, err := control.Call(dir, name, stop); err != nil {
			return err
		}
		if *drains && isHandlerOf(dir, name) { // A handler that waited here would wait for itself.
			return cli.Report(cli.Effect{Outcome: "draining", Name: name}, "%q stops when its attempts have ended, this one included", name)
		} else if *drains {
			awaitAttempts(dir, name, status, "It stops when that work ends, even if you interrupt this command. To stop it now: "+dir.Command("down", name), func() {})
		}
		return awaitStop(dir, name, status)
	}
	return cmd
}

func awaitStop(dir registry.Dir, name string, old wire.Status) error {
	for range retry.For(stopTime, 20*time.Millisecond) {
		now, err := control.Status(dir, name)
		// A daemon releases its lock last, so it has not fully stopped until the lock file is gone.
		if errors.Is(err, control.ErrNoDaemon) && !dir.Locked(name) || err == nil && !now.StartedAt.Equal(old.StartedAt) {
			return cli.Report(cli.Effect{Outcome: "stopped", Name: name}, "stopped %q", name)
		}
	}
	return fmt.Errorf("%q has not stopped cleanly after %v; if pid %d still runs: kill -9 %[3]d", name, stopTime, old.PID)
}

// reloadTime is how long reload waits for the daemon's answer. It is enough for a few plugins that each take the
// maximum time to start.
const reloadTime = 3 * time.Minute

func reloadCommand(p *cli.Place) *cobra.Command {
	return &cobra.Command{
		Use:   "reload [NAME]",
		Short: "make a running name read its config file again",
		Long: `make a running name read its config file again

If the new config has a fault, the old one stays in use. Handlers that have not changed
are left alone, and running tasks finish under their old settings.`,
		Example: "  xfer reload worker",
		Args:    cli.Operands(0, 1), ValidArgsFunction: p.CompleteName,
		RunE: func(_ *cobra.Command, args []string) error {
			dir, name, err := namedDaemon(p, args)
			if err != nil {
				return err
			}
			switch status, err := control.Status(dir, name); {
			case err != nil:
				return fmt.Errorf("%w; see: %s", err, dir.Command("list"))
			case status.Version == "":
				return fmt.Errorf("the daemon %q is too old to be asked; reload it with: kill -HUP %d", name, status.PID)
			}
			if _, err := control.CallWithin(dir, name, wire.Frame{Type: wire.TypeReload}, reloadTime); err != nil {
				return err
			}
			return cli.Report(cli.Effect{Outcome: "reloaded", Name: name}, "reloaded %q", name)
		},
	}
}

// namedDaemon is like [cli.Place.Daemon], for a command that also accepts the name as its operand. It stores that
// operand in p.NameFlag.
func namedDaemon(p *cli.Place, args []string) (registry.Dir, string, error) {
	if len(args) == 0 {
		return p.Daemon()
	}
	if args[0] == "" || p.NameFlag != "" && p.NameFlag != args[0] {
		return "", "", errors.New("give one name, as the operand or with --name")
	}
	p.NameFlag = args[0]
	dir, name, err := p.Daemon()
	if err != nil || dir.Known(name) || !registry.IsDead(dir.Probe(name)) {
		return dir, name, err
	}
	switch a := handoff.ParseAddress(name, dir.IsLink); {
	case a.Group:
		return dir, name, fmt.Errorf("%q is a group, and this command takes one name; see: %s", name, dir.Command("group", "list"))
	case a.Route == handoff.Mesh:
		return dir, name, fmt.Errorf("%q is on the Mesh, so run this command on its machine; to see whether it is there: %s", name, dir.Command("mesh", "list"))
	case !a.Here():
		return dir, name, fmt.Errorf("%q is across the link %s, so run this command on that machine", name, a.Route)
	}
	if near, ok := dir.Nearest(name); ok {
		return dir, name, fmt.Errorf("no daemon has had the name %q; did you mean %q?", name, near)
	}
	return dir, name, nil
}
