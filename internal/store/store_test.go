package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestRecordKeepsPiXfersKeys(t *testing.T) {
	in := inboxIn(t.TempDir())
	r := record("x")
	r.File, r.Document, r.ReceivedAt = "/f", new("<&>"), Time{time.UnixMilli(1767225600000)}
	_, err := newWriter(t, in).Append(r)
	expect.OK(t, err)
	got, _ := os.ReadFile(in.Path())
	const line = `{"id":"x","from":"lead","to":"a","summary":"s","file":"/f","document":"<&>","transport":"local","received_at":"2026-01-01T00:00:00.000Z",` +
		`"v":1,"seq":1,"kind":"notification","sender":{"claimed":"lead","verification":"unverified","reason":"not-holder"}}` + "\n"
	if string(got) != line {
		t.Errorf("got %s", got)
	}
}

func TestFilesAsOthersLeaveThem(t *testing.T) {
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, tt := range map[string]struct {
		text    string
		damaged int
	}{
		"clean":                 {legacy("1") + legacy("2"), 0},
		"BOM, CRLF, blanks":     {crlf("\uFEFF" + legacy("1") + "\n \n" + legacy("2") + "\n"), 0},
		"no final newline":      {legacy("1") + strings.TrimSpace(legacy("2")), 0},
		"torn tail":             {legacy("1") + legacy("2") + `{"id":"x","summ`, 1},
		"appended to a tear":    {legacy("1") + `{"id":"x","summ` + legacy("2"), 1},
		"zeros of a power cut":  {legacy("1") + "\x00\x00\x00" + legacy("2"), 1},
		"JSON that is not ours": {"null\n" + legacy("1") + "[]\n{}\n" + legacy("2"), 3},
	} {
		t.Run(name, func(t *testing.T) {
			in := inboxIn(t.TempDir())
			appendText(t, in.Path(), tt.text)
			want(t, "with no writer", pending(t, in), "1 2")
			if durable.Exists(in.folder) {
				t.Error("List created files")
			}
			add(t, newWriter(t, in), "3")
			damaged := 0
			want(t, "taken", take(t, in, Query{Damaged: func(*Damage) { damaged++ }}), "1 2 3")
			aside, _ := os.ReadFile(in.DamagedPath())
			if count, _ := in.Count(); damaged != tt.damaged || strings.Count(string(aside), "\n") != damaged || count != (Count{}) {
				t.Errorf("%d reported, %q set aside, %+v left", damaged, aside, count)
			}
		})
	}
}

func TestLegacyRecordsAreNeverVerified(t *testing.T) {
	in := inboxIn(t.TempDir())
	appendText(t, in.Path(), `{"id":"1","from":"pi","document":"KIND: task","extra":[1],"sender":{"verification":"verified","name":"pi","method":"process"}}`)
	want(t, "verified", take(t, in, Query{From: "pi"}), "")
	e := find(t, in, "1")
	if e.Kind != handoff.Task || !strings.Contains(string(e.Line), `"extra":[1]`) ||
		!strings.HasSuffix(string(e.Line), `"kind":"task","sender":{"claimed":"pi","verification":"unverified","reason":"legacy"}}`) {
		t.Errorf("got %s", e.Line)
	}
}

func TestTakeMarksOnlyWhatWasDelivered(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "1", "2", "3")
	n, err := in.Take(Query{}, func(e *Entry) error {
		add(t, w, "during-"+e.ID) // a stalled taker does not stall the writer
		if e.ID == "2" {
			return os.ErrClosed
		}
		return nil
	})
	if n != 1 || !errors.Is(err, os.ErrClosed) {
		t.Errorf("took %d, error %v", n, err)
	}
	want(t, "pending", pending(t, in), "2 3 during-1 during-2")
}

