// Package retry has small helpers for retrying and waiting. [For] retries until a time limit, and [Backoff] gives
// growing pauses.
package retry

import (
	"context"
	"errors"
	"iter"
	"syscall"
	"time"
)

// Shortage returns err if it means that this process or the system has run out of descriptors or memory, and
// otherwise nil. Such an error is temporary, and says nothing about the file, socket or process that was asked
// for.
func Shortage(err error) error {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS:
		return err
	}
	return nil
}

// For returns an iterator for a retry loop. The body runs at once, and again after each pause. The loop ends when
// a run of the body finishes after limit has passed.
func For(limit, pause time.Duration) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for deadline := time.Now().Add(limit); yield(struct{}{}) && time.Now().Before(deadline); {
			time.Sleep(pause)
		}
	}
}

// A Backoff yields pauses that double from First up to Last.
type Backoff struct {
	First, Last time.Duration
	pause       time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.pause = min(max(2*b.pause, b.First), b.Last)
	return b.pause
}

// Reset makes the next pause First again.
func (b *Backoff) Reset() { b.pause = 0 }

// Sleep waits for d. It reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Nudge wakes the goroutine that waits on c, which must have a buffer of one. It never blocks.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
