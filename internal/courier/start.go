package courier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// startTime is how long a new holder in the background gets to start listening.
const startTime = 10 * time.Second

var errNotConnected = errors.New("the other machine opens it, and is not connected")

// reach connects to the holder of a link. If there is none and this end opens the link, reach starts one.
func reach(dir registry.Dir, s link.Settings) (c *net.UnixConn, err error) {
	switch c, err = dial(dir, s.Name); {
	case err == nil:
		return c, nil
	case !registry.IsDead(err):
		return nil, control.Blocked("@"+s.Name, err)
	case !s.Connects():
		return nil, errNotConnected
	}
	if err := start(dir, s); err != nil {
		return nil, fmt.Errorf("it cannot be started (%w); run: %s", err, dir.Command("link", "up", s.Name))
	}
	for range retry.For(startTime, 2*time.Millisecond) {
		if c, err = dial(dir, s.Name); err == nil {
			return c, nil
		}
	}
	return nil, fmt.Errorf("it does not start; see %s", LogFile(dir, s.Name))
}

// start runs a link's holder in the background. It does so through a shell that exits at once, so that the
// holder is not in the caller's process tree. The holder has no terminal.
func start(dir registry.Dir, s link.Settings) error {
	program, err := argv.Adapterd()
	if err != nil {
		return err
	}
	log, err := OpenLog(dir, s.Name)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("/bin/sh", "-c", `"$@" &`, "sh", program, "link", "up", s.Name, "--dir", string(dir), "--background")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = environ()
	return cmd.Run()
}

// environ returns the environment for a child, without the variables that are meant only for this process.
func environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "XFER_") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
	})
}

// LogFile returns the path of the file that a link logs to when it has no terminal.
func LogFile(dir registry.Dir, name string) string { return dir.Link(name, "log") }

// OpenLog opens the link's [LogFile] for appending, and first trims it if it has grown large.
func OpenLog(dir registry.Dir, name string) (*os.File, error) {
	durable.TrimLog(LogFile(dir, name))
	return os.OpenFile(LogFile(dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// Attend keeps a link up until ctx ends or the link is removed. It calls note with a message for the user
// when the link goes down or comes back. It restarts the link's holder if that dies, but not if the user
// stops it.
func Attend(ctx context.Context, dir registry.Dir, name string, note func(string)) {
	down, stopped := false, false
	report := func(cause error) {
		if cause != nil && ctx.Err() == nil {
			note(fmt.Sprintf("%v; its tasks stay queued, and this command keeps waiting", errDown(name, cause)))
		} else if cause == nil && down {
			note(fmt.Sprintf("the link %s is up again", name))
		}
		down = cause != nil
	}
	socket := dir.LinkSocket(name)
	spec := watch.Spec{Dirs: []string{dir.Link(name)}, Alone: true, Match: func(path string) bool { return path == socket }}
	_ = watch.Until(ctx, spec, func() (bool, time.Time, error) {
		c, err := dial(dir, name)
		if s, gone := link.Load(dir, name); gone != nil {
			return true, time.Time{}, nil //nolint:nilerr // Removing a link fails its tasks.
		} else if err != nil && stopped {
			err = fmt.Errorf("it was stopped; to start it, run: %s", dir.Command("link", "up", name))
		} else if err != nil {
			c, err = reach(dir, s)
		}
		if err != nil {
			report(err)
			return false, time.Time{}, nil
		}
		stopped = follow(ctx, c, report)
		return false, time.Now().Add(100 * time.Millisecond), nil
	})
}

// follow reports each change of a link's state until its holder stops or ctx ends.
// It returns true if the user stopped a link that this end opens. It closes conn.
func follow(ctx context.Context, conn *net.UnixConn, report func(cause error)) (stopped bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = wire.Write(conn, request{Op: opAttend, Agent: agentSocket()}) // If this fails, so does the read.
	for responses := json.NewDecoder(conn); ; {
		var r response
		switch err := responses.Decode(&r); {
		case err != nil:
			return stopped
		case r.Stopped:
			stopped = r.Status.Connects()
		case r.Status.State != StateConnecting:
			report(r.Status.err())
		}
	}
}