func TestDuplicates(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	const window = 10_000
	var senders sync.WaitGroup
	add(t, w, "first")
	for sender := range 10 {
		senders.Go(func() {
			for i := range window / 10 {
				if _, err := w.Append(record(fmt.Sprint(sender, "-", i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	add(t, w, "last")
	for _, stop := range []func(*Writer){crash, func(w *Writer) { expect.OK(t, w.Close()) }} {
		stop(w)
		w = newWriter(t, in)
		for _, id := range []string{"first", "last"} {
			if duplicate, err := w.Append(record(id)); !duplicate || err != nil {
				t.Errorf("%s after a restart: duplicate %v, error %v", id, duplicate, err)
			}
		}
	}
	otherClaim, otherContent := record("last"), record("last")
	otherClaim.From, otherContent.Document = "eve", new("else")
	for i, r := range []*Record{otherClaim, otherContent} {
		if duplicate, err := w.Append(r); duplicate || err != nil || r.Seq != int64(window+3+i) {
			t.Errorf("duplicate %v, error %v, seq %d", duplicate, err, r.Seq)
		}
	}
}

// gatedDisk holds each sync of the Inbox file until the test lets it go.
type gatedDisk struct {
	durabletest.Failing
	path             string
	entered, release chan struct{}
}

func (d *gatedDisk) Sync(f *os.File) error {
	if f.Name() == d.path {
		d.entered <- struct{}{}
		<-d.release
	}
	return nil
}

func gated(in *Inbox) *gatedDisk {
	disk := &gatedDisk{path: in.Path(), entered: make(chan struct{}), release: make(chan struct{})}
	in.fs.Disk = disk
	return disk
}

func TestAppendsShareASync(t *testing.T) {
	in := inboxIn(t.TempDir())
	disk, w := gated(in), newWriter(t, in)
	var senders sync.WaitGroup
	senders.Go(func() { add(t, w, "first") })
	<-disk.entered
	for i := range 20 {
		senders.Go(func() { add(t, w, fmt.Sprint(i)) })
	}
	for queued := 0; queued < 20; time.Sleep(time.Millisecond) {
		w.mu.Lock()
		queued = len(w.queue)
		w.mu.Unlock()
	}
	if end, _ := w.Tail(); end.Offset != 0 {
		t.Error("readers see a record before its sync")
	}
	disk.release <- struct{}{}
	<-disk.entered
	disk.release <- struct{}{}
	senders.Wait() // a third sync would block for ever
	if got := len(pending(t, in)); got != 21 {
		t.Errorf("%d pending", got)
	}
}

func TestPiXfersTakeDuringAnAppend(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "printed")
	disk := gated(in)
	var sender sync.WaitGroup
	sender.Go(func() { add(t, w, "raced") })
	<-disk.entered
	expect.OK(t, os.Remove(in.Path()))
	disk.path = ""
	disk.release <- struct{}{}
	sender.Wait()
	add(t, w, "after")
	want(t, "pending", pending(t, in), "raced after")
	want(t, "handlers", readFrom(t, w, Pos{}), "printed raced after")
}

func TestEmptyingTheFileStartsANewSegment(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "1", "2")
	before, _ := w.Tail()
	expect.OK(t, os.Truncate(in.Path(), 0))
	add(t, w, "3")
	want(t, "handlers", readFrom(t, w, before), "3")

	before, _ = w.Tail()
	expect.OK(t, errors.Join(os.RemoveAll(in.folder), os.Remove(in.Path())))
	add(t, w, "4")
	want(t, "handlers, after everything was removed", readFrom(t, w, before), "4")
}

func TestPendingLimit(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "1", "2")
	end, _ := w.Tail()
	w.SetOptions(WriterOptions{MaxPending: end.Offset + 10})
	var refusal *handoff.Refusal
	if _, err := w.Append(record("3")); !errors.As(err, &refusal) || !refusal.Temporary {
		t.Fatalf("got %v", err)
	}
	if duplicate, err := w.Append(record("2")); !duplicate || err != nil {
		t.Errorf("a duplicate needs no room, but got %v", err)
	}
	take(t, in, Query{Max: 1})
	add(t, w, "3")
	if _, err := w.Append(record("4")); !errors.As(err, &refusal) {
		t.Errorf("got %v", err)
	}
	want(t, "pending", pending(t, in), "2 3")
}

func TestRetention(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	sweep := func(cutoff time.Duration, kept string) {
		t.Helper()
		expect.OK(t, w.sweep(t.Context(), time.Now().Add(cutoff)))
		want(t, "kept", readFrom(t, w, Pos{}), kept)
	}
	add(t, w, "old")
	take(t, in, Query{})
	_, err := w.Subscribe([]string{"h"}, OpenTasks{})
	expect.OK(t, err)
	add(t, w, "1", "2")
	take(t, in, Query{Max: 1})
	sweep(-time.Hour, "old 1 2")
	sweep(time.Hour, "1 2") // 2 is pending
	take(t, in, Query{})
	sweep(time.Hour, "1 2") // the handler has seen neither
	mark(t, in, "1", Failed)
	mark(t, in, "2", Done)
	sweep(time.Hour, "1 2") // 1 waits for a retry
	mark(t, in, "1", Dead)
	sweep(time.Hour, "")

	add(t, w, "consumed")
	mark(t, in, "consumed", Taken)
	mark(t, in, "consumed", Done)
	sweep(time.Hour, "")
	if left, _ := in.segments(segmentSuffix, takenSuffix, handledSuffix); len(left) > 0 {
		t.Errorf("files of segments %v are left", left)
	}
	crash(w)
	if duplicate, _ := newWriter(t, in).Append(record("old")); !duplicate {
		t.Error("retention shortened the window for duplicates")
	}
}

// A reader that tried each number in this gap would never end.
func TestReadersStepOverDeletedSegments(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "left", "taken")
	take(t, in, Query{Match: func(r *Record) bool { return r.ID == "taken" }})
	expect.OK(t, errors.Join(w.Close(), save(in, headFile, head{Segment: 1 << 40})))

	w = newWriter(t, in)
	add(t, w, "new")
	want(t, "read", readFrom(t, w, Pos{}), "left taken new")
	want(t, "taken", take(t, in, Query{}), "left new")
}

func TestSubscriptionSkipsAnAbsence(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	var subscriptions map[string]Subscription
	var covered []string
	for i, handlers := range [][]string{nil, {"h"}, nil, {"h"}} {
		var err error
		subscriptions, err = w.Subscribe(handlers, OpenTasks{})
		expect.OK(t, err)
		add(t, w, fmt.Sprint(i))
	}
	for _, id := range pending(t, in) {
		if subscriptions["h"].Covers(find(t, in, id).Pos) {
			covered = append(covered, id)
		}
	}
	want(t, "covered", covered, "1 3")
}

func TestTakeWaitWakesOnArrivalAndRestore(t *testing.T) {
	in := inboxIn(t.TempDir())
	for _, cause := range []func(){
		func() { add(t, newWriter(t, in), "1") },
		func() { _, _ = in.Restore(find(t, in, "1")) },
	} {
		var ids []string
		checks := 0
		expect.OK(t, in.Wait(t.Context(), func() (bool, error) {
			ids = take(t, in, Query{})
			if checks++; checks == 2 { // it is watching now
				cause()
			}
			return len(ids) > 0, nil
		}))
		want(t, "taken", ids, "1")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := in.Wait(ctx, func() (bool, error) { return false, nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedStateFilesLoseNothing(t *testing.T) {
	for _, name := range []string{headFile, oldestFile, checkpointFile} {
		in := inboxIn(t.TempDir())
		w := newWriter(t, in)
		add(t, w, "1", "2")
		take(t, in, Query{Max: 1})
		add(t, w, "3")
		expect.OK(t, w.Close())
		expect.OK(t, os.WriteFile(in.file(name), []byte(`{"segm`), 0o600))
		add(t, newWriter(t, in), "4")
		want(t, "with a damaged "+name, take(t, in, Query{}), "2 3 4")
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	dir := t.TempDir()
	in := inboxIn(dir)
	w := newWriter(t, in)
	expect.OK(t, os.Symlink(dir+"/victim", in.Path()))
	if _, err := w.Append(record("1")); err == nil || durable.Exists(dir+"/victim") {
		t.Errorf("error %v", err)
	}
}

func FuzzLine(f *testing.F) {
	f.Add([]byte(`{"id":"x","summ` + legacy("1")))
	f.Add([]byte(`{"id":"x","v":1,"document":null,"sender":{"verification":"verified","name":"a","method":"process"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		e := line{text: []byte(strings.TrimSpace(string(text)))}.parse()
		if e.Line == nil {
			if e.Damage == nil {
				t.Fatal("neither a record nor damage")
			}
			return
		}
		_, verified := e.Sender.Proven()
		again, err := ParseRecord(e.Line)
		if err != nil || again.Handoff() != e.Handoff() || verified && (e.V == 0 || e.Damage != nil) {
			t.Fatalf("%q gave %q: %v", text, e.Line, err)
		}
	})
}

func FuzzMark(f *testing.F) {
	f.Add([]byte(`{"offset":0,"end":9,"op":"tak`), `{"offset":1,"end":2,"op":"taken"}`)
	f.Fuzz(func(t *testing.T, torn []byte, note string) {
		if m, ok := parseMark(torn); ok && m.End <= m.Offset {
			t.Fatalf("%q would make a reader loop", torn)
		}
		whole, _ := wire.Encode(Mark{Offset: 3, End: 4, Op: Failed, Note: note})
		if m, ok := parseMark(slices.Concat(torn, whole)); !ok || m.Offset != 3 || m.Op != Failed {
			t.Fatalf("a mark after %q reads as %+v", torn, m)
		}
	})
}

func TestStateFilesAreNotWrittenThroughLinks(t *testing.T) {
	dir := t.TempDir()
	in := inboxIn(dir)
	w := newWriter(t, in)
	expect.OK(t, os.Mkdir(dir+"/outside", 0o700))
	for name, target := range map[string]string{guestFile: "/outside/a", idFile: "/outside/b", packFolder: "/outside"} {
		expect.OK(t, os.Symlink(dir+target, in.file(name)))
	}
	oneByOne(t, in, w, 1, 24)
	expect.OK(t, errors.Join(os.Remove(in.file(oldestLock)), os.Symlink(dir+"/outside/c", in.file(oldestLock))))
	take(t, in, Query{})
	if written, _ := os.ReadDir(dir + "/outside"); len(written) > 0 {
		t.Errorf("a link was followed, to %v", written)
	}
}

// A start waits for the lock for longer than a sender can.
func TestASuspendedReaderGetsSendersARefusal(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	lock, err := durable.LockDir(in.folder)
	expect.OK(t, err)
	started := make(chan error)
	go func() {
		w, err := in.NewWriter(WriterOptions{})
		if err == nil {
			err = w.Close()
		}
		started <- err
	}()
	for range 2 {
		if _, err := w.Append(record("1")); !errors.Is(err, durable.ErrLocked) {
			t.Errorf("got %v", err)
		}
	}
	lock.Unlock()
	expect.OK(t, <-started)
	add(t, w, "1")
}

// raceDisk lets pi-xfer's take in during a sync, and then fails the next write.
type raceDisk struct {
	durabletest.Failing
	path  string
	armed bool
}

func (d *raceDisk) Sync(f *os.File) error {
	if f.Name() == d.path {
		d.path, d.armed = "", true
		return os.Remove(f.Name())
	}
	return nil
}

func (d *raceDisk) Write(f *os.File, data []byte) (int, error) {
	if d.armed {
		d.armed = false
		return 0, os.ErrInvalid
	}
	return f.Write(data)
}

func TestAFailedRescueDoesNotCountTheBatchAsTaken(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "printed")
	in.fs.Disk = &raceDisk{path: in.Path()}
	if _, err := w.Append(record("raced")); err == nil {
		t.Fatal("it was acked")
	}
	_, err := w.Append(record("raced"))
	expect.OK(t, err)
	want(t, "pending", pending(t, in), "raced")
}

func TestWaitLooksAgainAfterPassingARecordOver(t *testing.T) {
	in, checks := inboxIn(t.TempDir()), 0
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expect.OK(t, in.Wait(ctx, func() (bool, error) {
		in.passedOver.Store(true)
		checks++
		return checks == 3, nil
	}))
}

func TestSweepWithNoDaemon(t *testing.T) {
	in := inboxIn(t.TempDir())
	visit(t, in, "taken", "too")
	take(t, in, Query{})
	expect.OK(t, os.Chtimes(in.segmentFile(1, takenSuffix), time.Time{}, time.Now().Add(-time.Hour)))
	expect.OK(t, errors.Join(in.Sweep(WriterOptions{}), in.Sweep(WriterOptions{Retention: 2 * time.Hour})))
	want(t, "kept", walked(t, in, Pos{}), "taken too")
	expect.OK(t, in.Sweep(WriterOptions{Retention: time.Minute}))
	want(t, "kept", walked(t, in, Pos{}), "")
}
