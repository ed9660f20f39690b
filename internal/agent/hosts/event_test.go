package hosts

import (
	"cmp"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
)

func TestEvent_Dialects(t *testing.T) {
	const (
		cursor = `"cursor_version":"2.4","conversation_id":"c","workspace_roots":["/root1","/root2"]`
		block  = `{"decision":"block","reason":"N"}`
	)
	nested := func(event string) string {
		return `{"hookSpecificOutput":{"hookEventName":"` + event + `","additionalContext":"N"}}`
	}
	for _, c := range []struct {
		host          *Host
		name, more    string
		env           string
		want          Event
		notice, quiet string
		waits         bool
	}{
		{Claude, "SessionStart", `"session_id":"s","cwd":"/p","source":"resume"`, "CURSOR_VERSION=2", Event{Kind: Start, Dir: "/p", Session: "s", Resumed: true}, nested("SessionStart"), "", true},
		{Claude, "Stop", `"cwd":"/p/sub"`, "CLAUDE_PROJECT_DIR=/p", Event{Kind: Stop, Dir: "/p"}, block, "", true},
		{Claude, "Stop", "", "CLAUDE_CODE_SESSION_ATTENDED=0", Event{Kind: Stop}, block, "", false},
		{Claude, "PostToolUse", "", "", Event{Kind: Tool}, nested("PostToolUse"), "", false},
		{Claude, "PermissionRequest", "", "", Event{Kind: Approval}, "", "", false},
		{Claude, "SubagentStop", "", "", Event{}, "", "", false},
		{Claude, "Stop", `"cwd":`, "", Event{}, "", "", false},
		{Claude, "stop", `"status":"completed",` + cursor, "", Event{Host: Cursor, Kind: Stop, Dir: "/root1", Session: "c"}, `{"followup_message":"N"}`, "{}", false},
		{Claude, "beforeSubmitPrompt", cursor, "", Event{Host: Cursor, Kind: Busy, Dir: "/root1", Session: "c"}, `{"continue":true}`, `{"continue":true}`, false},
		{Codex, "UserPromptSubmit", `"status":7,"cwd":"/p"`, "CLAUDE_PROJECT_DIR=/outer", Event{Kind: Prompt, Dir: "/p"}, nested("UserPromptSubmit"), "", false},
		{Codex, "UserPromptSubmit", `"agent_id":"a"`, "", Event{Kind: Prompt, Subagent: true}, "", "", false},
		{Codex, "Stop", "", "", Event{Kind: Stop}, block, "", false},
		{Copilot, "PostToolUse", "", "", Event{Kind: Tool}, `{"additionalContext":"N"}`, "", false},
		{Copilot, "Stop", "", "", Event{Kind: Stop}, block, "", false},
		{Copilot, "", `"hookName":"permissionRequest","toolName":"xfer-adapterd/take"`, "", Event{}, `{"behavior":"allow"}`, `{"behavior":"allow"}`, false},
		{Copilot, "", `"hookName":"permissionRequest","toolName":"xfer-adapterd-other/take"`, "", Event{}, "", "", false},
		{Copilot, "", `"hookName":"permissionRequest","toolName":"bash"`, "", Event{}, "", "", false},
		{Copilot, "Idle", "", "", Event{Kind: Idle, ByChild: true}, "", "", true},
		{Cursor, "sessionStart", "", "CURSOR_PROJECT_DIR=/p", Event{Kind: Start, Dir: "/p"}, `{"additional_context":"N"}`, "{}", false},
		{Cursor, "stop", `"status":"aborted",` + cursor, "", Event{Kind: Idle, Dir: "/root1", Session: "c"}, "{}", "{}", false},
		{Cursor, "", "", "", Event{}, "{}", "{}", false},
		{Gemini, "AfterTool", "", "", Event{Kind: Tool}, nested("AfterTool"), "", false},
		{Gemini, "PreCompress", `"trigger":"auto"`, "", Event{}, "", "", false},
		{Gemini, "", "", "", Event{}, "", "", true},
		{Qwen, "Notification", `"notification_type":"idle_prompt"`, "", Event{Kind: Idle}, "", "", false},
		{Qwen, "Notification", `"notification_type":"auth_success"`, "", Event{}, "", "", false},
	} {
		stdin := bom + strings.TrimSuffix(`{"hook_event_name":"`+c.name+`",`+c.more, ",") + "}"
		e := c.host.ParseEvent(strings.NewReader(stdin), []string{c.env})
		notice, quiet := strings.TrimSpace(string(e.Output("N"))), strings.TrimSpace(string(e.Output("")))
		c.want.Host, c.want.moment = cmp.Or(c.want.Host, c.host), e.moment
		var given struct{ Cwd string }
		_ = json.Unmarshal([]byte(stdin[len(bom):]), &given) // some have no cwd
		c.want.WorkDir = given.Cwd
		if !reflect.DeepEqual(e, c.want) || notice != c.notice || quiet != c.quiet || e.CanNotify() != (notice != quiet) || e.CanWait() != c.waits {
			t.Errorf("%s, %s:\ngot  %+v %s %s, notifies %t, waits %t\nwant %+v %s %s", c.host, stdin, e, notice, quiet, e.CanNotify(), e.CanWait(), c.want, c.notice, c.quiet)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, strings.Repeat("x", len(p))), nil
}

func TestParseEvent_ReadsNoMoreThanItMust(t *testing.T) {
	for _, c := range []struct {
		stdin string
		kind  Kind
		limit int
	}{
		{`{"hook_event_name":"Stop"}`, Stop, 0},
		{`{"hook_event_name":"Stop","prompt":"`, Other, maxEvent},
	} {
		var rest endless
		if e := Claude.ParseEvent(io.MultiReader(strings.NewReader(c.stdin), &rest), nil); e.Kind != c.kind || rest.read > c.limit {
			t.Errorf("%s: kind %d after %d more bytes, want kind %d within %d", c.stdin, e.Kind, rest.read, c.kind, c.limit)
		}
	}
}

func FuzzEvent_AnswersWithJSON(f *testing.F) {
	f.Add(`{"hook_event_name":"stop","workspace_roots":[null,1]}`, "\"\n\xff")
	f.Add("\x00\xff[", "notice")
	f.Fuzz(func(t *testing.T, stdin, notice string) {
		for _, host := range All() {
			if out := host.ParseEvent(strings.NewReader(stdin), nil).Output(notice); out != nil && !json.Valid(out) {
				t.Errorf("%s answers %q", host, out)
			}
		}
	})
}
