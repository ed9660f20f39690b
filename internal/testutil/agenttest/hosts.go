package agenttest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// Claude is Claude Code.
var Claude = &Host{
	Name: "claude",
	ACP:  []string{"claude-agent-acp"},
	configure: func(a *Agent) []string {
		trusted := object{}
		for _, project := range projects {
			trusted[a.Bed.Path(project)] = object{"hasTrustDialogAccepted": true}
		}
		a.Merge(".claude.json", object{
			"hasCompletedOnboarding": true, "projects": trusted,
			"customApiKeyResponses": object{"approved": []string{key[len(key)-20:]}},
		})
		// Auto mode needs Anthropic's service.
		a.Merge(".claude/settings.json", object{"permissions": object{"disableAutoMode": "disable"}})
		return []string{
			"ANTHROPIC_BASE_URL=" + a.Model.URL, "ANTHROPIC_API_KEY=" + key, "ENABLE_TOOL_SEARCH=false",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1",
		}
	},
	addServer: func(a *Agent, argv []string) { a.Merge(".claude.json", stdioServer(argv)) },
	headless:  []string{"-p"},
	allowAll:  []string{"--allowedTools=Bash,mcp__xfer-adapterd"},
	resume:    []string{"--continue"},
	screen:    screen{ready: regexp.MustCompile(`(?m)^❯`), busy: regexp.MustCompile(`(?i)esc to interrupt`), interrupt: []string{"Escape"}, quit: "/exit"},
}

// CodeMode holds the arguments that make [Codex] use a model that calls tools from JavaScript, as its bundled
// models do. Without these arguments, the model calls tools directly.
var CodeMode = []string{"--model", "gpt-6.3-astra"}

// Codex is OpenAI's Codex CLI. Its terminals share one server, unless they have
// the argument --no-daemon.
var Codex = &Host{
	Name: "codex",
	ACP:  []string{"codex-acp"},
	configure: func(a *Agent) []string {
		config := fmt.Sprintf(codexConfig, a.Model.URL)
		for _, project := range projects {
			config += fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", a.Bed.Path(project))
		}
		a.Bed.Write(".codex/config.toml", config)
		return []string{"OPENAI_API_KEY=" + key}
	},
	addServer: func(a *Agent, argv []string) {
		args, _ := json.Marshal(argv[1:])
		a.Bed.Write(".codex/config.toml", a.Bed.Read(".codex/config.toml")+
			fmt.Sprintf("\n[mcp_servers.xfer-adapterd]\ncommand = %q\nargs = %s\n", argv[0], args))
	},
	headless: []string{"exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"},
	allowAll: []string{"--dangerously-bypass-approvals-and-sandbox"},
	resume:   []string{"resume", "--last"},
	screen: screen{
		ready: regexp.MustCompile(`(?m)^›`), busy: regexp.MustCompile(`esc to interrupt|model: +loading|Resuming session`), interrupt: []string{"Escape"}, quit: "/quit",
		review: regexp.MustCompile(`(?i)trust all`), accept: []string{"2", "Enter"},
		reviews: func(a *Agent) bool {
			return a.Bed.Read(".codex/hooks.json") != "" && !strings.Contains(a.Bed.Read(".codex/config.toml"), "trusted_hash")
		},
	},
}

// The Bed is under /tmp, which the sandbox would otherwise leave writable.
const codexConfig = `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[feedback]
enabled = false

[features]
daemon_updates = false
plugins = false
apps = false

[sandbox_workspace_write]
exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
`

// Opencode is opencode. It runs every tool without asking for permission.
var Opencode = &Host{
	Name: "opencode",
	ACP:  []string{"opencode", "acp"},
	configure: func(a *Agent) []string {
		a.Merge(".config/opencode/opencode.json", object{
			"$schema": "https://opencode.ai/config.json", // or opencode adds it
			"model":   "scripted/scripted", "enabled_providers": []string{"scripted"}, "share": "disabled",
			"provider": object{"scripted": object{
				"npm":     "@ai-sdk/openai-compatible",
				"options": object{"baseURL": a.Model.URL + "/v1", "apiKey": key},
				"models":  object{"scripted": object{"modalities": object{"input": []string{"text", "image"}, "output": []string{"text"}}}, "other": object{}},
			}},
		})
		return []string{
			"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "npm_config_offline=true",
		}
	},
	addServer: func(a *Agent, argv []string) {
		a.Merge(".config/opencode/opencode.json", object{"mcp": object{"xfer-adapterd": object{"type": "local", "command": argv}}})
	},
	headless: []string{"run"},
	resume:   []string{"--continue"},
	screen:   screen{ready: regexp.MustCompile(`ctrl\+p`), busy: regexp.MustCompile(`esc (again to )?interrupt`), interrupt: []string{"Escape", "Escape"}, quit: "/exit"},
}

