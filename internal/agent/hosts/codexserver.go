package hosts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
)

// wakeCodex starts a turn through Codex's shared server, if that server has the chat loaded. Otherwise the chat
// runs in a process of its own, and wakeCodex puts the notice in Codex's queue, which the chat takes seconds to
// read.
func wakeCodex(ctx context.Context, a Agent, notice string) error {
	if server, err := dialCodex(ctx, a); err == nil {
		defer server.Close()
		if slices.Contains(server.loaded, a.Session) {
			input := []json.RawMessage{object(setting("text", "type"), setting(notice, "text"))}
			_, err := server.call(ctx, "turn/start", setting(a.Session, "threadId"), setting(input, "input"))
			return err
		}
	}
	if out, err := exec.CommandContext(ctx, "codex", "queue", "--thread="+a.Session, "--message="+notice).CombinedOutput(); err != nil {
		return fmt.Errorf("codex queue: %w: %s", err, out)
	}
	return nil
}

// codexChats lists the chats of Codex's shared server. It fails unless that server is a's host process.
func codexChats(ctx context.Context, a Agent) (chats []Chat, err error) {
	server, err := dialCodex(ctx, a)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	slices.Sort(server.loaded) // An id begins with its creation time, so this puts the oldest first.
	for _, id := range server.loaded {
		var read struct {
			Thread struct {
				Cwd            string
				Ephemeral      bool
				ParentThreadID string
			}
		}
		result, err := server.call(ctx, "thread/read", setting(id, "threadId"))
		if err != nil || json.Unmarshal(result, &read) != nil || read.Thread.Ephemeral || read.Thread.ParentThreadID != "" {
			read.Thread.Cwd = ""
		}
		chats = append(chats, Chat{id, read.Thread.Cwd})
	}
	return chats, nil
}

// A codexShared is a JSON-RPC connection to the shared server.
type codexShared struct {
	Socket
	calls  int
	loaded []string // the ids of its chats
}

func dialCodex(ctx context.Context, a Agent) (*codexShared, error) {
	socket, err := a.Dial(ctx, resolve(codexFolder(a.User).path("app-server-control/app-server-control.sock")))
	if err != nil {
		return nil, err
	}
	s := &codexShared{Socket: socket}
	var result json.RawMessage
	var list struct{ Data []string }
	_, err = s.call(ctx, "initialize", setting(object(setting(product, "name"), setting("1", "version")), "clientInfo"))
	if err == nil {
		err = s.Send(ctx, object(setting("initialized", "method")))
	}
	if err == nil {
		result, err = s.call(ctx, "thread/loaded/list", setting(1000, "limit"))
	}
	if err == nil {
		err = json.Unmarshal(result, &list)
	}
	if s.loaded = list.Data; err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *codexShared) call(ctx context.Context, method string, params ...field) (json.RawMessage, error) {
	s.calls++
	err := s.Send(ctx, object(setting(s.calls, "id"), setting(method, "method"), setting(object(params...), "params")))
	for err == nil {
		var message json.RawMessage
		var answer struct {
			ID     int
			Method string
			Result json.RawMessage
			Error  *struct{ Message string }
		}
		message, err = s.Receive(ctx)
		if json.Unmarshal(message, &answer) != nil || answer.ID != s.calls || answer.Method != "" {
			continue // a notification, or a request that is for the terminal
		}
		if answer.Error == nil {
			return answer.Result, nil
		}
		err = errors.New(answer.Error.Message)
	}
	return nil, fmt.Errorf("%s: %w", method, err)
}
