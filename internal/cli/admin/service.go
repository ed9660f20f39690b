package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

func serviceCommand(p *cli.Place) *cobra.Command {
	return cli.Group("service", "keep a name or a link running under systemd or launchd", "  xfer service install --name worker",
		serviceInstallCommand(p), servicePrintCommand(p), serviceStatusCommand(p), serviceLogsCommand(p),
		serviceRestartCommand(p),
		withService(p, &cobra.Command{Use: "uninstall", Short: "stop and remove the service; its Inbox stays", Example: "  xfer service uninstall --name worker"},
			func(ctx context.Context, m *service.Manager, name string) error {
				if err := m.Uninstall(ctx, name); err != nil {
					return err
				}
				return cli.Report(cli.Effect{Outcome: "uninstalled", Name: name}, "uninstalled %q; its Inbox stays", name)
			}),
	)
}

func detectManager(ctx context.Context) (*service.Manager, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	return service.Detect(ctx, home, os.Environ())
}

// withService sets up cmd to call act with the name of a service, and returns cmd. That is the service that the user
// named. If the user named none, it is the only installed service or, failing that, the service that "service
// install" would create here.
func withService(p *cli.Place, cmd *cobra.Command, act func(context.Context, *service.Manager, string) error) *cobra.Command {
	cmd.Args = cli.Operands(0, 0)
	link := linkFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, name := cmd.Context(), p.GivenName()
		if *link != "" {
			name = linkService(*link)
		}
		m, err := detectManager(ctx)
		if err != nil {
			return err
		}
		if name == "" {
			installed, err := m.List(ctx)
			if len(installed) == 1 {
				name = installed[0].Name
			} else if err == nil {
				name, err = host.ResolveName(host.Options{})
			}
			if err != nil {
				return err
			}
		}
		return act(ctx, m, name)
	}
	return cmd
}

func serviceInstallCommand(p *cli.Place) *cobra.Command {
	var f serviceFlags
	var now bool
	cmd := &cobra.Command{
		Use:     "install [NAME]",
		Short:   "install and start the service, or bring it up to date",
		Example: "  xfer service install dev --agent claude --git ~/app\n  xfer service install --name worker --config adapterd.toml\n  xfer service install --link box",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			spec, dir, err := f.spec(cmd, p, args)
			if err != nil {
				return err
			}
			m, err := detectManager(ctx)
			if err != nil {
				return err
			}
			if *f.link != "" {
				return installLink(ctx, m, spec, dir, *f.link)
			}
			s, _ := m.Status(ctx, spec.Name)
			if !s.Running && dir.Probe(spec.Name) == nil {
				return fmt.Errorf("the name %q is already in use by pid %d; stop that first, or choose another with --name", spec.Name, dir.Metadata(spec.Name).PID)
			}
			warnOfPrivacy(m.Format(), spec, *f.config)
			if err := drainService(s, now); err != nil {
				return err
			}
			if err := m.Install(ctx, spec); err != nil {
				return err
			}
			status, err := control.AwaitStatus(dir, spec.Name, 30*time.Second)
			if err != nil {
				return fmt.Errorf("the service was installed, but does not answer: %w; see xfer service logs", err)
			}
			if linger := m.LingerHint(ctx); linger != "" {
				defer cli.Hint("%s", linger)
			}
			return cli.Report(cli.Effect{Outcome: "installed", Name: spec.Name, PID: status.PID, Path: spec.LogFile}, "✅ %q runs under %s as pid %d; its log is %s", spec.Name, m.Format(), status.PID, spec.LogFile)
		},
	}
	f.register(cmd)
	nowFlag(cmd, &now)
	return cmd
}

func servicePrintCommand(p *cli.Place) *cobra.Command {
	var f serviceFlags
	cmd := &cobra.Command{
		Use:     "print [NAME]",
		Short:   "print the service file that install would write",
		Example: "  xfer service print --name worker --format launchd",
		Args:    cobra.ArbitraryArgs,
	}
	format := cmd.Flags().String("format", nativeFormat(), "the `FORMAT`: systemd or launchd")
	f.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, _, err := f.spec(cmd, p, args)
		if err != nil {
			return err
		}
		text, err := service.Render(*format, spec)
		if err == nil && cli.JSON {
			err = cli.PrintJSON(cli.Text{Text: string(text)})
		} else if err == nil {
			_, err = os.Stdout.Write(text)
		}
		return err
	}
	return cmd
}

func serviceStatusCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "say whether the service runs; exit 1 if not", Example: "  xfer service status --name worker"}
	return withService(p, cmd, func(ctx context.Context, m *service.Manager, name string) error {
		s, err := m.Status(ctx, name)
		switch {
		case err != nil:
		case cli.JSON:
			err = cli.PrintJSON(s)
		case !s.Installed:
			err = fmt.Errorf("no service is installed for %q; see xfer service install --help", name)
		case s.Running:
			err = cli.Say("%q is running as pid %d (%s)", name, s.PID, s.File)
		default:
			err = cli.Say("%q is not running: %s (%s); see xfer service logs", name, s.State, s.File)
			if s.Failure != "" {
				err = errors.Join(err, cli.Say("its log ends: %s", s.Failure))
			}
		}
		return exitUnless(s.Running, err)
	})
}

func serviceLogsCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{Use: "logs", Short: "print the end of the service's log", Example: "  xfer service logs --follow"}
	lines := cmd.Flags().IntP("lines", "n", 50, "print the last `N` lines")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on printing new lines")
	return withService(p, cmd, func(ctx context.Context, m *service.Manager, name string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		if cli.JSON {
			return m.Logs(ctx, name, jsonLines{}, *lines, *follow)
		}
		return m.Logs(ctx, name, os.Stdout, *lines, *follow)
	})
}

// jsonLines is an io.Writer that prints each write, which must be one line, as a JSON object on stdout.
type jsonLines struct{}

func (jsonLines) Write(line []byte) (int, error) {
	return len(line), cli.PrintJSON(cli.Text{Text: strings.TrimSuffix(string(line), "\n")})
}
