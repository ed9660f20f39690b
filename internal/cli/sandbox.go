package cli

import (
	"errors"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// toolFor maps a command to the MCP tool that does the same job.
var toolFor = map[string]string{
	"ask": "send", "tell": "send", "send": "send", "reply": "reply", "wait": "wait", "cancel": "cancel",
	"tasks": "tasks", "inbox take": "take", "inbox list": "inbox", "inbox show": "inbox", "list": "peers", "whoami": "peers",
}

// pointOutOfSandbox suggests the MCP tool to use instead of cmd, if err looks like a sandbox's refusal of a write or
// of a socket. The tool can work where the command cannot, because an agent's MCP server runs outside the sandbox.
func pointOutOfSandbox(cmd *cobra.Command, err error) {
	_, command, _ := strings.Cut(cmd.CommandPath(), " ")
	if tool := toolFor[command]; tool != "" && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EPERM)) {
		Hint("In an agent's sandbox, use xfer-adapterd's MCP tool %q instead.", tool)
	}
}
