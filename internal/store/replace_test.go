package store

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func remove(t *testing.T, in *Inbox) {
	t.Helper()
	expect.OK(t, errors.Join(os.RemoveAll(in.path), os.RemoveAll(in.folder)))
}

// backUp copies the Inbox, and returns a function that puts the copy in its place.
func backUp(t *testing.T, in *Inbox) (restore func()) {
	t.Helper()
	dir, backup := filepath.Dir(in.path), t.TempDir()
	expect.OK(t, os.CopyFS(backup, os.DirFS(dir)))
	return func() {
		remove(t, in)
		expect.OK(t, os.CopyFS(dir, os.DirFS(backup)))
	}
}

func walked(t *testing.T, in *Inbox, from Pos) (ids []string) {
	t.Helper()
	_, err := in.Walk(from, collect(&ids))
	expect.OK(t, err)
	return ids
}

// visit appends as a command does.
func visit(t *testing.T, in *Inbox, ids ...string) {
	t.Helper()
	w := newWriter(t, in)
	add(t, w, ids...)
	expect.OK(t, w.Close())
}

func TestCursor(t *testing.T) {
	type stage struct {
		*testing.T
		in      *Inbox
		w       *Writer
		restore func()
	}
	for name, tt := range map[string]struct {
		change   func(stage)
		replaced bool
		next     string
	}{
		"nothing":  {func(stage) {}, false, ""},
		"appended": {func(s stage) { add(s, s.w, "3") }, false, "3"},
		"taken":    {func(s stage) { take(s, s.in, Query{}); add(s, s.w, "3") }, false, "3"},
		"copied":   {func(s stage) { crash(s.w); backUp(s.T, s.in)(); visit(s.T, s.in, "3") }, false, "3"},
		"retention": {func(s stage) {
			take(s, s.in, Query{})
			expect.OK(s, s.w.sweep(s.Context(), time.Now().Add(time.Hour)))
			add(s, s.w, "3")
		}, false, "3"},
		"deleted":                 {func(s stage) { remove(s.T, s.in) }, true, ""},
		"deleted, and outgrown":   {func(s stage) { crash(s.w); remove(s.T, s.in); visit(s.T, s.in, "a", "b", "c") }, true, "a b c"},
		"deleted under a Writer":  {func(s stage) { remove(s.T, s.in); add(s, s.w, "a") }, true, "a"},
		"restored":                {func(s stage) { s.restore() }, true, "1"},
		"restored, and outgrown":  {func(s stage) { crash(s.w); s.restore(); visit(s.T, s.in, "b", "c") }, true, "1 b c"},
		"restored under a Writer": {func(s stage) { s.restore(); add(s, s.w, "2") }, true, "1 2"},
	} {
		for _, sealed := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				in := inboxIn(t.TempDir())
				w := newWriter(t, in)
				add(t, w, "1")
				restore := backUp(t, in)
				if add(t, w, "2"); sealed {
					take(t, in, Query{})
				}
				end, err := in.End()
				expect.OK(t, err)
				made, err := in.CursorAt(end)
				expect.OK(t, err)
				var c Cursor
				text, _ := json.Marshal(made)
				expect.OK(t, json.Unmarshal(text, &c))

				tt.change(stage{t, in, w, restore})
				pos, replaced, err := in.Resume(c)
				if expect.OK(t, err); replaced != tt.replaced || replaced != (pos == Pos{}) {
					t.Errorf("%s resumes at %v, replaced %v", text, pos, replaced)
				}
				want(t, "next", walked(t, in, pos), tt.next)
			})
		}
	}
}

func TestARestoredInboxKeepsWhatWasConsumed(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	add(t, w, "consumed", "left")
	mark(t, in, "consumed", Taken)
	restore := backUp(t, in)
	add(t, w, "lost")
	restore()
	add(t, w, "lost")
	want(t, "pending", pending(t, in), "left lost")
	if duplicate, err := w.Append(record("left")); !duplicate || err != nil {
		t.Errorf("what the backup holds: duplicate %v, error %v", duplicate, err)
	}
}

func mark(t *testing.T, in *Inbox, id string, op Op) {
	t.Helper()
	e, journal := find(t, in, id), in.Journal()
	expect.OK(t, errors.Join(journal.Add(e.Pos.Segment, Mark{Offset: e.Pos.Offset, End: e.End, Op: op, Handler: "h"}), journal.Close()))
}

func TestTailNoticesOtherWriters(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	_, err := w.Subscribe([]string{"h"}, OpenTasks{})
	expect.OK(t, err)
	var next Pos
	for _, step := range []struct {
		id     string
		before func()
	}{
		{"first", func() {}},
		{"same file", func() {}},
		{"after a take", func() { take(t, in, Query{}) }},
		{"after pi-xfer's take", func() { expect.OK(t, os.Remove(in.path)) }},
		{"after a deletion", func() { remove(t, in) }},
		{"and again", func() {}},
	} {
		step.before()
		visit(t, in, step.id)
		for {
			_, grown := w.Tail()
			e, err := w.Read(next)
			if expect.OK(t, err); e != nil {
				want(t, "read", []string{e.ID}, step.id)
				next = e.Next()
				break
			}
			select {
			case <-grown:
			case <-time.After(time.Minute):
				t.Fatalf("%s: not noticed", step.id)
			}
		}
	}
	if all, err := in.Subscriptions(); len(all) != 1 {
		t.Errorf("the handlers are %v, error %v", all, err)
	}
}

func TestANewHandlerBeginsWhereNoDaemonRan(t *testing.T) {
	in := inboxIn(t.TempDir())
	covered := func(w *Writer, handler string) (ids []string) {
		t.Helper()
		all, err := w.Subscribe([]string{handler}, OpenTasks{})
		expect.OK(t, err)
		_, err = in.Walk(Pos{}, func(e *Entry) error {
			if all[handler].Covers(e.Pos) {
				ids = append(ids, e.ID)
			}
			return nil
		})
		expect.OK(t, err)
		return ids
	}
	w := newWriter(t, in)
	covered(w, "a")
	add(t, w, "1")
	crash(w)
	visit(t, in, "2")
	take(t, in, Query{})
	visit(t, in, "3", "4")
	w = newWriter(t, in)
	want(t, "at a start", covered(w, "b"), "2 3 4")
	visit(t, in, "5")
	want(t, "at a reload", covered(w, "c"), "")
}

func TestTakeAt(t *testing.T) {
	in := inboxIn(t.TempDir())
	visit(t, in, "1", "2", "3")
	positions := []Pos{find(t, in, "1").Pos, find(t, in, "2").Pos, {Segment: 9}}
	for _, first := range []bool{true, false} {
		if taken, err := in.TakeAt(positions[1], "cancelled"); taken != first || err != nil {
			t.Errorf("taken %v, error %v", taken, err)
		}
	}
	want(t, "pending", pending(t, in), "1 3")
	for i, pos := range positions {
		if got, err := in.Pending(pos); err != nil || got != (i == 0) {
			t.Errorf("%v: pending %v, error %v", pos, got, err)
		}
	}
	if marks, err := in.History(positions[1]); len(marks) != 1 || marks[0].Note != "cancelled" {
		t.Errorf("marks %+v, error %v", marks, err)
	}
}
