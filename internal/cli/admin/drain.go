package admin

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// This file drains a daemon: it waits for the daemon's running attempts to end before a stop or a restart.

// awaitAttempts blocks until the daemon has no attempt in flight, has stopped, or has been replaced by a new process.
// old is an earlier status from that daemon. If awaitAttempts has to wait, it prints one notice that ends with
// advice. It calls each before every poll of the daemon's status.
func awaitAttempts(dir registry.Dir, name string, old wire.Status, advice string, each func()) {
	for said := false; ; time.Sleep(200 * time.Millisecond) {
		each()
		now, err := control.Status(dir, name)
		var work []string
		for _, h := range now.Handlers {
			for _, a := range h.Attempts {
				work = append(work, fmt.Sprintf("%s (%s, for %s)", inert.Short(a.ID, 40), h.Name, cli.Age(a.StartedAt)))
			}
		}
		switch {
		case errors.Is(err, control.ErrNoDaemon), err == nil && (work == nil || !now.StartedAt.Equal(old.StartedAt)):
			return
		case said:
		case err != nil:
			cli.Warn("%q does not answer: %v. %s", name, err, advice)
		default:
			cli.Hint("Waiting for %q to finish %s. %s", name, strings.Join(work, ", "), advice)
		}
		said = true
	}
}

// drainForRestart blocks until the daemon of name has no attempt in flight, and then tells the daemon to start no
// attempt for a minute. While waiting, it keeps renewing a drain of a few seconds, so the daemon soon resumes work if
// this process is interrupted.
func drainForRestart(dir registry.Dir, name string) error {
	status, err := control.Status(dir, name)
	isBusy := slices.ContainsFunc(status.Handlers, func(h wire.HandlerStatus) bool { return h.State == "busy" })
	switch {
	case err != nil: // A daemon that does not answer needs the restart, so this is not an error.
		return nil //nolint:nilerr // as above
	case isHandlerOf(dir, name):
		return fmt.Errorf("this runs in a handler of %q, and would be waiting for itself; add --now", name)
	case !dir.Metadata(name).Can(registry.CanDrain) && isBusy:
		return errCannotDrain(dir, name)
	case !dir.Metadata(name).Can(registry.CanDrain):
		return nil
	}
	hold := func(d time.Duration) {
		// The error is ignored, because the next status poll shows any problem.
		_, _ = control.Call(dir, name, wire.Frame{Type: wire.TypeDrain, Until: time.Now().Add(d)})
	}
	awaitAttempts(dir, name, status, "If you interrupt this, it goes on as it is. To cut that work short, add --now.", func() { hold(3 * time.Second) })
	hold(time.Minute)
	return nil
}

func errCannotDrain(dir registry.Dir, name string) error {
	return fmt.Errorf("the daemon %q is too old to drain; run %s, wait until status shows no busy handler, stop or restart it, and then run %s",
		name, dir.Command("pause", name), dir.Command("resume", name))
}

// isHandlerOf reports whether this process was started by a handler of name.
func isHandlerOf(dir registry.Dir, name string) bool {
	return os.Getenv("XFER_HANDLER") != "" && os.Getenv("XFER_NAME") == name && os.Getenv("XFER_DIR") == string(dir)
}
