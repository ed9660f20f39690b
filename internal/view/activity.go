package view

import (
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// StatusTime is how long a listing waits for a daemon's status. The daemon may be suspended, and never answer.
const StatusTime = 200 * time.Millisecond

// Activity returns what name's agent is doing. A name whose agent has reported
// nothing is busy while one of its handlers runs.
func Activity(dir registry.Dir, name string) activity.State {
	if state := activity.Of(dir, name); state != activity.Unknown {
		return state
	}
	begun := midAttempt(store.Open(dir.Inbox(name)))
	if len(begun) == 0 {
		return activity.Unknown
	}
	// A killed daemon also leaves an attempt with no outcome, so check that the handler is running.
	answer, _ := control.CallWithin(dir, name, wire.Frame{Type: wire.TypeStatus}, StatusTime)
	runs := func(h wire.HandlerStatus) bool { return h.Error == "" && slices.Contains(begun, h.Name) }
	if answer.Status != nil && slices.ContainsFunc(answer.Status.Handlers, runs) {
		return activity.Busy
	}
	return activity.Unknown
}

// midAttempt returns the handlers that have an attempt with no recorded outcome. It ignores
// errors in reading the Inbox.
func midAttempt(inbox *store.Inbox) (handlers []string) {
	subscriptions, _ := inbox.Subscriptions()
	for name := range subscriptions {
		if p, _ := inbox.Progress(name); slices.ContainsFunc(p.Waiting, func(j store.Job) bool { return j.Interrupted }) {
			handlers = append(handlers, name)
		}
	}
	return handlers
}

// awaitsApproval reports whether an agent run by one of name's handlers is waiting for its owner's approval.
func awaitsApproval(dir registry.Dir, name string) bool {
	if !dir.Settings(name).Answers {
		return false
	}
	waiting, _ := mailbox.Open(dir, name).Ledger().Approvals() // A listing of names must work without the ledger.
	return slices.ContainsFunc(waiting, func(a ledger.Approval) bool { return a.Name == name })
}
