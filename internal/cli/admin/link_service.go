package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// linkService returns the name of a link's service. It does not clash with a daemon's service, because "link@NAME"
// looks like an address across that link, and so is useless as a daemon's name.
func linkService(name string) string { return "link@" + name }

func linkFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("link", "", "the service of the link `LINK`, in place of a daemon's")
}

// linkSpec describes the service that keeps a link up.
func (f *serviceFlags) linkSpec(p *cli.Place) (spec service.Spec, dir registry.Dir, err error) {
	name := *f.link
	if p.NameFlag+*f.config+f.host+f.onHandoff != "" || f.useMesh {
		return spec, dir, errors.New("--link installs a link's service, and takes none of a daemon's flags; install the two one after the other")
	}
	if dir, err = p.Dir(); err != nil {
		return spec, dir, err
	}
	s, err := link.Load(dir, name)
	if err != nil {
		return spec, dir, err
	}
	if !s.Connects() {
		return spec, dir, fmt.Errorf("the link %s is opened by the other machine; install its service there", name)
	}
	if _, err := f.log.logger(os.Stderr); err != nil {
		return spec, dir, err
	}
	spec = service.Spec{
		Name: linkService(name), WorkDir: "/", LogFile: courier.LogFile(dir, name), Env: []string{"PATH=" + os.Getenv("PATH")},
		Args: append([]string{"link", "up", name, "--dir", string(dir)}, f.logArgs()...),
	}
	spec.Executable, err = service.StableExecutable()
	return spec, dir, err
}

// installLink installs and starts the service of a link. It then waits up to a minute for the link to connect, and
// prints a warning if the service runs but is not connected.
func installLink(ctx context.Context, m *service.Manager, spec service.Spec, dir registry.Dir, name string) error {
	status := courier.StatusOf(upgrade.Open(dir), name)
	if s, _ := m.Status(ctx, spec.Name); !s.Running && status.PID != 0 && !status.Background {
		return fmt.Errorf("pid %d holds the link %s; stop it first, with: %s", status.PID, name, dir.Command("link", "down", name))
	}
	if err := m.Install(ctx, spec); err != nil {
		return err
	}
	held := func() bool { return status.PID != 0 && !status.Background }
	for range retry.For(time.Minute, 50*time.Millisecond) {
		if status = courier.StatusOf(upgrade.Open(dir), name); held() && status.State != courier.StateConnecting {
			break
		}
	}
	if !held() {
		return fmt.Errorf("the service was installed, but does not answer; see: xfer service logs --link %s", name)
	}
	if status.State != courier.StateUp {
		cli.Warn("it is not connected, and keeps trying (a service does not have this shell's ssh-agent): %s", status.Error)
	}
	if linger := m.LingerHint(ctx); linger != "" {
		defer cli.Hint("%s", linger)
	}
	return cli.Report(cli.Effect{Outcome: "installed", Name: spec.Name, PID: status.PID, Path: spec.LogFile}, "✅ the link %s runs under %s as pid %d; its log is %s", name, m.Format(), status.PID, spec.LogFile)
}
