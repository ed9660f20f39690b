package hosts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// Qwen is Qwen Code.
var Qwen = &Host{
	Name: "qwen", Title: "Qwen Code",
	Result: Limit{Bytes: 22_000}, // Qwen Code truncates at 25,000 characters.
	naming: naming{ServerSession: "QWEN_CODE_SESSION_ID"},
	dialect: dialect{
		moments: []moment{
			{name: "SessionStart", kind: Start},
			{name: "UserPromptSubmit", kind: Prompt}, // also after each round of tools
			{name: "Notification", kind: Approval},
			{name: "Stop", kind: Stop},
		},
		read: func(e *Event, in input, _ []string) {
			if e.Kind == Approval && in.Notification == "idle_prompt" {
				e.Kind = Idle
			} else if e.Kind == Approval && in.Notification != "permission_prompt" {
				e.Kind = Other
			}
		},
		answer: nestedAnswer,
	},
	waking: waking{Wake: wakeQwen},
	setup: setup{
		programs: []string{"qwen"},
		folder:   func(u User) folder { return u.inVariable("QWEN_HOME", ".qwen") },
		parts:    func(u User, f folder, o Options) []part { return geminiParts(u, f, o, hookSeconds) },
		hindrances: func(_ User, f folder, _ Options) []Warning {
			path := f.path("settings.json")
			return slices.Concat(
				switchedOff("notices", path, setting(true, "disableAllHooks")),
				switchedOff("wakes", path, setting(false, "agents", "crossSessionMessaging")),
				switchedOff("wakes", path, setting("refuse", "agents", "crossSessionInbound")))
		},
		works:   "tools, notices, and a wake when idle.",
		next:    "Start it again.",
		asks:    true,
		expands: []string{"$"},
	},
}

// wakeQwen writes the notice to the socket on which a terminal session accepts messages from its own child
// processes. Qwen Code tells the model that the text is not from its user.
func wakeQwen(ctx context.Context, a Agent, notice string) error {
	socket := argv.Getenv(a.User.Environ, "QWEN_CODE_MESSAGING_SOCKET")
	// A session with no socket may have inherited the variable from a parent session. The socket's file name
	// begins with its owner's pid, so check that.
	if owner, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(socket), ".sock"), "-"); owner != strconv.Itoa(a.PID) {
		return fmt.Errorf("the session has no socket for messages: %w", errors.ErrUnsupported)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "%s\n%s\n",
		object(setting(1, "msgV"), setting("auth", "type"), setting(argv.Getenv(a.User.Environ, "QWEN_CODE_MESSAGING_TOKEN"), "token")),
		object(setting(1, "msgV"), setting("user", "type"), setting(rand.Text(), "msgId"), setting("next", "priority"),
			setting(object(setting("user", "role"), setting(notice, "content")), "message")))
	return err
}
