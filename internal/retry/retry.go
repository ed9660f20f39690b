// Package retry says whether and when to try something again.
package retry

import (
	"errors"
	"iter"
	"syscall"
	"time"
)

// Shortage returns err if it says that this process or the system has run out
// of descriptors or memory, and otherwise nil. Such an error passes, and says
// nothing about the file, socket or process that was asked for.
func Shortage(err error) error {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS:
		return err
	}
	return nil
}

// For runs a loop's body at once, and again after each pause, until a run ends
// with limit passed.
func For(limit, pause time.Duration) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for deadline := time.Now().Add(limit); yield(struct{}{}) && time.Now().Before(deadline); {
			time.Sleep(pause)
		}
	}
}
