package hosts

import (
	"cmp"
	"encoding/json"
	"os"
	"strconv"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
)

// Claude is Claude Code.
var Claude = &Host{
	Name: "claude", Title: "Claude Code",
	// Claude Code allows 25,000 tokens, and no token is shorter than a byte.
	Result: Limit{Bytes: 24_000},
	naming: naming{ServerSession: "CLAUDE_CODE_SESSION_ID"},
	dialect: dialect{
		moments: []moment{
			{name: "SessionStart", kind: Start, waits: true},
			// An interrupted turn has no Stop event, so the waiting hook must also start here.
			{name: "UserPromptSubmit", kind: Prompt, waits: true},
			{name: "PostToolUse", kind: Tool},
			{name: "PostToolUseFailure", kind: Tool},
			{name: "PermissionRequest", kind: Approval},
			{name: "Stop", kind: Stop, waits: true},
		},
		read: func(e *Event, in input, env []string) {
			e.Dir = cmp.Or(argv.Getenv(env, "CLAUDE_PROJECT_DIR"), in.Cwd)
			// "claude -p" would wait 30 seconds for a waiting hook before it exits.
			e.waits = e.waits && argv.Getenv(env, "CLAUDE_CODE_SESSION_ATTENDED") != "0"
		},
		answer: nestedAnswer,
	},
	waking: waking{Observe: claudeActivity},
	setup: setup{
		programs: []string{"claude"},
		folder:   claudeFolder,
		parts:    claudeParts,
		hindrances: func(_ User, f folder, _ Options) []Warning {
			return switchedOff("notices and wakes", f.path("settings.json"), setting(true, "disableAllHooks"))
		},
		works: "tools, notices, and a wake when idle.",
		next:  "Start it again; /mcp then lists xfer-adapterd. One that was running may undo the entry.",
		asks:  true,
	},
}

func claudeFolder(u User) folder { return u.inVariable("CLAUDE_CONFIG_DIR", ".claude") }

func claudeParts(u User, f folder, o Options) []part {
	hooks := groupedHooks(u.hook(o), hookSeconds)
	hooks.waiting = []field{
		setting("command", "type"), setting(waitSeconds, "timeout"), setting(true, "async"), setting(true, "asyncRewake"),
		// Without these, Claude Code presents a wake as a hook error.
		setting("Mail:", "rewakeMessage"), setting("xfer mail", "rewakeSummary"),
	}
	return []part{
		u.skillIn(f),
		folder{f.root, f.root}.part("MCP server", ".claude.json", jsonFile{mcpServers(u.server(o), setting("stdio", "type"))}),
		f.part("hooks", "settings.json", jsonFile{hooks, allowList{o.Allow, []string{"permissions", "allow"}, "mcp__" + product}}),
	}
}

// claudeActivity reads the status file that Claude Code keeps for each of its processes. The file is needed
// because no hook reports an interrupt.
func claudeActivity(a Agent) activity.State {
	var session struct{ Status string }
	data, _ := os.ReadFile(claudeFolder(a.User).path("sessions/" + strconv.Itoa(a.PID) + ".json"))
	_ = json.Unmarshal(data, &session) // An unreadable file gives Unknown.
	switch session.Status {
	case "busy":
		return activity.Busy
	case "idle":
		return activity.Idle
	case "waiting":
		return activity.NeedsApproval
	}
	return activity.Unknown
}