// Gemini is Gemini CLI.
var Gemini = &Host{
	Name: "gemini",
	ACP:  []string{"gemini", "--acp"},
	configure: func(a *Agent) []string {
		a.Merge(".gemini/settings.json", offline("gemini-api-key"))
		a.Merge(".gemini/settings.json", object{"model": object{"name": "gemini-2.5-flash"}})
		return []string{"GEMINI_API_KEY=" + key, "GOOGLE_GEMINI_BASE_URL=" + a.Model.URL}
	},
	addServer: func(a *Agent, argv []string) { a.Merge(".gemini/settings.json", stdioServer(argv)) },
	headless:  []string{"-p"},
	allowAll:  []string{"--yolo"},
	resume:    []string{"--resume=latest"},
	screen:    screen{ready: regexp.MustCompile(`workspace \(/directory\)`), resumed: regexp.MustCompile(`✦`), busy: regexp.MustCompile(`(?i)esc to cancel|Resuming`), interrupt: []string{"Escape"}, quit: "/quit"},
}

// offline returns the settings that Gemini CLI and its fork Qwen Code share.
func offline(auth string) object {
	return object{
		"security":  object{"auth": object{"selectedType": auth}, "folderTrust": object{"enabled": false}},
		"general":   object{"enableAutoUpdate": false},
		"privacy":   object{"usageStatisticsEnabled": false},
		"telemetry": object{"enabled": false},
	}
}

// Qwen is Qwen Code.
var Qwen = &Host{
	Name: "qwen",
	ACP:  []string{"qwen", "--acp"},
	configure: func(a *Agent) []string {
		a.Merge(".qwen/settings.json", offline("openai"))
		a.Merge(".qwen/settings.json", object{
			"tools":  object{"useRipgrep": false}, // its copy is not executable until a script of the package has run
			"model":  object{"generationConfig": object{"modalities": object{"image": true}}},
			"ui":     object{"enableFollowupSuggestions": false},
			"memory": object{"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
		})
		return []string{"OPENAI_API_KEY=" + key, "OPENAI_BASE_URL=" + a.Model.URL + "/v1", "OPENAI_MODEL=scripted"}
	},
	addServer: func(a *Agent, argv []string) { a.Merge(".qwen/settings.json", stdioServer(argv)) },
	headless:  []string{"-p"},
	allowAll:  []string{"--yolo"},
	resume:    []string{"--continue"},
	screen:    screen{ready: regexp.MustCompile(`➜`), busy: regexp.MustCompile(`(?i)esc to cancel|Initializing|Connecting`), interrupt: []string{"Escape"}, quit: "/quit"},
}

// Copilot is GitHub's Copilot CLI.
var Copilot = &Host{
	Name: "copilot",
	ACP:  []string{"copilot", "--acp"},
	configure: func(a *Agent) []string {
		var trusted []string
		for _, project := range projects {
			trusted = append(trusted, a.Bed.Path(project))
		}
		a.Merge(".copilot/config.json", object{"trustedFolders": trusted})
		return []string{
			"COPILOT_OFFLINE=true", "COPILOT_AUTO_UPDATE=false", "COPILOT_MODEL=scripted",
			"COPILOT_PROVIDER_BASE_URL=" + a.Model.URL + "/v1", "COPILOT_PROVIDER_API_KEY=" + key,
		}
	},
	addServer: func(a *Agent, argv []string) {
		a.Merge(".copilot/mcp-config.json", stdioServer(argv))
		a.Merge(".copilot/mcp-config.json", object{"mcpServers": object{"xfer-adapterd": object{"type": "local", "tools": []string{"*"}}}})
	},
	headless: []string{"-p"},
	allowAll: []string{"--allow-all-tools"},
	resume:   []string{"--continue"},
	screen:   screen{ready: regexp.MustCompile(`/ commands`), busy: regexp.MustCompile(`(?m)^ *[^└\s] (Working|Loading)`), interrupt: []string{"C-c"}, quit: "/exit"},
}
