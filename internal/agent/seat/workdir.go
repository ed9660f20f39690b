package seat

import (
	"fmt"
	"os"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// An agent can move to a worktree while its MCP server stays where it was started, as
// with Claude Code's EnterWorktree. Only its hooks are told, so they leave a note.

const workDirFile = "workdir"

// NoteWorkDir records where the agent of name works, for its hook.
func (r Request) NoteWorkDir(name, dir string) {
	path, note := r.Dir.State(name, workDirFile), fmt.Sprint(r.Process.PID, " ", dir)
	if last, _ := os.ReadFile(path); dir != "" && string(last) != note {
		_ = durable.Replace(path, []byte(note), 0o600) // The next hook tries again.
	}
}

// WorkDir returns the folder that the agent of name means by its checkout and by a
// relative path. That is its project, unless it has moved to another worktree of the
// same repository.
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
