package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A Slot is a locked folder for one of our clones. Slots are reused, so that ignored files such as node_modules stay
// in place. The ledger's clean-up deletes a slot that is no longer used.
type Slot struct {
	patch.Clone
	lock   *durable.Lock
	shared *os.File
}

// wantedSuffix is the file name suffix of a lock that a process holds while it waits for a slot.
const wantedSuffix = ".wanted"

// trySlot locks the slot at path without waiting. It returns [durable.ErrLocked] if the slot is in use.
func trySlot(source *patch.Repository, path string) (*Slot, error) {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	// Git names a checkout by its real path, and so must we.
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	s := new(Slot)
	if s.lock, err = durable.TryLock(path + ledger.CheckoutLockSuffix); err != nil {
		return nil, err
	}
	if s.shared, err = s.lock.Share(); err != nil {
		s.lock.Unlock()
		return nil, err
	}
	s.Clone = source.CloneAt(filepath.Join(parent, filepath.Base(path)), s.shared)
	return s, nil
}

// AwaitSlot locks the slot at path. If the slot is in use, AwaitSlot calls waiting once, and blocks until the slot
// is free or ctx ends. Meanwhile it reserves the slot, so that jobs that could use any clone do not take this one.
func AwaitSlot(ctx context.Context, source *patch.Repository, path string, waiting func()) (*Slot, error) {
	var wanted *durable.Lock
	for first := true; ; first = false {
		s, err := trySlot(source, path)
		if !errors.Is(err, durable.ErrLocked) {
			return s, err
		}
		if first {
			waiting()
		}
		if wanted == nil {
			if wanted, _ = durable.TryLock(path + wantedSuffix); wanted != nil {
				defer wanted.Remove()
			}
		}
		if !retry.Sleep(ctx, 50*time.Millisecond) {
			return nil, context.Cause(ctx)
		}
	}
}

// Unlock frees the slot, and notes when it was last used.
func (s *Slot) Unlock() {
	// If this fails, the clone may be deleted early and have to be made again.
	_ = os.Chtimes(s.Root+ledger.CheckoutLockSuffix, time.Time{}, time.Now())
	s.shared.Close()
	s.lock.Unlock()
}
