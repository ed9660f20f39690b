package modeltest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// A responsesTool is a tool, or a namespace of them.
type responsesTool struct {
	Name  string
	Tools []responsesTool
}

func readResponses(_ string, body []byte) (prompt, error) {
	var in struct {
		Model        string
		Instructions string
		Text         struct{ Format json.RawMessage }
		Tools        []responsesTool
		Input        []struct {
			Type, Role      string
			Content, Output content
			Tools           []responsesTool
		}
	}
	err := json.Unmarshal(body, &in)
	p := prompt{model: in.Model, aside: in.Text.Format != nil}
	p.add(fromHost, in.Instructions)
	for _, item := range in.Input {
		in.Tools = append(in.Tools, item.Tools...)
		switch {
		case item.Role == "assistant", strings.HasSuffix(item.Type, "_call"):
			p.add(fromModel, item.Content.String())
		case strings.HasSuffix(item.Type, "_call_output"):
			p.add(fromTool, item.Output.String())
		default:
			p.add(fromHost, item.Content.String())
		}
	}
	for _, t := range in.Tools {
		if t.Tools == nil {
			p.tools = append(p.tools, tool{name: t.Name})
		}
		for _, inner := range t.Tools {
			p.tools = append(p.tools, tool{namespace: t.Name, name: inner.Name})
		}
	}
	return p, err
}

func writeResponses(w http.ResponseWriter, _ prompt, a answer) {
	item := object{"type": "message", "id": "msg_" + a.id, "role": "assistant", "content": []object{{"type": "output_text", "text": a.text}}}
	events := []object{{"type": "response.created", "response": object{"id": "resp_" + a.id}}}
	switch {
	case a.call == nil:
		events = append(events,
			object{"type": "response.output_item.added", "item": object{"type": "message", "id": item["id"], "role": "assistant", "content": []object{}}},
			object{"type": "response.output_text.delta", "item_id": item["id"], "delta": a.text})
	case a.call.freeform:
		item = object{"type": "custom_tool_call", "call_id": "call_" + a.id, "name": a.call.name, "input": a.call.input}
	default:
		item = object{"type": "function_call", "call_id": "call_" + a.id, "name": a.call.name, "arguments": a.call.input}
	}
	if a.call != nil && a.call.namespace != "" {
		item["namespace"] = a.call.namespace
	}
	usage := object{
		"input_tokens": InputTokens, "input_tokens_details": object{"cached_tokens": CachedTokens}, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
	}
	writeEvents(w, append(events,
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{"id": "resp_" + a.id, "usage": usage}},
	)...)
}

func readChat(_ string, body []byte) (prompt, error) {
	var in struct {
		Model    string
		Stream   bool
		Tools    []struct{ Function struct{ Name string } }
		Messages []struct {
			Role    string
			Content content
		}
	}
	err := json.Unmarshal(body, &in)
	p := prompt{model: in.Model, stream: in.Stream}
	for _, t := range in.Tools {
		p.tools = append(p.tools, tool{name: t.Function.Name})
	}
	sources := map[string]source{"assistant": fromModel, "tool": fromTool}
	for _, message := range in.Messages {
		p.add(sources[message.Role], message.Content.String())
	}
	return p, err
}

func writeChat(w http.ResponseWriter, p prompt, a answer) {
	message, finish := object{"role": "assistant", "content": a.text}, "stop"
	if a.call != nil {
		function := object{"name": a.call.name, "arguments": a.call.input}
		message = object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": "call_" + a.id, "type": "function", "function": function}}}
		finish = "tool_calls"
	}
	completion := func(kind string, choice object) object {
		choice["index"] = 0
		return object{
			"id": "chatcmpl-" + a.id, "object": kind, "created": 1, "model": p.model, "choices": []object{choice},
			"usage": object{
				"prompt_tokens": InputTokens, "prompt_tokens_details": object{"cached_tokens": CachedTokens}, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
			},
		}
	}
	if !p.stream {
		writeJSON(w, completion("chat.completion", object{"message": message, "finish_reason": finish}))
		return
	}
	writeEvents(w,
		completion("chat.completion.chunk", object{"delta": message}),
		completion("chat.completion.chunk", object{"delta": object{}, "finish_reason": finish}))
	fmt.Fprint(w, "data: [DONE]\n\n")
}
