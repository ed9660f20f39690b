package store

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestWalkBackCrossesPacksAndGaps(t *testing.T) {
	in := inboxIn(t.TempDir())
	w := newWriter(t, in)
	oneByOne(t, in, w, 1, 44)
	expect.OK(t, os.Remove(in.packFile(16))) // as retention would
	add(t, w, "a", "b")
	appendText(t, in.path, "torn")
	back := func(before Pos, most int) (ids []string) {
		expect.OK(t, in.WalkBack(before, func(e *Entry) bool {
			if at, err := in.At(e.Pos); err != nil || at.ID != e.ID || at.End != e.End {
				t.Errorf("%s is not at %v: %v", e.ID, e.Pos, err)
			}
			ids = append(ids, e.ID)
			return len(ids) < most
		}))
		return ids
	}
	end, err := in.End()
	expect.OK(t, err)
	all := walked(t, in, Pos{})
	if slices.Reverse(all); len(all) != 30 {
		t.Fatalf("the gap is not as intended: %v", all)
	}
	want(t, "all", back(end, 100), strings.Join(all, " "))
	want(t, "three before b", back(find(t, in, "b").Pos, 3), "a 44 43")
}
