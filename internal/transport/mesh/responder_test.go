package mesh

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

// rivetkitRequest is a Handoff as rivetkit 2.3.19 writes it.
const rivetkitRequest = "0400 30 b90005 626964 626d31 6466726f6d 626a73 62746f 65616c696365 " +
	"6773756d6d617279 6173 68646f63756d656e74 627878 01 0768616e646f6666 0100 00"

var rivetkitHandoff = Message{ID: "m1", From: "js", To: "alice", Summary: "s", Document: "xx"}

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

// testResponder returns the responder of "alice", which passes each Handoff to receive.
func testResponder(receive func(Message)) *responder {
	return newResponder(NodeOptions{
		Name: "alice", MaxBody: engineMaxBody, Logger: hclog.NewNullLogger(),
		Receive: func(h Message) (*handoff.Label, error) {
			receive(h)
			return nil, nil
		},
		Description:    func() string { return "" },
		SetDescription: func(string) error { return nil },
	})
}

func post(path string, e encoding, body []byte) envoy.Request {
	return envoy.Request{Actor: "actor", Method: "POST", Path: path, Header: map[string]string{headerEncoding: string(e)}, Body: body}
}

func TestVectors(t *testing.T) {
	var got Message
	h := testResponder(func(h Message) { got = h })
	for _, tc := range []struct{ path, request, reply string }{
		{pathQueue, rivetkitRequest, "0400 09636f6d706c65746564 00"},
		{pathSet, "0400 04 81626869", "0400 03 626869"},
		{pathGet, "0400 01 80", "0400 01 60"},
	} {
		if r := h.serve(post(tc.path, encodingBARE, unhex(tc.request))); r.status != http.StatusOK || !bytes.Equal(r.body, unhex(tc.reply)) {
			t.Errorf("%s: got %d %x, want %s", tc.path, r.status, r.body, tc.reply)
		}
	}
	if got != rivetkitHandoff {
		t.Errorf("received %+v", got)
	}
	// Ours differs only in the short form of the map's length.
	if got, want := encodeHandoff(rivetkitHandoff), strings.Replace(rivetkitRequest, "30 b90005", "2e a5", 1); !bytes.Equal(got, unhex(want)) {
		t.Errorf("encoded %x, want %s", got, want)
	}
	if got := encodeNoArgs(); !bytes.Equal(got, unhex("0400 01 80")) {
		t.Errorf("encoded no arguments as %x", got)
	}
}

func TestServe(t *testing.T) {
	description := func(text string) []byte { return []byte(`{"args":["` + text + `"]}`) }
	for name, tc := range map[string]struct {
		req      envoy.Request
		status   int
		received bool
	}{
		"no encoding, no to":  {post(pathQueue+"?x=1", "", []byte(`{"body":{"id":"1"}}`)), 200, true},
		"another name":        {post(pathQueue, encodingJSON, []byte(`{"body":{"id":"1","to":"bob"}}`)), 400, false},
		"no id":               {post(pathQueue, encodingJSON, []byte(`{"body":{"to":"alice"}}`)), 400, false},
		"a number":            {post(pathQueue, encodingJSON, []byte(`{"body":{"id":"1","document":7}}`)), 400, false},
		"JSON, not UTF-8":     {post(pathQueue, encodingJSON, []byte("{\"body\":{\"id\":\"\xff\"}}")), 400, false},
		"CBOR, not UTF-8":     {post(pathQueue, encodingCBOR, unhex("a1 64626f6479 a1 626964 61ff")), 400, false},
		"BARE, cut short":     {post(pathQueue, encodingBARE, unhex(rivetkitRequest)[:20]), 400, false},
		"another queue":       {post("/queue/other", encodingBARE, unhex(rivetkitRequest)), 404, false},
		"longest description": {post(pathSet, encodingJSON, description(strings.Repeat("交", 500))), 200, false},
		"one unit more":       {post(pathSet, encodingJSON, description(strings.Repeat("🙂", 250)+"x")), 400, false},
		"null description":    {post(pathSet, encodingJSON, []byte(`{"args":[null]}`)), 400, false},
	} {
		received := false
		if r := testResponder(func(Message) { received = true }).serve(tc.req); r.status != tc.status || received != tc.received {
			t.Errorf("%s: got %d %q, received: %t", name, r.status, r.body, received)
		}
	}
}

// FuzzServe checks that a body is acked only if Receive got it, and that
// Receive gets only what could be sent on unchanged.
func FuzzServe(f *testing.F) {
	f.Add("bare", unhex(rivetkitRequest))
	f.Add("cbor", unhex("a1 64626f6479 a1 626964 6131"))
	f.Add("json", []byte(`{"body":{"id":"1","summary":"\ud83d"}}`))
	f.Fuzz(func(t *testing.T, e string, body []byte) {
		var got Message
		r := testResponder(func(h Message) { got = h }).serve(post(pathQueue, encoding(e), body))
		if (r.status == http.StatusOK) != (got.ID != "") {
			t.Fatalf("status %d, received %+v", r.status, got)
		}
		if again, err := encodingBARE.decodeHandoff(encodeHandoff(got)); got.ID != "" && (err != nil || again != got) {
			t.Errorf("%+v came back as %+v, %v", got, again, err)
		}
	})
}
