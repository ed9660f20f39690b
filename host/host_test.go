package host_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A daemon holds the name "a" in this process.
type daemon struct {
	t    testing.TB
	dir  registry.Dir
	stop func()
}

func start(t testing.TB) *daemon {
	dir := testbed.ShortDir(t)
	d, err := host.Open(host.Options{Dir: dir, Name: "a", ConfigFile: os.DevNull})
	expect.OK(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := d.Run(ctx, nil); err != nil {
			t.Error(err)
		}
	}()
	stop := func() { cancel(); <-done }
	t.Cleanup(stop)
	return &daemon{t: t, dir: registry.Dir(dir), stop: stop}
}

func (d *daemon) dial() *net.UnixConn {
	conn, err := d.dir.Dial("a", time.Minute)
	expect.OK(d.t, err)
	expect.OK(d.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	d.t.Cleanup(func() { conn.Close() })
	return conn
}

// exchange writes each piece, ends its half of the connection, and returns the answers.
func (d *daemon) exchange(pieces ...string) (answers []wire.Answer) {
	conn := d.dial()
	defer conn.Close()
	for _, piece := range pieces {
		_, _ = io.WriteString(conn, piece) // a refusal may come first
	}
	_ = conn.CloseWrite()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		var a wire.Answer
		expect.OK(d.t, json.Unmarshal(lines.Bytes(), &a))
		answers = append(answers, a)
	}
	return answers
}

func (d *daemon) send(f wire.Frame) wire.Answer {
	d.t.Helper()
	f.Type = wire.TypeNotify
	line, _ := wire.Encode(f)
	answers := d.exchange(string(line))
	if len(answers) != 1 {
		d.t.Fatalf("answers: %+v", answers)
	}
	return answers[0]
}

func (d *daemon) take() (records []store.Record) {
	_, err := store.Open(d.dir.Inbox("a")).Take(store.Query{}, func(e *store.Entry) error {
		records = append(records, e.Record)
		return nil
	})
	expect.OK(d.t, err)
	return records
}

