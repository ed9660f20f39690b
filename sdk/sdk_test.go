package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func start(t *testing.T, f sdk.HandlerFunc) *sdktest.Plugin {
	return sdktest.Start(t, f, sdk.Config{})
}

func TestEveryFieldArrives(t *testing.T) {
	got := make(chan sdk.Handoff, 1)
	plugin := start(t, func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		got <- h
		return sdk.Result{Reply: &sdk.Reply{Summary: "s", Document: "d"}}, nil
	})
	sent := sdk.Handoff{
		ID: "id", To: "to", Kind: sdk.Task, Summary: "交接", Document: "bad \xff", DocumentError: "e", ReplyTo: "r",
		Transport: "mesh", ReceivedAt: time.UnixMilli(1767225600123).UTC(), Attempt: 3, Record: []byte("{\xff}"),
		Sender: sdk.Sender{Claimed: "c", Method: "m", Reason: "r"},
		Body:   "\xff", Thread: "t", Deadline: time.UnixMilli(4767225600456).UTC(), Status: sdk.Failed, Hops: 2, OutDir: t.TempDir(),
	}
	result, err := plugin.Handle(t.Context(), sent)
	if err != nil || *result.Reply != (sdk.Reply{Summary: "s", Document: "d"}) {
		t.Fatalf("Handle = %+v, %v", result.Reply, err)
	}
	sent.Document, sent.Body = "bad \uFFFD", "\uFFFD"
	h := <-got
	if sent.Ticket = h.Ticket; h.Ticket == "" || !reflect.DeepEqual(h, sent) {
		t.Errorf("got  %+v\nwant %+v", h, sent)
	}
}

func TestTheLargestRecordArrivesAndTheLargestReplyReturns(t *testing.T) {
	const size = 16 << 20
	plugin := start(t, func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		return sdk.Result{Reply: &sdk.Reply{Summary: fmt.Sprint(len(h.Record)), Document: h.Document}}, nil
	})
	result, err := plugin.Handle(t.Context(), sdk.Handoff{Document: strings.Repeat("\x00", size), Record: make([]byte, 6*size+1<<20)})
	if err != nil || len(result.Reply.Document) != size || result.Reply.Summary != fmt.Sprint(6*size+1<<20) {
		t.Errorf("the Handoff did not make the round trip: %v", err)
	}
}

func TestFailures(t *testing.T) {
	boom := errors.New("boom")
	for name, c := range map[string]struct {
		err       error
		reply     *sdk.Reply
		text      string
		permanent bool
		delay     time.Duration
	}{
		"plain":        {err: boom, text: "boom"},
		"no text":      {err: errors.New(""), text: "no text"},
		"permanent":    {err: fmt.Errorf("a: %w", sdk.Permanent(boom)), text: "a: boom", permanent: true},
		"retry after":  {err: fmt.Errorf("a: %w", sdk.RetryAfter(boom, time.Minute)), text: "a: boom", delay: time.Minute},
		"both":         {err: sdk.RetryAfter(sdk.Permanent(boom), time.Minute), text: "boom", permanent: true},
		"hostile":      {err: errors.New("a\n\x1b[2J\xff" + strings.Repeat("x", 20<<20)), text: `a\n\x1b[2J` + "\uFFFD"},
		"long reply":   {reply: &sdk.Reply{Document: strings.Repeat("x", 16<<20+1)}, text: "16 MiB", permanent: true},
		"long summary": {reply: &sdk.Reply{Summary: strings.Repeat("x", 64<<10+1)}, text: "64 KiB", permanent: true},
		"binary reply": {reply: &sdk.Reply{Document: "\xff"}, text: "UTF-8", permanent: true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := start(t, func(context.Context, sdk.Handoff) (sdk.Result, error) {
				return sdk.Result{Reply: c.reply}, c.err
			}).Handle(t.Context(), sdk.Handoff{})
			delay, _ := sdk.RetryDelay(err)
			if err == nil || !strings.Contains(err.Error(), c.text) || len(err.Error()) > 4096 || sdk.IsPermanent(err) != c.permanent || delay != c.delay {
				t.Errorf("error %.100v, permanent %v, delay %v", err, sdk.IsPermanent(err), delay)
			}
		})
	}
	if sdk.Permanent(nil) != nil || sdk.RetryAfter(nil, time.Second) != nil || !errors.Is(sdk.Permanent(sdk.RetryAfter(boom, 1)), boom) {
		t.Error("a mark must leave nil alone, and wrap any other error")
	}
}

func TestAPanicFailsOneCall(t *testing.T) {
	plugin := start(t, func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		return sdk.Result{Reply: &sdk.Reply{Summary: h.Summary[:1]}}, nil
	})
	_, err := plugin.Handle(t.Context(), sdk.Handoff{})
	if text := fmt.Sprint(err); !strings.Contains(text, "out of range") || !strings.Contains(text, "sdk_test.go:") || sdk.IsPermanent(err) {
		t.Errorf("error = %v; want the panic and its line, to be retried", err)
	}
	if _, err := plugin.Handle(t.Context(), sdk.Handoff{Summary: "x"}); err != nil || !strings.Contains(plugin.Log(), "goroutine") {
		t.Errorf("the next call gave %v; the log should hold a stack", err)
	}
}

func TestTheContextEndsAtTheTimeout(t *testing.T) {
	plugin := start(t, func(ctx context.Context, _ sdk.Handoff) (sdk.Result, error) {
		<-ctx.Done()
		return sdk.Result{}, ctx.Err()
	})
	plugin.Timeout = time.Microsecond
	if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); !strings.HasPrefix(fmt.Sprint(err), "timed out after 1ms") {
		t.Errorf("error = %v", err)
	}
}

func TestDecodeErrors(t *testing.T) {
	for table, want := range map[string]string{
		`{"name": 1}`:           "name: found a number where a string in quotes belongs",
		`{"count": 1.5}`:        "count: found the number 1.5 where a whole number (int) belongs",
		`{"inner": []}`:         "inner: found an array where a table belongs",
		`{"inner": {"on": ""}}`: "inner.on: found a string where true or false belongs",
		`{"inner": {"of": 1}}`:  "inner.of: unknown key",
		`{"addr": "x"}`:         `addr: ParseAddr("x")`,
		`{"nome": "x"}`:         "nome: unknown key; the keys are name, count, addr, inner",
	} {
		var v struct {
			Name  string `json:"name,omitempty"`
			Count int    `json:"count"`
			Addr  netip.Addr
			Inner struct {
				On bool `json:"on"`
			} `json:"inner"`
		}
		if err := (sdk.Config{JSON: []byte(table)}).Decode(&v); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: error %q, want %q", table, err, want)
		}
	}
}
