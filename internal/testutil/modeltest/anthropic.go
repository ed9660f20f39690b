package modeltest

import (
	"encoding/json"
	"net/http"
)

func readMessages(_ string, body []byte) (prompt, error) {
	var in struct {
		Model    string
		Stream   bool
		System   content
		Tools    []struct{ Name string }
		Messages []struct {
			Role    string
			Content content
		}
	}
	err := json.Unmarshal(body, &in)
	p := prompt{model: in.Model, stream: in.Stream}
	for _, t := range in.Tools {
		p.tools = append(p.tools, tool{name: t.Name})
	}
	p.add(fromHost, in.System.String())
	for _, message := range in.Messages {
		for _, b := range message.Content {
			switch {
			case message.Role == "assistant":
				p.add(fromModel, b.Text)
			case b.Type == "tool_result":
				p.add(fromTool, b.Content.String())
			default:
				p.add(fromHost, b.Text)
			}
		}
	}
	return p, err
}

func writeMessages(w http.ResponseWriter, p prompt, a answer) {
	usage := object{"input_tokens": InputTokens - CachedTokens, "cache_read_input_tokens": CachedTokens, "output_tokens": OutputTokens}
	message := object{"id": "msg_" + a.id, "type": "message", "role": "assistant", "model": p.model, "content": []object{}, "usage": usage}
	start, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": a.text}, "end_turn"
	if a.call != nil {
		start = object{"type": "tool_use", "id": "toolu_" + a.id, "name": a.call.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": a.call.input}, "tool_use"
	}
	if !p.stream {
		if a.call != nil {
			start["input"] = json.RawMessage(a.call.input)
		} else {
			start["text"] = a.text
		}
		message["content"], message["stop_reason"] = []object{start}, stop
		writeJSON(w, message)
		return
	}
	writeEvents(w,
		object{"type": "message_start", "message": message},
		object{"type": "content_block_start", "index": 0, "content_block": start},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		object{"type": "message_stop"},
	)
}
