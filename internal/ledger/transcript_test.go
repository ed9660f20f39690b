package ledger

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestATranscriptKeepsItsEndAndAReaderMissesNothing(t *testing.T) {
	l, key := Open(registry.Dir(t.TempDir()), nil), task.Key{ID: "a"}
	follower, followed := l.Transcript(key), 0
	const count = 1000 // lines of 10 KB
	for i := range count {
		expect.OK(t, l.Transcribe(key, Remark{Kind: "text", Text: fmt.Sprintf("%-10000d", i)}))
		if i%70 != 0 && i != count-1 {
			continue
		}
		for _, r := range follower.Next() {
			if strings.TrimSpace(r.Text) != strconv.Itoa(followed) {
				t.Fatalf("line %d is %.10q", followed, r.Text)
			}
			followed++
		}
	}
	kept := l.Transcript(key).Next()
	if size := len(kept) * 10_000; followed != count || size < maxTranscript*99/100 || size > 2*maxTranscript+20_000 || !strings.HasPrefix(kept[len(kept)-1].Text, "999") {
		t.Errorf("the reader saw %d lines, and %d are kept", followed, len(kept))
	}
}

func BenchmarkTranscribe(b *testing.B) {
	for _, earlier := range []int{0, 200_000} {
		b.Run(fmt.Sprint("after ", earlier), func(b *testing.B) {
			l, key := Open(registry.Dir(b.TempDir()), nil), task.Key{ID: "a"}
			r := Remark{At: store.Now(), Kind: "text", Text: strings.Repeat("x", 100)}
			for range earlier {
				expect.OK(b, l.Transcribe(key, r))
			}
			for b.Loop() {
				expect.OK(b, l.Transcribe(key, r))
			}
		})
	}
}
