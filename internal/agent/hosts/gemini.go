package hosts

// Gemini is Gemini CLI.
var Gemini = &Host{
	Name: "gemini", Title: "Gemini CLI",
	Result:     Limit{Bytes: 24_000},
	DropsCalls: true, // An interrupt does not cancel a running tool call.
	dialect: dialect{
		moments: []moment{
			{name: "SessionStart", kind: Start},
			{name: "BeforeAgent", kind: Prompt},
			{name: "AfterTool", kind: Tool},
			{name: "Notification", kind: Approval},
			{name: "PreCompress", kind: Compact},
			{name: "AfterAgent", kind: Stop},
		},
		read: func(e *Event, in input, _ []string) {
			// The automatic PreCompress comes before every turn, whether or not it compresses.
			if e.Kind == Approval && in.Notification != "ToolPermission" || e.Kind == Compact && in.Trigger != "manual" {
				e.Kind = Other
			}
			e.waits = in.Name == "" // The model starts the waiting hook from its shell, with no event.
		},
		answer: nestedAnswer,
	},
	waking: waking{Rearm: func(a Agent, command string) string {
		settings := readJSON(geminiFolder(a.User).path("settings.json"))
		if !settings.has(setting("inject", "tools", "shell", "backgroundCompletionBehavior")) ||
			!settings.has(setting(true, "experimental", "modelSteering")) {
			return ""
		}
		return "To be woken when the next message arrives, run this with run_shell_command and is_background: " + command
	}},
	setup: setup{
		programs: []string{"gemini"},
		folder:   geminiFolder,
		parts: func(u User, f folder, o Options) []part {
			// Gemini CLI hides this variable from MCP servers, but a link that our server starts needs it.
			return geminiParts(u, f, o, hookSeconds*1000, setting("${SSH_AUTH_SOCK}", "env", "SSH_AUTH_SOCK"))
		},
		hindrances: func(_ User, f folder, _ Options) []Warning {
			return switchedOff("notices", f.path("settings.json"), setting(false, "hooksConfig", "enabled"))
		},
		works: "tools and notices, in folders that it trusts.",
		next: `Start it again. A wake when idle needs two experimental settings, which are yours to make: ` +
			`tools.shell.backgroundCompletionBehavior = "inject" and experimental.modelSteering = true.`,
		asks:    true,
		expands: []string{"$"},
	},
}

func geminiFolder(u User) folder { return u.inVariable("GEMINI_CLI_HOME", "").sub(".gemini") }

// geminiParts is the layout of Gemini CLI and of its fork, Qwen Code.
func geminiParts(u User, f folder, o Options, timeout int, serverKeys ...field) []part {
	server := mcpServers(u.server(o), serverKeys...)
	server.home, server.allow = "${HOME}", setting(true, "trust")
	return []part{u.sharedSkill(), f.part("settings", "settings.json", jsonFile{server, groupedHooks(u.hook(o), timeout)})}
}
