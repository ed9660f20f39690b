package agent

import (
	"cmp"
	"path/filepath"
	"slices"

	acp "github.com/coder/acp-go-sdk"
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
	switch call.kind {
	case acp.ToolKindRead, acp.ToolKindSearch, acp.ToolKindThink:
		return p != allowNone
	case acp.ToolKindEdit, acp.ToolKindDelete, acp.ToolKindMove:
		outside := func(path string) bool { return !within(dir, path) }
		return p == allowAll || p == allowEdit && !slices.ContainsFunc(call.paths, outside)
	}
	return p == allowAll
}

// explain tells a model what p allows, so that it does not waste its turn.
func (p permissions) explain() string {
	return map[permissions]string{
		allowNone: "Every request for permission will be refused, so answer from the task alone.",
		allowRead: "You may read and search files. Requests to change files or run commands will be refused.",
		allowEdit: "You may read files, and change those in your working directory. Requests to run commands will be refused.",
		allowAll:  "Your requests for permission will be granted.",
	}[p]
}

// within reports whether path, which need not exist, is in dir or below it.
func within(dir, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	relative, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(relative)
}

// resolve follows the symbolic links in the part of an absolute path that exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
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
		choice = choose(acp.PermissionOptionKindRejectOnce)
	}
	if choice < 0 {
		return acp.NewRequestPermissionOutcomeCancelled()
	}
	return acp.NewRequestPermissionOutcomeSelected(request.Options[choice].OptionId)
}
