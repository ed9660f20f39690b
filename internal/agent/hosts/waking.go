package hosts

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
)

// waking is how an idle agent gets a turn, other than from a waiting hook, and
// how we know that it is idle. No host is woken by typing: that answers dialogs.
type waking struct {
	// Headless, if set, reports whether a process with those arguments runs only
	// the prompts that another program gives it. It is never woken.
	Headless func(args []string) bool
	// Wake, if set, starts a turn with a notice. The MCP server calls it. An error that
	// wraps [errors.ErrUnsupported] means that it never will.
	Wake func(ctx context.Context, a Agent, notice string) error
	// Chats, if set, lists the chats that a's host has open, oldest first. It is
	// for a host that runs no hook before a chat's first prompt. The folder that
	// ChatsFolder returns changes whenever the list does.
	Chats       func(ctx context.Context, a Agent) ([]Chat, error)
	ChatsFolder func(User) string
	// Observe, if set, returns the activity that the host itself publishes, for
	// one whose hooks miss some changes.
	Observe func(Agent) activity.State
	// Rearm, if set, returns how the model itself must start a waiting hook, or ""
	// if the user's settings let none wake it. command is that hook.
	Rearm func(a Agent, command string) string
}

// hasAny returns a Headless that looks for any of words, alone or before "=".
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
	// User has the environment of the caller, which the host started.
	User User
	// Dial opens a WebSocket on a Unix socket. The hook leaves it nil, and so links no HTTP.
	Dial func(ctx context.Context, socket string) (Socket, error)
}

// A Chat is one of the sessions in a host's process.
type Chat struct {
	ID string
	// Project is "" for one that no user talks to, such as a subagent.
	Project string
}

// A Socket carries JSON messages.
type Socket interface {
	Send(ctx context.Context, message json.RawMessage) error
	Receive(ctx context.Context) (json.RawMessage, error)
	Close()
}
