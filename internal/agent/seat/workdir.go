package seat

import (
	"fmt"
	"os"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// An agent can move to a worktree while its MCP server stays in the directory where it started, as with Claude
// Code's EnterWorktree. The host tells only the hooks about the move, so they write the new directory to a file
// that the server reads.

const workDirFile = "workdir"

// NoteWorkDir records that the agent of name is working in dir. The agent's hooks call it. It ignores write
// errors.
func (r Request) NoteWorkDir(name, dir string) {
	path, note := r.Dir.State(name, workDirFile), fmt.Sprint(r.Process.PID, " ", dir)
	if last, _ := os.ReadFile(path); dir != "" && string(last) != note {
		_ = durable.Replace(path, []byte(note), 0o600) // The next hook tries again.
	}
}

// WorkDir returns the folder in which to look for the checkout of name's agent, and against which to resolve its
// relative paths. That is the agent's project, unless the agent has moved to another worktree of the same
// repository.
func (r Request) WorkDir(name string) string {
	note, _ := os.ReadFile(r.Dir.State(name, workDirFile))
	dir, current := strings.CutPrefix(string(note), fmt.Sprint(r.Process.PID, " "))
	if !current {
		return r.Cwd
	}
	there, here := workspace.ProjectOf(dir), workspace.ProjectOf(r.Cwd)
	if !sameFile(there, here) && sameFile(repositoryOf(there), repositoryOf(here)) {
		return dir
	}
	return r.Cwd
}
