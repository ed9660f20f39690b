package hosts

import (
	"path/filepath"
	"slices"
)

// Codex is OpenAI's Codex. By default one server process runs the chats of all its terminals.
var Codex = &Host{
	Name: "codex", Title: "Codex",
	// With a model that it does not know, Codex cuts the middle out of a result of over 12,000 bytes.
	Result: Limit{Bytes: 11_000},
	// A script in Codex's code mode can leave its tool calls running.
	DropsCalls:  true,
	CallSession: "threadId",
	naming: naming{Scope: PerSession, ShellSession: "CODEX_THREAD_ID", Alone: func(args []string) bool {
		return len(args) > 0 && filepath.Base(args[0]) == "codex" && !slices.Contains(args, "app-server")
	}},
	dialect: dialect{
		moments: []moment{
			{name: "SessionStart", kind: Start},
			{name: "UserPromptSubmit", kind: Prompt},
			{name: "PostToolUse", kind: Tool},
			{name: "PermissionRequest", kind: Approval},
			{name: "Stop", kind: Stop},
			// Codex prints a warning if these two hooks have a longer timeout.
			{name: "Interrupt", kind: Idle, keys: []field{setting(3, "timeout")}},
			{name: "SessionEnd", kind: End, keys: []field{setting(3, "timeout")}},
		},
		answer: nestedAnswer,
	},
	waking: waking{
		Headless: hasAny("exec"), Wake: wakeCodex, Chats: codexChats,
		ChatsFolder: func(u User) string { return codexFolder(u).path("thread-writer-locks") },
	},
	setup: setup{
		programs: []string{"codex"},
		folder:   codexFolder,
		parts: func(u User, f folder, o Options) []part {
			return []part{
				u.sharedSkill(),
				f.part("MCP server", "config.toml", codexFile{u.server(o)}),
				f.part("hooks", "hooks.json", jsonFile{groupedHooks(u.hook(o), hookSeconds)}),
			}
		},
		hindrances: codexHindrances,
		works:      "tools, notices, and a wake when idle.",
		next:       "Start it again, and trust the hooks when it asks.",
		asks:       true,
	},
}

func codexFolder(u User) folder { return u.inVariable("CODEX_HOME", ".codex") }
