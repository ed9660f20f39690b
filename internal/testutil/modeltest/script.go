package modeltest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Args are the arguments of a tool.
type Args = map[string]any

// A Step is the model's answer to one request.
type Step struct {
	text   string
	status int
	broken bool
	call   func(prompt) call
	hold   <-chan struct{}
	then   func(Request) Step
}

// Say ends the turn with text.
func Say(text string) Step { return Step{text: text} }

// Fail answers with an HTTP error. Hosts do not retry a 400.
func Fail(status int, message string) Step { return Step{status: status, text: message} }

// OutOfQuota answers as each vendor does when an account has used up what it may spend.
func OutOfQuota() Step { return Step{status: http.StatusTooManyRequests} }

// BreakAfter streams text, and then drops the connection. Hosts make the request again.
func BreakAfter(text string) Step { return Step{text: text, broken: true} }

// Hang sends no answer, and keeps the request open until the host cancels it.
func Hang() Step { return After(make(chan struct{}), Step{}) }

// After delays step until release is closed.
func After(release <-chan struct{}, step Step) Step {
	return Step{hold: release, then: func(Request) Step { return step }}
}

// Then picks the step when its request arrives. choose runs on the server's
// goroutine, so it must not call t.Fatal.
func Then(choose func(Request) Step) Step { return Step{then: choose} }

// Call calls one of xfer-adapterd's MCP tools, such as "take", in the way that
// the host offers it.
func Call(name string, args Args) Step {
	ours := regexp.MustCompile(`xfer.adapterd[-_]*` + regexp.QuoteMeta(name) + `$`)
	return Step{call: func(p prompt) call {
		for _, t := range p.tools {
			if ours.MatchString(t.namespace + t.name) {
				return call{tool: t, input: encode(args)}
			}
		}
		full := "mcp__xfer-adapterd__" + name
		switch {
		case p.offers("exec"):
			return script("mcp__xfer_adapterd__"+name, args)
		case p.offers("tool_call"): // Qwen Code
			return call{tool: tool{name: "tool_call"}, input: encode(Args{"name": full, "arguments": json.RawMessage(encode(args))})}
		}
		return call{tool: tool{name: full}, input: encode(args)} // Claude Code runs a tool that it has not described
	}}
}

// Shell runs a command with the host's shell tool.
func Shell(command string) Step {
	return Step{call: func(p prompt) call {
		codex := Args{"cmd": command, "yield_time_ms": 30000}
		switch {
		case p.offers("exec_command"):
			return call{tool: tool{name: "exec_command"}, input: encode(codex)}
		case p.offers("exec"):
			return script("exec_command", codex)
		}
		names := []string{"Bash", "bash", "run_shell_command"}
		name := names[max(0, slices.IndexFunc(names, p.offers))]
		return call{tool: tool{name: name}, input: encode(Args{"command": command, "description": "Run a command"})}
	}}
}

// Tool calls one of the host's own tools by its exact name.
func Tool(name string, args Args) Step {
	return Step{call: func(p prompt) call {
		if i := slices.IndexFunc(p.tools, func(t tool) bool { return t.name == name }); i >= 0 {
			return call{tool: p.tools[i], input: encode(args)}
		}
		if p.offers("exec") {
			return script(name, args)
		}
		return call{tool: tool{name: name}, input: encode(args)}
	}}
}

// script calls a tool in Codex's code mode, where the model writes JavaScript.
func script(name string, args Args) call {
	return call{tool: tool{name: "exec"}, input: fmt.Sprintf("text(await tools.%s(%s))", name, encode(args)), freeform: true}
}

func encode(args Args) string {
	if args == nil {
		return "{}"
	}
	data, err := json.Marshal(args)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func (s Step) answer(p prompt) answer {
	a := answer{id: rand.Text(), text: s.text}
	if s.call != nil {
		a.call = new(s.call(p))
	}
	return a
}

// A Script is a series of steps in one conversation.
type Script struct {
	model    *Model
	cue      string
	steps    []Step
	requests []Request // one for each step played
}

// On adds a script. The script starts at the first request whose New field contains cue, and then plays one
// step for each request of that conversation. An empty cue matches any request. If several scripts match, the
// one whose cue appears latest in the conversation plays, and the oldest script wins a tie. A script that
// ends in a tool call gets a final step that says "Done.".
func (m *Model) On(cue string, steps ...Step) *Script {
	if len(steps) == 0 || steps[len(steps)-1].call != nil {
		steps = append(slices.Clone(steps), Say("Done."))
	}
	s := &Script{model: m, cue: cue, steps: steps}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts = append(m.scripts, s)
	return s
}

// cuedAt returns where in r the script's cue is, or -1 if it cannot answer r.
func (s *Script) cuedAt(r Request) int {
	switch {
	case len(s.requests) == len(s.steps), len(s.requests) == 0 && !strings.Contains(r.New, s.cue):
		return -1
	case s.cue == "":
		return 0
	}
	return strings.LastIndex(r.told, s.cue)
}

// Request waits for the request that step i answers, counting from 0.
func (s *Script) Request(i int) (r Request) {
	s.model.t.Helper()
	s.model.wait(fmt.Sprintf("step %d of the script on %q", i, s.cue), func() bool {
		if i < len(s.requests) {
			r = s.requests[i]
		}
		return i < len(s.requests)
	})
	return r
}

// Result waits for the result of the tool that step i calls.
func (s *Script) Result(i int) string {
	s.model.t.Helper()
	return s.Request(i + 1).Result
}

// Wait waits for the request that the last step answers.
func (s *Script) Wait() Request {
	s.model.t.Helper()
	return s.Request(len(s.steps) - 1)
}
