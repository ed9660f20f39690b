package modeltest

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"
)

type geminiContent struct {
	Role  string
	Parts []struct {
		Text             string
		FunctionResponse *struct {
			Response struct{ Output, Error string }
		}
	}
}

func readGemini(urlPath string, body []byte) (prompt, error) {
	var in struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		Tools             []struct{ FunctionDeclarations []struct{ Name string } }
	}
	err := json.Unmarshal(body, &in)
	model, method, _ := strings.Cut(path.Base(urlPath), ":")
	p := prompt{model: model, stream: method == "streamGenerateContent"}
	for _, group := range in.Tools {
		for _, t := range group.FunctionDeclarations {
			p.tools = append(p.tools, tool{name: t.Name})
		}
	}
	for _, message := range append([]geminiContent{in.SystemInstruction}, in.Contents...) {
		for _, part := range message.Parts {
			switch result := part.FunctionResponse; {
			case message.Role == "model":
				p.add(fromModel, part.Text)
			case result != nil:
				p.add(fromTool, result.Response.Output+result.Response.Error)
			default:
				p.add(fromHost, part.Text)
			}
		}
	}
	return p, err
}

func writeGemini(w http.ResponseWriter, p prompt, a answer) {
	part := object{"text": a.text}
	if a.call != nil {
		part = object{"functionCall": object{"id": a.id, "name": a.call.name, "args": json.RawMessage(a.call.input)}}
	}
	response := object{
		"candidates":    []object{{"index": 0, "finishReason": "STOP", "content": object{"role": "model", "parts": []object{part}}}},
		"usageMetadata": object{"promptTokenCount": InputTokens, "cachedContentTokenCount": CachedTokens, "candidatesTokenCount": OutputTokens, "totalTokenCount": InputTokens + OutputTokens},
	}
	if a.unfinished {
		response = object{"candidates": []object{{"index": 0, "content": object{"role": "model", "parts": []object{part}}}}}
	}
	if p.stream {
		writeEvents(w, response)
	} else {
		writeJSON(w, response)
	}
}
