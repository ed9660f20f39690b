package hosts

import (
	"cmp"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// Cursor is Cursor's editor and its command line. The editor starts the MCP server in the home directory, and not
// from the process that starts the hooks.
var Cursor = &Host{
	Name: "cursor", Title: "Cursor",
	Result: Limit{Bytes: 20_000}, DropsCalls: true, // neither is documented
	naming: naming{Scope: PerProject, Split: true, ServerProject: cursorProject},
	dialect: dialect{
		moments: []moment{
			{name: "sessionStart", kind: Start},
			{name: "beforeSubmitPrompt", kind: Busy}, // This hook cannot add text to the conversation.
			{name: "postToolUse", kind: Tool},
			{name: "preCompact", kind: Compact},
			// By default, Cursor stops calling this hook after five notices in a row.
			{name: "stop", kind: Stop, keys: []field{{[]string{"loop_limit"}, []byte("null")}}},
		},
		read: func(e *Event, in input, env []string) {
			e.Dir = cmp.Or(append(in.WorkspaceRoots, argv.Getenv(env, "CURSOR_PROJECT_DIR"), in.Cwd)...)
			e.Session = cmp.Or(in.ConversationID, in.SessionID)
			if e.Kind == Stop && (in.Status == "aborted" || in.Status == "error") {
				e.Kind = Idle
			}
		},
		answer: func(e Event, notice string) *answer {
			switch e.Kind {
			case Busy:
				return &answer{Continue: true}
			case Stop:
				return &answer{Followup: notice}
			}
			return &answer{SnakeContext: notice}
		},
		ShakyStart: true,
	},
	setup: setup{
		programs: []string{"cursor", "cursor-agent"},
		folder:   func(u User) folder { return u.inHome(".cursor") },
		parts: func(u User, f folder, o Options) []part {
			server := mcpServers(u.server(o), setting("stdio", "type"), setting("${workspaceFolder}", "env", cursorProject))
			hooks := hooksFile{command: u.hook(o), flat: true, key: "command", plain: []field{setting(hookSeconds, "timeout")}}
			return []part{u.sharedSkill(), f.part("MCP server", "mcp.json", jsonFile{server}), f.part("hooks", "hooks.json", jsonFile{hooks})}
		},
		works: "tools and notices. It has no way to wake an idle chat.",
		next:  "Start it again, and check in its MCP settings that xfer-adapterd is switched on.",
		// We write no rule, because a list in permissions.json would replace the user's own allowlist.
		allowByHand: "To let our tools run unasked, add xfer-adapterd:* to the MCP allowlist in its settings.",
		overlay:     "overlay-cursor.md",
	},
}

const cursorProject = "XFER_PROJECT"
