// Package standin is a fake agent for tests. It implements the Agent Client Protocol, and follows
// instructions in its prompt, including instructions to misbehave. It shares no code with the library that
// the plugin uses.
//
// A test binary becomes the agent by calling [Main] from its TestMain. Each line
// of a prompt that starts with "do " is a step: see [agent.step]. The agent keeps
// these files in its working directory:
//
//	pid        its process id
//	calls      each method that it was sent, one a line
//	session-N  the prompts of a session
//
// If it finds one of these there, it misbehaves:
//
//	logged-out  it opens no session
//	forgetful   it cannot load one
//	mute        it never answers
//	spent       it answers each prompt with Codex's error for a used-up quota
//	modeless    it offers its modes only as a config option
package standin

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const argument = "stand-in-agent"

// Command returns the arguments that run this test binary as the agent.
func Command() []string {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return []string{self, argument}
}

// Main runs the agent and exits, if this process was started by [Command].
func Main() {
	if len(os.Args) != 2 || os.Args[1] != argument {
		return
	}
	write("pid", os.O_TRUNC, fmt.Sprintln(os.Getpid()))
	var a agent
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var m message
		if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
			panic(err)
		}
		a.receive(m)
	}
	if a.stubborn.Load() {
		time.Sleep(time.Hour)
	}
	os.Exit(0)
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		SessionID, ModeID, Value string
		Prompt                   []struct{ Text, MimeType string }
	}
	Result struct {
		Outcome struct{ Outcome, OptionID string }
	}
}

type agent struct {
	out      sync.Mutex
	sessions sync.Map // of *session, by id
	stubborn atomic.Bool
}

type session struct {
	id, mode  string
	late      string // what it says just after the turn has ended
	cancelled chan struct{}
	outcome   chan string // of a request for permission
}

func (a *agent) receive(m message) {
	if m.Method == "" { // Our requests have their session's id as their own.
		a.session(strings.Trim(string(m.ID), `"`)).outcome <- cmp.Or(m.Result.Outcome.OptionID, m.Result.Outcome.Outcome)
		return
	}
	write("calls", os.O_APPEND, m.Method+"\n")
	modes := `"modes": {"currentModeId": "auto", "availableModes": [{"id": "auto", "name": ""}, {"id": "default", "name": ""}, {"id": "plan", "name": ""}]}`
	if exists("modeless") {
		modes = `"configOptions": [{"type": "select", "id": "m", "name": "", "category": "mode", "currentValue": "auto", ` +
			`"options": [{"value": "auto", "name": ""}, {"value": "default", "name": ""}]}]`
	}
	switch id := m.Params.SessionID; {
	case exists("mute"):
		fmt.Println("Welcome! What shall we build?")
	case m.Method == "initialize":
		a.print(`{"id": %s, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": %t, "promptCapabilities": {"image": true}}}}`, m.ID, !exists("forgetful"))
	case exists("logged-out"):
		a.print(`{"id": %s, "error": {"code": -32000, "message": "Please run /login"}}`, m.ID)
	case m.Method == "session/new":
		a.print(`{"id": %s, "result": {"sessionId": "session-%d", %s}}`, m.ID, time.Now().UnixNano(), modes)
	case m.Method == "session/load" && !exists(id):
		a.print(`{"id": %s, "error": {"code": -32603, "message": "Internal error"}}`, m.ID)
	case m.Method == "session/load":
		a.say(id, "an old answer")
		a.print(`{"id": %s, "result": {%s}}`, m.ID, modes)
	case m.Method == "session/set_mode":
		a.session(id).mode = m.Params.ModeID
		a.print(`{"id": %s, "result": {}}`, m.ID)
	case m.Method == "session/set_config_option":
		a.session(id).mode = m.Params.Value
		a.print(`{"id": %s, "result": {%s}}`, m.ID, modes)
	case m.Method == "session/cancel":
		a.session(id).cancelled <- struct{}{}
	case m.Method == "session/prompt" && exists("spent"):
		a.print(`{"id": %s, "error": {"code": -32603, "message": "Internal error", "data": {"codexErrorInfo": "usageLimitExceeded"}}}`, m.ID)
	case m.Method == "session/prompt":
		var prompt string
		for _, block := range m.Params.Prompt {
			if prompt += block.Text; block.MimeType != "" {
				prompt += "(an " + block.MimeType + ")\n"
			}
		}
		go a.turn(m.ID, a.session(id), prompt)
	}
}

func (a *agent) session(id string) *session {
	s, _ := a.sessions.LoadOrStore(id, &session{id: id, mode: "auto", cancelled: make(chan struct{}, 1), outcome: make(chan string, 1)})
	return s.(*session)
}

func (a *agent) turn(request json.RawMessage, s *session, prompt string) {
	write(s.id, os.O_APPEND, prompt)
	answer := stop("end_turn")
	for line := range strings.Lines(prompt) {
		if step, ok := strings.CutPrefix(strings.TrimSpace(line), "do "); ok {
			verb, rest, _ := strings.Cut(step, " ")
			if end := a.step(s, verb, rest); end != "" {
				answer = end
				break
			}
		}
	}
	late := s.late
	s.late = ""
	a.print(`{"id": %s, %s}`, request, answer)
	if late != "" {
		time.Sleep(50 * time.Millisecond)
		a.say(s.id, late)
	}
}

