package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/notice"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

const (
	// exitWake is the exit status that makes the agent host, or our script inside it, wake the agent and show it the
	// hook's stderr.
	exitWake = 2
	// eventLimit is how long the hook waits for the agent host to write its event to stdin.
	eventLimit = 2 * time.Second
	// lockLimit is the total time that a hook may spend waiting for locks. It is short because the agent host is
	// blocked until the hook exits.
	lockLimit = 1500 * time.Millisecond
)

type hookFlags struct {
	host      string
	wait      time.Duration
	anySender bool
}

func hookCommand(p *Place) *cobra.Command {
	var f hookFlags
	// A hook that exits with a failure could block its agent host, so errors are only printed as warnings.
	excuse := func(_ *cobra.Command, err error) error {
		if err != nil {
			Warn("xfer-adapterd hook: %v", err)
		}
		return nil
	}
	cmd := &cobra.Command{
		Use:     "hook --host HOST",
		Short:   "tell an agent about new messages; its host runs this",
		Example: `  echo '{"hook_event_name":"Stop"}' | xfer hook --host claude`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			wake, err := f.run(cmd.Context(), p)
			if err != nil || wake == "" {
				return excuse(cmd, err)
			}
			fmt.Fprintln(os.Stderr, wake)
			return &Exit{Status: exitWake}
		},
	}
	cmd.SetFlagErrorFunc(excuse)
	cmd.Flags().StringVar(&f.host, "host", "", "the `HOST` that runs the hook: "+strings.Join(hosts.Names(), ", "))
	cmd.Flags().Var(durationFlag(&f.wait), "wait", "wait this long for a message, then exit 2 with the notice on stderr, which wakes the agent")
	cmd.Flags().BoolVar(&f.anySender, "any-sender", false, "with --wait, wake for an unverified message too")
	return cmd
}

// run reads the agent host's event from stdin, and writes the hook's response to stdout. With --wait it instead waits
// for a message, and returns the notice with which to wake the agent.
func (f *hookFlags) run(ctx context.Context, p *Place) (wake string, err error) {
	signal.Ignore(syscall.SIGPIPE)
	agentHost, err := hosts.Parse(f.host)
	if err != nil {
		return "", err
	}
	dir, err := p.Dir()
	if err != nil {
		return "", err
	}
	events := make(chan hosts.Event, 1)
	go func() { events <- agentHost.ParseEvent(os.Stdin, os.Environ()) }()
	var event hosts.Event
	select {
	case event = <-events:
	case <-time.After(eventLimit):
		event = agentHost.ParseEvent(strings.NewReader(""), os.Environ())
	}
	request := seat.ForHook(dir, p.NameFlag, event)
	if f.wait > 0 {
		ctx, cancel := context.WithTimeout(ctx, f.wait)
		defer cancel()
		return notice.Wait(ctx, request, event, f.anySender)
	}
	durable.LimitWaits(lockLimit)
	text, err := notice.Announce(request, event)
	_, writeErr := os.Stdout.Write(event.Output(text))
	return "", cmp.Or(err, writeErr)
}
