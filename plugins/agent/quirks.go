package agent

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// This file has the workarounds for particular agents, whose behaviour goes beyond or differs from the
// protocol.

// The names by which agents introduce themselves.
const (
	claudeCode = "@agentclientprotocol/claude-agent-acp"
	codex      = "@agentclientprotocol/codex-acp"
	copilot    = "Copilot"
	openCode   = "OpenCode"
	qwenCode   = "qwen-code"
)

// askingModes make an agent ask before it acts: "default" for Claude Code, Gemini CLI
// and Qwen Code, and "read-only" for Codex.
var askingModes = []string{"default", "read-only"}

// isUsersRule reports whether mode is one that a session starts in only if the user's agent settings
// choose it. We keep such a mode, because the asking mode could allow more.
func isUsersRule(mode string) bool {
	return mode == "plan" || mode == "dontAsk" || strings.HasPrefix(mode, "permission-profile:")
}

// sessionMeta is sent when a session is created or loaded. Without it, Claude Code reads any file that a
// prompt mentions as @path, without asking for permission.
var sessionMeta = acp.Meta{"claudeCode": json.RawMessage(`{"options": {"verbatimPrompts": true}}`)}

//go:embed opencode.js
var opencodePlugin []byte

// quirkEnv returns the environment variables that particular agents need. Every agent gets all of them,
// because a wrapper script or npx hides which agent the command runs. Values that the user sets take
// precedence. quirkEnv writes config files in stateDir. files is the folder of the thread's attachments.
func quirkEnv(allowed permissions, stateDir, files string) ([]string, error) {
	if err := os.MkdirAll(files, 0o700); err != nil {
		return nil, err
	}
	// The first variable stops Claude Code from calling its model after each turn, for a suggestion that
	// nobody sees. The second lets Gemini CLI read the attachments: it never reads outside its
	// workspace, and does not ask to.
	env := []string{"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=false", "GEMINI_CLI_IDE_WORKSPACE_PATH=" + files}
	if allowed == allowAll {
		return env, nil
	}
	if allowed == allowNone { // With these two tools, Codex can read any file without asking.
		env = append(env, `CODEX_CONFIG={"features":{"shell_tool":false,"view_image":false}}`)
	}
	opencode, opencodeErr := opencodeEnv(stateDir)
	qwen, qwenErr := qwenEnv(stateDir)
	return slices.Concat(env, opencode, qwen), errors.Join(opencodeErr, qwenErr)
}

