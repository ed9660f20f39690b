package wake

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const (
	lookEvery = 250 * time.Millisecond
	// A host may list a chat a moment after the chat appears in its folder, so we ask again after this many polls.
	askAgainAfter = 4
)

// FollowChats gives a name to each chat that the host opens in r's project, and releases the name when the chat
// closes. Without it, a chat would have no name before its first prompt. It blocks until ctx ends, but returns at
// once for a host that cannot list its chats.
func FollowChats(ctx context.Context, r seat.Request) {
	if r.Host.Chats == nil {
		return
	}
	var seen time.Time
	var open []hosts.Chat
	agent := facts(r)
	folder := r.Host.ChatsFolder(agent.User)
	for looks := 0; ctx.Err() == nil; looks++ {
		if info, err := os.Stat(folder); err == nil && !info.ModTime().Equal(seen) {
			seen, looks = info.ModTime(), 0
		}
		if looks == 0 || looks == askAgainAfter || looks == 5*askAgainAfter {
			call, cancel := context.WithTimeout(ctx, callLimit)
			if now, err := r.Host.Chats(call, agent); err == nil { // On an error, only the hooks report chats.
				seatChats(r, open, now)
				open = now
			}
			cancel()
		}
		retry.Sleep(ctx, lookEvery)
	}
}

// seatChats vacates the seats of chats that have closed, and gives seats to new chats in r's project. It ignores
// errors, which the chat's own hooks and tools report.
func seatChats(r seat.Request, before, now []hosts.Chat) {
	for _, chat := range before {
		if r.Session = chat.ID; !slices.ContainsFunc(now, func(c hosts.Chat) bool { return c.ID == chat.ID }) {
			_ = r.Leave()
		}
	}
	for _, chat := range now {
		ours := chat.Project != "" && identity.Within(chat.Project, r.Cwd) && identity.Within(r.Cwd, chat.Project)
		if r.Session = chat.ID; ours && !r.Knows() {
			_, _ = r.Sit()
		}
	}
}
