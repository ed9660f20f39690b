package cli

import (
	"errors"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// toolFor names the MCP tool that does a command's job.
var toolFor = map[string]string{
	"ask": "send", "tell": "send", "send": "send", "reply": "reply", "wait": "wait", "cancel": "cancel",
	"tasks": "tasks", "inbox take": "take", "inbox list": "inbox", "inbox show": "inbox", "list": "peers", "whoami": "peers",
}

// pointOutOfSandbox names the tool to use, if err is how a sandbox refuses a
// write or a socket. An agent's MCP server runs outside its sandbox.
func pointOutOfSandbox(cmd *cobra.Command, err error) {
	_, command, _ := strings.Cut(cmd.CommandPath(), " ")
	if tool := toolFor[command]; tool != "" && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EPERM)) {
		Hint("In an agent's sandbox, use xfer-adapterd's MCP tool %q instead.", tool)
	}
}
