package agent

import (
	"cmp"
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

// permissions say how we answer an agent that asks whether it may use a tool.
type permissions string

const (
	allowNone permissions = "none"
	allowRead permissions = "read"
	allowEdit permissions = "edit"
	allowAll  permissions = "all"
)

// allow reports whether a tool call may go ahead for an agent that works in dir.
func (p permissions) allow(call tool, dir string) bool {
	var may func(relative string) bool
	switch kind := call.kind; {
	case p == allowAll:
		return true
	case p != allowNone && (kind == acp.ToolKindRead || kind == acp.ToolKindSearch):
		may = func(relative string) bool { return !looksSecret(filepath.Join(dir, relative)) }
	case p == allowEdit && (kind == acp.ToolKindEdit || kind == acp.ToolKindDelete || kind == acp.ToolKindMove):
		may = func(relative string) bool { return !toolconfig.Controls(relative) }
	default:
		return false
	}
	for _, path := range call.paths {
		// The name counts as well as where it leads, since .claude may be a link to another folder.
		relative, inside := within(dir, path)
		if !inside || !may(relative) || !may(strings.TrimPrefix(path, dir+"/")) {
			return false
		}
	}
	return len(call.paths) > 0
}

// looksSecret applies the rule for secrets to the start of a file.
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

// explain tells a model what p allows, so that it does not waste its turn.
func (p permissions) explain() string {
	return map[permissions]string{
		allowNone: "Every request for permission will be refused, so answer from the task alone.",
		allowRead: "You may read and search the files in your working directory. Requests to change files or run commands will be refused.",
		allowEdit: "You may read and change the files in your working directory, apart from .git and agents' settings. Requests to run commands will be refused.",
		allowAll:  "Your requests for permission will be granted.",
	}[p]
}

// within returns where path leads, relative to dir, and whether that is dir or below it.
func within(dir, path string) (relative string, inside bool) {
	switch {
	case path == "", strings.HasPrefix(path, "~"), strings.Contains(path, "://"): // The agent may expand these.
		return "", false
	case !filepath.IsAbs(path):
		path = dir + "/" + path
	}
	// One agent may follow a link before "..", and another may drop both first.
	root := realpath.Of(dir)
	relative, err := filepath.Rel(root, realpath.Of(path))
	return relative, err == nil && filepath.IsLocal(relative) && realpath.Of(filepath.Clean(path)) == filepath.Join(root, relative)
}

// permit answers a request for permission.
func (t *turn) permit(request acp.RequestPermissionRequest) acp.RequestPermissionOutcome {
	if t == nil || t.ctx.Err() != nil {
		return acp.NewRequestPermissionOutcomeCancelled()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := request.ToolCall // Codex gives only the id of a call that it announced earlier.
	call := t.noteTool(c.ToolCallId, value(c.Title), value(c.Kind), value(c.Locations), value(c.Content))
	// Only the first "once" option is safe: the others outlast this call.
	choose := func(kind acp.PermissionOptionKind) int {
		return slices.IndexFunc(request.Options, func(o acp.PermissionOption) bool { return o.Kind == kind })
	}
	choice := choose(acp.PermissionOptionKindAllowOnce)
	if choice < 0 || !t.permissions.allow(call, t.dir) {
		t.refused, t.gaveUp = cmp.Or(call.title, "a tool call"), true
		t.stopped = stopsAtRefusal(t.agent)
		choice = choose(acp.PermissionOptionKindRejectOnce)
	}
	if choice < 0 {
		return acp.NewRequestPermissionOutcomeCancelled()
	}
	return acp.NewRequestPermissionOutcomeSelected(request.Options[choice].OptionId)
}
