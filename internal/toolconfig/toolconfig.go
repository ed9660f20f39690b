// Package toolconfig lists the files in a project from which agent hosts and other tools read their
// settings and instructions.
package toolconfig

import (
	"path/filepath"
	"slices"
	"strings"
)

// Settings are the files and folders from which git, an agent host or our own daemon reads commands or permissions.
// Anyone who can edit one of them can run arbitrary commands.
var Settings = []string{
	".gitconfig", "adapterd.toml", ".agents", ".mcp.json", ".vscode",
	".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".qwen",
	".opencode", "opencode.json", "opencode.jsonc", ".config/opencode", ".config/git",
	".copilot", ".github/copilot", ".github/hooks", ".github/extensions", ".github/agents", ".github/mcp.json", ".github/lsp.json",
}

// Instructions are the files that an agent host adds to every prompt.
var Instructions = []string{"AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "QWEN.md", ".github/copilot-instructions.md"}

// Controls reports whether a relative path is .git or one of [Settings], or is in one of them.
func Controls(relative string) bool {
	path := "/" + strings.ToLower(filepath.Clean(relative)) + "/"
	return strings.Contains(path, "/.git/") || slices.ContainsFunc(Settings, func(name string) bool { return strings.Contains(path, "/"+name+"/") })
}
