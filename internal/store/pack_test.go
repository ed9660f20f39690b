package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// oneByOne appends and takes the ids from one number to another, so that each
// gets the segment of its number. It leaves "3" pending.
func oneByOne(t *testing.T, in *Inbox, w *Writer, from, to int) (ids []string) {
	t.Helper()
	for i := from; i <= to; i++ {
		ids = append(ids, fmt.Sprint(i))
		add(t, w, fmt.Sprint(i))
		take(t, in, Query{After: Pos{Segment: i}})
		if i == 3 {
			_, err := in.Restore(find(t, in, "3"))
			expect.OK(t, err)
		}
	}
	return ids
}

func loose(t *testing.T, in *Inbox, below int) (numbers []string) {
	t.Helper()
	segments, err := in.segments(looseSuffixes...)
	expect.OK(t, err)
	for _, segment := range segments {
		if segment < below {
			numbers = append(numbers, fmt.Sprint(segment))
		}
	}
	return numbers
}

func TestPackedHandoffsStayWhereTheyWere(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	ids := oneByOne(t, in, w, 1, 5)
	e := find(t, in, "5")
	place, err := in.CursorAt(e.Next())
	expect.OK(t, err)
	ids = append(ids, oneByOne(t, in, w, 6, 40)...)
	want(t, "loose", loose(t, in, 34), "3 32 33")
	want(t, "walked", walked(t, in, Pos{}), strings.Join(ids, " "))
	want(t, "pending", pending(t, in), "3")
	marks, _ := in.History(e.Pos)
	if pos, _, err := in.Resume(place); err != nil || pos != e.Next() || find(t, in, "5").Pos != e.Pos || len(marks) != 1 {
		t.Errorf("resumed at %v, marks %v, error %v", pos, marks, err)
	}
	if duplicate, err := newWriter(t, in).Append(record("5")); !duplicate || err != nil {
		t.Errorf("duplicate %v, error %v", duplicate, err)
	}

	if restored, err := in.Restore(e); !restored || err != nil {
		t.Fatalf("restored %v, error %v", restored, err)
	}
	want(t, "taken", take(t, in, Query{}), "3 5")
	expect.OK(t, w.sweep(t.Context(), time.Now().Add(-time.Hour)))
	want(t, "loose after a sweep", loose(t, in, 34), "32 33")
	if marks, _ := in.History(e.Pos); len(marks) != 3 {
		t.Errorf("marks %v", marks)
	}

	spared := []int{e.Pos.Segment, find(t, in, "35").Pos.Segment}
	w.SetOptions(WriterOptions{Spare: func() ([]int, error) { return spared, nil }})
	expect.OK(t, w.sweep(t.Context(), time.Now().Add(time.Hour)))
	want(t, "spared", walked(t, in, Pos{}), "5 35")
}

func TestWhatAHandlerMayNeedIsNotPacked(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	_, err := w.Subscribe([]string{"h"}, OpenTasks{})
	expect.OK(t, err)
	oneByOne(t, in, w, 1, 10)
	for id, op := range map[string]Op{"1": Done, "2": Skipped, "3": Done, "4": Dead, "5": Failed, "6": Done, "7": Done, "8": Done, "9": Done} {
		mark(t, in, id, op)
	}
	_, err = w.Subscribe(nil, OpenTasks{}) // it may return
	expect.OK(t, err)
	oneByOne(t, in, w, 11, 24)
	want(t, "loose", loose(t, in, 16), "3 4 5 10")
	want(t, "handlers", readFrom(t, w, Pos{})[:5], "3 4 5 10 16")
}

// A taker that has a segment open must see what others take, even once it is packed.
func TestASlowReaderFindsPackedMarks(t *testing.T) {
	in := inboxIn(t.TempDir())
	taken, err := in.takenIn(1)
	expect.OK(t, err)
	oneByOne(t, in, newWriter(t, in), 1, 24)
	if expect.OK(t, taken.refresh()); !taken.has(0) || durable.Exists(in.segmentFile(1, takenSuffix)) {
		t.Errorf("taken: %v", taken.runs)
	}
}

func TestPowerCutWhilePacking(t *testing.T) {
	dir := t.TempDir()
	disk, in := durabletest.NewVolatile(t, dir), inboxIn(dir)
	in.fs.Disk = disk
	w := newWriter(t, in)
	ids := oneByOne(t, in, w, 1, 23)
	add(t, w, "24")
	var images []string
	_, err := in.Take(Query{After: Pos{Segment: 24}}, func(*Entry) error {
		disk.Before = func() { images = append(images, disk.Cut()...) }
		return nil
	})
	expect.OK(t, err)
	want(t, "loose", loose(t, in, 17), "3 16")
	_, err = in.Restore(find(t, in, "5"))
	expect.OK(t, err)
	disk.Before = nil
	for _, image := range images {
		in := inboxIn(image)
		want(t, "stored", walked(t, in, Pos{}), strings.Join(ids, " ")+" 24")
		if got := strings.Join(pending(t, in), " "); got != "3" && got != "3 24" && got != "3 5" {
			t.Errorf("pending: %s", got)
		}
	}
}
