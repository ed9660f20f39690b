package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/internal/toolconfig"
	"github.com/xferadapterd/xfer-adapterd/plugins/internal/realpath"
)

// permissions is the config setting that decides how we answer an agent's request to use a tool.
type permissions string

const (
	allowNone permissions = "none"
	allowRead permissions = "read"
	allowEdit permissions = "edit"
	allowAll  permissions = "all"
)

// A policy decides an agent's requests for permission.
type policy struct {
	permissions permissions
	// approvals is true if a request that permissions does not allow is sent to the daemon's owner for
	// approval.
	approvals bool
	// dir is where the agent works, and files is the folder with its thread's attachments.
	dir, files string
}

// allows reports whether a tool call may go ahead without the owner's approval.
func (p policy) allows(call tool) bool {
	var may func(relative string) bool
	level, dir := p.permissions, p.dir
	switch kind := call.kind; {
	case level == allowAll:
		return true
	case (kind == acp.ToolKindRead || kind == acp.ToolKindSearch) && p.namesOnlyAttachments(call):
		return true
	case level != allowNone && (kind == acp.ToolKindRead || kind == acp.ToolKindSearch):
		may = func(relative string) bool { return !looksSecret(filepath.Join(dir, relative)) }
	case level == allowEdit && (kind == acp.ToolKindEdit || kind == acp.ToolKindDelete || kind == acp.ToolKindMove):
		may = func(relative string) bool { return !toolconfig.Controls(relative) }
	default:
		return false
	}
	for _, path := range call.paths {
		// Check the path both as written and with links resolved, because .claude may be a link to
		// another folder.
		relative, inside := within(dir, path)
		if !inside || !may(relative) || !may(strings.TrimPrefix(path, dir+"/")) {
			return false
		}
	}
	return len(call.paths) > 0
}

// namesOnlyAttachments reports whether a call has paths, and all are in the folder of the thread's attachments.
func (p policy) namesOnlyAttachments(call tool) bool {
	return len(call.paths) > 0 && !slices.ContainsFunc(call.paths, func(path string) bool {
		_, inside := within(p.files, path)
		return !inside || !filepath.IsAbs(path)
	})
}

// looksSecret reports whether the file at path looks like a secret, judging by its name and its first 64
// KiB.
func looksSecret(path string) bool {
	var start []byte
	if f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer f.Close()
		start = make([]byte, 64<<10)
		n, _ := f.ReadAt(start, 0)
		start = start[:n]
	}
	return secret.InFile(path, start)
}

// explain returns text for the prompt that tells the model what p allows, so that the model does not
// waste its turn on requests that will be refused.
func (p policy) explain() string {
	fate := "will be refused"
	if p.approvals {
		fate = "will wait for your user's approval, which may take long or be refused"
	}
	return map[permissions]string{
		allowNone: "Every request for permission " + fate + ", so answer from the task alone if you can.",
		allowRead: "You may read and search the files in your working directory. Requests to change files or run commands " + fate + ".",
		allowEdit: "You may read and change the files in your working directory, apart from .git and agents' settings. Requests to run commands " + fate + ".",
		allowAll:  "Your requests for permission will be granted.",
	}[p.permissions]
}

// within resolves the symbolic links in path, and returns the result relative to dir. inside is true if
// the result is dir or is below it.
func within(dir, path string) (relative string, inside bool) {
	switch {
	case path == "", strings.HasPrefix(path, "~"), strings.Contains(path, "://"): // The agent may expand these.
		return "", false
	case !filepath.IsAbs(path):
		path = dir + "/" + path
	}
	// Agents differ on "link/..": some follow the link first, and others remove both elements first. The
	// path counts as inside only if both readings agree.
	root := realpath.Of(dir)
	relative, err := filepath.Rel(root, realpath.Of(path))
	return relative, err == nil && filepath.IsLocal(relative) && realpath.Of(filepath.Clean(path)) == filepath.Join(root, relative)
}
