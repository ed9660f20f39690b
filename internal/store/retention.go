package store

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A sweeper runs a Writer's retention in the background.
type sweeper struct {
	mu        sync.Mutex
	retention time.Duration
	stop      func()
	now       chan struct{} // requests an early sweep
	grown     chan struct{} // signals that the log has grown far past its summaries
}

// schedule starts a goroutine that sweeps at once, and then at least hourly. A retention of zero stops the sweeps.
func (s *sweeper) schedule(w *Writer, retention time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if retention == s.retention {
		return
	}
	if s.stop != nil {
		s.stop()
	}
	if s.retention, s.stop = retention, nil; retention == 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.stop = func() { cancel(); running.Wait() }
	running.Go(func() {
		for ctx.Err() == nil {
			if err := w.sweep(ctx, time.Now().Add(-retention)); err != nil && ctx.Err() == nil {
				w.log.Warn("could not tidy the Inbox, or delete old messages", "error", err)
			}
			s.rest(ctx, w.in, min(max(retention/2, time.Second), time.Hour))
		}
	})
}

// rest blocks until the next sweep is due. Meanwhile it keeps the summaries up to date.
func (s *sweeper) rest(ctx context.Context, in *Inbox, pause time.Duration) {
	for due := time.After(pause); ; {
		select {
		case <-s.grown:
			_ = in.refreshShortcuts(ctx) // The next sweep reports an error.
			continue
		case <-ctx.Done():
		case <-s.now:
		case <-due:
		}
		return
	}
}

// Sweep applies retention once. It is for an Inbox that has no daemon to do that.
func (in *Inbox) Sweep(options WriterOptions) error {
	if !in.Exists() || options.Retention == 0 || (options.Owned != nil && options.Owned()) {
		return nil
	}
	w, err := in.NewWriter(WriterOptions{Spare: options.Spare})
	if err != nil {
		return err
	}
	return errors.Join(w.sweep(context.Background(), time.Now().Add(-options.Retention)), w.Close())
}

// sweep deletes the segments that every reader finished before cutoff, packs the others where possible, and
// updates the index and the summaries.
func (w *Writer) sweep(ctx context.Context, cutoff time.Time) error {
	w.mu.Lock()
	options := w.options
	w.mu.Unlock()
	if options.Owned != nil && options.Owned() {
		return nil
	}
	newest, err := w.prepareSweep(cutoff)
	if err != nil {
		// The disk may be full. Deleting needs no free space and frees some, so delete first and try again.
		freeErr := w.in.expire(ctx, w.in.firstNeeded(), cutoff, options.Spare)
		if newest, err = w.prepareSweep(cutoff); err != nil {
			return errors.Join(err, freeErr)
		}
	}
	return errors.Join(w.in.expire(ctx, newest, cutoff, options.Spare), w.in.packAll(ctx, newest), w.in.refreshShortcuts(ctx))
}

// prepareSweep saves the checkpoint and the head. After that, no older segment is needed to find duplicates or to
// number the next segment. It returns the number of the newest segment.
func (w *Writer) prepareSweep(cutoff time.Time) (newest int, err error) {
	in := w.in
	sealErr := in.sealConsumed()
	err = w.withTurn(func() error {
		in.removeStaged(cutoff)
		if err := w.checkpoint(); err != nil {
			return err
		}
		newest = w.end.Segment
		if stored, err := load[head](in, headFile); err != nil || max(stored.Segment, 1) == newest || w.end.Offset > 0 {
			return err
		}
		return save(in, headFile, head{Segment: newest})
	})
	return newest, errors.Join(sealErr, err)
}

// firstNeeded returns the first segment that must not be deleted yet. With the head that is on disk, the number of
// that segment would be used again if the segment were gone.
func (in *Inbox) firstNeeded() int {
	stored, _ := load[head](in, headFile)
	if stored.First != "" && durable.Exists(in.segmentFile(stored.Segment, segmentSuffix)) {
		return stored.Segment + 1
	}
	return stored.Segment
}

// expire deletes the segments that were finished before cutoff. Loose segments are deleted only if their number is
// less than before. expire continues after a failure, because a later deletion may free disk space.
func (in *Inbox) expire(ctx context.Context, before int, cutoff time.Time, spare func() ([]int, error)) error {
	var spared []int
	if spare != nil {
		var err error
		if spared, err = spare(); err != nil {
			return err
		}
	}
	var failure error
	shrunk := false
	note := func(deleted bool, err error) { shrunk, failure = shrunk || deleted, cmp.Or(failure, err) }

	packs, err := in.packs()
	note(false, err)
	for _, start := range packs {
		if ctx.Err() == nil {
			note(in.expirePack(start, cutoff, spared))
		}
	}
	segments, err := in.segments(looseSuffixes...)
	note(false, err)
	for _, segment := range segments {
		if segment < before && ctx.Err() == nil && in.lastMarked(segment).Before(cutoff) && !slices.Contains(spared, segment) {
			note(in.deleteIfFinished(segment))
		}
	}
	if shrunk {
		_ = in.pruneIndex() // stale index lines do no harm
	}
	return failure
}

