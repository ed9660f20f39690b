// Package modeltest is a scripted language model for tests of real agent hosts.
// One server on loopback speaks Anthropic's Messages, OpenAI's Responses and
// Chat Completions, and Gemini's generateContent.
//
// Start with [Start] and [Model.On]. A scripted test shows what a host sends to a model, but not what a real
// model would do with it.
package modeltest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// Unscripted is what the model says when no script applies.
const Unscripted = "Nothing to do."

// Every answer reports this usage. CachedTokens of the InputTokens were read from the vendor's cache.
const (
	InputTokens  = 1000
	CachedTokens = 400
	OutputTokens = 50
)

// A Request is one request from a host for the model's next turn. Requests for titles, summaries and the like
// offer no tools, and are not recorded.
type Request struct {
	Time   time.Time
	Model  string
	Tools  []string // the names of the tools that the host offered
	Text   string   // the whole conversation, with the instructions and the model's own words
	New    string   // the part of Text that follows the model's last turn
	Result string   // the tool's result in New, if there is one
	Body   []byte   // as the host sent it

	told string // Text without the model's own words
}

// A Model answers hosts until the test ends.
type Model struct {
	URL string

	t       testing.TB
	closing chan struct{}

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced at each request
	scripts  []*Script
	requests []Request
	answers  int
	awaited  int // how many of the requests Await has passed
}

// Start starts a model with no script.
func Start(t testing.TB) *Model {
	m := &Model{t: t, closing: make(chan struct{}), changed: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	m.URL = server.URL
	t.Cleanup(func() {
		close(m.closing)
		server.Close()
		if t.Failed() {
			for i, r := range m.Requests() {
				t.Logf("request %d to the model, at %s, ends:\n%s", i, r.Time.Format("15:04:05.000"), r.New[max(0, len(r.New)-600):])
			}
		}
	})
	return m
}

// Requests returns the requests received so far, oldest first.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Answers returns how many complete answers the model has given, including answers to requests for titles.
func (m *Model) Answers() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.answers
}

// Await waits for a request whose New field contains text, and returns it. It considers only requests that
// came after the one that it returned last.
func (m *Model) Await(text string) (found Request) {
	m.t.Helper()
	m.wait(fmt.Sprintf("the model to be shown %q", text), func() bool {
		for i := m.awaited; i < len(m.requests); i++ {
			if strings.Contains(m.requests[i].New, text) {
				found, m.awaited = m.requests[i], i+1
				return true
			}
		}
		return false
	})
	return found
}

// wait returns once ok, which runs under the lock, returns true.
func (m *Model) wait(what string, ok func() bool) {
	m.t.Helper()
	deadline := time.After(expect.Patience)
	for {
		m.mu.Lock()
		done, changed := ok(), m.changed
		m.mu.Unlock()
		if done {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			m.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (m *Model) serve(w http.ResponseWriter, r *http.Request) {
	api := apiAt(r.URL.Path)
	if api == nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	arrived := time.Now()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the host hung up
	}
	p, err := api.read(r.URL.Path, body)
	if err != nil {
		m.t.Errorf("the model cannot read a request to %s: %v", r.URL.Path, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	step := Say(`{"title": "Test"}`)
	if !p.aside && len(p.tools) > 0 {
		request := p.request(arrived, body)
		step = m.next(request)
		for step.then != nil {
			if step.hold != nil {
				select {
				case <-step.hold:
				case <-r.Context().Done():
					return
				case <-m.closing:
					return
				}
			}
			step = step.then(request)
		}
	}
	if step.status == http.StatusTooManyRequests {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Should-Retry", "false")
		w.WriteHeader(step.status)
		_ = json.NewEncoder(w).Encode(api.outOfQuota)
		return
	}
	if step.broken {
		breakOff(w, api, p, step.answer(p))
	}
	if step.status != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(step.status)
		_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": "invalid_request_error", "code": step.status, "message": step.text}})
		return
	}
	m.mu.Lock()
	m.answers++
	m.mu.Unlock()
	api.write(w, p, step.answer(p))
}

// breakOff writes an answer up to the event that has its text, and then drops the connection.
func breakOff(w http.ResponseWriter, api *api, p prompt, a answer) {
	whole := httptest.NewRecorder()
	a.unfinished = true
	api.write(whole, p, a)
	w.Header().Set("Content-Type", "text/event-stream")
	for event := range strings.SplitAfterSeq(whole.Body.String(), "\n\n") {
		if _, _ = io.WriteString(w, event); strings.Contains(event, a.text) {
			break
		}
	}
	_ = http.NewResponseController(w).Flush()
	time.Sleep(300 * time.Millisecond) // A host that reads the text and the break together may show none of it.
	panic(http.ErrAbortHandler)
}

// next records a request, and returns the step that answers it.
func (m *Model) next(r Request) Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	close(m.changed)
	m.changed = make(chan struct{})

	var chosen *Script
	latest := -1
	for _, s := range m.scripts {
		if at := s.cuedAt(r); at > latest {
			chosen, latest = s, at
		}
	}
	if chosen == nil {
		return Say(Unscripted)
	}
	chosen.requests = append(chosen.requests, r)
	return chosen.steps[len(chosen.requests)-1]
}
