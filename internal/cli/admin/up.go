package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/child/foreground"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

type upFlags struct {
	config          *string
	host, onHandoff string
	once, useMesh   bool
	dryRun          bool
	worker          workerFlags
	mesh            cli.MeshFlags
	log             logFlags
}

func upCommand(p *cli.Place) *cobra.Command {
	var f upFlags
	cmd := &cobra.Command{
		Use:   "up [NAME] [flags] [-- COMMAND…]",
		Short: "start a name; with --agent or --run it answers tasks",
		Long: `start a name; with --agent or --run it answers tasks

It stores the messages for that name, and runs its handlers. It stays in the foreground
until you run "xfer down", press Ctrl-C or close the terminal.

With --run or --agent you need no config file. Commands run with no shell. A --run command
gets the task's document (ask --file) on stdin. $XFER_RECORD names a JSON file with the
task's id and summary, and $XFER_ATTACHMENTS the folder with its attachments.

After --, the name runs for as long as that command does, and what the command sends is
verified. Signals then go to the command, and the log to NAME.state/daemon.log.

Without --run or --agent, --check takes no command. It only tests that the name can start.`,
		Example: `  xfer up count --run "wc -w"
  xfer up dev --agent claude --git . --check "npm test" --jobs 3
  xfer up lead -- claude`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.log.asJSON = f.log.asJSON || cli.JSON
			// Both stdout and stderr are the daemon's log, so all output must have the log's format.
			cli.JSON = f.log.asJSON && !f.dryRun
			dash := cmd.ArgsLenAtDash()
			if dash < 0 {
				dash = len(args)
			}
			worker, err := f.worker.parse(cmd, p, args[:dash])
			if err != nil {
				return err
			}
			return f.up(p, worker, args[dash:])
		},
	}
	f.worker.register(cmd)
	f.config = configFlag(cmd)
	cmd.Flags().StringVar(&f.host, "host", "", "the agent `HOST` that list shows for this name (default generic)")
	cmd.Flags().StringVar(&f.onHandoff, "on-handoff", "", "a shell `LINE` to run once for each message, with the record on stdin")
	cmd.Flags().BoolVar(&f.once, "once", false, "exit after the first message")
	cmd.Flags().BoolVar(&f.useMesh, "mesh", false, "hold the name on the Mesh too")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only check the flags and the config, as a service would find them")
	cmd.Flags().Lookup("dry-run").Hidden = true // "service restart" uses this flag to check the config.
	f.mesh.RegisterHidden(cmd)
	f.log.register(cmd)
	return cmd
}

func (f *upFlags) up(p *cli.Place, worker *host.Worker, command []string) error {
	options, dir, err := hostOptions(p, *f.config)
	if err != nil {
		return err
	}
	options.Host, options.OnHandoff, options.Once, options.Worker = f.host, f.onHandoff, f.once, worker
	if f.dryRun {
		options.OtherEnvironment = true
		return host.CheckConfig(context.Background(), options)
	}
	// Under a service manager, stderr goes to this file. Trim it now, because even a start that fails appends to it.
	logFile := dir.Log(p.GivenName())
	durable.TrimLog(logFile)
	if f.useMesh {
		options.Mesh = new(host.MeshOptions(meshSource(f.mesh)))
	}
	if len(command) > 0 {
		if f.once || (f.worker.check.given && worker == nil) {
			return errors.New("--once and --check do not go with a command")
		}
		return upWithCommand(dir, options, f.log, command)
	}
	if options.Logger, err = f.log.logger(durable.BoundedLog{Writer: os.Stderr, Path: logFile}); err != nil {
		return err
	}
	defer f.log.queue.flush()
	if options.Name, err = host.ResolveName(options); err != nil {
		// Tell the service manager not to restart the daemon, because it would fail in the same way.
		return &cli.Exit{Status: service.GiveUpStatus(), Err: err}
	}
	if last := dir.StartCommand(options.Name); worker == nil && *f.config == "" && workerFlag.MatchString(last) && registry.IsDead(dir.Probe(options.Name)) {
		cli.Warn("%q has no worker now, so its tasks will wait; it last ran as: %s", options.Name, last)
	}
	options.StartCommand = f.startCommand(p, dir, options.Name)
	return f.serve(dir, options)
}

