package view

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A NameState is the current state of one name.
type NameState struct {
	Name string
	// Host and Cwd are the values that the name's holder reports, or last reported.
	Host, Cwd string
	Running   bool
	// Borrowed is true if the name is held only by commands while they run, and so never shows as running.
	Borrowed bool
	// Far is true if the name is across a link. LinkDown is true if that link is not connected.
	Far, LinkDown bool
	// Activity is what the name's agent or handlers are doing, if known.
	Activity string
	Paused   bool
	Groups   []string
	Pending  int
	// Trouble says which handler is failing, or why the Inbox cannot be read.
	Trouble string
}

// A name is a NameState, together with the feed's position in that name's Inbox and runs.
type name struct {
	NameState
	inbox *store.Inbox
	read  store.Cursor
	// paths are the name's files and folders in the directory.
	paths []string
	// run is the last run that was reported. Its Stopped is zero until its end has been reported too.
	run ledger.Run
	// gone is true if the name has left the directory. The feed remembers such a name, so that nothing is
	// reported twice if it returns.
	gone bool
	// again is when to read the name again even if no file has changed.
	again time.Time
}

// holder updates n with the process that holds the name. It returns the name's starts and
// stops since the last call.
func (f *feed) holder(n *name) (events []Event) {
	runs, _ := f.ledger.Runs(n.Name) // The queries that follow report the ledger's errors.
	m := f.dir.Metadata(n.Name)
	socket, noSocket := os.Lstat(f.dir.Socket(n.Name))
	// A command that borrows a name does not count as a run. Its metadata identifies it as a borrower, but that
	// file is created just after the socket and removed just before it.
	mayBeCommand := m.Can(registry.Borrowed) || m.Name == "" && !n.Running && f.dir.Locked(n.Name)
	n.Running = noSocket == nil && !mayBeCommand && f.running(n.Name)
	n.Borrowed = !n.Running && (f.dir.Settings(n.Name).Borrowed || (m.Can(registry.Borrowed) && len(runs) == 0))
	n.Cwd, n.Activity = cmp.Or(f.dir.LastCwd(n.Name), n.Cwd), ""
	n.Paused, n.gone = f.dir.Paused(n.Name), noSocket != nil && !f.dir.Known(n.Name) && !n.inbox.Exists()
	if n.Running {
		n.Host, n.Cwd = cmp.Or(m.Host, m.PeerKind()), m.Cwd
		if m.PeerKind() != registry.KindAdapterd {
			n.Activity = m.Status
		} else if state := Activity(f.dir, n.Name); state != activity.Unknown {
			n.Activity = string(state)
		}
		// pi records no runs, and our own daemon may not have recorded this one yet.
		if started := time.UnixMilli(cmp.Or(m.StartedAt, socket.ModTime().UnixMilli())); len(runs) == 0 || runs[len(runs)-1].Started.Before(started) {
			runs = append(runs, ledger.Run{Started: started})
		}
	}
	for _, run := range runs {
		events = append(events, n.follow(run)...)
	}
	if !n.Running && n.unfinished() {
		note := ""
		if durable.Exists(f.dir.Socket(n.Name)) && !m.Can(registry.Borrowed) {
			note = "it was killed, or crashed"
		}
		if end := n.stop(time.Now(), note); f.live {
			events = append(events, end)
		} else { // The time of the stop is unknown, so put a note on the start event.
			events[len(events)-1].Note = "it has since been killed, or crashed"
		}
	}
	return events
}

// unfinished reports whether a start has been reported, and no end after it.
func (n *name) unfinished() bool { return !n.run.Started.IsZero() && n.run.Stopped.IsZero() }

// follow returns the start and stop events of run that have not been reported yet.
func (n *name) follow(run ledger.Run) (events []Event) {
	if run.Started.After(n.run.Started) {
		start := Event{At: at(run.Started), Type: Started, Name: n.Name}
		if n.unfinished() {
			start.Note = "the end of its last run was not seen"
		}
		events, n.run = append(events, start), ledger.Run{Started: run.Started}
	}
	if run.Started.Equal(n.run.Started) && !run.Stopped.IsZero() && n.unfinished() {
		events = append(events, n.stop(run.Stopped, ""))
	}
	return events
}

func (n *name) stop(when time.Time, note string) Event {
	n.run.Stopped = when
	return Event{At: at(when), Type: Stopped, Name: n.Name, Note: note}
}

// mail returns an event for each Handoff that has arrived since the last call. If live is false, it only
// moves to the end of the Inbox.
func (n *name) mail(live bool) (events []Event, err error) {
	if !live {
		end, err := n.inbox.End()
		if err == nil {
			n.read, err = n.inbox.CursorAt(end)
		}
		return nil, err
	}
	from, replaced, err := n.inbox.Resume(n.read)
	if err != nil {
		return nil, err
	}
	end, err := n.inbox.Walk(from, func(e *store.Entry) error {
		events = append(events, arrival(n.Name, e))
		return nil
	})
	if err != nil || end == from && !replaced {
		return nil, err
	}
	read, err := n.inbox.CursorAt(end)
	if err != nil {
		return nil, err
	}
	n.read = read
	return events, nil
}

// askAgain is the polling interval for state that no file reflects. For example, no file changes when a plugin
// fails to start or recovers, so its daemon is polled while the plugin's state is in doubt.
const askAgain = 3 * time.Second

// work reads how much mail is pending for n, and whether its handlers are failing.
func (f *feed) work(n *name) error {
	count, err := n.inbox.Count()
	if err != nil {
		return err
	}
	n.Pending = count.Pending
	handlers, err := n.inbox.Subscriptions()
	if err != nil || len(handlers) == 0 || !n.Running {
		return err
	}
	answer, _ := control.CallWithin(f.dir, n.Name, wire.Frame{Type: wire.TypeStatus}, StatusTime)
	if answer.Status == nil || time.Since(n.run.Started) < askAgain {
		n.again = time.Now().Add(askAgain)
	}
	for _, h := range cmp.Or(answer.Status, new(wire.Status)).Handlers {
		if h.Error != "" {
			n.Trouble, n.again = fmt.Sprintf("handler %s cannot start: %s", h.Name, h.Error), time.Now().Add(askAgain)
			return nil
		}
	}
	for _, handler := range slices.Sorted(maps.Keys(handlers)) {
		p, err := n.inbox.Progress(handler)
		if err != nil {
			return err
		}
		n.Trouble = cmp.Or(n.Trouble, failing(handler, p))
	}
	return nil
}

func failing(handler string, p store.Progress) string {
	retrying := slices.ContainsFunc(p.Waiting, func(j store.Job) bool { return j.Attempts > 1 || j.Attempts == 1 && !j.Interrupted })
	switch {
	case retrying:
		return fmt.Sprintf("handler %s is failing: %s", handler, p.LastError.Note)
	case len(p.Dead) > 0:
		return fmt.Sprintf("handler %s gave up on %d: %s", handler, len(p.Dead), p.LastError.Note)
	}
	return ""
}
