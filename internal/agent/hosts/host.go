// Package hosts connects agent hosts to xfer-adapterd. All that is known about
// one host is a [Host] value in a file of its own: where it keeps its skills,
// MCP servers and hooks, the dialect that its hooks speak, and its limits.
package hosts

import (
	"errors"
	"fmt"
	"strings"
)

// A Host is a program that runs an agent.
type Host struct {
	Name  string // as --host takes it
	Title string // as its makers write it

	// Result is the most that one tool result can hold and still reach the model whole.
	Result Limit
	// DropsCalls says that the host may abandon a tool call without cancelling it.
	DropsCalls bool
	// CallSession is the key in a tool call's _meta that holds the session's id, if any does.
	CallSession string

	naming
	dialect
	waking
	setup
}

// A Scope is what counts as one agent, and so gets one name.
type Scope int

// The scopes.
const (
	PerProcess Scope = iota
	// PerProject is for a process with several chats whose tool calls do not say which chat made them.
	PerProject
	PerSession
)

// naming is how to tell a host's agents apart.
type naming struct {
	Scope Scope
	// Alone is for [PerSession]. It reports whether a process that was started so
	// has one user's chat at a time, each taking over from the last.
	Alone func(args, env []string) bool
	// Split says that different processes start the hooks and the MCP server.
	Split bool
	// ServerSession and ShellSession are the variables that hold the session's
	// id, in the MCP server and in the agent's shell, if any do.
	ServerSession, ShellSession string
	// ServerProject is the variable that holds the project, where the MCP server starts elsewhere.
	ServerProject string
}

// A Limit bounds a text. Lines is 0 if only the bytes count.
type Limit struct{ Bytes, Lines int }

// Generic stands for any other host. It has only [User.InstallInto].
var Generic = &Host{Name: "generic", Title: "the agent host", Result: Limit{Bytes: 20_000}, DropsCalls: true, setup: setup{overlay: "overlay-generic.md"}}

// All returns the hosts that [User.Install] can set up.
func All() []*Host { return []*Host{Claude, Codex, Copilot, Cursor, Gemini, Opencode, Qwen} }

// Names returns the name of each of [All].
func Names() []string {
	var names []string
	for _, host := range All() {
		names = append(names, host.Name)
	}
	return names
}

// Parse returns the host that a user typed, in any letter case. With an error
// it returns [Generic].
func Parse(s string) (*Host, error) {
	name := strings.ToLower(strings.TrimSpace(s))
	for _, host := range append(All(), Generic) {
		if host.Name == name {
			return host, nil
		}
	}
	fix := "pass --host " + strings.Join(Names(), ", ") + " or generic"
	if name == "" {
		return Generic, errors.New("no host was given; " + fix)
	}
	return Generic, fmt.Errorf("unknown host %q; %s", s, fix)
}

func (h *Host) String() string { return h.Name }
