package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

func serviceRestartCommand(p *cli.Place) *cobra.Command {
	var now bool
	cmd := &cobra.Command{
		Use:     "restart",
		Short:   "check the config, let running tasks finish, and restart the service",
		Example: "  xfer service restart --name worker",
	}
	nowFlag(cmd, &now)
	return withService(p, cmd, func(ctx context.Context, m *service.Manager, name string) error {
		s, err := m.Status(ctx, name)
		if err == nil {
			err = checkService(ctx, s)
		}
		if err == nil {
			err = drainService(s, now)
		}
		if err == nil {
			err = m.Restart(ctx, name)
		}
		if err != nil {
			return err
		}
		return cli.Report(cli.Effect{Outcome: "restarted", Name: name}, "restarted %q", name)
	})
}

func nowFlag(cmd *cobra.Command, now *bool) {
	cmd.Flags().BoolVar(now, "now", false, "wait only ten seconds for running tasks; they resume after the restart")
}

func isDaemon(s service.Status) bool { return len(s.Args) > 0 && s.Args[0] == "up" }

// checkService returns an error if the service would fail to start again. For a daemon, it checks the flags and the
// config by running this program with the service's arguments and --dry-run, in the service's working directory and
// with its environment variables.
func checkService(ctx context.Context, s service.Status) error {
	if s.ExecutableGone || s.WorkDirGone {
		return fmt.Errorf("%q was not restarted, since its program or its working folder is gone; xfer doctor prints the line that installs it again", s.Name)
	}
	self, err := os.Executable()
	if err != nil || !isDaemon(s) {
		return err
	}
	cmd := exec.CommandContext(ctx, self, append(slices.Clone(s.Args), "--dry-run")...)
	cmd.Dir, cmd.Env = s.WorkDir, slices.Concat(os.Environ(), []string{"XDG_CONFIG_HOME="}, s.Env)
	said, err := cmd.CombinedOutput()
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		return fmt.Errorf("%q was not restarted: %s", s.Name, strings.TrimSpace(strings.TrimPrefix(string(said), "❌")))
	}
	return err
}

// drainService waits for the attempts of a running daemon's service to end. It returns at once if now is true.
func drainService(s service.Status, now bool) error {
	i := slices.Index(s.Args, "--dir")
	if now || !s.Running || !isDaemon(s) || i < 0 || i+1 == len(s.Args) {
		return nil
	}
	return drainForRestart(registry.Dir(s.Args[i+1]), s.Name)
}
