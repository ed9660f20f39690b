package admin

import (
	"context"
	"os"
	"os/exec"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/child/foreground"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// upWithCommand runs a daemon for as long as command runs. Once the command has started, the error that it returns is
// a [cli.Exit] with the command's exit status.
func upWithCommand(dir registry.Dir, options host.Options, flags logFlags, command []string) error {
	child := exec.Command(command[0], command[1:]...)
	if child.Err != nil {
		return &cli.Exit{Status: foreground.NotFound, Err: child.Err}
	}
	var err error
	if options.Name, err = host.ResolveName(options); err != nil {
		return err
	}
	log, err := dir.OpenLog(options.Name)
	if err != nil {
		return err
	}
	defer log.Close()
	options.RunsCommand, options.OnHandoffOutput = true, log
	if options.Logger, err = flags.logger(durable.BoundedLog{Writer: log, Path: log.Name()}); err != nil {
		return err
	}
	signals := foreground.Catch()
	d, err := openDaemon(options)
	if err != nil {
		return err
	}

	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	child.Env = append(os.Environ(), "XFER_NAME="+d.Name(), "XFER_DIR="+string(dir))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var ended chan error
	err = d.Run(ctx, func() {
		ended = make(chan error, 1)
		go func() {
			defer stop()
			status, err := foreground.Run(child, signals)
			ended <- &cli.Exit{Status: status, Err: err}
		}()
	})
	if ended == nil {
		return err
	}
	// The daemon may have stopped first, because it lost its name. The command still has the terminal, so wait for
	// it.
	status := <-ended
	if err != nil {
		cli.Warn("%v", err)
	}
	// Warn about undelivered mail here, because the daemon's log goes to a file and the user does not see it.
	if err := outbox.Stranded(upgrade.Open(dir), d.Name()); err != nil {
		cli.Warn("%v", err)
	}
	return status
}
