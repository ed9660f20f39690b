package agent

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	acp "github.com/coder/acp-go-sdk"
)

// What we know of particular agents, beyond the protocol.

var (
	// askingModes make an agent ask before it acts: "default" for Claude Code,
	// Gemini CLI and Qwen Code, and "read-only" for Codex.
	askingModes = []acp.SessionModeId{"default", "read-only"}

	// baseEnv goes to every agent, since a script or npx hides which one the command
	// runs. The user's own values win.
	baseEnv = []string{
		// opencode has no asking mode.
		`OPENCODE_PERMISSION={"bash":"ask","edit":"ask","webfetch":"ask","websearch":"ask"}`,
		// Claude Code would call its model after each turn, for a hint that nobody sees.
		"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=false",
	}
)

// isRemark reports whether text is Copilot CLI's own, and not its model's.
func isRemark(text string) bool {
	return text == "Info: Operation cancelled by user" || text == "Info: Request failed due to a transient API error. Retrying..."
}

// reportsFailure reports whether a chunk, if it is the last of its turn, says that
// the model could not be called. Two agents say so in the model's place, and then
// end the turn as if it had gone well.
func reportsFailure(agent, text string, id *acp.MessageId) bool {
	switch agent {
	case "@agentclientprotocol/codex-acp":
		return id == nil && strings.HasSuffix(text, "\n\n")
	case "Copilot":
		return strings.HasPrefix(text, "Error: ")
	}
	return false
}

// needsLogin reports whether the agent has no login, or its model refused the key.
// Only some agents use the protocol's code for that. Gemini CLI passes on the
// model's HTTP status, and the others only its words.
func needsLogin(err error) bool {
	refusal, ok := errors.AsType[agentError](err)
	return ok && (refusal.Code == authRequired || refusal.Code == http.StatusUnauthorized ||
		regexp.MustCompile(`(?i)api[ _-]?key|authentication[ _](failed|required|error)|unauthorized`).MatchString(refusal.Error()))
}
