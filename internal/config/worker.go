package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// WorkerHandler is the name of the handler that "up --run" or "up --agent" creates.
const WorkerHandler = "worker"

// A Worker is a handler that is defined by command-line flags. Either Run or Agent is set, but not both.
type Worker struct {
	Run []string
	// Agent is the name of an agent that we know, or a command line.
	Agent string
	// Git is an absolute path.
	Git          string
	Setup, Check []string
	Jobs         int
	Timeout      time.Duration
	Permissions  string
	Approvals    bool
}

// A knownAgent is a coding agent that speaks the Agent Client Protocol.
type knownAgent struct {
	command, npmPackage string
	// login lists the environment variables from which the agent reads its account, its settings and its model.
	login string
}

var knownAgents = map[string]knownAgent{
	"claude":   {"claude-agent-acp", "@agentclientprotocol/claude-agent-acp", "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_MODEL CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CONFIG_DIR"},
	"codex":    {"codex-acp", "@agentclientprotocol/codex-acp", "OPENAI_API_KEY CODEX_API_KEY CODEX_HOME"},
	"gemini":   {"gemini --acp", "@google/gemini-cli", "GEMINI_API_KEY GEMINI_MODEL GOOGLE_API_KEY GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION GOOGLE_GENAI_USE_VERTEXAI GOOGLE_GEMINI_BASE_URL"},
	"opencode": {"opencode acp", "opencode-ai", "ANTHROPIC_API_KEY OPENAI_API_KEY OPENCODE_API_KEY OPENROUTER_API_KEY GOOGLE_GENERATIVE_AI_API_KEY OPENCODE_CONFIG"},
	"qwen":     {"qwen --acp", "@qwen-code/qwen-code", "OPENAI_API_KEY OPENAI_BASE_URL OPENAI_MODEL DASHSCOPE_API_KEY"},
	"copilot":  {"copilot --acp", "@github/copilot", "COPILOT_GITHUB_TOKEN GH_TOKEN GITHUB_TOKEN COPILOT_HOME COPILOT_MODEL COPILOT_PROVIDER_BASE_URL COPILOT_PROVIDER_TYPE COPILOT_PROVIDER_API_KEY"},
}

// proxyVariables are needed by any agent that reaches its model through a proxy.
const proxyVariables = "HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy NODE_EXTRA_CA_CERTS"

// Handler converts w to a Handler whose relative paths start at dir. It fails if w's flags conflict, or if w's
// program is not installed.
func (w Worker) Handler(dir string) (Handler, error) {
	f := handlerFile{Plugin: argv.Command{"shell"}, Git: w.Git, Setup: w.Setup, Check: w.Check, Concurrency: count(w.Jobs), Timeout: duration(w.Timeout)}
	command, flag := argv.Command(w.Run), "--run"
	known, isKnown := knownAgents[strings.ToLower(w.Agent)]
	switch {
	case w.Run != nil && w.Agent != "":
		return Handler{}, errors.New("a worker has either --run or --agent; give one")
	case w.Run != nil && (w.Permissions != "" || w.Approvals):
		return Handler{}, errors.New("--permissions and --approvals are for --agent; the command of --run can do whatever you can")
	case w.Jobs > maxConcurrency:
		return Handler{}, fmt.Errorf("--jobs: the limit is %d", maxConcurrency)
	case w.Run != nil:
		f.Config = map[string]any{"command": command, "reply": true}
	default:
		var err error
		if command, err = argv.Parse(cmp.Or(known.command, w.Agent)); err != nil {
			return Handler{}, fmt.Errorf("--agent: %w", err)
		}
		level := "read"
		if w.Git != "" {
			level = "edit"
		}
		f.Plugin, f.Config, flag = argv.Command{"agent"}, map[string]any{"command": command, "permissions": cmp.Or(w.Permissions, level), "approvals": w.Approvals}, "--agent"
	}
	switch _, err := command.Locate(dir, nil); {
	case err != nil && isKnown:
		return Handler{}, fmt.Errorf("--agent %s needs the program %s, which is not on PATH; install it with: npm install -g %s", w.Agent, command[0], known.npmPackage)
	case err != nil && flag == "--agent":
		return Handler{}, fmt.Errorf("--agent takes claude, codex, gemini, opencode, qwen, copilot or a command, and %w", err)
	case err != nil:
		return Handler{}, fmt.Errorf("%s: %w", flag, err)
	}
	h, err := f.handler(WorkerHandler, false)
	if h.Dir = dir; isKnown {
		for name := range strings.FieldsSeq(known.login + " " + proxyVariables) {
			if _, set := os.LookupEnv(name); set {
				h.Login = append(h.Login, name)
			}
		}
	}
	return h, err
}
