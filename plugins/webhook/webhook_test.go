package webhook

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

const signingSecret = "whsec_YSBzZWNyZXQgZm9yIHRoZXNlIHRlc3RzIG9ubHk="

// serve starts an endpoint that verifies each request and then calls answer. It
// returns a config with the word "hidden" wherever a secret could be.
func serve(t *testing.T, answer http.HandlerFunc) (sdk.Config, *httptest.Server) {
	t.Helper()
	verifier, err := standardwebhooks.NewWebhook(signingSecret)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Errorf("verify: %v", err)
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "secret"), []byte("\uFEFF"+signingSecret+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return sdk.Config{Dir: dir, JSON: fmt.Appendf(nil,
		`{"url": "http://me:hidden@%s/hidden?k=hidden", "secret_file": "secret", "headers": {"x-token": "hidden"}}`,
		server.Listener.Addr())}, server
}

func TestConformance(t *testing.T) {
	config, _ := serve(t, func(http.ResponseWriter, *http.Request) {})
	sdktest.Conformance(t, New, config)
}

func TestRequest(t *testing.T) {
	requests := make(chan *http.Request, 1)
	config, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) { requests <- r.Clone(t.Context()) })
	plugin := sdktest.Start(t, New(), config)
	ids := make(map[string]bool)
	for _, summary := range []string{"one", "two"} {
		h := sdktest.Handoff(sdk.Handoff{ID: "chosen", Summary: summary})
		if _, err := plugin.Handle(t.Context(), h); err != nil {
			t.Fatal(err)
		}
		r := <-requests
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		got := fmt.Sprintln(r.Method, r.RequestURI, user, password, r.Header.Get("X-Token"), r.Header.Get("Content-Type"))
		if got != "POST /hidden?k=hidden me hidden hidden application/json\n" || string(body) != string(h.Record) {
			t.Errorf("request: %s%s", got, body)
		}
		id := r.Header.Get("webhook-id")
		if ids[id] || strings.Contains(id, h.ID) {
			t.Errorf("webhook-id %q is repeated, or holds the sender's id", id)
		}
		ids[id] = true
	}
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		code             int
		retryAfter, want string
	}{
		{200, "", "done"}, {204, "", "done"},
		{429, "2", "retry after 2s"}, {503, "99999999999999999999", "retry after 24h0m0s"},
		{503, "Fri, 01 Jan 2100 00:00:00 GMT", "retry after 24h0m0s"}, {503, "Sat, 01 Jan 2000 00:00:00 GMT", "retry after 0s"},
		{429, "0.25", "retry after 250ms"}, {404, "", "retry after 0s"}, {408, "", "retry after 0s"}, {500, "soon", "retry after 0s"},
		{400, "2", "permanent"}, {410, "", "permanent"}, {307, "", "permanent"},
	} {
		config, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/hidden" {
				t.Error("a redirect was followed")
			}
			w.Header().Set("Retry-After", c.retryAfter)
			w.Header().Set("Location", "/hidden/elsewhere")
			w.WriteHeader(c.code)
			fmt.Fprint(w, "hidden")
		})
		_, err := sdktest.Start(t, New(), config).Handle(t.Context(), sdk.Handoff{})
		delay, _ := sdk.RetryDelay(err)
		got := fmt.Sprint("retry after ", delay)
		if err == nil {
			got = "done"
		} else if sdk.IsPermanent(err) {
			got = "permanent"
		}
		if got != c.want || strings.Contains(fmt.Sprint(err), "hidden") {
			t.Errorf("%d with Retry-After %q: %s (%v), want %s", c.code, c.retryAfter, got, err, c.want)
		}
	}
}

