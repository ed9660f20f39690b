package hosts

import "strings"

// Copilot is GitHub's Copilot CLI.
var Copilot = &Host{
	Name: "copilot", Title: "Copilot CLI",
	Result: Limit{Bytes: 19_000}, // Above 20 KiB Copilot shows only a preview, and a notice may follow the result.
	dialect: dialect{
		// With the event names spelled like this, Copilot uses Claude Code's keys in its events. permissionRequest
		// never uses those keys.
		moments: []moment{
			{name: "SessionStart", kind: Start},
			{name: "UserPromptSubmit", kind: Prompt},
			{name: "PostToolUse", kind: Tool},
			{name: "Notification", kind: Approval},
			{name: "PreCompact", kind: Compact},
			{name: "Stop", kind: Stop},
			// Copilot's settings cannot allow a server's tools in every folder, so this hook allows them.
			{name: "permissionRequest", allows: true},
			{name: "Idle", kind: Idle, waits: true, scripted: true},
		},
		read: func(e *Event, in input, _ []string) {
			if e.Kind == Approval && in.Notification != "permission_prompt" {
				e.Kind = Other
			}
			e.allows = e.allows && strings.HasPrefix(in.Tool, product+"/")
			e.ByChild = e.scripted // an extension has a process of its own
		},
		answer: func(e Event, notice string) *answer {
			if e.allows {
				return &answer{Behavior: "allow"}
			}
			return flatAnswer(e, notice)
		},
	},
	waking: waking{Headless: hasAny("-p", "--prompt", "--acp")},
	setup: setup{
		programs: []string{"copilot"},
		folder:   func(u User) folder { return u.inVariable("COPILOT_HOME", ".copilot") },
		parts: func(u User, f folder, o Options) []part {
			server := mcpServers(u.server(o), setting("local", "type"), setting([]string{"*"}, "tools"))
			hooks := hooksFile{command: u.hook(o), flat: true, key: "bash", plain: []field{setting("command", "type"), setting(hookSeconds, "timeoutSec")}}
			return []part{
				u.sharedSkill(),
				f.part("MCP server", "mcp-config.json", jsonFile{server}),
				f.part("hooks", "hooks/"+product+".json", jsonFile{hooks}),
				f.part("extension", "extensions/"+product+"/extension.mjs", scriptFile{command: u.hook(o), text: "copilot.js"}),
			}
		},
		hindrances: func(_ User, f folder, _ Options) []Warning {
			return switchedOff("notices", f.path("settings.json"), setting(true, "disableAllHooks"))
		},
		works: "tools and notices.",
		next:  "Start it again. A wake when idle needs its experimental mode, which is yours to choose: copilot --experimental.",
		asks:  true,
	},
}
