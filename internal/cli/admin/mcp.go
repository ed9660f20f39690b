package admin

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/mcp"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/wake"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

func mcpCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mcp",
		Short:   "serve an agent its tools, such as send, take and reply, over stdio",
		Example: "  xfer mcp --host claude",
		Args:    cli.Operands(0, 0),
	}
	file := configFlag(cmd)
	agentHost := cmd.Flags().String("host", "", "the agent `HOST` that list shows for this name (default generic)")
	var engine cli.MeshFlags
	engine.RegisterFile(cmd)
	noMesh := cmd.Flags().Bool("no-mesh", false, "stay off the Mesh, although it is configured")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		known, _ := hosts.Parse(*agentHost) // An unknown host is treated as generic.
		options, dir, err := hostOptions(p, *file)
		if err == nil && *file != "" {
			options.ConfigFile, err = filepath.Abs(*file)
		}
		if err == nil && engine.File != "" {
			engine.File, err = filepath.Abs(engine.File)
		}
		if err != nil {
			return err
		}
		request := seat.ForServer(dir, p.NameFlag, known)
		// A missing or invalid Mesh config must not prevent the agent from getting its name. The MCP tools report the
		// error when the agent tries to use the Mesh.
		if _, err := mesh.NewClient(meshSource(engine)); err == nil && !*noMesh {
			options.Mesh = new(host.MeshOptions(meshSource(engine)))
		}
		// The agent host may have started this process outside the project. It is not an error if the project is
		// gone.
		_ = os.Chdir(request.Cwd)
		options.Agent = true
		options.Host = *agentHost
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		// Do not exit on SIGHUP. When the terminal closes, the agent host exits, and that is what stops this server.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		defer procgroup.Leave()
		if !request.ForHandler() {
			go wake.FollowChats(ctx, request)
		}
		return mcp.Serve(ctx, mcp.Options{
			Seat: request, Version: cli.Version(), Mesh: meshSource(engine), Remote: meshRouter(engine, mesh.Transport{Dir: dir}),
			RunDaemon: wake.Beside(request, func(ctx context.Context, name string, ready func()) error {
				own := options
				own.Name, own.ConfigFile = name, request.ConfigFor(name, options.ConfigFile)
				return runLogged(ctx, dir, own, ready)
			}),
		}, os.Stdin, os.Stdout)
	}
	return cmd
}

// runLogged runs a daemon until ctx ends. The daemon logs to its name's log file, and reloads its config on SIGHUP.
func runLogged(ctx context.Context, dir registry.Dir, options host.Options, ready func()) error {
	log, err := dir.OpenLog(options.Name)
	if err != nil {
		return err
	}
	defer log.Close()
	options.Logger = hclog.New(&hclog.LoggerOptions{Output: durable.BoundedLog{Writer: log, Path: log.Name()}})
	d, err := host.Open(options)
	if err != nil {
		return err
	}
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer close(reloads)
	defer signal.Stop(reloads)
	return d.Run(ctx, func() {
		go reloadOn(reloads, d)
		ready()
	})
}
