package store

import (
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A refusal describes the latest record for which the Inbox had no room.
type refusal struct {
	At   Time  `json:"at"`
	Size int64 `json:"size"`
}

// refuse returns the error for a record that does not fit, and notes it for [Inbox.Fill].
func (w *Writer) refuse(size, limit int64) error {
	_ = jot(w.in, refusedFile, refusal{Now(), size}) // Only doctor reads it.
	return &handoff.Refusal{Reason: fmt.Sprintf("the Inbox is full: the limit is %d bytes pending, until some is taken", limit), Temporary: true}
}

// Fill returns how many bytes are pending, and whether the Inbox is full under the given limit. The Inbox is full
// if it has no room for a short message, or for the last message that it refused in the past day.
func (in *Inbox) Fill(limit int64) (pending int64, full bool, err error) {
	v, err := in.view()
	if err != nil {
		return 0, false, err
	}
	defer v.close()
	needed := int64(1 << 10)
	if last, _ := load[refusal](in, refusedFile); time.Since(last.At.Time) < 24*time.Hour {
		needed = max(needed, last.Size)
	}
	pending, err = v.pendingBytes()
	return pending, pending > 0 && pending+needed > limit, err
}
