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

// StatusTime bounds a listing's wait for a daemon that may be suspended.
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
	// A daemon that was killed leaves such an attempt too.
	answer, _ := control.CallWithin(dir, name, wire.Frame{Type: wire.TypeStatus}, StatusTime)
	runs := func(h wire.HandlerStatus) bool { return h.Error == "" && slices.Contains(begun, h.Name) }
	if answer.Status != nil && slices.ContainsFunc(answer.Status.Handlers, runs) {
		return activity.Busy
	}
	return activity.Unknown
}

// midAttempt returns the handlers that have an attempt with no outcome, as far as
// the Inbox can be read.
func midAttempt(inbox *store.Inbox) (handlers []string) {
	subscriptions, _ := inbox.Subscriptions()
	for name := range subscriptions {
		if p, _ := inbox.Progress(name); slices.ContainsFunc(p.Waiting, func(j store.Job) bool { return j.Interrupted }) {
			handlers = append(handlers, name)
		}
	}
	return handlers
}

// awaitsApproval reports whether an agent that a handler of name runs is waiting for its owner.
func awaitsApproval(dir registry.Dir, name string) bool {
	if !dir.Settings(name).Answers {
		return false
	}
	waiting, _ := mailbox.Open(dir, name).Ledger().Approvals() // A listing of names does without the ledger.
	return slices.ContainsFunc(waiting, func(a ledger.Approval) bool { return a.Name == name })
}
