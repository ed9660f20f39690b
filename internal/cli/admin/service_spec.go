package admin

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

// serviceFlags are the flags of "up" that a service can record. The Mesh's token is not among them, because it would
// be written into the unit file.
type serviceFlags struct {
	config, link    *string
	host, onHandoff string
	useMesh         bool
	mesh            cli.MeshFlags
	log             logFlags
	worker          workerFlags
}

func (f *serviceFlags) register(cmd *cobra.Command) {
	f.config, f.link = configFlag(cmd), linkFlag(cmd)
	cmd.Flags().StringVar(&f.host, "host", "", "as for up: the agent `HOST` that list shows for this name")
	cmd.Flags().StringVar(&f.onHandoff, "on-handoff", "", "as for up: a shell `LINE` to run for each message")
	cmd.Flags().BoolVar(&f.useMesh, "mesh", false, "hold the name on the Mesh too")
	f.mesh.RegisterFile(cmd)
	f.log.register(cmd)
	f.worker.register(cmd)
}

// spec validates the flags and the config that the service would run with. It returns the service's description and
// its xfer directory.
func (f *serviceFlags) spec(cmd *cobra.Command, p *cli.Place, operands []string) (spec service.Spec, dir registry.Dir, err error) {
	worker, err := f.worker.parse(cmd, p, operands)
	switch {
	case err != nil:
		return spec, dir, err
	case worker == nil && f.worker.check.given:
		return spec, dir, errors.New("--check is for a worker; add --agent NAME or --run COMMAND")
	case worker != nil && *f.link != "":
		return spec, dir, errors.New("--link does not go with --run or --agent; install a service for each")
	}
	if *f.link != "" {
		return f.linkSpec(p)
	}
	options, dir, err := hostOptions(p, *f.config)
	if err != nil {
		return spec, dir, err
	}
	options.Worker, options.OtherEnvironment = worker, true
	if err := host.CheckConfig(cmd.Context(), options); err != nil {
		return spec, dir, err
	}
	if worker != nil {
		if h, _ := worker.Handler("."); len(h.Login) > 0 {
			cli.Warn("a service does not inherit %s from this shell; log the agent in, or put those in its own settings", strings.Join(h.Login, ", "))
		}
	}
	var nameErr, executableErr, workDirErr error
	spec.Name, nameErr = host.ResolveName(options)
	spec.Executable, executableErr = service.StableExecutable()
	spec.WorkDir, workDirErr = os.Getwd()
	_, levelErr := f.log.logger(os.Stderr)
	if err := errors.Join(nameErr, executableErr, workDirErr, levelErr, dir.CheckSocket(spec.Name)); err != nil {
		return spec, dir, err
	}
	spec.LogFile = dir.Log(spec.Name)
	for _, name := range []string{"PATH", "XDG_CONFIG_HOME"} {
		if value := os.Getenv(name); value != "" {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	spec.Reload = []string{"reload", "--name", spec.Name, "--dir", string(dir)}
	spec.Args, err = f.upArgs(spec.Name, dir)
	return spec, dir, err
}

func (f *serviceFlags) upArgs(name string, dir registry.Dir) ([]string, error) {
	c, err := config.Load(*f.config)
	if err != nil {
		return nil, err
	}
	for _, h := range c.Handlers {
		if len(h.PassEnv) > 0 {
			cli.Warn("%s needs %s from the environment, which a service does not inherit from this shell; put secrets in a file",
				h.Key(), strings.Join(h.PassEnv, ", "))
		}
	}
	var file string
	if *f.config != "" {
		// Pass --config only if the user did. With --config, the default file's handlers would run for any name.
		file = c.Path
	}
	args := []string{"up", "--name", name, "--dir", string(dir)}
	for _, flag := range [][2]string{{"--config", file}, {"--host", f.host}, {"--on-handoff", f.onHandoff}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	args = slices.Concat(args, f.worker.args(), f.logArgs())
	if !f.useMesh {
		return args, nil
	}
	if _, err := meshClient(f.mesh); err != nil {
		return nil, err
	}
	file, err = filepath.Abs(meshSource(f.mesh).File)
	return append(args, "--mesh", "--mesh-config", file), err
}

func (f *serviceFlags) logArgs() (args []string) {
	if f.log.level != defaultLogLevel {
		args = append(args, "--log-level", f.log.level)
	}
	if f.log.asJSON {
		args = append(args, "--log-json")
	}
	return args
}

func nativeFormat() string {
	if runtime.GOOS == "darwin" {
		return "launchd"
	}
	return "systemd"
}
