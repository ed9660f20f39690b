// Package hosts connects agent hosts, such as Claude Code, to xfer-adapterd. It installs our entries in a host's
// settings, parses the host's hook events, and formats the answers.
//
// Everything known about one host is in a [Host] value, in a file of its own: where the host keeps its skills, MCP
// servers and hooks, the format of its hook events, and its limits. Start reading at [Host] and claude.go, then
// [User.Install] and [Host.ParseEvent].
package hosts

import (
	"errors"
	"fmt"
	"strings"
)

// A Host is a program that runs an agent.
type Host struct {
	Name  string // the value for --host
	Title string // the product name, for display

	// Result is the most that one tool result can hold and still reach the model whole.
	Result Limit
	// DropsCalls is true if the host may abandon a tool call without cancelling it.
	DropsCalls bool
	// CallSession is the key in a tool call's _meta that holds the session's id, or "" if there is none.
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

// naming describes how to tell a host's agents apart.
type naming struct {
	Scope Scope
	// Alone is set for a [PerSession] host. It reports whether a process that was started with these arguments
	// runs one user chat at a time, so that each new chat replaces the previous one.
	Alone func(args []string) bool
	// Split is true if different processes start the hooks and the MCP server.
	Split bool
	// ServerSession and ShellSession name the environment variables that hold the session's id, in the MCP server
	// and in the agent's shell. Each is "" if there is no such variable.
	ServerSession, ShellSession string
	// ServerProject names the environment variable that holds the project directory, for a host that starts the
	// MCP server in some other directory.
	ServerProject string
}

// A Limit is the maximum size of a text. Lines is 0 if only the bytes count.
type Limit struct{ Bytes, Lines int }

// Generic represents any other host. It can be installed only with [User.InstallInto].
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

// Parse returns the host named s, ignoring letter case. If s is empty or unknown, it returns [Generic] and an
// error.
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
