// Package activity records whether each name's agent is busy, idle or waiting for approval, as its host's hooks
// report. Hooks write the state with [Set], and other processes read it with [Of].
package activity

import (
	"encoding/json"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A State is what an agent is doing.
type State string

// The states. A name that has no agent is also Unknown.
const (
	Busy          State = "busy"
	Idle          State = "idle"
	NeedsApproval State = "needs-approval"
	Unknown       State = "unknown"
)

const file = "activity.json"

// A record is the content of the activity file. It is valid only while its Host process is running.
type record struct {
	State State            `json:"state"`
	Host  identity.Process `json:"host"`
}

// Of returns the state of name's agent.
func Of(dir registry.Dir, name string) State {
	var r record
	data, _ := os.ReadFile(dir.State(name, file)) // most names have none
	if json.Unmarshal(data, &r) != nil || !r.Host.Alive() {
		return Unknown
	}
	switch r.State {
	case Busy, Idle, NeedsApproval:
		return r.State
	}
	return Unknown
}

// SetSince reports whether name's state has been set after t.
func SetSince(dir registry.Dir, name string, t time.Time) bool {
	info, err := os.Stat(dir.State(name, file))
	return err == nil && info.ModTime().After(t)
}

// Clear records that name has no agent, although the host process may still be running.
func Clear(dir registry.Dir, name string) error {
	return durable.IgnoreMissing(os.Remove(dir.State(name, file)))
}

// Set records the state of name's agent, which runs in host. It does not sync,
// since the record means nothing after a restart.
func Set(dir registry.Dir, name string, host identity.Process, s State) error {
	data, err := json.Marshal(record{s, host})
	if err != nil {
		return err
	}
	return durable.Replace(dir.State(name, file), data, 0o600)
}
