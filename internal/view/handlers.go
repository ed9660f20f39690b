package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A Handler is the state of one of the handlers that the daemon last ran with.
type Handler struct {
	Name string `json:"name"`
	// State is idle, busy, failing (its plugin does not start) or stopped.
	State string `json:"state"`
	PID   int    `json:"pid,omitempty"`
	// Backlog counts the Handoffs that it has still to finish.
	Backlog   int    `json:"backlog"`
	Dead      int    `json:"dead"`
	LastError string `json:"last_error,omitempty"`
	// Warning says that it has reached its daily_tokens, or that they cannot be counted.
	Warning string `json:"warning,omitempty"`
}

// Handlers returns the handlers of name, in order.
func Handlers(dir registry.Dir, name string) ([]Handler, error) {
	live, _ := control.Status(dir, name) // without it they show as stopped
	return handlers(mailbox.Open(dir, name).Inbox(), live.Handlers)
}

func handlers(inbox *store.Inbox, live []wire.HandlerStatus) ([]Handler, error) {
	subscriptions, err := inbox.Subscriptions()
	if err != nil {
		return nil, err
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
		}
		all = append(all, h)
	}
	return all, nil
}
