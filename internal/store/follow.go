package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// stillOurs reports whether w.file is still the file at the Inbox's path. If so, it also returns the file's size.
func (w *Writer) stillOurs() (bool, int64) {
	now, err := os.Lstat(w.in.path)
	if err != nil || w.file == nil || !os.SameFile(now, w.info) {
		return false, 0
	}
	return true, now.Size()
}

// follow points w.file at the file that is at the Inbox's path. It handles anything that may have happened since
// the last commit: a seal, a take by pi-xfer, an append by another Writer, a crash, or the deletion or restoring
// of the whole Inbox. If the file is missing, follow creates it only if create is true.
func (w *Writer) follow(create bool) error {
	same, size := w.stillOurs()
	if same && size == w.end.Offset && w.identity == w.in.identity() {
		return nil
	}
	v, err := w.in.viewLocked()
	if err != nil {
		return err
	}
	defer v.close()
	found := v.head.Segment
	// A position that we have already given to a reader must never refer to a different record.
	if w.end.Offset > 0 && found <= w.end.Segment && (!same || v.size < w.end.Offset) {
		v.head.Segment = w.end.Segment + 1
	}
	v.head.Segment = max(v.head.Segment, w.end.Segment)
	if w.replacedBy(v) {
		err = w.startOver(v, found)
	} else if w.file != nil && !same {
		err = w.rescue(w.end.Offset - w.unprinted)
	}
	if err == nil && w.subscriptions != nil {
		os.Remove(w.in.file(guestFile)) // this daemon has seen the records that guests stored
		err = w.in.saveSubscriptions(w.subscriptions)
	}
	if err != nil {
		return err
	}
	if w.unprinted = 0; v.size > 0 || v.head.Segment > w.end.Segment+1 {
		w.pending = -1 // someone else has appended
	}
	if v.file == nil && !create {
		w.identity = w.in.identity()
		w.publish(nil, v.end())
		return nil
	}
	return w.adopt(v)
}

// replacedBy reports whether v shows a different log from the one that w has written. That is the case if the
// folder was replaced, or if the Inbox file was truncated or replaced by a copy.
func (w *Writer) replacedBy(v *view) bool {
	if w.identity != "" && w.identity != w.in.identity() {
		return true
	}
	if same, _ := w.stillOurs(); same || w.file == nil {
		return same && v.size < w.end.Offset
	}
	first, _ := fingerprint(w.file)
	return first != "" && first == v.head.First
}

// startOver discards what w knew about the log that v has replaced. found is the segment number that v's Inbox
// file had on disk. If the file gets a new number, its taken marks are renamed to match.
func (w *Writer) startOver(v *view, found int) error {
	in := w.in
	w.history, w.pending = history{seq: w.history.seq}, -1
	if v.head.Segment == found {
		return nil
	}
	// Change the folder's identity. Otherwise a Cursor into the old segment number would conclude that retention
	// had deleted that segment.
	err := errors.Join(durable.IgnoreMissing(os.Remove(in.file(idFile))), durable.IgnoreMissing(os.Remove(in.file(checkpointFile))))
	if err != nil {
		return err
	}
	if v.size == 0 {
		return save(in, headFile, v.head)
	}
	if v.stored != (head{Segment: found, First: v.head.First}) {
		return nil
	}
	return durable.IgnoreMissing(in.fs.Rename(in.segmentFile(found, takenSuffix), in.segmentFile(v.head.Segment, takenSuffix)))
}

// adopt opens the Inbox file that v shows, and makes it safe to append to.
func (w *Writer) adopt(v *view) (err error) {
	f, size, err := openRegular(w.in.path, os.O_RDWR|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if size > 0 {
		if size, err = w.endLine(f, size); err != nil {
			return err
		}
		// A killed Writer may have left records unsynced. If their senders try
		// again we ack them as duplicates, so they must be on the disk.
		if err := w.in.fs.Sync(f); err != nil {
			return err
		}
	}
	if err := w.in.fs.SyncDir(filepath.Dir(w.in.path)); err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	w.bound = size > 0 && v.stored == v.head
	if err := w.bind(f, v.head.Segment); err != nil {
		return err
	}
	w.info, w.identity = info, w.in.identify()
	w.publish(f, Pos{v.head.Segment, size})
	retry.Nudge(w.tail.moved)
	return nil
}

// endLine adds a newline to a torn last line, so that the next record starts on a line of its own.
func (w *Writer) endLine(f *os.File, size int64) (int64, error) {
	if endsLine(f, size) {
		return size, nil
	}
	w.log.Warn("the Inbox ended in an unfinished line; if it is damaged, inbox take will set it aside", "inbox", w.in.path)
	_, err := w.in.fs.Write(f, []byte("\n"))
	return size + 1, err
}

// endsLine reports whether a newline comes just before an offset.
func endsLine(f io.ReaderAt, size int64) bool {
	var last [1]byte
	_, err := f.ReadAt(last[:], size-1)
	return err == nil && last[0] == '\n'
}

// bind saves the head for f. It does nothing if the head is saved already, or if f has no first line to hash yet.
func (w *Writer) bind(f *os.File, segment int) error {
	if w.bound {
		return nil
	}
	first, err := fingerprint(f)
	if err != nil || first == "" {
		return err
	}
	err = save(w.in, headFile, head{Segment: segment, First: first})
	w.bound = err == nil
	return err
}

// rescue saves a copy of w.file as a sealed segment, if something other than our Take removed the file from the
// Inbox's path. Handlers then still get its records, and the records can be restored. Records before the offset
// taken are marked as taken.
func (w *Writer) rescue(taken int64) error {
	in, segment := w.in, w.end.Segment
	sealed := in.segmentFile(segment, segmentSuffix)
	if w.end.Offset == 0 || durable.Exists(sealed) {
		return nil
	}
	// If the saved head is past this segment, it was sealed and has since been
	// packed, or deleted by another Writer's retention. Do not bring it back.
	if stored, err := load[head](in, headFile); err != nil || stored.Segment > segment {
		return err
	}
	journal := in.Journal()
	v := &view{in: in, head: head{Segment: segment}, file: w.file, size: taken}
	err := v.lines(Pos{Segment: segment}, nil, func(l line) error {
		return journal.Add(segment, Mark{Offset: l.pos.Offset, End: l.end, Op: Taken, Note: "another program removed the Inbox file"})
	})
	if err := errors.Join(err, journal.Close()); err != nil {
		return err
	}
	return in.fs.WriteFrom(sealed, io.NewSectionReader(w.file, 0, w.end.Offset), 0o600)
}