func TestAStalledEndpointSeesOneID(t *testing.T) {
	ids, released := make(chan string), make(chan struct{})
	config, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		ids <- r.Header.Get("webhook-id")
		<-r.Context().Done()
		released <- struct{}{}
	})
	h := sdktest.Handoff(sdk.Handoff{})
	seen := make(map[string]bool)
	for h.Attempt = 1; h.Attempt <= 3; h.Attempt++ {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			seen[<-ids] = true
			cancel()
		}()
		// Each attempt has a new plugin, as after a restart.
		if _, err := sdktest.Start(t, New(), config).Handle(ctx, h); err == nil || sdk.IsPermanent(err) {
			t.Errorf("error = %v, want a retryable one", err)
		}
		<-released
	}
	if len(seen) != 1 {
		t.Errorf("webhook-ids: %v", seen)
	}
}

func TestNetworkErrorsRetryAndHoldNoSecret(t *testing.T) {
	config, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "%s\r\n\r\n", r.RequestURI)
			conn.Close()
		}
	})
	plugin := sdktest.Start(t, New(), config)
	check := func(want string) {
		t.Helper()
		_, err := plugin.Handle(t.Context(), sdk.Handoff{})
		if text := fmt.Sprint(err, plugin.Log()); !strings.Contains(text, want) || strings.Contains(text, "hidden") || sdk.IsPermanent(err) {
			t.Errorf("error and log: %s; want %q", text, want)
		}
	}
	check("without a valid HTTP answer")
	server.Close()
	check("connection refused")
}

// unsigned starts an endpoint and a plugin that finds it by url_env.
func unsigned(t *testing.T, keys string, answer http.HandlerFunc) (*sdktest.Plugin, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	t.Setenv("HOOK_URL", server.URL+"/hidden?k=hidden")
	return sdktest.Start(t, New(), sdk.Config{JSON: fmt.Appendf(nil, `{"url_env": "HOOK_URL", %s}`, keys)}), server
}

func TestARefusalGivesItsReasonAndNoSecret(t *testing.T) {
	plugin, server := unsigned(t, `"headers": {"Authorization": "Bearer tk_private"}`, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		fmt.Fprintf(w, "no\x1b channel\n at %s for %s %s", r.RequestURI, token, strings.Repeat("x", 5000))
	})
	_, err := plugin.Handle(t.Context(), sdk.Handoff{})
	const want = `POST to $HOOK_URL: 400 Bad Request: no\x1b channel at /[secret]?k=[secret] for [secret] xxx`
	if text := fmt.Sprint(err); !strings.HasPrefix(text, want) || len(text) > 300 {
		t.Errorf("error = %s\nwant a short one that starts %s", text, want)
	}
	server.Close()
	_, err = plugin.Handle(t.Context(), sdk.Handoff{})
	if text := fmt.Sprint(err); !strings.Contains(text, "connection refused") || strings.Contains(text, "127.0.0.1") {
		t.Errorf("error = %s, want a refused connection and no host", text)
	}
}

func TestAnEndpointThatIsGoneGetsNoMore(t *testing.T) {
	for format, code := range map[string]int{"record": http.StatusGone, "discord": http.StatusNotFound} {
		var requests atomic.Int32
		plugin, _ := unsigned(t, `"format": "`+format+`"`, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.WriteHeader(code)
		})
		_, first := plugin.Handle(t.Context(), sdk.Handoff{})
		_, second := plugin.Handle(t.Context(), sdk.Handoff{})
		if !sdk.IsPermanent(first) || !sdk.IsNotReady(second) || requests.Load() != 1 {
			t.Errorf("%s: %d requests, and the errors %v and %v", format, requests.Load(), first, second)
		}
	}
}

