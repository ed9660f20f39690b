package hosts

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
)

// waking describes how to start a turn in an idle agent, other than from a waiting hook, and how to tell that the
// agent is idle. We never wake a host by typing into its terminal, because the keys could answer an open dialog.
type waking struct {
	// Headless, if set, reports whether a process with those arguments runs only the prompts that another program
	// gives it. Such a process is never woken.
	Headless func(args []string) bool
	// Wake, if set, starts a turn with a notice. The MCP server calls it. An error that wraps
	// [errors.ErrUnsupported] means that this agent can never be woken, so the caller should not retry.
	Wake func(ctx context.Context, a Agent, notice string) error
	// Chats, if set, lists the chats that a's host has open, oldest first. It is
	// for a host that runs no hook before a chat's first prompt. The folder that
	// ChatsFolder returns changes whenever the list does.
	Chats       func(ctx context.Context, a Agent) ([]Chat, error)
	ChatsFolder func(User) string
	// Observe, if set, returns the activity that the host itself publishes. It is for a host whose hooks miss some
	// changes.
	Observe func(Agent) activity.State
	// Rearm, if set, returns the instruction that tells the model to start a waiting hook itself. It returns "" if
	// the user's settings do not let such a hook wake the agent. command is the hook's command line.
	Rearm func(a Agent, command string) string
}

// hasAny returns a Headless function that is true if any argument is one of words, alone or followed by "=".
func hasAny(words ...string) func([]string) bool {
	return func(args []string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			word, _, _ := strings.Cut(arg, "=")
			return slices.Contains(words, word)
		})
	}
}

// An Agent is one running agent of a host.
type Agent struct {
	PID     int    // of the host
	Session string // "" if not known yet
	// User has the environment of the calling process, which is a hook or an MCP server that the host started.
	User User
	// Dial opens a WebSocket on a Unix socket. The hook leaves it nil, so that the hook's binary need not link in
	// HTTP code.
	Dial func(ctx context.Context, socket string) (Socket, error)
}

// A Chat is one of the sessions in a host's process.
type Chat struct {
	ID string
	// Project is the chat's directory, or "" for a chat that no user talks to, such as a subagent.
	Project string
}

// A Socket carries JSON messages.
type Socket interface {
	Send(ctx context.Context, message json.RawMessage) error
	Receive(ctx context.Context) (json.RawMessage, error)
	Close()
}