var workerFlag = regexp.MustCompile(` '?--(run|agent)\b`)

// startCommand returns a shell line that runs this same command again. It returns "" if the line might contain a Mesh
// token, or if the working directory is unknown.
func (f *upFlags) startCommand(p *cli.Place, dir registry.Dir, name string) string {
	cwd, err := os.Getwd()
	if err != nil || f.mesh.Token+f.mesh.Engine != "" {
		return ""
	}
	words := slices.Concat([]string{"xfer"}, os.Args[1:])
	if p.NameFlag == "" {
		words = append(words, "--name", name)
	}
	if usual, _ := registry.Default(); p.DirFlag == "" && dir != usual {
		words = append(words, "--dir", string(dir))
	}
	return argv.Join("cd", cwd) + " && " + argv.Join(words...)
}

// serve runs a daemon until a signal stops it.
func (f *upFlags) serve(dir registry.Dir, options host.Options) error {
	// Catch signals from here on. Before this point there is nothing to clean up, so a signal may kill the process.
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM)
	reloads, terminalClosed := foreground.CatchHangups()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A write to a closed log pipe must not kill the daemon.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	options.Stop = stop
	d, err := openDaemon(options)
	if err != nil {
		return err
	}
	if f.worker.check.given && options.Worker == nil {
		if err = d.Check(context.Background()); err == nil {
			f.printBanner(dir, d.Name(), f.useMesh)
		}
		return err
	}
	go func() {
		awaitSecond(stops, stop)
		os.Exit(130) // A second signal exits at once, without waiting for handlers.
	}()
	go func() {
		<-terminalClosed
		stop()
	}()
	return d.Run(ctx, func() {
		printed := make(chan struct{})
		go func() {
			defer close(printed)
			f.printBanner(dir, d.Name(), d.OnMesh())
		}()
		awaitOutput(printed)
		if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
			options.Logger.Warn("could not tell systemd that the daemon is ready", "error", err)
		}
		go reloadOn(reloads, d)
	})
}

// awaitSecond calls first when the first signal arrives, and returns when the second arrives. An immediate repeat of
// the first signal does not count, because timeout(1) signals its child and then the child's whole process group.
func awaitSecond(signals <-chan os.Signal, first func()) {
	const echo = 20 * time.Millisecond
	s, at := <-signals, time.Now()
	first()
	for <-signals == s && time.Since(at) < echo {
		continue
	}
}

func openDaemon(options host.Options) (*host.Daemon, error) {
	d, err := host.Open(options)
	if errors.Is(err, registry.ErrInUse) {
		err = fmt.Errorf("%w; to start it with other flags, first stop it with xfer down; or choose another name with --name", err)
	}
	return d, err
}

func reloadOn(signals <-chan os.Signal, d *host.Daemon) {
	for range signals {
		_ = d.Reload() // Reload logs its own outcome.
	}
}

func (f *upFlags) printBanner(dir registry.Dir, name string, joined bool) {
	if f.log.asJSON {
		hclog.New(&hclog.LoggerOptions{JSONFormat: true, Output: os.Stdout}).
			Info("xfer-adapterd is up", "name", name, "socket", dir.Socket(name), "inbox", dir.Inbox(name), "mesh", joined)
		return
	}
	suffix := ""
	if joined { // pi-xfer's skill looks for this suffix to confirm that the daemon has joined the Mesh.
		suffix = " [mesh]"
	}
	// Write errors are ignored, because the daemon is useful even if nobody reads its output.
	_ = cli.Say(`🟢 xfer-adapterd up as "%s" — %s%s`, name, dir.Socket(name), suffix)
	_ = cli.Say("   inbox: %s", dir.Inbox(name))
	if f.onHandoff != "" {
		_ = cli.Say("   on-handoff: %s", f.onHandoff)
	}
}
