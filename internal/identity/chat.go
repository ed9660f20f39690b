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

// SeatFile is the file in a name's state folder that records which agent has the name. Package seat writes it. Its
// JSON includes the fields of a [Chat].
const SeatFile = "seat.json"

// A Chat has the facts that a command needs to tell whether it is running in a given agent's shell. These facts
// are not proof: a label proves only the process, not the chat within it.
type Chat struct {
	// Asked is the name that the agent asked for with --name or XFER_NAME, whether or not it got that name.
	Asked string `json:"asked,omitempty"`
	// Shared is true if the agent's host runs several agents in one process.
	Shared  bool   `json:"shared,omitempty"`
	Project string `json:"project"`
	// Sessions has the ids of the sessions that have had the name, the latest first.
	Sessions []string `json:"sessions,omitempty"`
	// Variable names the environment variable that holds the session's id in the agent's shell, if there is one.
	Variable string `json:"variable,omitempty"`
}

// chatOf returns the zero Chat if no agent has had name.
func chatOf(dir registry.Dir, name string) (c Chat) {
	if data, err := os.ReadFile(dir.State(name, SeatFile)); err == nil {
		_ = json.Unmarshal(data, &c) // The next hook rewrites a damaged file.
	}
	return c
}

// ownChat removes from proofs the names of other chats that run in the same host process as the caller. It
// identifies the caller's chat by the session id in the environment, or failing that by the working directory.
func ownChat(dir registry.Dir, proofs []Proof) []Proof {
	var own []Proof
	deepest := -1
	cwd, _ := os.Getwd() // A deleted working directory is in no project.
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

// Within reports whether path is folder or lies below it, after resolving symbolic links.
func Within(path, folder string) bool {
	plain := func(path string) string {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		return strings.TrimSuffix(path, "/") + "/"
	}
	return strings.HasPrefix(plain(path), plain(folder))
}

// Reserve attaches p, an ancestor of this process, to name. It applies the rules of [Gate.Attach], and works
// whether or not the name's daemon is running.
func Reserve(dir registry.Dir, name string, p Process) error {
	gate := Gate{Dir: dir, Name: name}
	return gate.Attach(Me(), p.PID)
}

// Release removes name's attachment, if the attached process is one of processes.
func Release(dir registry.Dir, name string, processes ...Process) error {
	a, ok := Attached(dir, name)
	if !ok || !slices.Contains(processes, Process{a.PID, a.Start, a.Boot}) {
		return nil
	}
	return durable.IgnoreMissing(os.Remove(dir.State(name, attachmentFile)))
}
