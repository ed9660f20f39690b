package wire

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

func TestParseFrame(t *testing.T) {
	for line, want := range map[string]Frame{
		``: {}, ` ` + "\r\n": {}, `null`: {}, `7`: {}, `"x"`: {}, `[{"msg_id":"a"}]`: {},
		`{"type":"xfer-notify"}`:               {},
		`{"type":"xfer-notify","msg_id":7}`:    {},
		`{"type":"xfer-notify","msg_id":null}`: {},
		`{"type":"xfer-notify","msg_id":""}`:   {Type: TypeNotify},
		`{"type":"xfer-notify","msg_id":"a","from":1,"summary":{},"file":[],"document":2,"until":3,"new":1}`: {Type: TypeNotify, ID: "a"},
		`{"type":"xfer-notify","msg_id":"a","summary":"cut \ud83d","document":""}` + "\r\n":                  {Type: TypeNotify, ID: "a", Summary: "cut \uFFFD", Document: new("")},
	} {
		if got, err := ParseFrame([]byte(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
	if _, err := ParseFrame([]byte(`{"type":`)); !errors.Is(err, ErrNotJSON) {
		t.Errorf("invalid JSON: %v", err)
	}
	var refusal *handoff.Refusal
	if f, err := ParseFrame([]byte("{\"type\":\"xfer-notify\",\"msg_id\":\"a\",\"document\":\"caf\xe9\"}")); !errors.As(err, &refusal) || f.ID != "a" {
		t.Errorf("Latin-1: id %q, error %v", f.ID, err)
	}
}

func FuzzParseFrame(f *testing.F) {
	f.Add([]byte(`{"type":"xfer-keep","msg_id":"a","document":"交\n","until":"2027-01-01T00:00:00Z","pid":1,"mesh":true}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		frame, err := ParseFrame(line)
		if err != nil || frame.Type == "" {
			return
		}
		encoded, err := Encode(frame)
		if err != nil {
			return // a time zone that Go reads and will not write
		}
		again, err := ParseFrame(encoded)
		if reencoded, _ := Encode(again); err != nil || !bytes.Equal(encoded, reencoded) {
			t.Fatalf("%q became %q, then %q (%v)", line, encoded, reencoded, err)
		}
	})
}

func TestCall(t *testing.T) {
	const ack = `{"type":"ack","msg_id":"a","outcome":"delivered"}` + "\n"
	for answers, want := range map[string]string{
		ack: "delivered",
		"\n{\"type\":\"hello\"}\n{\"type\":\"ack\",\"msg_id\":\"b\"}\n" + ack: "delivered",
		`{"type":"ack","msg_id":"a","outcome":7}` + "\n":                      "",
		`{"type":"xfer-refused","msg_id":"a","reason":"full"}` + "\n":         "full",
		"null\n" + ack: "the answer is not a JSON object",
		"":             "connection closed before the ack",
	} {
		answer, err := Call(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(answers), io.Discard}, Frame{Type: TypeNotify, ID: "a"})
		got := string(answer.Outcome)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", answers, got, want)
		}
	}
}

func TestDeepNestingDoesNotTakeAStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(256 << 10))
	if _, err := ParseFrame([]byte(`{"msg_id":"a","x":` + strings.Repeat("[", MaxFrame-100))); !errors.Is(err, ErrNotJSON) {
		t.Errorf("got %v", err)
	}
}
