package modeltest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// An api translates between one vendor's format and ours.
type api struct {
	read  func(path string, body []byte) (prompt, error)
	write func(http.ResponseWriter, prompt, answer)
	// outOfQuota is the body of the vendor's 429 for an account that has used up its quota.
	outOfQuota object
}

func apiAt(path string) *api {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return &api{readMessages, writeMessages, object{"type": "error", "error": object{"type": "rate_limit_error", "message": "You have reached your specified API usage limits."}}}
	case strings.HasSuffix(path, "/responses"):
		return &api{readResponses, writeResponses, object{"error": object{"type": "usage_limit_reached", "message": "The usage limit has been reached"}}}
	case strings.HasSuffix(path, "/chat/completions"):
		return &api{readChat, writeChat, object{"error": object{"type": "insufficient_quota", "code": "insufficient_quota", "message": "You exceeded your current quota. It will reset at midnight."}}}
	case strings.HasSuffix(path, ":generateContent"), strings.HasSuffix(path, ":streamGenerateContent"):
		return &api{readGemini, writeGemini, object{"error": object{"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota.", "details": []object{{
			"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": []object{{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}},
		}}}}}
	}
	return nil
}

// A prompt is a request, whatever its API.
type prompt struct {
	model  string
	stream bool
	aside  bool // it asks for a title or the like, although it offers tools
	tools  []tool
	parts  []part
}

type tool struct{ namespace, name string }

type part struct {
	from source
	text string
}

type source int

const (
	fromHost source = iota // instructions, the user's prompts and hooks' notices
	fromModel
	fromTool
)

func (p *prompt) add(from source, text string) { p.parts = append(p.parts, part{from, text}) }

func (p prompt) offers(name string) bool {
	return slices.ContainsFunc(p.tools, func(t tool) bool { return t.name == name })
}

func (p prompt) request(arrived time.Time, body []byte) Request {
	var all, told, fresh, results []string
	for _, part := range p.parts {
		all = append(all, part.text)
		if part.from == fromModel {
			fresh, results = nil, nil
			continue
		}
		told, fresh = append(told, part.text), append(fresh, part.text)
		if part.from == fromTool {
			results = append(results, part.text)
		}
	}
	r := Request{
		Time: arrived, Model: p.model, Body: body,
		Text: strings.Join(all, "\n"), New: strings.Join(fresh, "\n"), Result: strings.Join(results, "\n"), told: strings.Join(told, "\n"),
	}
	for _, t := range p.tools {
		r.Tools = append(r.Tools, strings.TrimPrefix(t.namespace+"."+t.name, "."))
	}
	return r
}

// An answer is text, or else one call of a tool.
type answer struct {
	id   string
	text string
	call *call
	// unfinished is true if the stream will break after the text.
	unfinished bool
}

type call struct {
	tool
	input    string // JSON, unless freeform
	freeform bool
}

// content is a message's content: a string, or a list of blocks.
type content []block

type block struct {
	Type    string
	Text    string
	Content content // of a tool's result
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*c = content{{Type: "text"}}
		return json.Unmarshal(data, &(*c)[0].Text)
	}
	return json.Unmarshal(data, (*[]block)(c))
}

func (c content) String() string {
	texts := make([]string, len(c))
	for i, b := range c {
		texts[i] = b.Text
	}
	return strings.Join(texts, "\n")
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, value object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the host may have hung up
}

// writeEvents writes server-sent events, each named by its "type" if it has one.
func writeEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
}
