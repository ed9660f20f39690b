package store

import (
	"context"
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// OpenOn is like [Open], for a caller that has a disk of its own.
func OpenOn(path string, fs durable.FS) *Inbox {
	in := Open(path)
	in.fs = fs
	return in
}

// Sweep applies retention once, to an Inbox that has no daemon to do so.
func (in *Inbox) Sweep(options WriterOptions) error {
	if options.Retention == 0 {
		return nil
	}
	w, err := in.NewWriter(WriterOptions{Spare: options.Spare})
	if err != nil {
		return err
	}
	return errors.Join(w.sweep(context.Background(), time.Now().Add(-options.Retention)), w.Close())
}