func (d *daemon) file(name string, content string) string {
	path := filepath.Join(string(d.dir), name)
	expect.OK(d.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func notify(id string) string { return `{"type":"xfer-notify","msg_id":"` + id + `"}` }

func TestAnswersAsPiXferDoes(t *testing.T) {
	d := start(t)
	padded := func(id string, size int) string {
		return notify(id) + strings.Repeat(" ", size-len(notify(id))-1) + "\n"
	}
	for text, want := range map[string]string{
		"": "",
		notify("1") + "\n" + notify("2") + "\r\n": "ack 1, ack 2",
		"\nnull\n7\n\"x\"\n[]\n{\"type\":\"new\",\"msg_id\":\"x\"}\n{\"type\":\"xfer-notify\",\"msg_id\":1}\n" + notify("3") + "\n": "ack 3",
		`{"type":"xfer-notify","msg_id":"","from":7,"summary":null,"new":{}}` + "\n":                                                "ack ",
		"{oops\n" + notify("dropped") + "\n": "",
		notify("unfinished"):                 "",
		padded("largest", wire.MaxFrame):     "ack largest",
		padded("too large", wire.MaxFrame+1): "xfer-refused ",
	} {
		var got, acked []string
		for _, a := range d.exchange(text) {
			if got = append(got, a.Type+" "+a.ID); a.Outcome == handoff.Delivered {
				acked = append(acked, a.ID)
			}
		}
		if stored := d.take(); strings.Join(got, ", ") != want || len(stored) != len(acked) {
			t.Errorf("%.80q: answers %q, want %q; %d stored", text, got, want, len(stored))
		}
	}
}

func TestSplitCharacter(t *testing.T) {
	d := start(t)
	var pieces []string
	for _, b := range []byte(`{"type":"xfer-notify","msg_id":"1","summary":"交接🙂"}` + "\n") {
		pieces = append(pieces, string([]byte{b}))
	}
	d.exchange(pieces...)
	long := strings.Repeat("交接🙂", 30_000)
	d.send(wire.Frame{ID: "2", Document: &long})
	if got := d.take(); got[0].Summary != "交接🙂" || got[1].Text() != long {
		t.Errorf("got %q", got[0].Summary)
	}
}

func TestDocuments(t *testing.T) {
	d := start(t)
	fifo := filepath.Join(string(d.dir), "fifo")
	expect.OK(t, syscall.Mkfifo(fifo, 0o600))
	largest := strings.Repeat("x", handoff.MaxDocument)
	for i, tt := range []struct {
		frame                        wire.Frame
		document, problem, integrity string
		kind                         handoff.Kind
	}{
		{frame: wire.Frame{File: d.file("t.md", "x\nkind: task"), Document: new("ignored")}, document: "x\nkind: task", kind: handoff.Task},
		{frame: wire.Frame{Document: new("kind: task"), Kind: handoff.Notification}, document: "kind: task"},
		{frame: wire.Frame{Document: new("hi"), DocSHA256: handoff.HashDocument("hi")}, document: "hi", integrity: "verified"},
		{frame: wire.Frame{Document: new("hi"), DocSHA256: handoff.HashDocument("ho")}, document: "hi", integrity: "mismatch"},
		{frame: wire.Frame{File: d.file("large.md", largest)}, document: largest},
		{frame: wire.Frame{File: "/no/such/file"}, problem: "no such file"},
		{frame: wire.Frame{File: fifo}, problem: "not a regular file"},
		{frame: wire.Frame{File: "/dev/zero"}, problem: "not a regular file"},
		{frame: wire.Frame{File: d.file("latin1.md", "caf\xe9")}, problem: "not UTF-8"},
	} {
		tt.frame.ID, tt.frame.Summary = fmt.Sprint(i), "still delivered"
		ack := d.send(tt.frame)
		r := d.take()[0]
		if ack.Outcome != handoff.Delivered || ack.Integrity != tt.integrity || r.Summary != "still delivered" || (r.Kind == handoff.Task) != (tt.kind == handoff.Task) ||
			r.Text() != tt.document || (r.Document == nil) != (tt.problem != "") || !strings.Contains(r.DocumentError, tt.problem) {
			t.Errorf("%d: ack %+v, kind %s, document %.40q, error %q", i, ack, r.Kind, r.Text(), r.DocumentError)
		}
		if tt.problem == "not UTF-8" && string(r.DocumentBytes) != "caf\xe9" {
			t.Errorf("the bytes became %q", r.DocumentBytes)
		}
	}
}

func TestLimits(t *testing.T) {
	d := start(t)
	x := func(n int) string { return strings.Repeat("x", n) }
	for part, frame := range map[string]wire.Frame{
		"id":           {ID: x(handoff.MaxID + 1)},
		"claimed name": {ID: "1", From: x(handoff.MaxName + 1)},
		"summary":      {ID: "1", Summary: x(handoff.MaxSummary + 1)},
		"document":     {ID: "1", File: d.file("huge.md", x(handoff.MaxDocument+1))},
	} {
		if a := d.send(frame); a.Type != wire.TypeRefused || a.ID != frame.ID || !strings.Contains(a.Reason, "the "+part+" is too large") {
			t.Errorf("%s: got %+v", part, a)
		}
	}
	d.send(wire.Frame{ID: x(handoff.MaxID), From: x(handoff.MaxName), Summary: x(handoff.MaxSummary)})
	if got := d.take(); len(got) != 1 || got[0].Sender.Reason != handoff.NoSuchPeer {
		t.Errorf("%d stored", len(got))
	}
}

func TestNoAckUnlessStored(t *testing.T) {
	d := start(t)
	d.send(wire.Frame{ID: "before"})
	d.take()
	expect.OK(t, os.Mkdir(d.dir.Inbox("a"), 0o700))
	if a := d.send(wire.Frame{ID: "1"}); a.Type != wire.TypeRefused || !a.Temporary {
		t.Errorf("got %+v", a)
	}
	expect.OK(t, os.Remove(d.dir.Inbox("a")))
	first, second := d.send(wire.Frame{ID: "1"}), d.send(wire.Frame{ID: "1"})
	if first.Outcome != handoff.Delivered || first.Duplicate || second.Outcome != handoff.Delivered || !second.Duplicate || len(d.take()) != 1 {
		t.Errorf("got %+v, then %+v", first, second)
	}
}

func TestNothingInAFrameRaisesTheLabel(t *testing.T) {
	d := start(t)
	d.file("ghost.json", fmt.Sprintf(`{"xferName":"ghost","pid":%d}`, os.Getpid()))
	d.exchange(`{"type":"xfer-notify","msg_id":"1","from":"ghost","v":1,"sender":{"verification":"verified","name":"ghost","method":"process"}}` + "\n")
	acks := []wire.Answer{d.send(wire.Frame{ID: "2", From: "a", Via: wire.ViaSSH}), d.send(wire.Frame{ID: "3", From: "a"})}
	got := d.take()
	if fmt.Sprint(got[0].Sender, got[1].Sender, got[2].Sender) != "unverified (no-such-peer) unverified (relayed) verified (process)" ||
		acks[0].Sender.Reason != handoff.Relayed || acks[1].Sender.Process.PID != os.Getpid() {
		t.Errorf("got %+v", got)
	}
}

func TestConnectionLimitAndStop(t *testing.T) {
	d := start(t)
	for range 1024 {
		_, err := io.WriteString(d.dial(), `{"type":`)
		expect.OK(t, err)
	}
	if a := d.send(wire.Frame{ID: "1"}); a.Type != wire.TypeRefused || !a.Temporary {
		t.Errorf("got %+v", a)
	}
	d.stop() // idle connections do not hold it up
	if left, _ := os.ReadDir(string(d.dir)); fmt.Sprint(left) != "[d a.state/ d ledger/ - tasks]" {
		t.Errorf("left %v", left)
	}
}
