// Package wake does an MCP server's background work between tool calls. It runs the daemon for each agent's name,
// and wakes an idle agent when mail arrives, if the agent's host can be woken by something other than a hook.
// Start reading at [Beside].
package wake

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/notice"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const (
	// callLimit is the timeout of a call to the host. Hooks block while a wake is in progress, and their own
	// timeout is 10 seconds.
	callLimit = 5 * time.Second
	// A failed wake is retried after a pause that doubles from firstPause up to longestPause.
	firstPause, longestPause = time.Second, time.Minute
)

// Beside returns a Daemon that wakes the name's agent when mail arrives. It also runs daemon, unless the name
// already has a running daemon.
func Beside(r seat.Request, daemon seat.Daemon) seat.Daemon {
	return func(ctx context.Context, name string, ready func()) error {
		var waking sync.WaitGroup
		defer waking.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		if r.Host.Wake != nil && !r.Headless() {
			waking.Go(func() { rouse(ctx, r, name) })
		}
		if _, err := control.Status(r.Dir, name); errors.Is(err, control.ErrNoDaemon) {
			return daemon(ctx, name, ready)
		}
		ready()
		<-ctx.Done()
		return nil
	}
}

func facts(r seat.Request) hosts.Agent {
	a := r.Facts()
	a.Dial = func(ctx context.Context, path string) (hosts.Socket, error) { return dial(ctx, path, r.Process) }
	return a
}

// rouse wakes name's agent whenever mail that may wake it arrives, until ctx ends.
func rouse(ctx context.Context, r seat.Request, name string) {
	agent := notice.For(r, name)
	current := func() (string, bool) {
		s := seat.Of(r.Dir, name)
		if s == nil || !s.Occupied() {
			return "", false
		}
		return s.Session, s.Session != "" || r.Host.Scope != hosts.PerSession
	}
	pause := retry.Backoff{First: firstPause, Last: longestPause}
	for failing := false; ; {
		err := agent.Rouse(ctx, false, current, func(text string) error {
			ctx, cancel := context.WithTimeout(ctx, callLimit)
			defer cancel()
			return r.Host.Wake(ctx, facts(agent.Request), text)
		})
		switch {
		case ctx.Err() != nil, errors.Is(err, errors.ErrUnsupported):
			return
		case err == nil:
			pause.Reset()
		case !failing:
			report(r, name, err)
		}
		if failing = err != nil; failing {
			retry.Sleep(ctx, pause.Next())
		}
	}
}

// report writes a failed wake to the name's log, if the log can be opened.
func report(r seat.Request, name string, err error) {
	if log, openErr := r.Dir.OpenLog(name); openErr == nil {
		defer log.Close()
		fmt.Fprintf(log, "%s [WARN]  cannot wake the agent: %s\n", time.Now().Format("2006-01-02T15:04:05.000Z0700"), inert.Short(err.Error(), 500))
	}
}
