package store

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"os"
	"slices"
	"strconv"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	// dedupeWindow is how many of the latest records are checked for a duplicate.
	dedupeWindow = 12288
	// A checkpoint is saved after this many records or bytes, which limits how much a start after a crash must
	// read.
	checkpointRecords = 4096
	checkpointBytes   = 32 << 20
)

// A key is a hash of a record's id, claimed sender and content. Records with the same key are duplicates.
type key [16]byte

func keyOf(r *Record) key {
	h := r.Handoff()
	if r.Turn > 0 { // a member can be given the same task again
		h.ReplyTo += "\x00" + strconv.Itoa(r.Turn)
	}
	sum := sha256.Sum256(handoff.Netstrings(h.ID, h.From, h.Summary, string(h.Kind), h.ReplyTo, handoff.HashDocument(h.Document+string(r.DocumentBytes))))
	return key(sum[:])
}

// history is what a Writer must remember about the log up to end: the last sequence number, and the keys of recent
// records. It is saved as a checkpoint from time to time. Records after the checkpoint are read back from the log.
type history struct {
	end   Pos
	seq   int64
	order []key // oldest first
	seen  map[key]struct{}

	unsavedRecords int
	unsavedBytes   int64
}

type checkpoint struct {
	End  Pos    `json:"end"`
	Seq  int64  `json:"seq"`
	Seen []byte `json:"seen"`
	// Of is End as a Cursor. Older releases leave it out.
	Of Cursor `json:"of,omitzero"`
}

func (c checkpoint) history() history {
	h := history{end: c.End, seq: c.Seq, seen: make(map[key]struct{}, len(c.Seen)/len(key{}))}
	for raw := range slices.Chunk(c.Seen, len(key{})) {
		if len(raw) == len(key{}) {
			h.order, h.seen[key(raw)] = append(h.order, key(raw)), struct{}{}
		}
	}
	return h
}

func (h *history) has(k key) bool {
	_, ok := h.seen[k]
	return ok
}

func (h *history) add(keys []key, seq int64, end Pos, size int64) {
	for _, k := range keys {
		if h.has(k) {
			continue
		}
		if len(h.order) == dedupeWindow {
			delete(h.seen, h.order[0])
			h.order = h.order[1:]
		}
		h.order, h.seen[k] = append(h.order, k), struct{}{}
	}
	h.seq, h.end = max(h.seq, seq), end
	h.unsavedRecords += len(keys)
	h.unsavedBytes += size
}

func (h *history) checkpointDue() bool {
	return h.unsavedRecords >= checkpointRecords || h.unsavedBytes >= checkpointBytes
}

// worthSaving reports whether a checkpoint would save the next Writer more time than it takes to write. A command
// that appends a single record leaves the checkpoint to a later command.
func (h *history) worthSaving() bool { return h.unsavedRecords >= 64 || h.unsavedBytes >= 128<<10 }

// catchUp adds to w.history the records that other Writers, or an earlier process, appended.
func (w *Writer) catchUp() error {
	h, v := &w.history, w.view()
	// If we have missed a segment, another Writer's retention may have deleted
	// it. Its records are then known only from that Writer's checkpoint.
	missed := h.end.Segment+1 < w.end.Segment || h.end.Segment < w.end.Segment && !durable.Exists(w.in.segmentFile(h.end.Segment, segmentSuffix))
	if h.seen == nil || missed {
		saved, err := v.loadCheckpoint()
		if err != nil {
			return err
		}
		if saved.Seq = max(saved.Seq, h.seq); h.seen == nil || saved.End.Compare(h.end) > 0 {
			*h = saved.history()
		}
	}
	if h.end == w.end {
		return nil
	}
	if h.end == (Pos{}) {
		var err error
		if h.end, err = v.windowStart(); err != nil {
			return err
		}
	}
	err := v.walk(h.end, func(l line) error {
		var keys []key
		var seq int64
		if l.mayBeOurs() {
			if e := l.parse(); e.Line != nil {
				keys, seq = []key{keyOf(&e.Record)}, e.Seq
			}
		}
		h.add(keys, seq, Pos{l.pos.Segment, l.end}, l.end-l.pos.Offset)
		return nil
	})
	if err == nil {
		h.end = w.end
	}
	return err
}

// mayBeOurs is a quick test that is false for most records that pi-xfer stored. Those need no check for
// duplicates, because their senders never resend.
func (l line) mayBeOurs() bool { return bytes.Contains(l.text, []byte(`"seq"`)) }

// loadCheckpoint reads the checkpoint. It deletes one that was made on a different log, for example before a
// backup was restored. With such a checkpoint, a lost Handoff that is sent again would be dropped as a duplicate.
func (v *view) loadCheckpoint() (checkpoint, error) {
	saved, err := load[checkpoint](v.in, checkpointFile)
	if err != nil {
		return saved, err
	}
	fits, err := v.holds(cmp.Or(saved.Of, Cursor{Pos: saved.End}))
	if fits || err != nil {
		return saved, err
	}
	return checkpoint{Seq: saved.Seq}, durable.IgnoreMissing(os.Remove(v.in.file(checkpointFile)))
}

// windowStart returns the position of the oldest record that is checked for duplicates. It runs under the Inbox's
// lock, so it reads backwards from the end and stops at that record.
func (v *view) windowStart() (start Pos, err error) {
	count := 0
	err = v.walkBack(v.end(), func(l line) bool {
		if l.mayBeOurs() {
			count++
		}
		if count == dedupeWindow {
			start = l.pos
		}
		return count < dedupeWindow
	})
	return start, err
}

// checkpoint brings w.history up to date, and saves it if it has changed.
func (w *Writer) checkpoint() error {
	if err := w.follow(false); err != nil {
		return err
	}
	if err := w.catchUp(); err != nil {
		return err
	}
	h := &w.history
	if h.unsavedBytes == 0 {
		return nil
	}
	place, err := w.view().cursorAt(h.end)
	if err != nil {
		return err
	}
	saved := checkpoint{End: h.end, Of: place, Seq: h.seq, Seen: make([]byte, 0, len(h.order)*len(key{}))}
	for _, k := range h.order {
		saved.Seen = append(saved.Seen, k[:]...)
	}
	if err := save(w.in, checkpointFile, saved); err != nil {
		return err
	}
	h.unsavedRecords, h.unsavedBytes = 0, 0
	return nil
}
