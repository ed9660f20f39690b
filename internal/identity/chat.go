package identity

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// SeatFile is the file in a name's state folder that says which agent has the
// name. Package seat writes it, with the keys of a [Chat] among its own.
const SeatFile = "seat.json"

// A Chat is what a command needs to know about an agent, to tell whether it runs
// in that agent's shell. It is no proof: a label proves only the process.
type Chat struct {
	// Asked is the --name or XFER_NAME that the agent had, whether or not it got that.
	Asked string `json:"asked,omitempty"`
	// Shared says that its host runs several agents in one process.
	Shared  bool   `json:"shared,omitempty"`
	Project string `json:"project"`
	// Sessions are the ids of those that have had the name, the latest first.
	Sessions []string `json:"sessions,omitempty"`
	// Variable holds a session's id in its shell, if any does.
	Variable string `json:"variable,omitempty"`
}

// chatOf returns the zero Chat if no agent has had name.
func chatOf(dir registry.Dir, name string) (c Chat) {
	if data, err := os.ReadFile(dir.State(name, SeatFile)); err == nil {
		_ = json.Unmarshal(data, &c) // the next hook mends damage
	}
	return c
}

// ownChat returns proofs without the names of the other chats in the caller's
// agent host. The session in its environment decides, else its directory.
func ownChat(dir registry.Dir, proofs []Proof) []Proof {
	var own []Proof
	deepest := -1
	cwd, _ := os.Getwd() // one that is gone is in no project
	for _, p := range proofs {
		c := chatOf(dir, p.Name)
		if !c.Shared || p.PID == os.Getpid() {
			return proofs
		}
		session := os.Getenv(c.Variable)
		switch depth := len(c.Project); {
		case slices.Contains(c.Sessions, session):
			return []Proof{p}
		case session != "" && len(c.Sessions) > 0, len(proofs) > 1 && !Within(cwd, c.Project):
		case depth > deepest:
			own, deepest = []Proof{p}, depth
		case depth == deepest:
			own = nil // two chats in one project
		}
	}
	return own
}

// Within reports whether path is folder or lies below it, links aside.
func Within(path, folder string) bool {
	plain := func(path string) string {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		return strings.TrimSuffix(path, "/") + "/"
	}
	return strings.HasPrefix(plain(path), plain(folder))
}

// Reserve attaches an ancestor of this process to name, by the rules of the
// name's daemon, whether or not one runs.
func Reserve(dir registry.Dir, name string, p Process) error {
	gate := Gate{Dir: dir, Name: name}
	return gate.Attach(Me(), p.PID)
}

// Release ends name's attachment, if it is that of one of those processes.
func Release(dir registry.Dir, name string, processes ...Process) error {
	a, ok := Attached(dir, name)
	if !ok || !slices.Contains(processes, Process{a.PID, a.Start, a.Boot}) {
		return nil
	}
	return durable.IgnoreMissing(os.Remove(dir.State(name, attachmentFile)))
}
