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

// This file waits for a daemon's attempts to end, before it is stopped or restarted.

// awaitAttempts returns when the daemon that gave the status old has no attempt in flight, or is
// gone. If it must wait, it says so, with advice. It calls each before every look.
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

// drainForRestart returns when the daemon of name has no attempt in flight, and will begin
// none for a minute. If this process ends sooner, the daemon goes on within seconds.
func drainForRestart(dir registry.Dir, name string) error {
	status, err := control.Status(dir, name)
	isBusy := slices.ContainsFunc(status.Handlers, func(h wire.HandlerStatus) bool { return h.State == "busy" })
	switch {
	case err != nil: // A daemon that does not answer needs the restart.
		return nil //nolint:nilerr // as above
	case isHandlerOf(dir, name):
		return fmt.Errorf("this runs in a handler of %q, and would be waiting for itself; add --now", name)
	case !dir.Metadata(name).Can(registry.CanDrain) && isBusy:
		return errCannotDrain(dir, name)
	case !dir.Metadata(name).Can(registry.CanDrain):
		return nil
	}
	hold := func(d time.Duration) {
		_, _ = control.Call(dir, name, wire.Frame{Type: wire.TypeDrain, Until: time.Now().Add(d)}) // The next look finds any trouble.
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
