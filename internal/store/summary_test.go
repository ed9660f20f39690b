package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestRunsAgainstABitmap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r runs
		var bits [20]bool
		for range 20 {
			from := rapid.Int64Range(0, 19).Draw(t, "from")
			to, in := rapid.Int64Range(from+1, 20).Draw(t, "to"), rapid.Bool().Draw(t, "in")
			r.set(from, to, in)
			copy(bits[from:to], slices.Repeat([]bool{in}, 20))
			for i, bit := range bits {
				if at := int64(i); r.has(at) != bit || r.has(r.skip(at)) || r.gaps(15).has(at) != (!bit && i < 15) {
					t.Fatalf("%v is wrong at %d", r, i)
				}
			}
		}
	})
}

// long returns count lines of about 1 KiB with the ids PREFIX0000 and on. Every
// hundredth follows a torn line.
func long(prefix string, count int) string {
	var text strings.Builder
	for i := range count {
		if i%100 == 50 {
			text.WriteString(`{"id":"torn","summ`)
		}
		text.WriteString(strings.Replace(legacy(fmt.Sprintf("%s%04d", prefix, i)), `"s"`, `"`+strings.Repeat("s", 900)+`"`, 1))
	}
	return text.String()
}

// agree checks the quick answers against a reading of the whole log.
func agree(t *testing.T, in *Inbox, when string) {
	t.Helper()
	var slow Count
	listed := map[Pos]bool{}
	_, err := in.List(Query{Damaged: func(*Damage) { slow.Damaged++ }}, func(e *Entry) error {
		slow.Pending, slow.Oldest, listed[e.Pos] = slow.Pending+1, e.ReceivedAt, true
		return nil
	})
	expect.OK(t, err)
	var all []*Entry
	_, err = in.Walk(Pos{}, func(e *Entry) error { all = append(all, e); return nil })
	expect.OK(t, err)
	for range 2 { // to build the shortcuts, and to use them
		if quick, err := in.Count(); err != nil || quick != slow {
			t.Fatalf("%s: counted %+v, want %+v; error %v", when, quick, slow, err)
		}
		for i := len(all) - 1; i >= 0; i -= 149 {
			e := all[i]
			byID, err1 := in.Find(e.ID)
			byEnd, err2 := in.FindShort(e.ID[len(e.ID)-6:])
			state, err3 := in.Pending(e.Pos)
			backlog, err4 := in.Backlog(Progress{Next: e.Next()}, Subscription{{}})
			marks, err5 := in.History(e.Pos)
			expect.OK(t, errors.Join(err1, err2, err3, err4, err5))
			taken := len(marks) > 0 && marks[len(marks)-1].Op == Taken
			if len(byID) != 1 || byID[0].Pos != e.Pos || len(byEnd) != 1 || state != listed[e.Pos] || taken == state || backlog != len(all)-1-i {
				t.Fatalf("%s: %s: found %d and %d, pending %v, marks %v, backlog %d", when, e.ID, len(byID), len(byEnd), state, marks, backlog)
			}
		}
	}
}

func TestShortcutsFollowTheLog(t *testing.T) {
	in := inboxIn(t.TempDir())
	expect.OK(t, os.Mkdir(in.folder, 0o700))
	appendText(t, in.path, long("first-a", 1000))
	agree(t, in, "at first")
	restore := backUp(t, in)
	appendText(t, in.path, long("more-b", 400))
	agree(t, in, "after more")
	take(t, in, Query{Max: 700, Match: func(r *Record) bool { return r.ID != "first-a0003" }})
	agree(t, in, "after a take")
	_, err := in.Restore(find(t, in, "first-a0400"))
	expect.OK(t, err)
	agree(t, in, "after a restore")

	derived, _ := filepath.Glob(in.file("*" + summarySuffix))
	if derived = append(derived, in.file(indexFile)); len(derived) != 3 {
		t.Fatalf("the shortcuts are %q", derived)
	}
	stale := map[string][]byte{}
	for _, path := range derived {
		stale[path], err = os.ReadFile(path)
		expect.OK(t, errors.Join(err, os.WriteFile(path, stale[path][:len(stale[path])/2], 0o600)))
		agree(t, in, "with half of "+path)
	}
	restore()
	appendText(t, in.path, strings.Repeat("\n", 7)+long("other-c", 600))
	for path, data := range stale {
		expect.OK(t, os.WriteFile(path, data, 0o600))
	}
	agree(t, in, "with the shortcuts of another log")
}

func TestProgressFromASummary(t *testing.T) {
	in := inboxIn(t.TempDir())
	expect.OK(t, os.Mkdir(in.folder, 0o700))
	journal := in.Journal()
	defer journal.Close()
	for i := range int64(1000) {
		op := map[int64]Op{7: Failed, 8: Dead, 9: Started}[i]
		if op == "" {
			op = Done
		}
		expect.OK(t, journal.Add(1, Mark{Offset: i, End: i + 1, Op: op, Handler: "h", Attempt: 2, Note: fmt.Sprint(i)}))
	}
	for range 2 {
		p, err := in.Progress("h")
		if got := fmt.Sprint(p.Next, p.Waiting, p.Dead, p.LastError.Note, err); got != "{1 1000} [{{1 7} 2 0 false false false 0} {{1 9} 2 0 true false false 0}] [{{1 8} 2 0 false false false 0}]8<nil>" {
			t.Errorf("got %s", got)
		}
	}
	expect.OK(t, journal.Add(1, Mark{Offset: 7, End: 8, Op: Done, Handler: "h"}))
	if p, _ := in.Progress("h"); len(p.Waiting) != 1 || !durable.Exists(in.segmentFile(1, handledSuffix+summarySuffix)) {
		t.Errorf("got %+v", p)
	}
}

func TestRetentionPrunesTheIndex(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	appendText(t, in.path, long("old-a", 400))
	take(t, in, Query{})
	appendText(t, in.path, long("new-b", 300))
	find(t, in, "old-a0001")
	expect.OK(t, w.sweep(t.Context(), time.Now().Add(time.Hour)))
	if text, _ := os.ReadFile(in.file(indexFile)); bytes.Count(text, []byte("\n")) != 1+300 { // with its header
		t.Errorf("the index has %d lines", bytes.Count(text, []byte("\n")))
	}
	agree(t, in, "after retention")
}

func TestLatestIDsAreNewestFirst(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	oneByOne(t, in, w, 1, 3)
	add(t, w, "a", "b")
	ids, err := in.LatestIDs(4)
	expect.OK(t, err)
	want(t, "latest", ids, "b a 3 2")
}

func TestFindTellsIDsApart(t *testing.T) {
	in := inboxIn(t.TempDir())
	visit(t, in, "a-review", "b-review", `"é\<日本語`, "x")
	for short, ids := range map[string]string{"review": "a-review b-review", `é\<日本語`: `"é\<日本語`, "x": "x", "eview": ""} {
		found, err := in.FindShort(short)
		expect.OK(t, err)
		var got []string
		for _, e := range found {
			got = append(got, find(t, in, e.ID).ID)
		}
		want(t, short, got, ids)
	}
}

func TestACheckpointOfAnotherLogIsDropped(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "1")
	backup, _ := os.ReadFile(in.path)
	add(t, w, "2")
	expect.OK(t, errors.Join(w.withTurn(w.checkpoint), w.Close(), os.WriteFile(in.path, backup, 0o600)))
	visit(t, in, "2")
	want(t, "pending", pending(t, in), "1 2")
}
