package mesh

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/bare"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

// standIn returns a session with a server that plays the engine, for what the
// real one cannot be made to do on cue.
func standIn(t *testing.T, handler http.HandlerFunc) *session {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.String(), secret) {
			t.Errorf("the token is in the URL %s", r.URL)
		}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	s, err := sessionFrom(t, "", Source{Engine: server.URL, Token: secret})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRefusedSocket(t *testing.T) {
	for reason, want := range map[string]string{
		"api.forbidden#trace":   "rejected the token",
		"auth.invalid_token#t":  "rejected the token",
		"ws.eviction#trace":     "already in use",
		"ws.no_" + secret + "#": "(ws.no_[token])",
	} {
		s := standIn(t, func(w http.ResponseWriter, r *http.Request) {
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				_ = conn.Close(websocket.StatusInternalError, reason)
			}
		})
		if _, err := dial(t.Context(), s, testResponder(nil), "pool", "key"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", reason, err, want)
		}
	}
}

func TestChunkedBodiesShareABudget(t *testing.T) {
	conns := make(chan *websocket.Conn, 1)
	s := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.Write(t.Context(), websocket.MessageBinary, []byte{0}) // Init
			conns <- conn
		}
	})
	received := make(chan Message, 1)
	h := testResponder(func(h Message) { received <- h })
	h.expect("actor")
	l, err := dial(t.Context(), s, h, "pool", "key")
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	conn := <-conns
	defer func() { _ = conn.CloseNow() }()

	send := func(id byte, rest bare.Message) {
		message := bare.Message{4}.Fixed([]byte{id, 7: 0}).U16(0).Fixed(rest)
		if err := conn.Write(t.Context(), websocket.MessageBinary, message); err != nil {
			t.Fatal(err)
		}
	}
	begin := func(id byte, actor string, length int) {
		header := map[string]string{headerEncoding: "bare", "content-length": strconv.Itoa(length)}
		send(id, bare.Message{0}.Str(actor).Bool(false).Str("POST").Str(pathQueue).StrMap(header).Bool(false).Bool(true))
	}
	expect := func(id byte, status int) {
		t.Helper()
		for {
			_, data, err := conn.Read(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			r := bare.NewReader(data)
			if tag, gotID, _, kind := r.Uint(), r.Fixed(len(envoy.RequestID{}))[0], r.U16(), r.Uint(); tag == 6 && kind == 0 {
				if got := int(r.U16()); gotID != id || got != status {
					t.Fatalf("request %d got %d, want %d for request %d", gotID, got, status, id)
				}
				return
			}
		}
	}

	for id := range byte(4) {
		begin(id, "actor", bodyBudget/4)
	}
	body := unhex(rivetkitRequest)
	begin(4, "actor", len(body))
	send(4, bare.Message{1}.Data(body).Bool(true))
	expect(4, http.StatusTooManyRequests)

	send(0, bare.Message{2}) // an abort makes room
	begin(5, "actor", len(body))
	send(5, bare.Message{1}.Data(body[:9]).Bool(false))
	send(5, bare.Message{1}.Data(body[9:]).Bool(true))
	expect(5, http.StatusOK)
	if got := <-received; got != rivetkitHandoff {
		t.Errorf("received %+v", got)
	}

	begin(6, "actor", 9)
	send(6, bare.Message{1}.Data(body).Bool(true))
	expect(6, http.StatusRequestEntityTooLarge)
	begin(7, "another actor", len(body))
	send(7, bare.Message{1}.Data(body).Bool(true))
	expect(7, http.StatusServiceUnavailable)
}

func TestSendOutcomes(t *testing.T) {
	reply := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		}
	}
	for want, tc := range map[string]struct {
		engine          http.HandlerFunc
		sent, permanent bool
	}{
		"timeout waiting":           {engine: reply(503, `{"group":"guard","code":"actor_ready_timeout"}`), sent: true},
		"answered HTTP 502":         {engine: reply(502, "<html>"), sent: true},
		"not answer like a Rivet":   {engine: reply(200, "<html>"), sent: true},
		`bad [token]\x1b[2J (a.b)`:  {engine: reply(500, `{"group":"a","code":"b","message":"bad s3cr3t\u001b[2J"}`), sent: true},
		"no answer from the engine": {engine: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, sent: true},
		"rejected the token":        {engine: reply(401, "")},
		"redirects elsewhere":       {engine: reply(307, "")},
		"proxy in front of it":      {engine: reply(413, "<html>"), permanent: true},
	} {
		_, err := standIn(t, tc.engine).client.send(t.Context(), rivetkitHandoff, false)
		if e, ok := errors.AsType[*transport.Error](err); !ok || e.Sent != tc.sent || e.Permanent != tc.permanent || !strings.Contains(e.Error(), want) {
			t.Errorf("got %v (%#v), want %q", err, err, want)
		}
	}
}

func TestSendWaitsOutABusyNode(t *testing.T) {
	replies := make(chan response, 2)
	replies <- encodingBARE.fail(http.StatusTooManyRequests, codeBusy, "busy")
	replies <- encodingBARE.respond(http.StatusOK, encodingBARE.encodeCompleted())
	s := standIn(t, func(w http.ResponseWriter, _ *http.Request) {
		r := <-replies
		w.WriteHeader(r.status)
		_, _ = w.Write(r.body)
	})
	if _, err := s.client.send(t.Context(), rivetkitHandoff, false); err != nil {
		t.Error(err)
	}
}

func TestWhatCannotTravelIsNotSent(t *testing.T) {
	s := standIn(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("request for %s", r.URL) })
	for want, h := range map[string]Message{
		"holds a comma": {ID: "1", To: "a,b"},
		"is empty":      {ID: "1"},
		"not UTF-8":     {ID: "1", To: "a", Document: "\xff"},
		"too large":     {ID: "1", To: "a", Document: strings.Repeat("x", engineMaxBody)},
	} {
		_, err := s.client.send(t.Context(), h, true)
		if e, ok := errors.AsType[*transport.Error](err); !ok || e.Sent || !e.Permanent || !strings.Contains(e.Error(), want) {
			t.Errorf("got %v (%#v), want %q", err, err, want)
		}
	}
	if _, err := s.client.Join(t.Context(), NodeOptions{Name: "a,b", StateDir: t.TempDir()}); !isLasting(err) {
		t.Errorf("Join gave %v", err)
	}
}
