package store

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override it
	goleak.VerifyTestMain(m)
}

// inboxIn returns an Inbox that is quick, since it skips syncs.
func inboxIn(dir string) *Inbox {
	in := Open(filepath.Join(dir, "a.inbox.jsonl"))
	in.fs = durable.FS{Disk: &durabletest.Failing{}}
	return in
}

func newWriter(t testing.TB, in *Inbox) *Writer {
	t.Helper()
	w, err := in.NewWriter(WriterOptions{})
	expect.OK(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

// crash abandons w as kill -9 would.
func crash(w *Writer) {
	w.closed = true
	w.publish(nil, w.end)
}

func record(id string) *Record {
	return &Record{
		ID: id, From: "lead", To: "a", Summary: "s", Document: new("about " + id), Transport: Local, Kind: handoff.Notification,
		Sender: handoff.Label{Claimed: "lead", Verification: handoff.Unverified, Reason: handoff.NotHolder},
	}
}

func add(t rapid.TB, w *Writer, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if duplicate, err := w.Append(record(id)); err != nil || duplicate {
			t.Fatalf("append %s: duplicate %v, error %v", id, duplicate, err)
		}
	}
}

func collect(ids *[]string) func(*Entry) error {
	return func(e *Entry) error {
		*ids = append(*ids, e.ID)
		return nil
	}
}

func pending(t rapid.TB, in *Inbox) (ids []string) {
	t.Helper()
	_, err := in.List(Query{}, collect(&ids))
	expect.OK(t, err)
	return ids
}

func take(t rapid.TB, in *Inbox, q Query) (ids []string) {
	t.Helper()
	_, err := in.Take(q, collect(&ids))
	expect.OK(t, err)
	return ids
}

func find(t rapid.TB, in *Inbox, id string) *Entry {
	t.Helper()
	found, err := in.Find(id)
	if expect.OK(t, err); len(found) == 0 {
		return nil
	}
	return found[0]
}

// readFrom returns what a handler at pos would still get.
func readFrom(t rapid.TB, w *Writer, pos Pos) (ids []string) {
	t.Helper()
	for {
		e, err := w.Read(pos)
		if expect.OK(t, err); e == nil {
			return ids
		}
		if pos = e.Next(); e.Line != nil {
			ids = append(ids, e.ID)
		}
	}
}

func want(t rapid.TB, what string, got []string, ids string) {
	t.Helper()
	if strings.Join(got, " ") != ids {
		t.Fatalf("%s: got %q, want %q", what, got, ids)
	}
}

func appendText(t rapid.TB, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	expect.OK(t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	expect.OK(t, err)
}

// legacy returns a line as pi-xfer's daemon writes it.
func legacy(id string) string {
	return `{"id":"` + id + `","from":"pi","to":"a","summary":"s","file":"/f","document":"kind: task\nx","transport":"local","received_at":"2026-01-01T00:00:00.000Z"}` + "\n"
}
