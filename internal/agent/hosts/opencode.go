package hosts

import "slices"

// Opencode is opencode. It cannot run commands as hooks, so we install a plugin that runs our hook.
var Opencode = &Host{
	Name: "opencode", Title: "opencode",
	// opencode truncates at 2,000 lines, and a notice may follow the result.
	Result: Limit{Bytes: 24_000, Lines: 1_900},
	// On a busy machine, a call has been seen to outlive an interrupt.
	DropsCalls: true,
	naming:     naming{Scope: PerProject, ShellSession: "XFER_SESSION"},
	dialect: dialect{
		moments: []moment{
			{name: "SessionStart", kind: Start},
			{name: "UserPromptSubmit", kind: Prompt},
			{name: "PostToolUse", kind: Tool},
			{name: "Stop", kind: Stop},
			{name: "PermissionRequest", kind: Approval},
			{name: "Busy", kind: Busy},
			{name: "Compact", kind: Compact},
			{name: "Idle", kind: Idle, waits: true},
		},
		answer: flatAnswer,
	},
	waking: waking{Headless: hasAny("run", "acp")},
	setup: setup{
		programs: []string{"opencode"},
		folder:   func(u User) folder { return u.inVariable("XDG_CONFIG_HOME", ".config").sub("opencode") },
		parts: func(u User, f folder, o Options) []part {
			return []part{
				u.sharedSkill(), opencodeConfig(u, f, o),
				f.part("plugin", "plugins/"+product+".js", scriptFile{command: u.hook(o), text: "opencode.js"}),
			}
		},
		hindrances: func(u User, f folder, o Options) []Warning {
			path := opencodeConfig(u, f, o).path
			return slices.Concat(
				switchedOff("our tools", path, setting(false, "mcp", product, "enabled")),
				switchedOff("our tools", path, setting(true, "mcp", "servers", product, "disabled")))
		},
		works: "tools, notices, and a wake when idle after the first prompt.",
		next:  "Start it again.",
	},
}

// opencodeConfig chooses between the two config files that opencode reads. It picks opencode.json if that file has
// our entry or if opencode.jsonc does not exist, and otherwise opencode.jsonc.
func opencodeConfig(u User, f folder, o Options) part {
	server := mcpFile{
		command: u.server(o), oneList: true, defaults: []field{setting("local", "type")},
		sections: [][]string{{"mcp"}, {"mcp", "servers"}}, // version 2 reads both, and moves entries to the second
	}
	plain, commented := f.part("MCP server", "opencode.json", jsonFile{server}), f.part("MCP server", "opencode.jsonc", jsonFile{server})
	inPlain, _ := read(plain.path)
	if content, _ := read(commented.path); content == nil || plain.holdsOurs(inPlain) {
		return plain
	}
	return commented
}
