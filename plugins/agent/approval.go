package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// permit answers the agent's request for permission. It blocks if the owner has to approve the request.
// ctx ends if the agent withdraws the request.
func (t *turn) permit(ctx context.Context, request acp.RequestPermissionRequest) acp.RequestPermissionOutcome {
	if t == nil || t.ctx.Err() != nil {
		return acp.NewRequestPermissionOutcomeCancelled()
	}
	// Only the first "once" option is safe to choose. The other options also apply to later tool calls.
	choose := func(kind acp.PermissionOptionKind) int {
		return slices.IndexFunc(request.Options, func(o acp.PermissionOption) bool { return o.Kind == kind })
	}
	call, waiting := t.requested(request.ToolCall)
	choice, refusal := choose(acp.PermissionOptionKindAllowOnce), fmt.Sprintf("permissions = %q refused", t.permissions)
	granted := choice >= 0 && (t.allows(call) || (asksToLeaveItsFolder(t.agent, call.kind) && t.namesOnlyAttachments(call)))
	if !granted && choice >= 0 && t.approvals {
		waiting, cancel := context.WithCancel(waiting)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		var err error
		switch granted, err = sdk.Approve(waiting, call.describe()); {
		case waiting.Err() != nil:
			return acp.NewRequestPermissionOutcomeCancelled()
		case err != nil:
			refusal = fmt.Sprintf("it could not wait for approval, since %v", err)
		default:
			refusal = "its owner denied"
		}
	}
	if !granted {
		t.noteRefusal(refusal + ": " + inert.Short(cmp.Or(call.title, "a tool call"), 100))
		choice = choose(acp.PermissionOptionKindRejectOnce)
	}
	if choice < 0 {
		return acp.NewRequestPermissionOutcomeCancelled()
	}
	return acp.NewRequestPermissionOutcomeSelected(request.Options[choice].OptionId)
}

// requested returns everything known about the tool call in a permission request, and the context to use
// when waiting for its approval. The request may have only the call's id: Codex describes the call in an
// earlier update, and a less strict agent may describe it just afterwards. So requested waits up to
// settleTime for the details.
func (t *turn) requested(c acp.ToolCallUpdate) (call tool, waiting context.Context) {
	news := tool{value(c.Title), value(c.Kind), pathsOf(value(c.Locations), value(c.Content)), value(c.RawInput), value(c.Content)}
	for range retry.For(settleTime, 10*time.Millisecond) {
		t.mu.Lock()
		call, waiting = t.noteTool(c.ToolCallId, news), t.requests
		t.mu.Unlock()
		if call.kind != "" || call.title != "" {
			break
		}
	}
	return call, waiting
}

func (t *turn) noteRefusal(refusal string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused, t.gaveUp, t.stopped = refusal, true, stopsAtRefusal(t.agent)
}

// describe returns everything that the agent has said about a tool call, as text for the owner to
// approve. Each value is quoted on its own line, so that no value can hide or imitate another.
//
// The tool's input comes first, because some agents let their model write the title.
func (c tool) describe() string {
	var lines []string
	add := func(name, text string) {
		if line := fmt.Sprintf("%s: %q", name, text); text != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	var input map[string]json.RawMessage
	if json.Unmarshal(c.input, &input) != nil {
		add("input", string(c.input))
	}
	keys := slices.Sorted(maps.Keys(input))
	if i := slices.Index(keys, "command"); i > 0 {
		keys = slices.Insert(slices.Delete(keys, i, i+1), 0, "command")
	}
	for _, key := range keys {
		text := string(input[key])
		_ = json.Unmarshal(input[key], &text) // Anything but a string stays as JSON.
		if key == "" || strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789_.-") != "" {
			key = strconv.Quote(key)
		}
		lines = append(lines, fmt.Sprintf("%s: %q", key, text)) // An empty argument can matter too.
	}
	add("title", c.title)
	add("kind", cmp.Or(string(c.kind), "unknown"))
	for _, path := range c.paths {
		add("path", path)
	}
	for _, part := range c.content {
		if diff := part.Diff; diff != nil {
			before, after := changedLines(*cmp.Or(diff.OldText, new(string)), diff.NewText)
			add("removes from "+strconv.Quote(diff.Path), before)
			add("adds to "+strconv.Quote(diff.Path), after)
		} else if part.Content != nil && part.Content.Content.Text != nil {
			add("note", part.Content.Content.Text.Text)
		}
	}
	return strings.Join(lines, "\n")
}

// changedLines returns before and after without the leading and trailing lines that they have in common.
func changedLines(before, after string) (string, string) {
	a, b := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return strings.Join(a, ""), strings.Join(b, "")
}
