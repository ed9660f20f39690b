package admin

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/child/foreground"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// untilStopped returns a context that is cancelled on SIGINT or SIGTERM, or when the terminal closes.
func untilStopped() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// Catch SIGPIPE, so that a write to a closed stream does not kill the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	_, terminalClosed := foreground.CatchHangups()
	go func() {
		<-terminalClosed
		stop()
	}()
	return ctx, stop
}

func linkUpCommand(p *cli.Place) *cobra.Command {
	var log logFlags
	cmd := &cobra.Command{Use: "up LINK", Short: "run a link in the foreground, reconnecting until it is stopped", Example: "  xfer link up box"}
	log.register(cmd)
	background := cmd.Flags().Bool("background", false, "give way to any other process that wants the link")
	cmd.Flags().Lookup("background").Hidden = true // A sender passes this flag when it starts the link.
	return withLink(p, cmd, func(dir registry.Dir, name string) error {
		log.asJSON = log.asJSON || cli.JSON
		cli.JSON = log.asJSON // Errors go to the log too, so they must have the same format.
		logger, err := log.logger(durable.BoundedLog{Writer: os.Stderr, Path: courier.LogFile(dir, name)})
		if err != nil {
			return err
		}
		defer log.queue.flush()
		ctx, stop := untilStopped()
		defer stop()
		err = courier.Up(ctx, linkOptions(dir, name, logger), *background, func() {
			if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
				logger.Warn("could not tell systemd that the link is ready", "error", err)
			}
		})
		if *background && errors.Is(err, courier.ErrHeld) {
			return nil
		}
		return err
	})
}

func linkServeCommand(p *cli.Place) *cobra.Command {
	var allow []string
	cmd := &cobra.Command{
		Use:     "serve --peer NAME",
		Short:   "serve the far end of a link on stdin and stdout",
		Example: `  xfer link add ci --command "docker exec -i ci xfer link serve --peer laptop"`,
		Args:    cli.Operands(0, 0),
	}
	peer := cmd.Flags().String("peer", "", "the `NAME` of the other end: its senders appear here as SENDER@NAME")
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "let the other end reach only this `NAME` here; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		if *peer == "" {
			return cli.Usage(cmd)
		}
		if _, err := unix.IoctlGetWinsize(int(os.Stdin.Fd()), unix.TIOCGWINSZ); err == nil {
			return errors.New("link serve is run by the other machine's link add, with no terminal; leave out the -t of docker exec, kubectl exec or ssh")
		}
		ctx, stop := untilStopped()
		defer stop()
		logger := hclog.New(&hclog.LoggerOptions{Output: linkLog{dir, *peer}})
		return courier.Serve(ctx, linkOptions(dir, *peer, logger), allow, stdio{os.Stdin, os.Stdout})
	}
	return cmd
}

// stdio joins stdin and stdout into one stream. Its Close does nothing; both are closed when the process exits.
type stdio struct {
	io.Reader
	io.Writer
}

func (stdio) Close() error { return nil }

// A linkLog appends to a link's log file. It opens the file for each write, because the link may not exist yet. "link
// serve" does not log to stderr, because the other machine can read that, and would see what happens here.
type linkLog struct {
	dir  registry.Dir
	name string
}

func (l linkLog) Write(line []byte) (int, error) {
	file, err := courier.OpenLog(l.dir, l.name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}

// linkOptions returns the options for the process that holds a link. That process acts for every name in dir.
func linkOptions(dir registry.Dir, name string, log hclog.Logger) courier.Options {
	m := mailbox.Open(dir, "")
	return courier.Options{Dir: dir, Name: name, Ledger: m.Ledger(), Down: m.AcceptForDown, Log: log}
}
