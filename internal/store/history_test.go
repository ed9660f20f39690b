package store

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// Everyone waits for the Inbox's lock, so a Writer must not read old history under it.
func TestWithNoCheckpointOnlyTheWindowIsRead(t *testing.T) {
	in := inboxIn(t.TempDir())
	expect.OK(t, os.MkdirAll(in.segmentFile(1, segmentSuffix), 0o700)) // reading it fails
	expect.OK(t, jot(in, oldestFile, oldest{Segment: 2}))
	var text bytes.Buffer
	for i := range dedupeWindow + 1 {
		r := record(fmt.Sprint(i))
		r.V, r.Seq, r.ReceivedAt = recordVersion, int64(i+1), Now()
		expect.OK(t, r.writeLine(&text))
		if i == 100 {
			appendText(t, in.segmentFile(2, segmentSuffix), text.String()+legacy("theirs"))
			text.Reset()
		}
	}
	appendText(t, in.path, text.String())

	w := newWriter(t, in)
	if duplicate, err := w.Append(record("1")); err != nil || !duplicate {
		t.Fatalf("the oldest record in the window: duplicate %v, error %v", duplicate, err)
	}
	add(t, w, "0")
	if found, err := w.Read(Pos{3, int64(text.Len())}); err != nil || found == nil || found.Seq != dedupeWindow+2 {
		t.Errorf("the new record is %+v; error %v", found, err)
	}
}

func TestOldMarksAreSummarizedBeforeTheFirstAppend(t *testing.T) {
	in := inboxIn(t.TempDir())
	expect.OK(t, os.Mkdir(in.folder, 0o700))
	appendText(t, in.path, long("old", 1000))
	take(t, in, Query{Max: 999})
	summary := in.segmentFile(1, takenSuffix+summarySuffix)
	expect.OK(t, durable.IgnoreMissing(os.Remove(summary)))
	if newWriter(t, in); !durable.Exists(summary) {
		t.Error("the first append would read every mark under the Inbox's lock")
	}
}
