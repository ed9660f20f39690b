package handlers

import (
	"encoding/base64"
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
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

const secret = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LTMyISE="

type request struct {
	at time.Time
	id string
}

// endpoint serves answer, which is told how many requests came before.
func endpoint(t *testing.T, answer func(http.ResponseWriter, *http.Request, int)) (url string, requests func() []request) {
	var mu sync.Mutex
	var all []request
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		before := len(all)
		all = append(all, request{time.Now(), r.Header.Get("webhook-id")})
		mu.Unlock()
		answer(w, r, before)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []request {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

func Test429IsRetriedAnd400IsNot(t *testing.T) {
	busy, atBusy := endpoint(t, func(w http.ResponseWriter, _ *http.Request, before int) {
		if before == 0 {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	picky, atPicky := endpoint(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusBadRequest) })
	b := start(t, fmt.Sprintf(`[handlers]
busy = { plugin = "webhook", backoff = "1ms", config.url = %q }
picky = { plugin = "webhook", backoff = "1ms", config.url = %q }
`, busy, picky))
	b.send("m", "")
	if h, got := b.settled("busy"), atBusy(); h.Dead != 0 || len(got) != 2 || got[1].at.Sub(got[0].at) < 2*time.Second {
		t.Errorf("after 429: state %+v, requests %v", h, got)
	}
	if h, got := b.settled("picky"), atPicky(); h.Dead != 1 || len(got) != 1 {
		t.Errorf("after 400: state %+v, requests %v", h, got)
	}
}

func TestAStalledEndpointGetsNoStorm(t *testing.T) {
	url, requests := endpoint(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	b := start(t, fmt.Sprintf(`handlers.a = { plugin = "webhook", timeout = "1s", backoff = "200ms", max_attempts = 4, config.url = %q }`, url))
	b.send("m", "")
	h, got := b.settled("a"), requests()
	if h.Dead != 1 || len(got) < 2 || len(got) > 4 || slices.ContainsFunc(got, func(r request) bool { return r.id == "" || r.id != got[0].id }) {
		t.Fatalf("state %+v, requests %v", h, got)
	}

	// A busy machine can lengthen any gap, so only their least lengths are known.
	var started []time.Time
	for _, e := range rows[view.Step](b, "trace", "m") {
		if e.Event == "started" {
			started = append(started, e.At.Time)
		}
	}
	if len(started) != 4 {
		t.Fatalf("trace shows %d attempts, want 4", len(started))
	}
	for i := range 3 {
		if gap, least := started[i+1].Sub(started[i]), time.Second+140*time.Millisecond<<i; gap < least {
			t.Errorf("attempt %d came after %v, want at least %v", i+2, gap, least)
		}
	}
}

func TestSecretsNeverShow(t *testing.T) {
	echo, _ := endpoint(t, func(w http.ResponseWriter, r *http.Request, before int) {
		if before == 0 {
			panic(http.ErrAbortHandler) // a network error, whose text would hold the URL
		}
		http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusInternalServerError)
	})
	url := strings.Replace(echo, "//", "//user:hush-password@", 1) + "/hush-path?key=hush-query"
	config := fmt.Sprintf(`[handlers.a]
plugin = "webhook"
max_attempts = 2
backoff = "1ms"
config = { url = %q, secret_env = "SECRET", headers = { X-Key = "hush-header" } }
`, url)
	b := newBed(t)
	b.Env = append(b.Env, "SECRET=whsec_"+secret)
	b.configure(config)
	b.up()
	b.send("m", "")
	expect.Contains(t, b.settled("a").LastError, "500")

	var shown string
	for _, line := range []string{
		"trace m", "trace m --json", "status", "status --json", "handlers list", "doctor --config adapterd.toml",
		"config check --config adapterd.toml", "handlers test a --config adapterd.toml --log-level trace",
	} {
		r := b.Try("", strings.Fields(line)...)
		shown += r.Stdout + r.Stderr
	}
	b.daemon.Stop()
	shown += b.daemon.Output()
	for _, private := range []string{"hush", secret, base64.StdEncoding.EncodeToString([]byte("user:hush-password"))} {
		if strings.Contains(shown, private) {
			t.Errorf("%q shows in:\n%s", private, shown)
		}
	}
}
