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

// What we know of particular agents, beyond the protocol.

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

// isUsersRule reports whether a session starts in a mode only because the agent's
// settings choose it, and the asking mode could allow more.
func isUsersRule(mode string) bool {
	return mode == "plan" || mode == "dontAsk" || strings.HasPrefix(mode, "permission-profile:")
}

// sessionMeta goes with each session. Claude Code would otherwise read any file that a
// prompt names as @path, with no request for permission.
var sessionMeta = acp.Meta{"claudeCode": json.RawMessage(`{"options": {"verbatimPrompts": true}}`)}

//go:embed opencode.js
var opencodePlugin []byte

// quirkEnv returns the variables that go to every agent, since a script or npx hides
// which one the command runs. The user's own values win. It writes files in stateDir.
// files is the folder of the thread's attachments.
func quirkEnv(allowed permissions, stateDir, files string) ([]string, error) {
	if err := os.MkdirAll(files, 0o700); err != nil {
		return nil, err
	}
	// Claude Code would call its model after each turn, for a hint that nobody sees.
	// Gemini CLI reads nothing outside its workspace, and does not ask.
	env := []string{"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=false", "GEMINI_CLI_IDE_WORKSPACE_PATH=" + files}
	if allowed == allowAll {
		return env, nil
	}
	if allowed == allowNone { // Codex would read any file unasked, with these two tools.
		env = append(env, `CODEX_CONFIG={"features":{"shell_tool":false,"view_image":false}}`)
	}
	opencode, opencodeErr := opencodeEnv(stateDir)
	qwen, qwenErr := qwenEnv(stateDir)
	return slices.Concat(env, opencode, qwen), errors.Join(opencodeErr, qwenErr)
}

// opencodeEnv gives opencode rules, since it has no asking mode. It drops the requests of
// a subagent, which then hangs, so it may start none. Each key ends in * so as not to
// replace the user's own rule for that tool. opencode.js then lets the user's rules win.
func opencodeEnv(stateDir string) ([]string, error) {
	const rules = `{"bash*":"ask","edit*":"ask","webfetch*":"ask","websearch*":"ask","task*":"deny"}`
	plugin := url.URL{Scheme: "file", Path: filepath.Join(stateDir, "opencode.js")}
	env := []string{"OPENCODE_PERMISSION=" + rules, fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"plugin":[%q]}`, &plugin)}
	return env, durable.Replace(plugin.Path, opencodePlugin, 0o600)
}

// qwenEnv makes Qwen Code ask before every command. It would run cat on any file unasked.
// The rule goes into the settings of lowest rank, unless the machine has a file of those,
// which ours would hide.
func qwenEnv(stateDir string) ([]string, error) {
	for _, dir := range []string{"/etc/qwen-code", "/Library/Application Support/QwenCode"} {
		if _, err := os.Stat(filepath.Join(dir, "system-defaults.json")); err == nil {
			return nil, nil
		}
	}
	path := filepath.Join(stateDir, "qwen-defaults.json")
	return []string{"QWEN_CODE_SYSTEM_DEFAULTS_PATH=" + path}, durable.Replace(path, []byte(`{"permissions":{"ask":["Bash","Monitor"]}}`), 0o600)
}

// codexMention matches what Codex reads as naming a skill, an app or a plugin: $name,
// [$name](path) or [@name](path). It then adds that one's files to the prompt.
var codexMention = regexp.MustCompile(`\[[$@][\w:-]+\]\s*\(|\$[\w:-]+`)

// inertBlocks cuts a prompt into blocks of text in which the agent finds nothing to
// expand. No byte changes, so code in a task can still be copied.
func (p *process) inertBlocks(text string) (blocks []acp.ContentBlock) {
	var cuts []int
	switch p.agent {
	case claudeCode: // Before 2.1.248 it ignores sessionMeta. It expands only the last block, and the last line is ours.
		if last := strings.LastIndex(strings.TrimSpace(text), "\n"); last >= 0 {
			cuts = []int{last + 1}
		}
	case codex: // It looks for mentions in each block alone.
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

// isRemark reports whether text is Copilot CLI's own, and not its model's.
func isRemark(text string) bool {
	return text == "Info: Operation cancelled by user" || text == "Info: Request failed due to a transient API error. Retrying..." || text == copilotRestarts
}

const copilotRestarts = "Info: Response was interrupted due to a server error. Retrying..."

// restarts reports whether a chunk says that the model's stream has broken, and that the
// message begins again. Gemini CLI says so beside the first new text, and Copilot CLI in words.
func restarts(text string, meta acp.Meta) bool {
	return string(meta["reset"]) == "true" || text == copilotRestarts
}

// restartsUnannounced reports whether the agent begins again within one message, with no sign.
func restartsUnannounced(agent string) bool { return agent == openCode }

// asksToLeaveItsFolder reports whether a request is only for access to a folder. opencode
// makes one before it reads outside its own, and asks again before it writes or runs anything.
func asksToLeaveItsFolder(agent string, kind acp.ToolKind) bool {
	return agent == openCode && kind == acp.ToolKindOther
}

// reportsFailure reports whether a chunk, if it is the last of its turn, says that
// the model could not be called. Two agents say so in the model's place, and then
// end the turn as if it had gone well.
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

// needsLogin reports whether the agent has no login, or its model refused the key.
// Only some agents use the protocol's code for that. Gemini CLI passes on the
// model's HTTP status, and the others only its words.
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

// isOutOfQuota reports whether the agent's account may not use its model for now. Gemini
// CLI passes on the model's HTTP status, Codex and Claude Code a word in the error's data,
// and the others only the model's text.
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