// packAll packs the finished segments that takers have not packed already.
func (in *Inbox) packAll(ctx context.Context, newest int) error {
	segments, err := in.segments(segmentSuffix)
	for i := range segments {
		segments[i] = packStart(segments[i])
	}
	for _, start := range slices.Compact(segments) {
		if err == nil && ctx.Err() == nil && packable(start, newest) {
			err = in.pack(start)
		}
	}
	return err
}

// refreshShortcuts updates the index and the summaries, so that the next count or lookup has less to read.
func (in *Inbox) refreshShortcuts(ctx context.Context) error {
	x, err := in.openIndex()
	if err != nil {
		return err
	}
	defer x.close()
	x.view.abort = ctx.Done()
	if _, err := x.extend(); err != nil {
		return err
	}
	_, err = x.view.count()
	return err
}

// sealConsumed seals the Inbox file if any of its records are marked as taken. That happens when handlers take
// records, because they do not seal the file.
func (in *Inbox) sealConsumed() error {
	v, err := in.view()
	if err != nil {
		return err
	}
	defer v.close()
	if v.file == nil || !durable.Exists(in.segmentFile(v.head.Segment, takenSuffix)) {
		return nil
	}
	if _, err := v.seal(); err != nil {
		return err
	}
	_ = in.advanceOldest() // only a shortcut for the next reader
	return nil
}

// removeStaged deletes the temporary files, older than cutoff, that killed processes left before renaming them.
func (in *Inbox) removeStaged(cutoff time.Time) {
	for _, dir := range []string{in.folder, in.file(packFolder)} {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			continue
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), durable.StagedPrefix) {
				continue
			}
			if info, err := entry.Info(); err == nil && info.ModTime().Before(cutoff) {
				os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
}

// lastMarked returns when a loose segment got its last mark, or the zero time.
func (in *Inbox) lastMarked(segment int) (last time.Time) {
	for _, suffix := range []string{takenSuffix, handledSuffix} {
		if info, err := os.Lstat(in.segmentFile(segment, suffix)); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

func (in *Inbox) deleteIfFinished(segment int) (bool, error) {
	lock, err := durable.LockFile(in.file(oldestLock)) // excludes Restore
	if err != nil {
		return false, err
	}
	defer lock.Unlock()
	current, err := in.Subscriptions()
	if err != nil {
		return false, err
	}
	if err := in.unfinished(segment, current, false); err != nil {
		return false, ignoreStop(err)
	}
	return true, in.removeLoose(segment)
}

// looseSuffixes lists the suffixes of all of a segment's files. The records come first.
var looseSuffixes = []string{
	segmentSuffix, takenSuffix, handledSuffix,
	segmentSuffix + summarySuffix, takenSuffix + summarySuffix, handledSuffix + summarySuffix,
}

// removeLoose deletes the files of loose segments. It deletes the records first and syncs the folder. Otherwise a
// power cut could bring the records back without their marks, which would make them pending again.
func (in *Inbox) removeLoose(segments ...int) error {
	for _, suffix := range looseSuffixes {
		for _, segment := range segments {
			if err := os.Remove(in.segmentFile(segment, suffix)); durable.IgnoreMissing(err) != nil {
				return err
			}
		}
		if suffix == segmentSuffix {
			if err := in.fs.SyncDir(in.folder); err != nil {
				return err
			}
		}
	}
	return nil
}

// unfinished returns errStop if a taker, or one of the handlers, still needs a loose segment. If dead is true, a
// handler's dead jobs count as needed too.
func (in *Inbox) unfinished(segment int, handlers map[string]Subscription, dead bool) error {
	v := &view{in: in, head: head{Segment: segment + 1}, looseOnly: true}
	start, stop := Pos{Segment: segment}, func(line) error { return errStop }
	taken, err := in.takenIn(segment)
	if err != nil {
		return err
	}
	if err := v.lines(start, taken, stop); err != nil {
		return err
	}
	for handler, s := range handlers {
		p := Progress{Next: start}
		if err := in.addProgress(&p, handler, segment); err != nil {
			return err
		}
		if len(p.Waiting) > 0 || dead && len(p.Dead) > 0 {
			return errStop
		}
		if from, ok := s.Seek(p.Next); ok && from.Segment == segment {
			if err := v.lines(from, nil, stop); err != nil {
				return err
			}
		}
	}
	return nil
}