// opencodeEnv returns variables that give opencode permission rules, because it has no asking mode. The
// rules deny subagents: opencode drops a subagent's requests for permission, and the subagent then
// hangs. Each key ends in * so that it does not replace the user's own rule for that tool. opencode.js
// then gives the user's rules precedence.
func opencodeEnv(stateDir string) ([]string, error) {
	const rules = `{"bash*":"ask","edit*":"ask","webfetch*":"ask","websearch*":"ask","task*":"deny"}`
	plugin := url.URL{Scheme: "file", Path: filepath.Join(stateDir, "opencode.js")}
	env := []string{"OPENCODE_PERMISSION=" + rules, fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"plugin":[%q]}`, &plugin)}
	return env, durable.Replace(plugin.Path, opencodePlugin, 0o600)
}

// qwenEnv returns a variable that makes Qwen Code ask before every command. Otherwise it runs cat on any
// file without asking. The rule goes in the system defaults, which are the settings with the lowest
// priority. If the machine has its own system defaults file, qwenEnv returns nothing, because our file
// would replace that one.
func qwenEnv(stateDir string) ([]string, error) {
	for _, dir := range []string{"/etc/qwen-code", "/Library/Application Support/QwenCode"} {
		if _, err := os.Stat(filepath.Join(dir, "system-defaults.json")); err == nil {
			return nil, nil
		}
	}
	path := filepath.Join(stateDir, "qwen-defaults.json")
	return []string{"QWEN_CODE_SYSTEM_DEFAULTS_PATH=" + path}, durable.Replace(path, []byte(`{"permissions":{"ask":["Bash","Monitor"]}}`), 0o600)
}

// codexMention matches text that Codex treats as a mention of a skill, an app or a plugin: $name,
// [$name](path) or [@name](path). Codex adds the files of whatever is mentioned to the prompt.
var codexMention = regexp.MustCompile(`\[[$@][\w:-]+\]\s*\(|\$[\w:-]+`)

// inertBlocks splits a prompt into text blocks, so that the agent finds no mention in them to expand. It
// does not change any byte, so the agent can still copy code from a task exactly.
func (p *process) inertBlocks(text string) (blocks []acp.ContentBlock) {
	var cuts []int
	switch p.agent {
	case claudeCode: // Before 2.1.248 it ignores sessionMeta. It expands only the last block, and the last line is ours.
		if last := strings.LastIndex(strings.TrimSpace(text), "\n"); last >= 0 {
			cuts = []int{last + 1}
		}
	case codex: // Codex searches each block separately, so split every mention in two.
		listing, cancel := context.WithTimeout(p.ended, 5*time.Second)
		defer cancel()
		for _, at := range codexMention.FindAllStringIndex(text, -1) {
			if mention := text[at[0]:at[1]]; mention[0] == '[' {
				cuts = append(cuts, at[0]+len("[$"))
			} else if p.mayHaveCommand(mention, listing.Done()) {
				cuts = append(cuts, at[0]+len("$"))
			}
		}
	}
	from := 0
	for _, to := range append(cuts, len(text)) {
		blocks, from = append(blocks, acp.TextBlock(text[from:to])), to
	}
	return blocks
}

// isRemark reports whether text is a status message from Copilot CLI itself, and not output from its
// model.
func isRemark(text string) bool {
	afterCrash := strings.HasPrefix(text, "Warning: ") && strings.Contains(text, " tool call(s) had no recorded result at resume.")
	return afterCrash || text == copilotRestarts ||
		text == "Info: Operation cancelled by user" || text == "Info: Request failed due to a transient API error. Retrying..."
}

const copilotRestarts = "Info: Response was interrupted due to a server error. Retrying..."

// restarts reports whether a chunk signals that the model's stream broke and the message is starting
// again. Gemini CLI signals that in the metadata of the first new chunk, and Copilot CLI with a status
// message.
func restarts(text string, meta acp.Meta) bool {
	return string(meta["reset"]) == "true" || text == copilotRestarts
}

// restartsUnannounced reports whether the agent can restart a message without any signal, and under the
// same message id.
func restartsUnannounced(agent string) bool { return agent == openCode }

// asksToLeaveItsFolder reports whether a permission request is only for access to a folder. opencode
// makes such a request before it reads outside its working directory. It asks separately before it
// writes or runs anything.
func asksToLeaveItsFolder(agent string, kind acp.ToolKind) bool {
	return agent == openCode && kind == acp.ToolKindOther
}

// reportsFailure reports whether a chunk, if it is the last of its turn, is an error message that means
// the model could not be called. Codex and Copilot CLI send such errors as if they were the model's
// answer, and then end the turn normally.
func reportsFailure(agent, text string, id *acp.MessageId) bool {
	switch agent {
	case codex:
		return id == nil && strings.HasSuffix(text, "\n\n")
	case copilot:
		return strings.HasPrefix(text, "Error: ")
	}
	return false
}

// stopsAtRefusal reports whether the agent ends its turn when a request is refused,
// without telling its model. It must then be told to go on.
func stopsAtRefusal(agent string) bool { return agent == qwenCode }

// needsLogin reports whether err means that the agent is not logged in, or that its API key was
// rejected. Only some agents use the protocol's error code for that. Gemini CLI passes on the HTTP
// status from the model's API, and the others pass on only the error's text.
func needsLogin(agent string, err error) bool {
	refusal, ok := errors.AsType[agentError](err)
	switch {
	case !ok:
		return false
	case agent == copilot && refusal.Code == 0: // This text is from the answer, and may be the model's own.
		return strings.HasPrefix(refusal.Message, "Error: Authentication failed")
	}
	return refusal.Code == authRequired || refusal.Code == http.StatusUnauthorized ||
		regexp.MustCompile(`(?i)api[ _-]?key|authentication[ _](failed|required|error)|unauthorized`).MatchString(refusal.Error())
}

// isOutOfQuota reports whether err means that the agent's account has hit a quota or rate limit. Gemini
// CLI passes on the HTTP status from the model's API. Codex and Claude Code put a keyword in the error's
// data. The others pass on only the error's text.
func isOutOfQuota(agent string, err error) bool {
	refusal, ok := errors.AsType[agentError](err)
	switch {
	case !ok:
		return false
	case agent == copilot && refusal.Code == 0: // This text is from the answer, and may be the model's own.
		return strings.HasPrefix(refusal.Message, "Error: 429 ") || strings.HasPrefix(refusal.Message, "Error: 402 ")
	}
	return refusal.Code == http.StatusTooManyRequests ||
		regexp.MustCompile(`(?i)quota|(usage|rate)[ _-]?limit|hit your limit|billing_error|credit balance|too many requests`).MatchString(refusal.Error())
}