func TestAChatRateLimitCostsNoAttempt(t *testing.T) {
	for header, want := range map[string]time.Duration{"30": 30 * time.Second, "": chatPause} {
		plugin, _ := unsigned(t, `"format": "slack"`, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := plugin.Handle(t.Context(), sdk.Handoff{})
		if delay, _ := sdk.RetryDelay(err); !sdk.IsNotReady(err) || delay != want {
			t.Errorf("Retry-After %q: error %v, delay %v; want NotReady and %v", header, err, delay, want)
		}
	}
}

func TestReply(t *testing.T) {
	bodies := make(chan string, 1)
	plugin, _ := unsigned(t, `"reply": true`, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, <-bodies) })
	bodies <- "交接\r\n"
	if result, err := plugin.Handle(t.Context(), sdk.Handoff{}); err != nil || result.Reply.Document != "交接\r\n" {
		t.Errorf("Handle = %+v, %v", result.Reply, err)
	}
	for _, body := range []string{strings.Repeat("x", 16<<20+1), "caf\xe9"} {
		bodies <- body
		if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); !sdk.IsPermanent(err) {
			t.Errorf("for %.10q, the error is %v; want a permanent one", body, err)
		}
	}
}

func TestNtfysDailyQuotaPausesForLong(t *testing.T) {
	plugin, _ := unsigned(t, `"format": "ntfy"`, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"code":42908,"http":429,"error":"limit reached"}`, http.StatusTooManyRequests)
	})
	_, err := plugin.Handle(t.Context(), sdk.Handoff{})
	if delay, _ := sdk.RetryDelay(err); !sdk.IsNotReady(err) || delay != time.Hour {
		t.Errorf("the error is %v, and the pause %v", err, delay)
	}
}

func TestAShortSecretWorksWithOneWarning(t *testing.T) {
	for size, want := range map[int]int{23: 1, 24: 0} {
		t.Setenv("HOOK_SECRET", "whsec_"+base64.StdEncoding.EncodeToString(make([]byte, size)))
		plugin, _ := unsigned(t, `"secret_env": "HOOK_SECRET"`, func(http.ResponseWriter, *http.Request) {})
		for range 2 {
			if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Count(plugin.Log(), "under 24 bytes"); got != want {
			t.Errorf("a secret of %d bytes gave %d warnings, want %d", size, got, want)
		}
	}
}

func TestConfig(t *testing.T) {
	t.Setenv("GOOD_SECRET", signingSecret)
	t.Setenv("GOOD_URL", "https://example.com/hidden\r\n")
	t.Setenv("BAD_SECRET", "hidden!")
	const url = `"url": "https://example.com", `
	for keys, want := range map[string]string{
		url + `"secret_env": "GOOD_SECRET"`:           "<nil>",
		`"url_env": "GOOD_URL", "format": "Slack"`:    "<nil>",
		`"url_env": "hidden"`:                         "url_env: the variable",
		`"url_env": "BAD_SECRET"`:                     "url_env: not a valid URL",
		url + `"url_env": "GOOD_URL"`:                 "url_env: url is set too",
		url + `"format": "hidden"`:                    "format: not a choice",
		url + `"format": "ntfy", "reply": true`:       "reply: ",
		url + `"headers": {}`:                         "<nil>",
		``:                                            "url: missing",
		`"url": "example.com/hidden"`:                 "url: not a valid URL",
		`"url": "https://me:hidden%@example.com"`:     "url: not a valid URL",
		url + `"secret_env": "hidden"`:                "secret_env: the variable",
		url + `"secret_env": "BAD_SECRET"`:            "secret_env: the secret must be base64",
		url + `"secret_file": "hidden"`:               "secret_file: no such file",
		url + `"secret_env": "A", "secret_file": "b"`: "secret_env: secret_file is set too",
		url + `"headers": {"A": "hidden\n"}`:          "headers: the value of A",
		url + `"headers": {"A: hidden": ""}`:          "headers: a name",
		url + `"headers": {"Webhook-ID": "hidden"}`:   "headers: the plugin sets",
	} {
		got := fmt.Sprint(New().(sdk.Configurer).Configure(sdk.Config{Dir: t.TempDir(), JSON: []byte("{" + keys + "}")}))
		if !strings.HasPrefix(got, want) || strings.Contains(got, "hidden") {
			t.Errorf("%s: error %q, want %q", keys, got, want)
		}
	}
}