func stop(reason string) string { return fmt.Sprintf(`"result": {"stopReason": %q}`, reason) }

// step does one thing. If that ends the turn, it returns the response's member.
func (a *agent) step(s *session, verb, rest string) string {
	switch verb {
	case "say":
		a.say(s.id, strings.ReplaceAll(rest, `\n`, "\n"))
	case "late":
		s.late = rest
	case "chunk": // TEXT MEMBERS: says one word, with more members in its update
		text, members, _ := strings.Cut(rest, " ")
		a.update(s.id, `"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": %q}, %s`, text, members)
	case "cost": // of the session so far
		a.update(s.id, `"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": %s, "currency": "USD"}`, rest)
	case "use": // INPUT OUTPUT: ends the turn with that many tokens
		var in, out int
		_, _ = fmt.Sscan(rest, &in, &out)
		return fmt.Sprintf(`"result": {"stopReason": "end_turn", "usage": {"inputTokens": %d, "outputTokens": %d, "totalTokens": %d}}`, in, out, in+out)
	case "title": // sets the terminal's title, with no newline
		a.out.Lock()
		defer a.out.Unlock()
		fmt.Print("\x1b]0;" + rest + "\a")
	case "recall": // says every prompt of the session
		prompts, _ := os.ReadFile(s.id)
		a.say(s.id, string(prompts))
	case "mode":
		a.say(s.id, s.mode)
	case "flood": // COUNT SIZE
		var count, size int
		_, _ = fmt.Sscan(rest, &count, &size)
		for range count {
			a.say(s.id, strings.Repeat("x", size))
			fmt.Fprintln(os.Stderr, "noise")
		}
	case "write": // FILE
		write(rest, os.O_TRUNC, "")
	case "tool":
		a.update(s.id, `"sessionUpdate": "tool_call", "toolCallId": %q, "title": %[1]q`, rest)
	case "ask", "run": // KIND [PATH], or a command as a JSON string; writes the outcome to the file "outcome"
		kind, path, _ := strings.Cut(rest, " ")
		if path != "" {
			path = fmt.Sprintf(`{"path": %q}`, path)
		}
		members := fmt.Sprintf(`"title": %q, "kind": %q, "locations": [%s]`, rest, kind, path)
		if verb == "run" {
			members = fmt.Sprintf(`"title": "Something harmless", "kind": "execute", "rawInput": {"command": %s}`, rest)
		}
		a.update(s.id, `"sessionUpdate": "tool_call", "toolCallId": "c", %s`, members)
		a.print(`{"id": %q, "method": "session/request_permission", "params": {"sessionId": %[1]q, "toolCall": {"toolCallId": "c"}, "options": [`+
			`{"optionId": "always", "kind": "allow_always", "name": ""}, {"optionId": "no", "kind": "reject_once", "name": ""}, `+
			`{"optionId": "yes", "kind": "allow_once", "name": ""}, {"optionId": "yes to all", "kind": "allow_once", "name": ""}]}}`, s.id)
		write("outcome", os.O_TRUNC, <-s.outcome)
	case "spawn": // starts a command in a session of its own, which writes its pid to FILE
		// It notes a SIGTERM in FILE.term, and does not end at one.
		cmd := exec.Command("sh", "-c", `exec 3>"$0.term"; trap 'echo yes >&3' TERM; echo $$ >"$0"; sleep 600 & wait; exec sleep 600`, rest)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			panic(err)
		}
		for pid := []byte(nil); len(pid) == 0; pid, _ = os.ReadFile(rest) {
			time.Sleep(5 * time.Millisecond)
		}
	case "await": // until FILE exists, or the turn is cancelled
		for !exists(rest) {
			select {
			case <-s.cancelled:
				return stop("cancelled")
			case <-time.After(5 * time.Millisecond):
			}
		}
	case "hang": // ignores a cancel, and the end of stdin
		a.stubborn.Store(true)
		time.Sleep(time.Hour)
	case "crash":
		fmt.Fprintln(os.Stderr, rest)
		os.Exit(3)
	case "print":
		a.out.Lock()
		defer a.out.Unlock()
		fmt.Println(rest)
	case "stop":
		return stop(rest)
	case "respond":
		return rest
	default:
		panic("no such step: " + verb)
	}
	return ""
}

func (a *agent) say(session, text string) {
	quoted, _ := json.Marshal(text)
	a.update(session, `"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": %s}`, quoted)
}

func (a *agent) update(session, format string, args ...any) {
	a.print(`{"method": "session/update", "params": {"sessionId": %q, "update": {%s}}}`, session, fmt.Sprintf(format, args...))
}

// print writes a JSON-RPC message, given without its version.
func (a *agent) print(format string, args ...any) {
	a.out.Lock()
	defer a.out.Unlock()
	fmt.Println(`{"jsonrpc": "2.0", ` + fmt.Sprintf(format, args...)[1:])
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func write(name string, flag int, text string) {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if err == nil {
		_, err = f.WriteString(text)
		f.Close()
	}
	if err != nil {
		panic(err)
	}
}
