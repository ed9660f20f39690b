package mailbox

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
)

// agentVariables are the environment variables that agent hosts set for the commands that they run. They reveal an
// agent even if it has no name in this directory.
var agentVariables = []string{"CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE", "QWEN_CODE", "COPILOT_CLI"}

// Approve grants or refuses the approval request id, and returns the request. Only the owner may do that, from a
// process that does not run under an agent or a handler.
func (m *Mailbox) Approve(id string, grant bool) (ledger.Approval, error) {
	if !m.isShell() {
		return ledger.Approval{}, errors.New("only the worker's owner can decide a request, and this process runs under an agent, a handler or an attached shell; run this in a terminal of your own")
	}
	for _, name := range agentVariables {
		if os.Getenv(name) != "" {
			return ledger.Approval{}, fmt.Errorf("only the worker's owner can decide a request, and %s is set, as it is under a coding agent; run this in a terminal of your own", name)
		}
	}
	waiting, err := m.ledger.Approvals()
	if err != nil {
		return ledger.Approval{}, err
	}
	for _, a := range waiting {
		switch {
		case strings.EqualFold(a.ID, id):
			decided, err := m.ledger.Decide(a, grant)
			if decided || err != nil {
				return a, err
			}
		case len(id) >= ledger.ShortID && strings.HasSuffix(a.Task.ID, id): // The task may have moved on to another request.
			return a, fmt.Errorf("%s is a task, and each of its requests has an id of its own; to see them, run: %s", id, m.dir.Command("approve"))
		}
	}
	return ledger.Approval{}, fmt.Errorf("no request %q is waiting; it may have been decided, or its worker may have stopped; to see those that wait, run: %s", id, m.dir.Command("approve"))
}
