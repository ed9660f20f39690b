package store

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
)

// Tail returns the position up to which the log is synced, and a channel that is closed when that position
// changes. The first call starts a watcher, so that appends by other Writers are noticed too.
func (w *Writer) Tail() (Pos, <-chan struct{}) {
	w.tail.once.Do(w.watchTail)
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.end, w.grown
}

// A tailWatch watches for appends by other Writers.
type tailWatch struct {
	once  sync.Once
	stop  func()
	moved chan struct{} // signals that the Writer has opened another file
	// settled is the earliest time at which the Writer may switch to a replaced Inbox. Writer.turn guards it.
	settled time.Time
}

// settle is how long the Writer waits for the restoring of a backup to finish.
const settle = 250 * time.Millisecond

// watchTail starts the watcher. It does not watch the directory that contains the Inbox file, because every other
// Inbox is there too. It still notices a new Inbox file, because the Writer that creates one also writes the head
// file.
func (w *Writer) watchTail() {
	spec := watch.Spec{
		Dirs: []string{w.in.folder}, Files: []string{w.in.path}, Also: w.tail.moved, Alone: true, Poll: time.Second,
		Match: func(path string) bool { return filepath.Base(path) == headFile },
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w.tail.stop = func() { cancel(); running.Wait() }
	running.Go(func() {
		_ = watch.Until(ctx, spec, func() (bool, time.Time, error) { // ends only with ctx
			again, err := w.glance()
			if err != nil {
				w.log.Warn("could not look for messages that others stored; trying again", "error", err)
				again = time.Now().Add(5 * time.Second)
			}
			return false, again, nil
		})
	})
}

func (t *tailWatch) close() {
	if t.once.Do(func() {}); t.stop != nil {
		t.stop()
	}
}

// glance calls follow if another Writer has appended to the log. It writes nothing into an Inbox that is being
// deleted or restored. It may instead return a time at which it must be called again.
func (w *Writer) glance() (again time.Time, err error) {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	if same, size := w.stillOurs(); w.closed || same && size == w.end.Offset {
		return again, nil
	}
	// Appends wait for w.turn, so we must not wait long while we hold it.
	lock, err := durable.LockDirWithin(w.in.folder, patience/6)
	if errors.Is(err, durable.ErrLocked) {
		return time.Now().Add(settle), nil
	} else if err != nil {
		return again, durable.IgnoreMissing(err)
	}
	defer lock.Unlock()
	v, err := w.in.viewLocked()
	if err != nil {
		return again, err
	}
	news, replaced := w.hasNews(v), w.replacedBy(v)
	v.close()
	if news && replaced && !durable.Exists(w.in.file(guestFile)) {
		if w.tail.settled.IsZero() {
			w.tail.settled = time.Now().Add(settle)
		}
		if time.Now().Before(w.tail.settled) {
			return w.tail.settled, nil
		}
	}
	if w.tail.settled = (time.Time{}); !news {
		return again, nil
	}
	return again, w.follow(false)
}

// hasNews reports whether v has complete lines that w has not published. It reports false if the folder is too
// incomplete to tell which segment those lines are in.
func (w *Writer) hasNews(v *view) bool {
	if v.stored.Segment == 0 && w.end.Offset > 0 {
		return false
	}
	if v.size == 0 { // a take may have sealed them already
		return v.head.Segment > w.end.Segment && durable.Exists(w.in.segmentFile(v.head.Segment-1, segmentSuffix))
	}
	return endsLine(v.file, v.size)
}
