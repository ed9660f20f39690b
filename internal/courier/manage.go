package courier

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

// The states of a link.
const (
	StateUp         = "up"
	StateConnecting = "connecting"
	StateDown       = "down"
)

// Status describes a link and its current state.
type Status struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Error says why the last connection ended, or could not be made.
	Error string `json:"error,omitempty"`
	// SSH or Command is set at the end that connects.
	SSH     string   `json:"ssh,omitempty"`
	Command string   `json:"command,omitempty"`
	Allow   []string `json:"allow,omitempty"`
	// PID is the process that holds the link, if one does.
	PID        int  `json:"pid,omitempty"`
	Background bool `json:"background,omitempty"`
	// Waiting counts the Handoffs in the link's outbox. GaveUp counts the Handoffs of the last week that were
	// refused or expired after their senders had stopped waiting.
	Waiting int `json:"waiting"`
	GaveUp  int `json:"gave_up"`
}

func statusOf(s link.Settings) Status {
	return Status{Name: s.Name, State: StateDown, SSH: s.SSH, Command: argv.Join(s.Command...), Allow: s.Allow}
}

// Connects reports whether this end opens the link.
func (s Status) Connects() bool { return s.SSH != "" || s.Command != "" }

// err returns why the link is not up, or nil if it is.
func (s Status) err() error {
	if s.State == StateUp {
		return nil
	}
	return errors.New(cmp.Or(s.Error, "it is still connecting"))
}

// StatusOf returns the status of a link. It does not start the link's holder. Any error is reported in
// Status.Error.
func StatusOf(l *ledger.Ledger, name string) Status {
	dir := l.Dir
	settings, err := link.Load(dir, name)
	status := statusOf(settings)
	if r, askErr := ask(dir, name, request{Op: opStatus}, 0); askErr == nil {
		status = r.Status
	} else if !registry.IsDead(askErr) {
		err = cmp.Or(err, askErr)
	}
	held, listErr := l.Undelivered(ledger.LinkQueue(name))
	if err = cmp.Or(err, listErr); err != nil {
		status.Error = err.Error()
	}
	for _, h := range held {
		if h.Lost() {
			status.GaveUp++
		} else {
			status.Waiting++
		}
	}
	return status
}

const namesFile = "names.json"

// Names returns the names at the far end of a link, and whether the link is up. If the link is down or the
// far end is slow to answer, it returns the cached names from [LastNames].
func Names(dir registry.Dir, name string) (names []link.Name, up bool) {
	r, err := ask(dir, name, request{Op: opNames}, namesTime)
	if names, up = r.Names, err == nil && r.Status.State == StateUp; !up || r.Error != "" {
		names = LastNames(dir, name)
	}
	return slices.DeleteFunc(names, func(n link.Name) bool { return registry.CheckName(n.Name) != nil }), up
}

// LastNames returns the names that the far end of a link last reported. It reads only a local cache.
func LastNames(dir registry.Dir, name string) (names []link.Name) {
	data, _ := os.ReadFile(dir.Link(name, namesFile))
	_ = json.Unmarshal(data, &names) // A link that was never up has none.
	return names
}

// Check tests a link by making a new connection with its saved settings. If that works, the link stays up. If
// it fails, Check stops the holder, unless a terminal or a service runs that holder.
func Check(ctx context.Context, dir registry.Dir, s link.Settings) error {
	r, err := ask(dir, s.Name, request{Op: opStatus}, 0)
	if err == nil && !r.Status.Background && r.Status.Connects() { // Do not stop a terminal's or a service's holder.
		r, err = ask(dir, s.Name, request{Op: opRedial}, wholeAttempt)
		return cmp.Or(err, r.Status.err())
	}
	if _, err := Down(dir, s.Name); err != nil {
		return err
	}
	r, err = startAndAsk(ctx, dir, s, opConnect, wholeAttempt)
	if err != nil || r.Status.State == StateUp {
		return err
	}
	_, err = Down(dir, s.Name)
	return errors.Join(r.Status.err(), err)
}

// Down stops the process that holds a link, and reports whether there was one.
func Down(dir registry.Dir, name string) (wasHeld bool, err error) {
	lock, wasHeld, err := stop(dir, name)
	if err == nil {
		lock.Unlock()
	}
	return wasHeld, err
}

func stop(dir registry.Dir, name string) (lock *durable.Lock, wasHeld bool, err error) {
	lock, err = lockLink(dir, name, func() error {
		wasHeld = true
		_, _ = ask(dir, name, request{Op: opStop}, 0) // The lock shows whether the holder stopped.
		return nil
	})
	return lock, wasHeld, err
}

// Remove stops a link and deletes it. If mail is waiting for the link, Remove fails unless force is true. It
// fails the open tasks that cross the link, tries to report that to the other machine, and returns the number
// of those tasks. untold is true if some reports were discarded, so that the other machine will never get
// them.
func Remove(ctx context.Context, l *ledger.Ledger, name string, force bool) (failed int, untold bool, err error) {
	dir := l.Dir
	if count := StatusOf(l, name).Waiting; count > 0 && !force {
		return 0, false, fmt.Errorf("messages still wait for the link %s (%d); send them with: %s; or discard them by adding --force", name, count, dir.Command("link", "up", name))
	}
	if failed, err = l.FailLink(name); err != nil {
		return 0, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, FirstAttempt(0))
	defer cancel()
	words, _ := l.Undelivered(ledger.LinkQueue(name))
	s, _ := link.Load(dir, name)
	if words = slices.DeleteFunc(words, ledger.Held.Lost); len(words) > 0 && Connect(ctx, dir, s) == nil {
		for _, word := range words {
			_, _ = outbox.Await(ctx, l, word.ID) // Undelivered reports are counted below.
		}
	}
	lock, _, err := stop(dir, name)
	if err != nil {
		return failed, false, err
	}
	defer lock.Unlock()
	// Remove the settings first. The link then stops existing in one step, and nothing can start it again.
	if err := cmp.Or(os.Remove(dir.Link(name, registry.LinkSettings)), os.RemoveAll(dir.Link(name))); err != nil {
		return failed, false, err
	}
	late, err := l.FailLink(name)
	if !s.Connects() || err != nil { // The other machine gets the remaining reports if it connects again.
		return failed + late, false, err
	}
	left, err := l.Discard(ledger.LinkQueue(name))
	return failed + late, left > 0, err
}

// stopTime is how long a holder gets to finish storing what has arrived.
const stopTime = 15 * time.Second

// lockLink takes the lock that makes this process the only holder of a link. While another process has the
// lock, lockLink calls held repeatedly. It stops waiting if held returns an error, or after stopTime.
func lockLink(dir registry.Dir, name string, held func() error) (*durable.Lock, error) {
	for deadline := time.Now().Add(stopTime); ; time.Sleep(10 * time.Millisecond) {
		lock, err := durable.TryLock(dir.Link(name, "lock"))
		if !errors.Is(err, durable.ErrLocked) {
			return lock, err
		}
		if err := held(); err != nil {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the process that holds the link %s does not stop; if it is suspended, resume it (lsof finds it by %s)", name, dir.Link(name, "lock"))
		}
	}
}
