package view

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A Handler is the state of one of the handlers that the daemon last ran with.
type Handler struct {
	Name string `json:"name"`
	// State is idle, busy, failing (it cannot run) or stopped.
	State string `json:"state"`
	PID   int    `json:"pid,omitempty"`
	// Backlog counts the Handoffs that the handler has not finished yet.
	Backlog   int    `json:"backlog"`
	Dead      int    `json:"dead"`
	LastError string `json:"last_error,omitempty"`
	// Warning is set if the handler has reached its daily_tokens, or if its tokens cannot be counted.
	Warning string `json:"warning,omitempty"`
	// Attempts are the attempts in flight, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
}

// An Attempt is one attempt of a handler to handle a Handoff. ID is the Handoff's id.
type Attempt struct {
	ID         string     `json:"id"`
	Number     int        `json:"attempt"`
	StartedAt  store.Time `json:"started_at"`
	AgeSeconds float64    `json:"age_seconds"`
}

// ClosedTask returns the task of a dead job in m's Inbox, and whether that task is closed.
func ClosedTask(m *mailbox.Mailbox, job store.DeadJob) (task.Task, bool) {
	t, _ := m.Ledger().Get(task.Key{ID: job.ID, From: job.From})
	return t, t.Closed()
}

// Handlers returns the handlers of name, sorted by their names.
func Handlers(dir registry.Dir, name string) ([]Handler, error) {
	live, _ := control.Status(dir, name) // If the daemon does not answer, the handlers show as stopped.
	return handlers(mailbox.Open(dir, name).Inbox(), live.Handlers)
}

func handlers(inbox *store.Inbox, live []wire.HandlerStatus) ([]Handler, error) {
	subscriptions, err := inbox.Subscriptions()
	if err != nil {
		return nil, err
	}
	for _, s := range live { // A handler that was removed is listed while it finishes.
		if subscriptions[s.Name] == nil && subscriptions != nil {
			subscriptions[s.Name] = store.Subscription{}
		}
	}
	all := []Handler{}
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		progress, err := inbox.Progress(name)
		if err != nil {
			return nil, err
		}
		h := Handler{Name: name, State: "stopped", Dead: len(progress.Dead), LastError: progress.LastError.Note}
		if h.Backlog, err = inbox.Backlog(progress, subscriptions[name]); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(live, func(s wire.HandlerStatus) bool { return s.Name == name }); i >= 0 {
			h.State, h.PID, h.Warning, h.LastError = live[i].State, live[i].PID, live[i].Warning, cmp.Or(live[i].Error, h.LastError)
			for _, a := range live[i].Attempts {
				h.Attempts = append(h.Attempts, Attempt{a.ID, a.Number, at(a.StartedAt), time.Since(a.StartedAt).Round(time.Millisecond).Seconds()})
			}
		}
		all = append(all, h)
	}
	return all, nil
}
