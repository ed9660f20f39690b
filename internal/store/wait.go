package store

import (
	"context"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
)

// Wait calls check now, and again whenever a Handoff may have arrived, or been
// taken or restored, until check reports true or fails, or ctx ends.
func (in *Inbox) Wait(ctx context.Context, check func() (bool, error)) error {
	return watch.Until(ctx, in.WatchSpec(), func() (bool, time.Time, error) {
		done, err := check()
		// If check skipped a record that another process was taking, and that process fails, no file changes to
		// wake us. So check again soon.
		if in.passedOver.Swap(false) {
			return done, time.Now().Add(200 * time.Millisecond), err
		}
		return done, time.Time{}, err
	})
}

// WatchSpec describes the changes that [Inbox.Wait] waits for.
func (in *Inbox) WatchSpec() watch.Spec {
	return watch.Spec{Dirs: []string{filepath.Dir(in.path), in.folder}, Match: func(path string) bool {
		return filepath.Base(path) == filepath.Base(in.path) || filepath.Ext(path) == takenSuffix
	}}
}
