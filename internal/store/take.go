package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// takers allows only one Take at a time in this process. Takers claim records with fcntl locks, which belong to a
// process and not to a descriptor, so they cannot keep two goroutines apart.
var takers sync.Mutex

// Take hands each pending Handoff that q selects to deliver, oldest first, and marks it taken once deliver has
// returned nil. So a taker that fails or is killed loses nothing, and at most the Handoff that it was delivering
// is delivered again. Take returns how many Handoffs it delivered.
//
// While deliver runs, takers in other processes skip that Handoff. However long deliver blocks, it delays neither
// those takers nor an append.
//
// Damaged lines are moved to the file at [Inbox.DamagedPath].
func (in *Inbox) Take(q Query, deliver func(*Entry) error) (int, error) {
	t := &taker{query: q, deliver: deliver}
	err := t.run(in, t.consider)
	return t.count, err
}

// TakeAt marks the record at pos as taken, and stores note in the mark. It reports false if the record is not
// pending, or if another taker is delivering it. It must not be called from the deliver function of a Take.
func (in *Inbox) TakeAt(pos Pos, note string) (taken bool, err error) {
	return in.takeOne(pos, note, func(*Entry) error { return nil })
}

// TakeOne is like [Inbox.Take], for only the record at pos.
func (in *Inbox) TakeOne(pos Pos, deliver func(*Entry) error) (taken bool, err error) {
	return in.takeOne(pos, "", deliver)
}

func (in *Inbox) takeOne(pos Pos, note string, deliver func(*Entry) error) (taken bool, err error) {
	t := &taker{query: Query{After: pos, Max: 1}, note: note, deliver: deliver}
	err = t.run(in, func(l line, marks *takenSet) error {
		if l.pos != pos {
			return errStop
		}
		return cmp.Or(t.consider(l, marks), errStop)
	})
	return t.count > 0 && err == nil, err
}

// run calls visit for each pending line from t.query.After on.
func (t *taker) run(in *Inbox, visit func(line, *takenSet) error) error {
	takers.Lock()
	defer takers.Unlock()
	v, err := in.view()
	if err != nil {
		return err
	}
	defer v.close()

	t.view, t.journal = v, in.Journal()
	err = v.pendingLines(t.query.After, visit)
	if t.claims == nil {
		return err
	}
	t.claims.Close()
	if err = errors.Join(err, t.journal.Close()); err != nil {
		return err
	}
	// The rest is housekeeping, which a daemon's sweep repeats if it fails.
	_ = in.advanceOldest()
	if newest := v.head.Segment; t.sealed && newest%packSpan == 0 {
		// Try older packs again too, because some of their segments may have been unfinished the last time.
		for start := max(0, packStart(newest)-3*packSpan); packable(start, newest); start += packSpan {
			_ = in.pack(start)
		}
	}
	return nil
}

// DamagedPath returns the file in which damaged lines are set aside.
func (in *Inbox) DamagedPath() string { return in.file(damagedFile) }

type taker struct {
	view    *view
	query   Query
	deliver func(*Entry) error
	note    string // for each mark
	journal *Journal

	claims *os.File // opened at the first record to take
	sealed bool
	count  int
}

func (t *taker) consider(l line, taken *takenSet) error {
	e := l.parse()
	if e.Line != nil && !t.query.selects(e) {
		return nil
	}
	if e.Pos.Segment == t.view.head.Segment && !t.sealed {
		var err error
		if t.sealed, err = t.view.seal(); err != nil {
			return fmt.Errorf("seal the Inbox: %w", err)
		} else if !t.sealed {
			return errStop // pi-xfer's take got there first
		}
	}
	if won, err := t.claim(e.Pos, unix.F_WRLCK); !won {
		t.view.in.passedOver.Store(true)
		return err
	}
	defer t.claim(e.Pos, unix.F_UNLCK) //nolint:errcheck // closing the file releases it too

	if err := taken.refresh(); err != nil || taken.has(e.Pos.Offset) {
		return err
	}
	if err := t.take(e); err != nil {
		return err
	}
	if t.count > 0 && t.count == t.query.Max {
		return errStop
	}
	return nil
}

func (t *taker) take(e *Entry) error {
	// Open the marks file first, so that we fail before anything is printed if marks cannot be written.
	if err := t.journal.open(e.Pos.Segment, Taken); err != nil {
		return err
	}
	mark := Mark{Offset: e.Pos.Offset, End: e.End, Op: Taken, Note: t.note}
	if e.Damage != nil {
		if err := t.view.in.setAside(e.Damage); err != nil {
			return err
		}
		t.query.report(e.Damage)
	}
	if e.Line == nil {
		mark.Note = "damaged"
	} else {
		if err := t.deliver(e); err != nil {
			return err
		}
		t.count++
	}
	if err := t.journal.Add(e.Pos.Segment, mark); err != nil {
		return fmt.Errorf("the last message stays pending, since it could not be marked: %w", err)
	}
	return nil
}

// claim locks or unlocks the byte of the take lock file that represents pos. It reports false if another process
// has locked that byte.
func (t *taker) claim(pos Pos, how int16) (won bool, err error) {
	if t.claims == nil {
		if t.claims, _, err = openRegular(t.view.in.file(takeLock), os.O_RDWR|os.O_CREATE); err != nil {
			return false, err
		}
	}
	const offsetBits = 36
	start := int64(pos.Segment%(1<<26))<<offsetBits | pos.Offset%(1<<offsetBits)
	err = unix.FcntlFlock(t.claims.Fd(), unix.F_SETLK, &unix.Flock_t{Type: how, Start: start, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

func (in *Inbox) setAside(d *Damage) error {
	f, _, err := openRegular(in.DamagedPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := in.fs.Write(f, fmt.Appendf(nil, "%s\n", d.Text)); err != nil {
		return err
	}
	return errors.Join(in.fs.Sync(f), in.fs.SyncDir(in.folder))
}

// Restore makes a taken Handoff pending again. It reports false if the Handoff
// is pending already.
func (in *Inbox) Restore(e *Entry) (bool, error) {
	lock, err := durable.LockFile(in.file(oldestLock))
	if err != nil {
		return false, durable.IgnoreMissing(err)
	}
	defer lock.Unlock()
	start := oldest{Segment: e.Pos.Segment}
	if taken, err := in.takenIn(start.Segment); err != nil || !taken.has(e.Pos.Offset) {
		return false, err
	}
	if err := in.unpack(start.Segment); err != nil {
		return false, err
	}
	before, err := load[oldest](in, oldestFile)
	if err != nil {
		return false, err
	}
	if before.Segment >= start.Segment {
		if err := save(in, oldestFile, start); err != nil {
			return false, err
		}
	}
	journal := in.Journal()
	err = journal.Add(e.Pos.Segment, Mark{Offset: e.Pos.Offset, End: e.End, Op: Restored})
	err = errors.Join(err, journal.Close())
	return err == nil, err
}
