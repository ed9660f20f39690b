package store

import (
	"errors"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// flushSize is how much of a batch is gathered for one write.
const flushSize = 256 << 10

// commit appends a batch of records and syncs once. If it fails, none of them
// is in the file.
func (w *Writer) commit(requests []*request, limit int64) error {
	if err := w.follow(true); err != nil {
		return err
	}
	if err := w.catchUp(); err != nil {
		return err
	}
	if w.subscriptions == nil {
		w.noteGuest()
	}
	b := &batch{w: w, limit: limit, seq: w.history.seq}
	if err := b.write(requests); err != nil {
		w.pending = -1
		// If the truncation fails too, the next commit finds the torn line and ends it with a newline.
		_ = w.file.Truncate(w.end.Offset)
		return err
	}
	if b.size == 0 {
		return nil
	}
	start := w.end.Offset
	w.appended = true
	w.publish(w.file, Pos{w.end.Segment, start + b.size})
	w.history.add(b.keys, b.seq, w.end, b.size)

	// pi-xfer's take ignores our lock, so it may have read and deleted the file before this batch was written.
	if same, _ := w.stillOurs(); !same {
		if err := w.rescue(start); err != nil {
			w.history, w.unprinted = history{}, b.size
			return err
		}
	}
	if w.history.checkpointDue() {
		retry.Nudge(w.sweeper.grown)
		if err := w.checkpoint(); err != nil {
			w.log.Warn("could not save the Inbox's checkpoint; the next start will be slower", "error", err)
		}
	}
	return nil
}

// A batch writes the records of one commit to the Inbox file.
type batch struct {
	w       *Writer
	limit   int64
	counted bool // whether w.pending was made exact during this batch
	seq     int64
	keys    []key
	size    int64
}

func (b *batch) write(requests []*request) error {
	w := b.w
	w.buf = w.buf[:0]
	for _, req := range requests {
		if req.duplicate = w.history.has(req.key) || slices.Contains(b.keys, req.key); !req.duplicate {
			if err := b.add(req); err != nil {
				return err
			}
		}
	}
	if err := b.flush(); err != nil || b.size == 0 {
		return err
	}
	if err := w.in.fs.Sync(w.file); err != nil {
		return err
	}
	return w.bind(w.file, w.end.Segment)
}

// add encodes a record into the batch, or refuses it if the Inbox has no room. Encoding one record at a time
// limits the memory that large records use.
func (b *batch) add(req *request) error {
	r := req.record
	r.V, r.Seq = recordVersion, b.seq+1
	err := r.writeLine(b)
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		req.err = refusal
		return nil
	}
	b.seq, b.keys = r.Seq, append(b.keys, req.key)
	return err
}

// Write adds one whole line to the batch. A long line is written straight to the file, without being copied.
func (b *batch) Write(line []byte) (int, error) {
	w := b.w
	if err := b.makeRoom(int64(len(line))); err != nil {
		return 0, err
	}
	if len(w.buf)+len(line) <= flushSize {
		w.buf = append(w.buf, line...)
		return len(line), nil
	}
	if err := b.flush(); err != nil {
		return 0, err
	}
	return w.in.fs.Write(w.file, line)
}

// makeRoom reserves size bytes under the limit, or returns a refusal. Takers do not tell the Writer what they
// take, so w.pending is an upper bound. It is recounted only when it is unknown or would exceed the limit.
func (b *batch) makeRoom(size int64) error {
	w := b.w
	if size > b.limit {
		return handoff.Refusef("the message can never fit: it takes %d bytes, and the Inbox's limit is %d bytes pending; send less, or raise the receiver's max_pending_mib", size, b.limit)
	}
	if (w.pending < 0 || w.pending+size > b.limit) && !b.counted {
		stored, err := w.view().pendingBytes()
		if err != nil {
			return err
		}
		w.pending, b.counted = stored+b.size, true
	}
	if w.pending+size > b.limit {
		return w.refuse(size, b.limit)
	}
	w.pending += size
	b.size += size
	return nil
}

func (b *batch) flush() (err error) {
	w := b.w
	if len(w.buf) > 0 {
		_, err = w.in.fs.Write(w.file, w.buf)
	}
	w.buf = w.buf[:0]
	return err
}
